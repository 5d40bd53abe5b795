"""Kernels on a matrix for every bin: signals are (frames, channels, bins), matrices (rows, columns, bins).

Bins come last, so they vectorise however few the channels are.
"""

import numpy as np

from separator.dsp.kernel import kernel
from separator.dsp.tiles import gather, scatter, tiles
from separator.dsp.vectors import add_product, load, negated, store, zeros

_FEWEST_FRAMES, _MOST_FRAMES = 8, 32  # in a tile; between these it has as many as it has channels
_WEAKEST_PIVOT = 0.1


@kernel
def _multiply(a: np.ndarray, b: np.ndarray, sums: np.ndarray, shape: tuple[int, ...], add: bool) -> None:
    """Put or ``add`` the sum over j of a[v, i, j] * b[v, k, j] in sums[v, i, k].

    ``shape`` bounds v, i, k and j. Two rows and two columns are summed at once, which fills the registers.
    """
    for v in range(shape[0]):
        for i in range(0, shape[1], 2):
            for k in range(0, shape[2], 2):
                s00 = s01 = s10 = s11 = zeros(sums)
                if add:
                    s00, s01 = load(sums, (v, i, k, 0)), load(sums, (v, i, k + 1, 0))
                    s10, s11 = load(sums, (v, i + 1, k, 0)), load(sums, (v, i + 1, k + 1, 0))
                for j in range(shape[3]):
                    a0, a1 = load(a, (v, i, j, 0)), load(a, (v, i + 1, j, 0))
                    b0, b1 = load(b, (v, k, j, 0)), load(b, (v, k + 1, j, 0))
                    s00, s01 = add_product(s00, a0, b0), add_product(s01, a0, b1)
                    s10, s11 = add_product(s10, a1, b0), add_product(s11, a1, b1)
                store(sums, (v, i, k, 0), s00)
                store(sums, (v, i, k + 1, 0), s01)
                store(sums, (v, i + 1, k, 0), s10)
                store(sums, (v, i + 1, k + 1, 0), s11)


@kernel
def _contract_in_tiles(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, space: tuple[np.ndarray, ...], over_frames: bool, add: bool
) -> None:
    lefts, rights, sums = space
    width, terms, columns = sums.shape[3], len(a) if over_frames else b.shape[1], range(out.shape[1])
    height, depth = lefts.shape[1] - 1, lefts.shape[2] - 1
    for start in range(0, b.shape[2], len(sums) * width):
        bins = range(start, min(start + len(sums) * width, b.shape[2]))
        for top in range(0, len(out), height):
            rows = range(top, min(top + height, len(out)))
            if add:
                gather(out, rows, columns, bins, sums, np.False_, np.False_)
            for first in range(0, max(terms, 1), depth):
                some = range(first, min(first + depth, terms))
                if over_frames:
                    gather(a, rows, some, bins, lefts, np.True_, np.False_)
                else:
                    later = range(rows.start + first // depth, rows.stop + first // depth)
                    gather(a, later, range(len(some)), bins, lefts, np.False_, np.False_)
                if top == 0 or terms > depth:
                    gather(b, columns, some, bins, rights, over_frames, over_frames)
                shape = (-(-len(bins) // width), len(rows), len(columns), len(some))
                _multiply(lefts, rights, sums, shape, add or first > 0)
            scatter(sums, rows, bins, out)


def _contract(a: np.ndarray, b: np.ndarray, out: np.ndarray, *, over_frames: bool, add: bool) -> np.ndarray:
    """out[i, k] is the sum over j of a[i, j] * b[k, j]; or, ``over_frames``, of a[j, i] * conj(b[j, k]).

    Only the rows that ``out`` has, and the bins that ``b`` has, are worked on.
    """
    a, b = np.ascontiguousarray(a, out.dtype), np.ascontiguousarray(b, out.dtype)
    channels, columns = max(a.shape[1], 1), out.shape[1]
    frames = min(max(channels, columns, _FEWEST_FRAMES), _MOST_FRAMES, max(len(a), 1))
    height, depth = (channels, frames) if over_frames else (frames, channels)
    space = tiles(out.dtype, b.shape[2], (height, depth), (columns, depth), (height, columns))
    _contract_in_tiles(a, b, out, tuple(space), over_frames, add)
    return out


def add_mixed(matrix: np.ndarray, signals: np.ndarray, out: np.ndarray) -> None:
    """Add `mixed` to a contiguous ``out``, in its frames and the matrix's bins.

    The matrix may be several side by side, as a filter's partitions are. Each then takes the frame after the
    one before it, so ``signals`` needs as many more frames than ``out``.
    """
    _contract(signals, matrix, out, over_frames=False, add=True)


def mixed(matrix: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """out[t, m, f] is the sum over j of matrix[m, j, f] * signals[t, j, f], in the matrix's bins."""
    out = np.empty((len(signals), len(matrix), matrix.shape[2]), signals.dtype)
    return _contract(signals, matrix, out, over_frames=False, add=False)


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """out[m, j, f] is the sum over the frames of ``left`` of left[t, m, f] * conj(right[t, j, f])."""
    out = np.empty((left.shape[1], *right.shape[1:]), left.dtype)
    return _contract(left, right, out, over_frames=True, add=False)


@kernel
def inner_products(weights: np.ndarray, target: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """target.u, target.v, u.u, u.v and v.v, as (5, channels, bins).

    a.b is the sum over t of weights[t, m, f] * Re(a[t, m, f] * conj(b[t, m, f])).
    """
    frames, channels, bins = weights.shape
    sums = np.zeros((5, channels, bins), np.float32)
    for t in range(frames):
        for m in range(channels):
            tu, tv, uu, uv, vv = sums[0, m], sums[1, m], sums[2, m], sums[3, m], sums[4, m]
            w, a, b, c = weights[t, m], target[t, m], u[t, m], v[t, m]
            for f in range(bins):
                re, im = w[f] * b[f].real, w[f] * b[f].imag
                tu[f] += re * a[f].real + im * a[f].imag
                uu[f] += re * b[f].real + im * b[f].imag
                uv[f] += re * c[f].real + im * c[f].imag
            for f in range(bins):
                re, im = w[f] * c[f].real, w[f] * c[f].imag
                tv[f] += re * a[f].real + im * a[f].imag
                vv[f] += re * c[f].real + im * c[f].imag
    return sums


@kernel
def _invert_in_tiles(
    matrix: np.ndarray, determinants: np.ndarray, space: tuple[np.ndarray, ...], parts: tuple[np.ndarray, ...]
) -> None:
    """``parts`` are the same tiles as real numbers: a vector's real parts, and then its imaginary parts."""
    (tile, determinant), (entries, magnitudes) = space, parts
    size, width, zero = len(matrix), tile.shape[3], zeros(tile)
    for start in range(0, matrix.shape[2], len(tile) * width):
        bins = range(start, min(start + len(tile) * width, matrix.shape[2]))
        gather(matrix, range(size), range(size), bins, tile, np.False_, np.False_)
        gather(determinants, range(1), range(1), bins, determinant, np.False_, np.False_)
        for v in range(-(-len(bins) // width)):
            for k in range(size):
                for f in range(width):
                    re, im = entries[v, k, k, f], entries[v, k, k, width + f]
                    scale = np.float32(1) / max(re * re + im * im, np.float32(_WEAKEST_PIVOT**2))
                    magnitudes[v, 0, 0, f] *= re * re + im * im
                    entries[v, size, 0, f], entries[v, size, 0, width + f] = re * scale, -im * scale
                    entries[v, k, k, f], entries[v, k, k, width + f] = 1, 0
                reciprocal = load(tile, (v, size, 0, 0))
                for j in range(size):
                    store(tile, (v, k, j, 0), add_product(zero, load(tile, (v, k, j, 0)), reciprocal))
                for m in range(size):
                    if m != k:
                        factor = negated(load(tile, (v, m, k, 0)))
                        store(tile, (v, m, k, 0), zero)
                        for j in range(size):
                            entry, pivot = load(tile, (v, m, j, 0)), load(tile, (v, k, j, 0))
                            store(tile, (v, m, j, 0), add_product(entry, factor, pivot))
        scatter(tile, range(size), bins, matrix)
        scatter(determinant, range(1), bins, determinants)


def invert(matrix: np.ndarray) -> np.ndarray:
    """Invert contiguous complex64 matrices that are near the identity, in place, by Gauss-Jordan elimination.

    A pivot weaker than `_WEAKEST_PIVOT` is damped, so a singular matrix gives a bounded result. Returns the
    squared magnitude of each determinant.
    """
    size, _, bins = matrix.shape
    determinants, space = np.ones((1, 1, bins), np.complex64), tiles(matrix.dtype, bins, (size, size), (1, 1))
    _invert_in_tiles(matrix, determinants, tuple(space), tuple(tile.view(np.float32) for tile in space))
    return determinants[0, 0].real
