"""Numba's one home: the decorator that compiles the package's hot loops, their cache, and word of compiling.

Numba itself is imported only when the first kernel is defined.
"""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
lazy import tempfile

lazy import numba
lazy from numba.core import caching, config, event
lazy from numba.core.runtime import rtsys

_listeners: list[Callable[[], None]] = []


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on its first call, and keep the result on disk. It runs without the GIL."""
    return _compiler()(function)


@contextmanager
def noticing_compilation(listener: Callable[[], None]) -> Iterator[None]:
    """In this block, call ``listener`` whenever one of the package's kernels is not in the cache."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _ensure_cache_folder() -> None:
    """Numba caches beside the package or under the home folder, and fails if it can write to neither."""
    places = (Path(__file__).parent, os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~"))  # noqa: PTH111
    if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(place, os.W_OK) for place in places):
        folder = tempfile.TemporaryDirectory(prefix="separator-")
        atexit.register(folder.cleanup)
        os.environ["NUMBA_CACHE_DIR"] = folder.name


@cache
def _compiler() -> Callable[[Callable[..., Any]], Any]:
    _ensure_cache_folder()

    class QuickCache(caching.FunctionCache):
        """Loads machine code without setting up the compiler, which would import SciPy and take 0.25 s."""

        def load_overload(self, sig: Any, target_context: Any) -> Any:
            rtsys.initialize(target_context)
            with self._guard_against_spurious_io_errors():
                return self._load_overload(sig, target_context)

    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(function, nogil=True, fastmath=True, error_model="numpy")
        dispatcher._cache = QuickCache(function)
        return dispatcher

    class Relay(event.Listener):
        def on_start(self, happening: event.Event) -> None:
            if happening.data["dispatcher"].py_func.__module__.startswith("separator."):
                for listener in list(_listeners):
                    listener()

        def on_end(self, happening: event.Event) -> None:
            pass

    config.reload_config()  # in case the caller's program had imported Numba already
    event.register("numba:compile", Relay())
    return compiled
