"""Tiles: as in BLAS, a kernel copies its operands in parts to small arrays that stay in cache.

A tile holds a run of bins of a contiguous (rows, columns, bins) array. It is shaped (vectors, rows, columns,
the bins of a vector), and its values are planar.
"""

import numpy as np

from separator.dsp.kernel import kernel
from separator.dsp.vectors import VECTOR_BYTES, conjugated, interleaved, load, planar, store

_BYTES = 2**18  # of a kernel's tiles together, unless that leaves ...
_FEWEST_VECTORS = 8  # ... runs so short that memory is slow to deliver them

type _Flag = bool | np.bool  # a kernel passes NumPy's, since Numba compiles anew for each literal


def tiles(dtype: np.dtype, bins: int, *shapes: tuple[int, int]) -> list[np.ndarray]:
    """Tiles of these (rows, columns), for equally long runs of so many bins. They start on a cache line.

    Each has a spare row and column, which also keep neighbours from falling in the same set of the cache.
    """
    width, entries = VECTOR_BYTES // dtype.itemsize, [(rows + 1) * (columns + 1) for rows, columns in shapes]
    runs = bins // width // max(_BYTES // VECTOR_BYTES // sum(entries), _FEWEST_VECTORS)
    vectors = bins // width // max(runs, 1) + 1
    memory = np.zeros((vectors * sum(entries) + 1) * width, dtype)
    start, made = -memory.ctypes.data % VECTOR_BYTES // dtype.itemsize, []
    for rows, columns in shapes:
        made.append(np.ndarray((vectors, rows + 1, columns + 1, width), dtype, memory[start:]))
        start += made[-1].size
    return made


@kernel
def gather(
    x: np.ndarray,
    rows: range,
    columns: range,
    bins: range,
    tile: np.ndarray,
    transpose: _Flag,
    conjugate: _Flag,
) -> None:
    """Copy a part of x, or of its transpose, to a tile."""
    width = VECTOR_BYTES // x.itemsize
    whole = len(bins) // width
    for i in range(len(rows)):
        for j in range(len(columns)):
            m, n = (columns.start + j, rows.start + i) if transpose else (rows.start + i, columns.start + j)
            for v in range(whole):
                values = planar(load(x, (m, n, bins.start + v * width)))
                store(tile, (v, i, j, 0), conjugated(values) if conjugate else values)
            if len(bins) > whole * width:
                for f in range(len(bins) - whole * width):
                    tile[whole, i, j, f] = x[m, n, bins.start + whole * width + f]
                values = planar(load(tile, (whole, i, j, 0)))
                store(tile, (whole, i, j, 0), conjugated(values) if conjugate else values)


@kernel
def scatter(tile: np.ndarray, rows: range, bins: range, x: np.ndarray) -> None:
    """Copy a tile to all the columns of x, in these rows and bins. It spoils the tile."""
    width = VECTOR_BYTES // x.itemsize
    whole = len(bins) // width
    for i in range(len(rows)):
        for j in range(x.shape[1]):
            for v in range(whole):
                store(x, (rows.start + i, j, bins.start + v * width), interleaved(load(tile, (v, i, j, 0))))
            if len(bins) > whole * width:
                store(tile, (whole, i, j, 0), interleaved(load(tile, (whole, i, j, 0))))
                for f in range(len(bins) - whole * width):
                    x[rows.start + i, j, bins.start + whole * width + f] = tile[whole, i, j, f]
