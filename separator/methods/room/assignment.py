"""Kernels that put the components of many bins or bands into one order, by exchanging two at a time.

An order is int64 (bins, sources): the component that stands for each source.
"""

import numpy as np

from separator.dsp.kernel import kernel

_LEAST_GAIN = 1e-4
_MOST_ROUNDS = 50


@kernel
def match_neighbours(features: np.ndarray, memory: float) -> tuple[np.ndarray, np.ndarray]:
    """Match each bin's components (bins, components, features) to a fading mean of the bins below it.

    Returns the order, and the matches (bins, components, sources) that it was chosen by.
    """
    bins, count, size = features.shape
    order, matches = np.empty((bins, count), np.int64), np.empty((bins, count, count), np.float32)
    below = np.zeros((count, size), np.float32)
    for f in range(bins):
        now, match = order[f], matches[f]
        for k in range(count):
            now[k] = k
            for n in range(count):
                total = np.float32(0)
                for d in range(size):
                    total += features[f, k, d] * below[n, d]
                match[k, n] = total
        for _ in range(count):
            for n in range(count):
                for m in range(n):
                    if match[now[n], m] + match[now[m], n] > match[now[n], n] + match[now[m], m]:
                        now[n], now[m] = now[m], now[n]
        for n in range(count):
            mean, new = below[n], features[f, now[n]]
            for d in range(size):
                mean[d] += np.float32(1 - memory) * (new[d] - mean[d])
    return order, matches


@kernel
def _cheapest_run(bonds: np.ndarray) -> tuple[int, int]:
    """The run of bands whose bonds to all other bands have the most negative sum; empty if none has."""
    bands = len(bonds)
    whole, inner = np.zeros(bands), np.zeros(bands)
    best, low, high = -_LEAST_GAIN, 0, 0
    for start in range(bands - 1, -1, -1):
        for band in range(bands):
            whole[start] += bonds[start, band]
        cut = 0.0
        for band in range(start, bands):
            inner[band] += bonds[start, band]
            cut += whole[band] - 2 * inner[band]
            if cut < best:
                best, low, high = cut, start, band + 1
    return low, high


@kernel
def exchange_runs(affinity: np.ndarray, order: np.ndarray) -> None:
    """Raise the affinity within sources, in place, by exchanging two sources over runs of bands.

    ``affinity`` (bands, components, bands, components) is symmetric, and zero within a band.
    """
    bands, count = order.shape
    bonds = np.empty((bands, bands), np.float32)
    for _ in range(_MOST_ROUNDS):
        moved = False
        for n in range(count):
            for m in range(n):
                for a in range(bands):
                    first, second = affinity[a, order[a, n]], affinity[a, order[a, m]]
                    for b in range(bands):
                        i, j = order[b, n], order[b, m]
                        bonds[a, b] = first[b, i] + second[b, j] - first[b, j] - second[b, i]
                for _ in range(bands):
                    low, high = _cheapest_run(bonds)
                    if low == high:
                        break
                    moved = True
                    for a in range(low, high):
                        order[a, n], order[a, m] = order[a, m], order[a, n]
                        for b in range(bands):
                            if not low <= b < high:
                                bonds[a, b] = bonds[b, a] = -bonds[a, b]
        if not moved:
            break
