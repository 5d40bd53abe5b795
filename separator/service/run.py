"""A whole run: find the takes, plan them, do each where it suits, and list what came of them.

This is what a front end calls. Nothing here prints, and any thread may run it or cancel it.
"""

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

lazy import psutil

from separator.audio.takes.finding import Grouping, Take, find_takes
from separator.audio.takes.timeline import absolute
from separator.dsp.threads import cores
from separator.errors import Cancelled, OutputError, UsageError
from separator.options import Sync
from separator.service.alignments import Aligning, StoredAlignments
from separator.service.events import Compiling, Ended, Event, Notice, Planned, Progress
from separator.service.job import Job, Outcome, Status, run_job
from separator.service.planning import Plan, place, plan
from separator.service.publishing import locked, prepare_folder, tidy, unlimited
from separator.service.settings import FitRequest, Output, SavedModel
lazy from separator.report.index import write_index
lazy from separator.service.cluster import run_on_cluster
lazy from separator.service.pool import run_in_workers

_WORKER_BYTES, _CHANNEL_BYTES = 500e6, 60e6  # a generous estimate of one take's peak memory


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to do, to which recordings, and where."""

    paths: Sequence[Path]
    out: Path
    recipe: FitRequest | SavedModel = field(default_factory=FitRequest)
    output: Output = field(default_factory=Output)
    grouping: Grouping = "auto"
    sync: Sync = "auto"
    only: Sequence[str] = ()  # the names of the takes to do; all if there are none
    workers: int | None = None  # takes at a time on this machine; by default, what it allows
    scheduler: str | None = None  # the address of a Dask cluster to use instead

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise UsageError("there must be one worker or more")
        if self.scheduler is not None and not self.scheduler.strip():
            raise UsageError("the scheduler's address is empty; give one such as tcp://host:8786")


@dataclass(frozen=True)
class Results:
    outcomes: list[Outcome]  # in the order of the plan
    index: Path | None  # the page that lists the takes, if it was written


class Run:
    """One request, carried out.

    Parameters
    ----------
    request : Request
    listen : called with each `events.Event`, one at a time, and not always on the thread of `execute`
    """

    def __init__(self, request: Request, listen: Callable[[Event], None] = lambda event: None) -> None:
        if request.scheduler:  # its workers start in other folders
            request = replace(request, paths=list(map(absolute, request.paths)), out=absolute(request.out))
        self.request = request
        self._listen, self._lock, self._cancelled = listen, threading.RLock(), threading.Event()
        self._said: set[Event] = set()
        self._alignments = StoredAlignments(request.out, self._aligning, force=request.output.force)

    def cancel(self) -> None:
        """Make `plan` or `execute` raise `Cancelled` soon. Finished takes stay; the rest leave no trace."""
        self._cancelled.set()

    def plan(self) -> Plan:
        """The takes, and what each needs. Writes nothing."""
        request = self.request
        takes = find_takes(request.paths, request.grouping, request.sync, self._alignments)
        if request.only:
            takes = self._chosen(takes)
        return plan(takes, request.recipe, request.output, request.out, self._check_cancelled)

    def _chosen(self, takes: Sequence[Take]) -> list[Take]:
        """The takes that were asked for, under the names that they have among all."""
        placed = {take.name: take for take in place(takes, self.request.out, self._check_cancelled)}
        for name in self.request.only:
            if name not in placed:
                raise UsageError(f'no take is called "{name}"; there are {", ".join(placed)}')
        return [take for name, take in placed.items() if name in self.request.only]

    def execute(self, steps: Plan | None = None) -> Results:
        """Do every take that needs it, by a new plan or by this one. If one fails, the others go on."""
        steps, out = self.plan() if steps is None else steps, self.request.out
        self._emit(Planned(steps))
        names = [take.name for take, _ in steps]
        outcomes = {take.name: step for take, step in steps if isinstance(step, Outcome)}
        for name, outcome in outcomes.items():
            self._emit(Ended(name, outcome))
        # Longest first, so that no long take is left to run alone at the end
        jobs = sorted((step for _, step in steps if isinstance(step, Job)), key=lambda job: -job.size)
        if jobs:
            prepare_folder(out)
        try:
            self._do(jobs, outcomes)
        except Cancelled:
            if outcomes:
                self._update_index(list(outcomes.values()))
            raise
        finally:
            tidy(out, names)
        self._alignments.save()
        ordered = [outcomes[name] for name in names]
        return Results(ordered, self._update_index(ordered))

    def _aligning(self, done: float) -> None:
        self._check_cancelled()
        self._emit(Aligning(done))

    def _check_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def _emit(self, event: Event) -> None:
        with self._lock:
            self._listen(event)

    def _emit_once(self, event: Compiling | Notice) -> None:
        with self._lock:
            if event not in self._said:
                self._said.add(event)
                self._emit(event)

    def _do(self, jobs: Sequence[Job], outcomes: dict[str, Outcome]) -> None:
        """Run the jobs, and add each one's outcome as it ends."""
        sizes = [job.size for job in jobs]
        done, total, worked = [0.0] * len(jobs), sum(sizes), 0.0

        def hear(index: int, status: Status) -> None:
            nonlocal worked
            name = jobs[index].take.name
            if status == "compiling":
                self._emit_once(Compiling())
            elif status == "waiting":
                self._emit_once(Notice(f"{name}: waiting for another run that is writing to its folder."))
            else:
                with self._lock:
                    if status > done[index]:
                        worked, done[index] = worked + (status - done[index]) * sizes[index], status
                        self._emit(Progress(name, status, min(worked / total, 1.0)))

        with closing(self._outcomes(jobs, hear)) as running:
            for index, outcome in running:
                hear(index, 1.0)
                outcomes[jobs[index].take.name] = outcome
                self._emit(Ended(jobs[index].take.name, outcome))

    def _outcomes(
        self, jobs: Sequence[Job], hear: Callable[[int, Status], None]
    ) -> Generator[tuple[int, Outcome]]:
        """Each job's index and outcome, from a cluster, from this process or from local workers."""
        if jobs and self.request.scheduler:
            if self.request.workers:
                self._emit(Notice("--jobs has no effect on a cluster, whose workers set the pace.", True))
            yield from run_on_cluster(
                jobs,
                self.request.scheduler,
                hear,
                self._check_cancelled,
                lambda text: self._emit(Notice(text)),
            )
        elif len(jobs) == 1:

            def tell(status: Status) -> None:
                hear(0, status)
                if not isinstance(status, str):
                    self._check_cancelled()

            yield 0, run_job(jobs[0], tell)
        elif jobs:
            count = self.request.workers or _default_workers(jobs)
            died = "its worker died, perhaps for lack of memory; run again, with fewer --jobs"
            with closing(run_in_workers(run_job, jobs, count, hear, self._check_cancelled)) as running:
                for index, result in running:
                    yield index, result if isinstance(result, Outcome) else jobs[index].failure(died)

    def _update_index(self, outcomes: Sequence[Outcome]) -> Path | None:
        """Write ``index.html``. Without reports, it is only kept up to date if it is there."""
        out, output = self.request.out, self.request.output
        page = out / "index.html"
        if not (out.is_dir() if output.report else page.exists()):
            return None
        errors = {outcome.name: outcome.error for outcome in outcomes}
        try:
            with locked(unlimited(out)):
                write_index(unlimited(out), errors, force=output.force and output.report)
            return page
        except OutputError as error:
            self._emit(Notice(str(error), is_warning=True))
        except OSError as error:
            self._emit(Notice(f"{page}: cannot be written: {error.strerror}", is_warning=True))
        return None


def _default_workers(jobs: Sequence[Job]) -> int:
    """As many as the cores and the free memory allow."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, which psutil does not see
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    each = _WORKER_BYTES + _CHANNEL_BYTES * max(job.take.channels for job in jobs)
    return max(1, min(cores(), int(free / each)))
