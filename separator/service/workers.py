"""Running takes in worker processes on this machine. A worker that dies fails its own take and no other."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from separator.dsp.kernel import noticing_compilation
from separator.dsp.threads import cores
from separator.service.job import Job, Outcome, run_job
from separator.service.pool import SPAWN, become_worker, deaf_to_interrupts

_WORKER_BYTES, _CHANNEL_BYTES = 500e6, 60e6  # a generous estimate of one take's peak memory


def default_workers(jobs: Sequence[Job]) -> int:
    """As many as the cores and the free memory allow."""
    import psutil

    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, which psutil does not see
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    each = _WORKER_BYTES + _CHANNEL_BYTES * max(job.take.channels for job in jobs)
    return max(1, min(cores(), int(free / each)))


def _serve(pipe: Connection) -> None:
    """Do jobs until the pipe closes. Sends progress as a float, None on compiling, and then the outcome."""
    become_worker()
    with suppress(EOFError, ConnectionError), noticing_compilation(lambda: pipe.send(None)):
        while True:
            pipe.send(run_job(pipe.recv(), pipe.send))


class _Worker:
    job: Job

    def __init__(self) -> None:
        self.pipe, theirs = SPAWN.Pipe()
        self._process = SPAWN.Process(target=_serve, args=(theirs,), daemon=True)
        with deaf_to_interrupts():
            self._process.start()
        theirs.close()

    def begin(self, job: Job) -> None:
        self.job = job
        with suppress(OSError):  # if it has died, `receive` says so
            self.pipe.send(job)

    def receive(self) -> Outcome | float | None:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self.stop()
            return self.job.failure(
                "its worker died, perhaps for lack of memory; run again, with fewer --jobs"
            )

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def run_in_workers(
    jobs: Sequence[Job], count: int, progress: Callable[[Job, float], None], compiling: Callable[[], None]
) -> Iterator[Outcome]:
    """The outcome of each job, as it ends. Closing the iterator stops the workers."""
    waiting, busy = deque(jobs), list[_Worker]()
    try:
        while waiting or busy:
            fresh = min(count - len(busy), len(waiting))
            busy += (_Worker() for _ in range(fresh))
            for worker in busy[len(busy) - fresh :]:
                worker.begin(waiting.popleft())
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                message = worker.receive()
                if message is None:
                    compiling()
                elif not isinstance(message, Outcome):
                    progress(worker.job, message)
                else:
                    if waiting and not worker.pipe.closed:
                        worker.begin(waiting.popleft())
                    else:
                        worker.stop()
                        busy.remove(worker)
                    yield message
    finally:
        for worker in busy:
            worker.stop()
