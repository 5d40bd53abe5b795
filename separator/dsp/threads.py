"""One pool of threads for work that releases the interpreter lock: FFTs, BLAS and compiled kernels.

Work is always cut by its size and never by the number of threads, so results do not depend on the machine.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_MOST_THREADS = 8


def cores() -> int:
    """The number of cores that this process may run on."""
    return os.process_cpu_count() or 1


class _Pool:
    """Threads that take work only while a core is idle, so that none waits behind another's."""

    def __init__(self, size: int) -> None:
        self._threads, self._lock = ThreadPoolExecutor(size, "separator-maths"), threading.Lock()
        self._idle = size - 1  # the caller has a core too

    def _free(self, count: int) -> None:
        with self._lock:
            self._idle += count

    def start(self, work: Callable[[], None]) -> Future[None] | None:
        with self._lock:
            if self._idle < 1:
                return None
            self._idle -= 1
        helper = self._threads.submit(work)
        helper.add_done_callback(lambda _: self._free(1))
        return helper

    def wait_for(self, helper: Future[None]) -> None:
        """Meanwhile the caller's core is free for any work that the helper hands out."""
        if not helper.cancel():
            self._free(1)
            try:
                helper.result()
            finally:
                self._free(-1)


@cache
def _pool(_process: int) -> _Pool:
    """Keyed by process, since a forked child inherits a pool without its threads."""
    return _Pool(min(cores(), _MOST_THREADS))


_libraries = cache(
    ThreadpoolController
)  # looking for them is slow, and unsafe beside another thread's import


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Keeps BLAS from competing with the pool, and its sums from depending on the number of cores."""
    return _libraries().limit(limits=1)


def thread_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """``[function(item) for item in items]``, in the calling thread and on any idle cores. Calls may nest."""
    waiting = deque(enumerate(items))
    if len(waiting) < 2:
        return [function(item) for _, item in waiting]
    pool, helpers = _pool(os.getpid()), list[Future[None]]()
    results, errors = dict[int, Result](), dict[int, Exception]()

    def work(before_each: Callable[[], None] = lambda: None) -> None:
        with suppress(IndexError):  # none is left
            while not errors:
                index, item = waiting.popleft()
                before_each()
                try:
                    results[index] = function(item)
                except Exception as error:
                    errors[index] = error

    def recruit() -> None:
        while len(helpers) < len(waiting) and (helper := pool.start(work)):
            helpers.append(helper)

    try:
        work(recruit)
    finally:
        waiting.clear()  # so that Ctrl-C stops the helpers too
    for helper in helpers:
        pool.wait_for(helper)
    if errors:
        raise errors[min(errors)]
    return [results.pop(index) for index in range(len(results))]


def thread_starmap[Result](function: Callable[..., Result], *columns: Iterable[Any]) -> list[Result]:
    """`thread_map` of a function of several arguments, such as the same channel of two signals."""
    return thread_map(lambda arguments: function(*arguments), zip(*columns, strict=True))


def even_spans(total: int, size: int) -> list[slice]:
    """As many `spans`, of about one size."""
    return spans(total, -(-total // max(len(spans(total, size)), 1)))


def spans(total: int, size: int) -> list[slice]:
    """``range(total)`` cut into slices of at most ``size``."""
    size = max(size, 1)
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
