"""What `separate` and `apply` share: find the takes, run them, and say how it went."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import typer

from separator.audio.takes.finding import Grouping, find_takes
from separator.audio.takes.timeline import absolute
from separator.cli import summary
from separator.cli.console import announce_compiling, console, printable, say
from separator.service.job import Job, Outcome
from separator.service.planning import plan
from separator.service.publishing import tidy
from separator.service.run import run_jobs, update_index
from separator.service.settings import FitRequest, Output, SavedModel


class _Display:
    """A progress bar on a terminal, and a line for each take's troubles anywhere."""

    def __init__(self, jobs: Sequence[Job], stack: ExitStack) -> None:
        self._sizes = {job.take.name: job.size for job in jobs}
        self._done = dict.fromkeys(self._sizes, 0.0)
        self._finished, self._bar = 0, None
        if jobs and sys.stderr.isatty():
            from rich import progress

            columns = (
                progress.SpinnerColumn("line"),
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
            )
            self._bar = stack.enter_context(
                progress.Progress(*columns, console=console(stderr=True), transient=True)
            )
            self._task = self._bar.add_task("", total=sum(self._sizes.values()))
            self._advance(jobs[0].take.name, 0)

    def _advance(self, name: str, done: float) -> None:
        step, self._done[name] = done - self._done[name], done
        if self._bar:
            text = (
                printable(name) if len(self._sizes) == 1 else f"{self._finished} of {len(self._sizes)} takes"
            )
            self._bar.update(self._task, advance=step * self._sizes[name], description=text)

    def progress(self, job: Job, done: float) -> None:
        self._advance(job.take.name, done)

    def compiling(self) -> None:
        announce_compiling()

    def notify(self, message: str) -> None:
        say(message)

    def ended(self, outcome: Outcome) -> None:
        if outcome.name in self._sizes:
            self._finished += 1
            self._advance(outcome.name, 1)
        summary.print_troubles(outcome)


def run_session(
    paths: Sequence[Path],
    request: FitRequest | SavedModel,
    output: Output,
    out: Path,
    *,
    grouping: Grouping,
    workers: int | None,
    scheduler: str | None,
    dry_run: bool,
) -> None:
    """Do every take under ``paths``, and exit with 1 if any failed."""
    if scheduler:  # its workers start in other folders
        paths, out = [absolute(path) for path in paths], absolute(out)
    takes = find_takes(paths, grouping)
    steps = plan(takes, request, output, out)
    if not dry_run and tidy(out, [take.name for take, _ in steps]):
        steps = plan(takes, request, output, out)
    outcomes = {step.name: step for _, step in steps if isinstance(step, Outcome)}
    if dry_run:
        summary.print_plan(steps, out)
    else:
        jobs = [step for _, step in steps if isinstance(step, Job)]
        with ExitStack() as stack:
            display = _Display(jobs, stack)
            for outcome in outcomes.values():
                display.ended(outcome)
            running = run_jobs(jobs, display, workers=workers, scheduler=scheduler)
            for outcome in stack.enter_context(closing(running)):
                outcomes[outcome.name] = outcome
                display.ended(outcome)
        ordered = [outcomes[take.name] for take, _ in steps]
        index = update_index(out, ordered, output, lambda message: say(message, label="warning"))
        summary.print_outcomes(ordered, out, index)
    if any(outcome.error for outcome in outcomes.values()):
        raise typer.Exit(1)
