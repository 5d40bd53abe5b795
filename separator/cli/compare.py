"""``separator compare``"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import click
lazy from rich.progress import Progress

from separator.cli import flags
from separator.cli.console import console, printable, say
from separator.cli.flags import one_of, option
from separator.cli.tables import print_table
from separator.errors import UsageError
lazy from separator.evaluation.comparing import StudyRequest
lazy from separator.evaluation.noise import NOISE_KINDS
lazy from separator.report.comparison import PAGE_NAME
lazy from separator.report.comparison.tables import main_tables
lazy from separator.service.comparison import compare_into

_Signals = Literal["audio", "laplace", "uniform"]


@contextmanager
def _progress() -> Iterator[Callable[[int], None]]:
    with Progress(console=console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Running trials", total=None)
        yield lambda total: bar.update(task, total=total, advance=1)


def _noises(values: Sequence[str]) -> list[str | Path]:
    """Kinds and files. A value is one file if that exists, whatever its name holds, and else a list."""
    words, found = {*NOISE_KINDS, "none", "clean"}, list[str | Path]()
    for value in values:
        if not value.strip():
            raise UsageError("--noise is empty; name some kinds or a file, or say none")
        is_file = value not in words and os.path.exists(value)  # noqa: PTH110 - it may be too long for a name
        for item in [value] if is_file else map(str.strip, value.split(",")):
            if set(item.split()) <= words:
                found += [kind for kind in item.split() if kind in NOISE_KINDS]
            elif os.path.exists(path := os.path.expanduser(item)) or "." in item or os.sep in item:  # noqa: PTH110, PTH111
                found.append(Path(path))
            else:
                raise UsageError(
                    f"--noise takes {', '.join(NOISE_KINDS)}, none or a file, and {item} is neither"
                )
    return found


def _levels(text: str) -> list[float]:
    try:
        return [float(level) for level in text.split(",")]
    except ValueError:
        raise UsageError(
            f"--levels takes numbers with commas between, such as 30,20,10, not {text}"
        ) from None


@click.command()
@flags.path_argument("paths", nargs=-1, metavar="[PATH...]", help="Dry sources, or one multi-mic recording.")
@flags.out(Path("comparison"))
@option(
    "--signals",
    type=one_of(_Signals),
    help="The built-in sources, if no PATH is given.  [default: audio]",
)
@option(
    "--sources",
    type=click.IntRange(min=2),
    metavar="N",
    help="How many built-in sources (3), or outputs of a recording.",
)
@option(
    "--contrasts",
    metavar="LIST",
    help="Two or more of logcosh,kurtosis,gauss, and default for the whole pipeline.  [default: all]",
)
@option(
    "--noise",
    multiple=True,
    metavar="KINDS|FILE",
    help="Some of white,pink,hum,clicks, or none, or your own noise. May be repeated.  "
    "[default: the four kinds; none for a recording, laplace and uniform]",
)
@option("--levels", metavar="DB,...", help="Signal over noise at each mic.  [default: 30,20,10]")
@option(
    "--trials",
    type=click.IntRange(min=2),
    metavar="N",
    help="More give narrower intervals.  [default: 30; 60 for clean mixes; 10 with over 8 sources]",
)
@option("--seconds", type=float, metavar="S", help="Length of a trial.  [default: 3]")
@click.option(
    "--dry/--recording", default=None, help="What the PATHs are. By default, worked out from the audio."
)
@option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Start of the random generator.")
def compare(
    paths: tuple[Path, ...],
    out: Path,
    signals: _Signals | None,
    sources: int | None,
    contrasts: str | None,
    noise: Sequence[str],
    levels: str | None,
    trials: int | None,
    seconds: float | None,
    dry: bool | None,
    seed: int,
) -> None:
    """Compare FastICA's contrast functions under noise.

    Mixes built-in or your own dry sources, adds each noise, and says which contrast unmixes best. On a real
    recording, which has no truth, it compares leftover dependence and how far noise moves each contrast.
    """
    request = StudyRequest(
        paths=paths,
        dry=dry,
        signals=signals,
        sources=sources,
        seconds=seconds,
        lines=None if contrasts is None else contrasts.lower().replace(",", " ").split(),
        noises=_noises(noise) if noise else None,
        levels=None if levels is None else _levels(levels),
        trials=trials,
        seed=seed,
    )
    with _progress() as progress:
        study = compare_into(out, request, progress, say)
    for line in (*study.finding.splitlines(), "", f"{study.description}; {study.extent}"):
        print(printable(line))
    for table in main_tables(study):
        print()
        print_table(table.headings, table.rows)
        print(f"\n{table.caption}")
    say(f"Figures, audio and data: {out / PAGE_NAME}")
