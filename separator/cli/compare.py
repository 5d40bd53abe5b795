"""``separator compare``"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from separator.cli.console import console, printable, say
from separator.cli.flags import named_path
from separator.cli.tables import print_table
from separator.errors import UsageError


@contextmanager
def _progress() -> Iterator[Callable[[int], None]]:
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Running trials", total=None)
        yield lambda total: bar.update(task, total=total, advance=1)


def _sweep(noise: str | None, levels: str | None) -> dict[str, Any]:
    sweep: dict[str, Any] = {}
    if noise is not None:
        sweep["noises"] = [kind for kind in noise.replace(",", " ").split() if kind not in ("none", "clean")]
    if levels is not None:
        try:
            sweep["levels"] = [float(level) for level in levels.split(",")]
        except ValueError:
            raise UsageError(
                f"--levels takes numbers with commas between, such as 30,20,10, not {levels}"
            ) from None
    return sweep


def compare(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH", parser=named_path, help="Dry sources, or one multi-mic recording."),
    ] = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", parser=named_path, help="Where the results go.")
    ] = Path("comparison"),
    signals: Annotated[
        Literal["audio", "laplace", "uniform"] | None,
        typer.Option(help="The built-in sources, if no PATH is given.  [default: audio]"),
    ] = None,
    sources: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="How many built-in sources (3), or outputs of a recording."),
    ] = None,
    noise: Annotated[
        str | None,
        typer.Option(
            metavar="KINDS",
            help="Some of white,pink,hum,clicks, or none.  [default: all; none for laplace and uniform]",
        ),
    ] = None,
    levels: Annotated[
        str | None, typer.Option(metavar="DB,...", help="Signal over noise at each mic.  [default: 30,20,10]")
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(
            min=2, metavar="N", help="More give narrower intervals.  [default: 10; 60 without noise]"
        ),
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", help="Length of a trial.  [default: 3]")
    ] = None,
    dry: Annotated[
        bool | None,
        typer.Option("--dry/--recording", help="What the PATHs are. By default, worked out from the audio."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Start of the random generator.")] = 0,
) -> None:
    """Compare FastICA's contrast functions under noise.

    Mixes built-in or your own dry sources, and scores each contrast beside the default pipeline. On a real
    recording, which has no truth, it compares convergence, stability across seeds and leftover dependence.
    """
    from separator.evaluation.comparing import StudyRequest
    from separator.report.comparison import CSV_NAME, PAGE_NAME, summary_table
    from separator.service.comparison import compare_into

    request = StudyRequest(
        paths=tuple(paths or ()),
        dry=dry,
        signals=signals,
        sources=sources,
        seconds=seconds,
        sweep=_sweep(noise, levels),
        trials=trials,
        seed=seed,
    )
    with _progress() as progress:
        study = compare_into(out, request, progress, say)
    table = summary_table(study)
    print(printable(study.description), end="\n\n")
    print_table(table.headings, table.rows)
    print(f"\n{table.caption}\n\n{study.finding}")
    say(f"Wrote {out / CSV_NAME} and {out / PAGE_NAME}")
