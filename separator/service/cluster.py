"""Running takes on a Dask cluster whose machines see the same files at the same paths."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError

from separator.errors import SeparatorError, UsageError
from separator.service.job import Job, Outcome, run_job

_CONNECT_SECONDS = 10


def run_on_cluster(jobs: Sequence[Job], scheduler: str, notify: Callable[[str], None]) -> Iterator[Outcome]:
    """The outcome of each job, as it ends. Dask gives the take of a lost worker to another."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise UsageError(
            '--scheduler needs Dask; install it with: pip install "separator[cluster]"'
        ) from error
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"{scheduler} is not a scheduler's address, such as tcp://host:8786") from error
    except OSError as error:
        raise SeparatorError(
            f"no Dask scheduler answers at {scheduler}; start one with: dask scheduler"
        ) from error
    with client:
        if not client.nthreads():
            notify(f"Waiting for workers. Start one with: dask worker {scheduler}")
        futures = {client.submit(run_job, job, pure=False, priority=-i): job for i, job in enumerate(jobs)}
        for future in as_completed(futures, loop=client.loop):
            job = futures.pop(future)
            try:
                yield future.result()
            except KilledWorker:
                yield job.failure("every worker that tried it died, perhaps for lack of memory")
            except (Exception, CancelledError) as error:
                yield job.failure(f"the cluster could not run it: {type(error).__name__}: {error}")
