"""Kernels on many small Hermitian matrices, shaped (count, size squared, bins).

A Hermitian matrix H is held as the real numbers Re H + Im H, row by row. The trace of a product of two, and
so a quadratic form, is then a dot product.
"""

from math import isqrt

import numpy as np

from separator.dsp.kernel import kernel

_HALF = np.float32(0.5)


def unpacked(matrices: np.ndarray) -> np.ndarray:
    """As complex matrices (count, bins, size, size), in double precision."""
    size = isqrt(matrices.shape[1])
    held = matrices.mT.reshape(len(matrices), -1, size, size).astype(float)
    return (held + held.mT) / 2 + 0.5j * (held - held.mT)


def packed(matrices: np.ndarray) -> np.ndarray:
    """The reverse of `unpacked`, in single precision."""
    return np.ascontiguousarray(
        (matrices.real + matrices.imag).reshape(*matrices.shape[:2], -1).mT, np.float32
    )


def loaded(matrices: np.ndarray, loading: float) -> np.ndarray:
    """The matrices scaled to a mean eigenvalue of one, with ``loading`` added to their diagonals."""
    diagonal = slice(None, None, isqrt(matrices.shape[1]) + 1)
    result = matrices / (matrices[:, diagonal].mean(axis=1, keepdims=True) + np.float32(1e-30))
    result[:, diagonal] += np.float32(loading)
    return result


@kernel
def inverses(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverses of positive definite matrices, and their determinants (count, bins)."""
    count, entries, bins = matrices.shape
    size = int(np.sqrt(entries) + 0.5)
    result, determinants = np.empty_like(matrices), np.ones((count, bins), np.float32)
    re, im = np.empty((size, size, bins), np.float32), np.empty((size, size, bins), np.float32)
    a, b = np.empty(bins, np.float32), np.empty(bins, np.float32)
    for t in range(count):
        for i in range(size):
            for j in range(size):
                p, q, r, s = matrices[t, i * size + j], matrices[t, j * size + i], re[i, j], im[i, j]
                for f in range(bins):
                    r[f], s[f] = _HALF * (p[f] + q[f]), _HALF * (p[f] - q[f])
        for k in range(size):  # Gauss-Jordan elimination, which needs no pivoting on such matrices
            r, s, product = re[k, k], im[k, k], determinants[t]
            for f in range(bins):
                product[f] *= r[f]
                a[f] = np.float32(1) / r[f]
                r[f], s[f] = 1, 0
            for j in range(size):
                r, s = re[k, j], im[k, j]
                for f in range(bins):
                    r[f], s[f] = r[f] * a[f], s[f] * a[f]
            for i in range(size):
                if i == k:
                    continue
                r, s = re[i, k], im[i, k]
                for f in range(bins):
                    a[f], b[f] = r[f], s[f]
                    r[f], s[f] = 0, 0
                for j in range(size):
                    r, s, p, q = re[i, j], im[i, j], re[k, j], im[k, j]
                    for f in range(bins):
                        r[f] -= a[f] * p[f] - b[f] * q[f]
                    for f in range(bins):
                        s[f] -= a[f] * q[f] + b[f] * p[f]
        for i in range(size):
            for j in range(size):
                line, r, s = result[t, i * size + j], re[i, j], im[i, j]
                for f in range(bins):
                    line[f] = r[f] + s[f]
    return result, determinants


@kernel
def applied(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix times its own vector of complex64 (count, size, bins)."""
    count, size, bins = vectors.shape
    result = np.zeros_like(vectors)
    for t in range(count):
        for i in range(size):
            line = result[t, i]
            for j in range(size):
                p, q, x = matrices[t, i * size + j], matrices[t, j * size + i], vectors[t, j]
                for f in range(bins):
                    line[f] += complex(_HALF * (p[f] + q[f]), _HALF * (p[f] - q[f])) * x[f]
    return result


def precisions_of(covariances: np.ndarray) -> np.ndarray:
    """The inverses, scaled to a determinant of one."""
    inverse, determinants = inverses(covariances)
    return inverse * determinants[:, None] ** np.float32(1 / isqrt(covariances.shape[1]))
