"""Kernels on a matrix for every bin: signals are (frames, channels, bins), matrices (rows, columns, bins).

Bins come last and are looped over innermost, so they vectorise however few the channels are. They are counted
with unsigned numbers, which spares Numba the test for a negative index.
"""

import numpy as np

from separator.dsp.kernel import kernel

_CACHED_BYTES = 2**19  # of a matrix: its bins are worked on in runs of about this size
_SHORTEST_RUN, _LONGEST_RUN = 64, 512
_TERMS = 4  # of a sum that are added in registers
_WEAKEST_PIVOT = 0.1


@kernel
def _run_edges(matrix: np.ndarray) -> np.ndarray:
    rows, columns, bins = matrix.shape
    run = min(max(_CACHED_BYTES // max(rows * columns * matrix.itemsize, 1), _SHORTEST_RUN), _LONGEST_RUN)
    edges = np.empty(max(bins // run, 1) + 1, np.uint64)
    for i in range(len(edges)):
        edges[i] = i * run
    edges[-1] = bins
    return edges


@kernel
def add_mixed(matrix: np.ndarray, signals: np.ndarray, out: np.ndarray) -> None:
    """out[t, m, f] += sum over j of matrix[m, j, f] * signals[t, j, f], in the matrix's bins."""
    rows, columns, _ = matrix.shape
    edges, grouped = _run_edges(matrix), columns - columns % _TERMS
    for run in range(len(edges) - 1):
        start, stop = edges[run], edges[run + 1]
        for t in range(len(out)):
            for m in range(rows):
                for first in range(0, grouped, _TERMS):
                    for f in range(start, stop):
                        total = out[t, m, f]
                        for j in range(_TERMS):
                            total += matrix[m, first + j, f] * signals[t, first + j, f]
                        out[t, m, f] = total
                for j in range(grouped, columns):
                    for f in range(start, stop):
                        out[t, m, f] += matrix[m, j, f] * signals[t, j, f]


@kernel
def add_products(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out[m, j, f] += sum over t of left[t, m, f] * conj(right[t, j, f])."""
    rows, columns, _ = out.shape
    edges, grouped = _run_edges(out), len(left) - len(left) % _TERMS
    for run in range(len(edges) - 1):
        start, stop = edges[run], edges[run + 1]
        for first in range(0, grouped, _TERMS):
            for m in range(rows):
                for j in range(columns):
                    for f in range(start, stop):
                        total = out[m, j, f]
                        for t in range(_TERMS):
                            total += left[first + t, m, f] * right[first + t, j, f].conjugate()
                        out[m, j, f] = total
        for t in range(grouped, len(left)):
            for m in range(rows):
                for j in range(columns):
                    for f in range(start, stop):
                        out[m, j, f] += left[t, m, f] * right[t, j, f].conjugate()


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
def invert(matrix: np.ndarray) -> np.ndarray:
    """Invert complex64 matrices that are near the identity, in place, by Gauss-Jordan elimination.

    A pivot weaker than `_WEAKEST_PIVOT` is damped, so a singular matrix gives a bounded result. Returns the
    squared magnitude of each determinant.
    """
    size, _, bins = matrix.shape
    edges, determinants = _run_edges(matrix), np.ones(bins, np.float32)
    factor, pivots = np.empty(bins, np.complex64), np.empty((size, bins), np.complex64)
    for run in range(len(edges) - 1):
        start, stop = edges[run], edges[run + 1]
        for k in range(size):
            for f in range(start, stop):
                re, im = matrix[k, k, f].real, matrix[k, k, f].imag
                scale = np.float32(1) / max(re * re + im * im, np.float32(_WEAKEST_PIVOT**2))
                determinants[f] *= re * re + im * im
                factor[f], matrix[k, k, f] = complex(re * scale, -im * scale), 1
            for j in range(size):
                for f in range(start, stop):
                    pivots[j, f] = matrix[k, j, f] = matrix[k, j, f] * factor[f]
            for m in range(size):
                if m == k:
                    continue
                for f in range(start, stop):
                    factor[f], matrix[m, k, f] = matrix[m, k, f], 0
                for j in range(size):
                    for f in range(start, stop):
                        matrix[m, j, f] -= factor[f] * pivots[j, f]
    return determinants


def mixed(matrix: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """`add_mixed` into zeros."""
    out = np.zeros((len(signals), len(matrix), signals.shape[2]), signals.dtype)
    add_mixed(matrix, signals, out)
    return out


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`add_products` into zeros."""
    out = np.zeros((left.shape[1], *right.shape[1:]), left.dtype)
    add_products(left, right, out)
    return out
