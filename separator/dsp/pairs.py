"""Kernels on a matrix for every bin: signals are (frames, channels, bins), matrices (rows, columns, bins).

Bins come last and are looped over innermost, so they vectorise however few the channels are.
"""

import numpy as np

from separator.dsp.kernel import kernel

_CHUNK = 256  # bins worked on together; their part of every matrix should stay in cache
_WEAKEST_PIVOT = 0.1


@kernel
def add_mixed(matrix: np.ndarray, signals: np.ndarray, out: np.ndarray) -> None:
    """out[t, m, f] += sum over j of matrix[m, j, f] * signals[t, j, f], in the matrix's bins."""
    rows, columns, bins = matrix.shape
    for start in range(0, bins, _CHUNK):
        stop = min(start + _CHUNK, bins)
        for m in range(rows):
            for t in range(len(out)):
                total = out[t, m, start:stop]
                for j in range(columns):
                    a, b = matrix[m, j, start:stop], signals[t, j, start:stop]
                    for f in range(len(total)):
                        total[f] += a[f] * b[f]


@kernel
def add_products(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out[m, j, f] += sum over t of left[t, m, f] * conj(right[t, j, f])."""
    rows, columns, bins = out.shape
    for start in range(0, bins, _CHUNK):
        stop = min(start + _CHUNK, bins)
        for t in range(len(left)):
            for m in range(rows):
                a = left[t, m, start:stop]
                for j in range(columns):
                    total, b = out[m, j, start:stop], right[t, j, start:stop]
                    for f in range(len(total)):
                        total[f] += a[f] * b[f].conjugate()


@kernel
def inner_product(weights: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """out[m, f] = sum over t of weights[t, m, f] * Re(left[t, m, f] * conj(right[t, m, f]))."""
    frames, channels, bins = weights.shape
    sums = np.zeros((channels, bins), np.float32)
    for t in range(frames):
        for m in range(channels):
            total, w, a, b = sums[m], weights[t, m], left[t, m], right[t, m]
            for f in range(bins):
                total[f] += w[f] * (a[f].real * b[f].real + a[f].imag * b[f].imag)
    return sums


@kernel
def invert(matrix: np.ndarray) -> None:
    """Invert complex64 matrices that are near the identity, in place, by Gauss-Jordan elimination.

    A pivot weaker than `_WEAKEST_PIVOT` is damped, so a singular matrix gives a bounded result.
    """
    size, _, bins = matrix.shape
    factor = np.empty(_CHUNK, np.complex64)
    for start in range(0, bins, _CHUNK):
        stop = min(start + _CHUNK, bins)
        for k in range(size):
            line = matrix[k, k, start:stop]
            for f in range(len(line)):
                re, im = line[f].real, line[f].imag
                scale = 1 / max(re * re + im * im, _WEAKEST_PIVOT**2)
                factor[f] = complex(re * scale, -im * scale)
                line[f] = 1
            for j in range(size):
                line = matrix[k, j, start:stop]
                for f in range(len(line)):
                    line[f] *= factor[f]
            for m in range(size):
                if m == k:
                    continue
                line = matrix[m, k, start:stop]
                for f in range(len(line)):
                    factor[f] = line[f]
                    line[f] = 0
                for j in range(size):
                    line, pivot = matrix[m, j, start:stop], matrix[k, j, start:stop]
                    for f in range(len(line)):
                        line[f] -= factor[f] * pivot[f]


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
