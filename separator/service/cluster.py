"""Running takes on a Dask cluster whose machines see the same files at the same paths.

When a worker dies, Dask blames every task that was queued on it, started or not. So each take counts its own
starts, and only a take that has started too often fails. The counts, the takes' progress and the word to
cancel pass through the scheduler's metadata.
"""

import logging
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

lazy from distributed import Client, KilledWorker, get_client
lazy from distributed.utils import silence_logging_cmgr

from separator.errors import Cancelled, SeparatorError, UsageError
from separator.service.job import Job, Outcome, Status, run_job

_CONNECT_SECONDS = 10
_STOP_SECONDS = 5
_POLL_SECONDS = 0.25
_MOST_STARTS = 3
_KILLS_WORKERS = "every worker that tried it died, perhaps for lack of memory; raise their --memory-limit"

# A worker with several threads loses all their takes at once. Retries take turns, to find the one at fault.
_retrying = threading.Lock()


def _attempt(job: Job, run: str, index: int) -> Outcome | None:
    """Runs on a worker. Gives None if the run has been cancelled."""
    client, last_told = get_client(), {"done": -_POLL_SECONDS}

    def tell(status: Status) -> None:
        kind = status if isinstance(status, str) else "done"
        if time.monotonic() - last_told.get(kind, -_POLL_SECONDS) >= _POLL_SECONDS:
            last_told[kind] = time.monotonic()
            if kind == "done" and client.get_metadata([run, "cancelled"], False):
                raise Cancelled
            client.set_metadata(
                [run, "status", str(index), kind], status if kind != "done" else float(status)
            )

    starts = client.get_metadata([run, "starts", str(index)], 0)
    if starts >= _MOST_STARTS:
        return job.failure(_KILLS_WORKERS)
    with _retrying if starts else nullcontext(), suppress(Cancelled):
        client.set_metadata([run, "starts", str(index)], starts + 1)
        outcome = run_job(job, tell)
        # The worker may yet die before it hands this over. That is not the take's fault, and it was done.
        client.set_metadata([run, "starts", str(index)], 1)
        return replace(outcome, status="done") if starts and outcome.status == "unchanged" else outcome
    return None


@contextmanager
def _connect(scheduler: str) -> Iterator[Any]:
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ImportError as error:
        raise UsageError(
            '--scheduler needs Dask; install it with: pip install "separator[cluster]"'
        ) from error
    except ValueError as error:
        raise UsageError(f"{scheduler} is not a scheduler's address, such as tcp://host:8786") from error
    except OSError as error:
        raise SeparatorError(
            f"no Dask scheduler answers at {scheduler}; start one with: dask scheduler"
        ) from error
    with silence_logging_cmgr(logging.CRITICAL), client:  # Dask logs a lost connection with a traceback
        yield client


def _cancel(client: Any, run: str, futures: Sequence[Any]) -> None:
    """Dask cannot stop a task that is running, so ask the takes to stop, and give them time to clear up."""
    client.set_metadata([run, "cancelled"], True)
    deadline = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < deadline and not all(future.done() for future in futures):
        time.sleep(_POLL_SECONDS)


def run_on_cluster(
    jobs: Sequence[Job],
    scheduler: str,
    hear: Callable[[int, Status], None],
    check_cancelled: Callable[[], None],
    notify: Callable[[str], None],
) -> Generator[tuple[int, Outcome]]:
    """Each job's index and outcome, as it ends. Closing the generator stops the takes that are left."""
    with _connect(scheduler) as client:
        run, blamed, idle = f"separator-{uuid.uuid4().hex}", Counter[int](), False

        def submit(index: int) -> Any:
            return client.submit(_attempt, jobs[index], run, index, pure=False, priority=-index)

        futures = {index: submit(index) for index in range(len(jobs))}
        try:
            while futures:
                check_cancelled()
                was_idle, idle = idle, not client.nthreads()
                if idle and not was_idle:
                    notify(f"Waiting for workers. Start one with: dask worker {scheduler}")
                for key, statuses in client.get_metadata([run, "status"], {}).items():
                    for status in statuses.values() if int(key) in futures else ():
                        hear(int(key), status)
                time.sleep(_POLL_SECONDS)
                ended = [index for index, future in futures.items() if future.done()]
                if client.status != "running":
                    raise ConnectionError
                for index in ended:
                    try:
                        yield index, futures.pop(index).result()
                    except KilledWorker:
                        blamed[index] += 1
                        if blamed[index] <= _MOST_STARTS * len(jobs):  # the other takes may have caused them
                            futures[index] = submit(index)
                        else:
                            yield index, jobs[index].failure(_KILLS_WORKERS)
                    except (Exception, CancelledError) as error:
                        cause = f"the cluster could not run it: {type(error).__name__}: {error}"
                        yield index, jobs[index].failure(cause)
        except OSError as error:
            futures.clear()
            raise SeparatorError(
                f"the Dask scheduler at {scheduler} was lost; finished takes stay, so run this again"
            ) from error
        finally:
            if futures and not idle:
                with suppress(OSError):
                    _cancel(client, run, list(futures.values()))
