"""One pool of threads for work that releases the interpreter lock: FFTs, BLAS and compiled kernels.

Work is always cut by its size and never by the number of threads, so results do not depend on the machine.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

WORKER_NAME = "separator-maths"


def cores() -> int:
    """The number of cores that this process may run on."""
    return os.process_cpu_count() or 1


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(min(cores(), 8), WORKER_NAME)


_libraries = cache(
    ThreadpoolController
)  # looking for them is slow, and unsafe beside another thread's import


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Keeps BLAS from competing with the pool, and its sums from depending on the number of cores."""
    return _libraries().limit(limits=1)


def thread_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """``[function(item) for item in items]`` on all cores. Nested calls run in the calling thread."""
    items = list(items)
    if len(items) < 2 or threading.current_thread().name.startswith(WORKER_NAME):
        return [function(item) for item in items]
    return list(_pool(os.getpid()).map(function, items))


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
