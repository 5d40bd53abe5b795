"""What `separate` and `apply` share: start a run, and show how it goes."""

import sys
from collections.abc import Sequence
from pathlib import Path

from separator.audio.takes.finding import Grouping
from separator.cli import summary
from separator.cli.console import announce_compiling, say
from separator.cli.progress import ProgressBar
from separator.options import Sync
from separator.service.alignments import Aligning
from separator.service.events import Compiling, Ended, Event, Notice, Planned, Progress
from separator.service.job import Job, Outcome
from separator.service.run import Request, Run
from separator.service.settings import FitRequest, Format, Names, Output, SavedModel


class _Display:
    """A progress bar on a terminal, and a line for each take's troubles anywhere."""

    def __init__(self, bar: ProgressBar) -> None:
        self._bar, self._names, self._ended = bar, set[str](), set[str]()

    def __call__(self, event: Event) -> None:
        match event:
            case Aligning(done):
                self._bar.aligning(done)
            case Planned(plan):
                self._names = {take.name for take, step in plan if isinstance(step, Job)}
                self._update(0)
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

    def _update(self, overall: float | None) -> None:
        if count := len(self._names):
            self._bar.update(
                min(self._names) if count == 1 else f"{len(self._ended)} of {count} takes", overall
            )


def run_session(
    paths: Sequence[Path],
    recipe: FitRequest | SavedModel,
    *,
    out: Path,
    grouping: Grouping,
    sync: Sync,
    stem_format: Format,
    names: Names,
    keep_bleed: bool,
    no_report: bool,
    workers: int | None,
    scheduler: str | None,
    force: bool,
    dry_run: bool,
    only: Sequence[str] = (),
) -> None:
    """Do every take under ``paths``, and exit with 1 if any failed."""
    output = Output(format=stem_format, names=names, keep_bleed=keep_bleed, report=not no_report, force=force)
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
        with ProgressBar() as bar:
            plan = Run(request, _Display(bar)).plan()
        summary.print_plan(plan, out)
        outcomes = [step for _, step in plan if isinstance(step, Outcome)]
    else:
        with ProgressBar() as bar:
            results = Run(request, _Display(bar)).execute()
        outcomes = results.outcomes
        summary.print_outcomes(outcomes, out, results.index)
    if any(outcome.error for outcome in outcomes):
        sys.exit(1)
