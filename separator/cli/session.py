"""What `separate` and `apply` share: start a run, and show how it goes."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import typer

from separator.audio.takes.finding import Grouping
from separator.cli import summary
from separator.cli.console import announce_compiling, console, printable, say
from separator.options import Sync
from separator.service.events import Compiling, Ended, Event, Notice, Planned, Progress
from separator.service.job import Job, Outcome
from separator.service.run import Request, Run
from separator.service.settings import FitRequest, Output, SavedModel


class _Display:
    """A progress bar on a terminal, and a line for each take's troubles anywhere."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._names, self._ended = stack, set[str](), set[str]()
        self._shows_bar = False

    def __call__(self, event: Event) -> None:
        match event:
            case Planned(plan):
                self._names = {take.name for take, step in plan if isinstance(step, Job)}
                if self._names and sys.stderr.isatty():
                    self._start_bar()
            case Progress(overall=overall):
                self._update(overall)
            case Ended(take, outcome):
                self._ended |= {take} & self._names
                self._update(None)
                summary.print_troubles(outcome)
                for note in outcome.notes:
                    say(f"{outcome.name}: {note}", label="warning")
            case Compiling():
                announce_compiling()
            case Notice(text, is_warning):
                say(text, label="warning" * is_warning)

    def _start_bar(self) -> None:
        from rich import progress

        columns = (
            progress.SpinnerColumn("line"),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
        )
        bar = progress.Progress(*columns, console=console(stderr=True), transient=True)
        self._bar, self._task = self._stack.enter_context(bar), bar.add_task("", total=1)
        self._shows_bar = True
        self._update(0)

    def _update(self, overall: float | None) -> None:
        if self._shows_bar:
            count = len(self._names)
            text = printable(min(self._names)) if count == 1 else f"{len(self._ended)} of {count} takes"
            self._bar.update(self._task, completed=overall, description=text)


def run_session(
    paths: Sequence[Path],
    recipe: FitRequest | SavedModel,
    output: Output,
    out: Path,
    *,
    grouping: Grouping,
    sync: Sync,
    only: Sequence[str] = (),
    workers: int | None,
    scheduler: str | None,
    dry_run: bool,
) -> None:
    """Do every take under ``paths``, and exit with 1 if any failed."""
    request = Request(
        paths=paths,
        out=out,
        recipe=recipe,
        output=output,
        grouping=grouping,
        sync=sync,
        only=only,
        workers=workers,
        scheduler=scheduler,
    )
    if dry_run:
        plan = Run(request).plan()
        summary.print_plan(plan, out)
        outcomes = [step for _, step in plan if isinstance(step, Outcome)]
    else:
        with ExitStack() as stack:
            results = Run(request, _Display(stack)).execute()
        outcomes = results.outcomes
        summary.print_outcomes(outcomes, out, results.index)
    if any(outcome.error for outcome in outcomes):
        raise typer.Exit(1)
