"""Loading no more of a library than a call needs."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_setting = threading.Lock()  # the mode belongs to the whole process


@contextmanager
def lazy_imports_in(package: str) -> Iterator[None]:
    """Those of a package's modules that are loaded in this block take all their imports as lazy (PEP 810)."""
    with _setting:
        mode, chooser = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
        sys.set_lazy_imports_filter(lambda importer, *_: importer.partition(".")[0] == package)
        sys.set_lazy_imports("all")
        try:
            yield
        finally:
            sys.set_lazy_imports(mode)
            sys.set_lazy_imports_filter(chooser)
