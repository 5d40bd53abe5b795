"""The decorator that compiles the package's hot loops."""

from numba import njit

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
