"""``separator separate``."""

from typing import Annotated, cast, get_args

import typer

from separator.cli import flags
from separator.errors import UsageError
from separator.options import ContrastName, Method, Options, TrackRole
from separator.service.settings import FitRequest, Output
lazy from separator.cli.session import run_session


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
            help="bleed for a close mic on each player, room for shared mics, or fastica for a mix with no "
            "delays or echoes. auto chooses from the audio."
        ),
    ] = "auto",
    sources: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The number of stems, which may exceed the channels. By default it is estimated.",
        ),
    ] = None,
    contrast: Annotated[
        ContrastName | None,
        typer.Option(
            help="FastICA's contrast function: log cosh y (the default), y^4 or -exp(-y^2/2). "
            "Add --no-refine to hear the difference. Implies --method fastica."
        ),
    ] = None,
    no_refine: Annotated[
        bool,
        typer.Option(
            "--no-refine", help="Run textbook FastICA, with no refinement. Implies --method fastica."
        ),
    ] = False,
    no_denoise: Annotated[
        bool,
        typer.Option(
            "--no-denoise", help="Use fixed linear filters only: no masks, noise reduction or repairs."
        ),
    ] = False,
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST",
            help="Mics on one instrument, which keep each other's sound. Give it once for each group. "
            "Implies --method bleed.",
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
        typer.Option(metavar="LIST", help="Clean these tracks, whatever their role. Implies --method bleed."),
    ] = None,
    strength: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[LIST=]X",
            help="How hard bleed is removed: 0 removes nothing, 1 is the most faithful, 2 removes the most. "
            "Tom=0.5 sets it for some tracks only. May be repeated.  [default: 1]",
        ),
    ] = None,
    role: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST=ROLE",
            help="Say what these tracks are: close, drum, overhead, room or direct. Implies --method bleed.",
        ),
    ] = None,
    channels: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="The channels to use. By default, all except dead inputs, safety copies and mixdowns.",
        ),
    ] = None,
    max_latency: Annotated[
        float | None,
        typer.Option(metavar="MS", help="The longest delay that the model may have in live use."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of FastICA's random start.")] = 0,
    takes: flags.Takes = "auto",
    sync: flags.Sync = "auto",
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TAKE", help="Do only the take that --dry-run lists under this name. May be repeated."
        ),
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

    A LIST names tracks or channels, with commas between: Vocal,Bass or 1-4,7.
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
