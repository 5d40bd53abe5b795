"""The C library's heap, set up for a process that makes and frees large arrays over and over."""

import ctypes
import platform

_SETTINGS = {  # parameters of mallopt(3)
    -1: 2**29,  # M_TRIM_THRESHOLD: the free bytes that are kept
    -2: 2**26,  # M_TOP_PAD: the bytes by which the heap grows
    -4: 0,  # M_MMAP_MAX: no array gets pages of its own
    -8: 1,  # M_ARENA_MAX: what one thread frees, any other can use
}

_tuned: list[ctypes.CDLL] = []


def reuse_freed_memory() -> None:
    """Make the heap keep what is freed. This is for the package's own processes, not for a caller's program.

    By default glibc hands each large array back to the system, and the page faults of the next one cost as
    much as the arithmetic on it.
    """
    if platform.libc_ver()[0] == "glibc":
        _tuned.append(library := ctypes.CDLL(None))
        for setting in _SETTINGS.items():
            library.mallopt(*setting)


def release_freed_memory() -> None:
    """Hand back what was kept."""
    for library in _tuned:
        library.malloc_trim(0)
