"""Worker processes: how they start, and a plain map over them."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from separator.dsp.threads import cores

Item = TypeVar("Item")
Result = TypeVar("Result")

SPAWN = multiprocessing.get_context("spawn")
_MOST_PROCESSES = 8


@contextmanager
def deaf_to_interrupts() -> Iterator[None]:
    """A process that is started in this block ignores Ctrl-C during its start-up too."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def become_worker() -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def process_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map`` on all cores, for work that holds the interpreter lock. Items are drawn as they are needed."""
    count, running = min(cores(), _MOST_PROCESSES), deque[Future[Result]]()
    with ProcessPoolExecutor(count, SPAWN, become_worker) as pool:
        try:
            for item in items:
                with deaf_to_interrupts():
                    running.append(pool.submit(function, item))
                if len(running) > count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for worker in multiprocessing.active_children() if running else ():
                worker.kill()
