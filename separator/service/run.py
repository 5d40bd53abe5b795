"""A whole run: its jobs on the executor that suits them, and the index of what came of them."""

import os
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Protocol

from separator.errors import OutputError
from separator.service.job import Job, Outcome, run_job
from separator.service.publishing import tidy
from separator.service.settings import Output


class Watcher(Protocol):
    """Hears of a run as it goes."""

    def progress(self, job: Job, done: float) -> None: ...

    def compiling(self) -> None: ...

    def notify(self, message: str) -> None: ...


def prepare_folder(out: Path) -> None:
    """Make an output folder. Raises `OutputError` if it cannot be written to."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise OutputError(f"{out}: cannot write to this folder: {cause}; choose another with -o") from error
    if not os.access(out, os.W_OK):
        raise OutputError(f"{out}: cannot write to this folder: it is read-only; choose another with -o")


def run_jobs(
    jobs: Sequence[Job], watcher: Watcher, *, workers: int | None = None, scheduler: str | None = None
) -> Generator[Outcome, None, None]:
    """The outcome of each job, as it ends. However the run stops, it leaves no unfinished take behind."""
    if not jobs:
        return
    out = jobs[0].out
    prepare_folder(out)
    jobs = sorted(jobs, key=lambda job: -job.size)  # so that no long take is left to run alone at the end
    try:
        if scheduler:
            from separator.service.cluster import run_on_cluster

            yield from run_on_cluster(jobs, scheduler, watcher.notify)
        elif len(jobs) == 1:
            yield run_job(jobs[0], lambda done: watcher.progress(jobs[0], done))
        else:
            from separator.service.workers import default_workers, run_in_workers

            yield from run_in_workers(
                jobs, workers or default_workers(jobs), watcher.progress, watcher.compiling
            )
    finally:
        tidy(out, [job.take.name for job in jobs])


def update_index(
    out: Path, outcomes: Sequence[Outcome], output: Output, warn: Callable[[str], None]
) -> Path | None:
    """Write ``index.html``. Without reports, it is only kept up to date if it is there."""
    page = out / "index.html"
    if not (out.is_dir() if output.report else page.exists()):
        return None
    from separator.report.index import write_index

    try:
        write_index(out, {o.name: o.error for o in outcomes}, force=output.force and output.report)
    except OutputError as error:
        warn(str(error))
        return None
    return page
