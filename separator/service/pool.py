"""Worker processes on this machine. Any thread may run them.

Each worker has a pipe of its own, so one that dies or is killed costs only the item that it held. In the
executors of the standard library and of loky, it breaks the whole pool.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection, wait
from typing import Any, Literal

from separator.dsp.heap import reuse_freed_memory
from separator.dsp.threads import cores
from separator.errors import SeparatorError

_SPAWN = multiprocessing.get_context("spawn")
_MOST_PROCESSES = 8
_POLL_SECONDS = 0.1  # the longest that cancellation goes unnoticed


class WorkerDied(SeparatorError):
    """A worker process ended before its item was done."""


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """A process started in this block ignores Ctrl-C from its start. Only the main thread may set that."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _serve(pipe: Connection) -> None:
    """Do what comes down the pipe until it closes. Ctrl-C is left to the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    reuse_freed_memory()
    threading.Thread(target=_die_with_parent, daemon=True).start()
    lock = threading.Lock()

    def send(kind: str, value: object) -> None:
        with lock:
            pipe.send((kind, value))

    with suppress(EOFError, ConnectionError):
        while True:
            function, item = pipe.recv()
            try:
                send("result", function(item, partial(send, "message")))
            except Exception as error:
                send("error", error)


class _Worker:
    index: int  # of the item that it holds

    def __init__(self) -> None:
        self.pipe, theirs = _SPAWN.Pipe()
        self._process = _SPAWN.Process(target=_serve, args=(theirs,), daemon=True)
        with _deaf_to_interrupts():
            self._process.start()
        theirs.close()

    def begin(self, function: object, index: int, item: object) -> None:
        self.index = index
        with suppress(OSError):  # if it has died, `receive` says so
            self.pipe.send((function, item))

    def receive(self) -> tuple[Literal["message", "result", "error"], Any]:
        try:
            return self.pipe.recv()
        except EOFError, OSError:
            self.stop()
            return "result", WorkerDied("a worker process died, perhaps for lack of memory")

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def run_in_workers[Item, Result](
    function: Callable[[Item, Callable[[Any], None]], Result],
    items: Iterable[Item],
    count: int,
    hear: Callable[[int, Any], None] = lambda index, message: None,
    check_cancelled: Callable[[], None] = lambda: None,
) -> Generator[tuple[int, Result | WorkerDied]]:
    """Each item's index with ``function(item, send)``, as they end. Items are drawn as they are needed.

    Whatever the function sends is passed to ``hear``, and whatever it raises is raised here. The workers are
    killed when the generator ends or is closed.
    """
    waiting, busy = enumerate(items), list[_Worker]()
    try:
        first = list(islice(waiting, count))
        busy += (_Worker() for _ in first)  # all start before any is waited for
        for worker in busy:
            worker.begin(function, *first.pop(0))
        while busy:
            check_cancelled()
            ready = wait([worker.pipe for worker in busy], _POLL_SECONDS)
            for worker in [worker for worker in busy if worker.pipe in ready]:
                index, (kind, value) = worker.index, worker.receive()
                if kind == "error":
                    raise value
                if kind == "message":
                    hear(index, value)
                    continue
                if (following := next(waiting, None)) is None:
                    worker.stop()
                elif worker.pipe.closed:
                    busy.append(_Worker())
                    busy[-1].begin(function, *following)
                else:
                    worker.begin(function, *following)
                if worker.pipe.closed:
                    busy.remove(worker)
                yield index, value
    finally:
        for worker in busy:
            worker.stop()


def _silently[Item, Result](function: Callable[[Item], Result], item: Item, _send: object) -> Result:
    return function(item)


def process_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map`` on all cores, for work that holds the interpreter lock."""
    early: dict[int, Result] = {}
    due = 0
    with closing(run_in_workers(partial(_silently, function), items, min(cores(), _MOST_PROCESSES))) as ended:
        for index, result in ended:
            if isinstance(result, WorkerDied):
                raise result
            early[index] = result
            while due in early:
                yield early.pop(due)
                due += 1
