"""Takes that wait to be written, and the thread that writes them one after another."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from separator.audio.takes.timeline import Take
from separator.errors import Cancelled, SeparatorError
from separator.pipeline import Fitted
from separator.service.events import Compiling, Event, Notice, Progress
from separator.service.job import Job, Outcome, explained
from separator.service.planning import plan
from separator.service.run import Request, Run


@dataclass
class Task:
    take: Take
    request: Request
    progress: float | None = None  # None while it waits
    notice: str = ""


class Queue:
    """``ended`` is called with each take's name and outcome, unless that take was cancelled.

    ``fits_of`` is called with its name as it begins, and gives the fits that its job may use.
    """

    def __init__(
        self, ended: Callable[[str, Outcome], None], fits_of: Callable[[str], Mapping[str, Fitted]]
    ) -> None:
        self.tasks: dict[str, Task] = {}  # by the take's name; it is replaced and never changed
        self._ended, self._fits_of, self._lock = ended, fits_of, threading.Lock()
        self._running: tuple[Task, Run] | None = None
        self._thread: threading.Thread | None = None

    def add(self, take: Take, request: Request) -> None:
        """A take that is being written goes on as it began. One that waits gets the new request."""
        with self._lock:
            if not self._running or self._running[0].take.name != take.name:
                self.tasks = self.tasks | {take.name: Task(take, request)}
            if not self._thread:
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def cancel(self, name: str | None = None) -> None:
        """Stop one take, or all. A take that is stopped leaves no trace."""
        with self._lock:
            running, run = self._running or (None, None)
            if running and run and name in (None, running.take.name):
                run.cancel()
            self.tasks = {
                n: task for n, task in self.tasks.items() if task is running or name not in (None, n)
            }

    def close(self) -> None:
        self.cancel()
        if thread := self._thread:
            thread.join()

    def _next(self) -> tuple[Task, Run] | None:
        def listen(event: Event) -> None:
            match event:
                case Progress(done=done):
                    task.progress, task.notice = done, ""
                case Compiling():
                    task.notice = "Preparing for this machine. This takes a few seconds, the first time only."
                case Notice(text):
                    task.notice = text

        with self._lock:
            if self._running:
                self.tasks = {name: task for name, task in self.tasks.items() if task is not self._running[0]}
            if not self.tasks:
                self._running = self._thread = None
                return None
            task = next(iter(self.tasks.values()))
            task.progress, self._running = 0, (task, Run(task.request, listen))
            return self._running

    def _work(self) -> None:
        while running := self._next():
            (task, run), request = running, running[1].request
            try:
                ((take, step),) = plan([task.take], request.recipe, request.output, request.out, lambda: None)
                if isinstance(step, Job):
                    step = replace(step, fits=self._fits_of(task.take.name))
                (outcome,) = run.execute([(take, step)]).outcomes
            except Cancelled:
                continue
            except Exception as error:
                outcome = Outcome(task.take.name, "failed", error=explained(error))
            with suppress(OSError, SeparatorError):  # its drive has gone, which the next take reports
                self._ended(task.take.name, outcome)
