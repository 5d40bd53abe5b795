"""Noticing when Numba compiles, without importing it on the paths that never need it."""

import atexit
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


class _NumbaWatcher:
    """An import hook that finds no module. It only sees Numba being imported."""

    def __init__(self, compiling: Callable[[], None]) -> None:
        self._compiling = compiling

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "numba":
            _ensure_cache()
        elif name == "numba.core.dispatcher":
            _listen(self._compiling)


def _listen(compiling: Callable[[], None]) -> None:
    from numba.core import event

    class Listener(event.Listener):
        def on_start(self, happening: event.Event) -> None:
            if happening.data["dispatcher"].py_func.__module__.startswith("separator."):
                compiling()

        def on_end(self, happening: event.Event) -> None:
            pass

    event.register("numba:compile", Listener())


def _ensure_cache() -> None:
    """Numba caches beside the package or under the home folder, and fails if it can write to neither."""
    places = (Path(__file__).parent, os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~"))  # noqa: PTH111
    if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(place, os.W_OK) for place in places):
        import tempfile

        folder = tempfile.TemporaryDirectory(prefix="separator-")
        atexit.register(folder.cleanup)
        os.environ["NUMBA_CACHE_DIR"] = folder.name


def watch_compiler(compiling: Callable[[], None]) -> None:
    """Call ``compiling`` whenever one of the package's kernels is not in the cache."""
    sys.meta_path.insert(0, _NumbaWatcher(compiling))
