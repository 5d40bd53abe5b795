"""``separator separate``."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

import click

from separator.cli import flags
from separator.cli.flags import one_of, option, switch
from separator.errors import UsageError
from separator.options import ContrastName, Method, Options, TrackRole
from separator.service.settings import FitRequest
lazy from separator.cli.session import run_session

_lists = partial(option, multiple=True, metavar="LIST")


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


@click.command()
@flags.paths
@option(
    "--method",
    type=one_of(Method),
    default="auto",
    help="bleed for a close mic on each player, room for shared mics, or fastica for a mix with no "
    "delays or echoes. auto chooses from the audio.",
)
@option(
    "--sources",
    type=int,
    metavar="N",
    help="The number of stems, which may exceed the channels. By default it is estimated.",
)
@option(
    "--contrast",
    type=one_of(ContrastName),
    help="FastICA's contrast function: log cosh y (the default), y^4 or -exp(-y^2/2). "
    "Add --no-refine to hear the difference. Implies --method fastica.",
)
@switch("--no-refine", help="Run textbook FastICA, with no refinement. Implies --method fastica.")
@switch("--no-denoise", help="Use fixed linear filters only: no masks, noise reduction or repairs.")
@_lists(
    "--group",
    help="Mics on one instrument, which keep each other's sound. Give it once for each group. "
    "Implies --method bleed.",
)
@_lists("--leave", help="Hand these tracks back unchanged. They still help to clean the others.")
@_lists("--clean", help="Clean these tracks, whatever their role. Implies --method bleed.")
@_lists(
    "--strength",
    metavar="[LIST=]X",
    help="How hard bleed is removed: 0 removes nothing, 1 is the most faithful, 2 removes the most. "
    "Tom=0.5 sets it for some tracks only. May be repeated.  [default: 1]",
)
@_lists(
    "--role",
    metavar="LIST=ROLE",
    help="Say what these tracks are: close, drum, overhead, room or direct. Implies --method bleed.",
)
@option(
    "--channels",
    metavar="LIST",
    help="The channels to use. By default, all except dead inputs, safety copies and mixdowns.",
)
@option(
    "--max-latency", type=float, metavar="MS", help="The longest delay that the model may have in live use."
)
@option("--seed", default=0, metavar="N", help="The seed of FastICA's random start.")
@_lists(
    "--only", metavar="TAKE", help="Do only the take that --dry-run lists under this name. May be repeated."
)
@flags.of_a_run
def separate(
    paths: Sequence[Path],
    method: Method,
    sources: int | None,
    contrast: ContrastName | None,
    no_refine: bool,
    no_denoise: bool,
    group: Sequence[str],
    leave: Sequence[str],
    clean: Sequence[str],
    strength: Sequence[str],
    role: Sequence[str],
    channels: str | None,
    max_latency: float | None,
    seed: int,
    **run: Any,
) -> None:
    """Separate recordings into stems.

    Each take gets a folder in DIR with its stems, a report and its model. Running again skips the takes
    that are unchanged.

    A LIST names tracks or channels, with commas between: Vocal,Bass or 1-4,7.
    """
    strengths = [_strength(text) for text in strength]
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
        group,
        leave,
        clean,
        [(tracks, value) for tracks, value in strengths if tracks is not None],
        [_role(text) for text in role],
    )
    run_session(paths, request, **run)
