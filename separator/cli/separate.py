"""``separator separate``."""

from typing import Annotated, cast, get_args

import typer

from separator.cli import flags
from separator.errors import UsageError
from separator.options import ContrastName, Method, Options, TrackRole
from separator.service.settings import FitRequest, Output


def _strength(text: str) -> tuple[str | None, float]:
    """The tracks, or None for all, and their strength."""
    tracks, equals, number = text.rpartition("=")
    try:
        return tracks if equals else None, float(number)
    except ValueError:
        raise UsageError(
            f"--strength takes a number, or tracks and a number as in Tom=0.5, not {text}"
        ) from None


def _role(text: str) -> tuple[str, TrackRole]:
    tracks, equals, role = text.rpartition("=")
    if not equals or role not in get_args(TrackRole):
        roles = ", ".join(get_args(TrackRole))
        raise UsageError(f"--role takes tracks and one of {roles}, as in Tom=close, not {text}")
    return tracks, cast(TrackRole, role)


def separate(
    paths: flags.Paths,
    out: flags.Out = flags.DEFAULT_OUT,
    method: Annotated[
        Method,
        typer.Option(
            help="fastica for a matrix mix, room for shared mics, bleed for a close mic on each player."
        ),
    ] = "auto",
    sources: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Number of stems, even more than the channels. By default, estimated."
        ),
    ] = None,
    contrast: Annotated[
        ContrastName | None,
        typer.Option(help="FastICA's G: log cosh y (the default), y^4 or -exp(-y^2/2). Implies fastica."),
    ] = None,
    no_refine: Annotated[
        bool, typer.Option("--no-refine", help="Textbook FastICA alone. Implies fastica.")
    ] = False,
    no_denoise: Annotated[
        bool, typer.Option("--no-denoise", help="Keep the output strictly linear.")
    ] = False,
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST",
            help="Mics on one instrument, such as 3,4 or Kick,Snare. Once for each group. Implies bleed.",
        ),
    ] = None,
    leave: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST", help="Hand these tracks back unchanged. They still help to clean the others."
        ),
    ] = None,
    clean: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Clean these tracks, whatever they look like. Implies bleed."),
    ] = None,
    strength: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[LIST=]X",
            help="How hard bleed is removed: 0 not at all, 1 least error, 2 most. For all tracks or, as in "
            "Tom=0.5, for some. May be repeated.  [default: 1]",
        ),
    ] = None,
    role: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST=ROLE",
            help="What these tracks are: close, drum, overhead, room or direct. Implies bleed.",
        ),
    ] = None,
    channels: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="Channels to use, such as 1-4,7 or Vocal,Bass. By default, all but dead, copies and mixes.",
        ),
    ] = None,
    max_latency: Annotated[
        float | None, typer.Option(metavar="MS", help="Longest delay that the model may have in live use.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Start of the random generator.")] = 0,
    takes: flags.Takes = "auto",
    sync: flags.Sync = "auto",
    only: Annotated[
        list[str] | None, typer.Option(metavar="TAKE", help="Do just the take of this name. May be repeated.")
    ] = None,
    stem_format: flags.StemFormat = "float",
    names: flags.StemNames = "numbered",
    keep_bleed: flags.KeepBleed = False,
    no_report: flags.NoReport = False,
    jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
    force: flags.Force = False,
    dry_run: flags.DryRun = False,
) -> None:
    """Separate recordings into stems.

    Each take gets a folder in DIR with its stems, a report and its model. Running again skips the takes
    that are unchanged.
    """
    strengths = [_strength(text) for text in strength or ()]
    options = Options(
        method=method,
        sources=sources,
        contrast=contrast,
        refine=not no_refine,
        denoise=not no_denoise,
        strength=next((value for tracks, value in reversed(strengths) if tracks is None), 1.0),
        max_latency=max_latency,
        seed=seed,
    )
    request = FitRequest(
        options,
        channels,
        group or (),
        leave or (),
        clean or (),
        [(tracks, value) for tracks, value in strengths if tracks is not None],
        [_role(text) for text in role or ()],
    )
    output = Output(format=stem_format, names=names, keep_bleed=keep_bleed, report=not no_report, force=force)
    from separator.cli.session import run_session

    run_session(
        paths,
        request,
        output,
        out,
        grouping=takes,
        sync=sync,
        only=only or (),
        workers=jobs,
        scheduler=scheduler,
        dry_run=dry_run,
    )
