"""The spatial mixture with weights that change along the spectrum, for sources that sound at once.

A source's weight in a cell is its share of the bands around that cell, and in part of the whole frame. The
densities are those of `separator.model.spatial_mixture`.
"""

import numpy as np

from separator.dsp.bands import blur
from separator.dsp.kernel import kernel

BAND = 16  # bins that have the same weights
_TINY = np.float32(1e-30)


@kernel
def band_posteriors(likelihood: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Bayes' rule in each cell of (frames, sources, bins), with a ``prior`` (frames, sources, bands)."""
    frames, sources, bins = likelihood.shape
    result, total = np.empty_like(likelihood), np.empty(bins, np.float32)
    whole = bins // BAND
    for t in range(frames):
        total[:] = _TINY
        for n in range(sources):
            out, line, weights = result[t, n], likelihood[t, n], prior[t, n]
            for band in range(whole):
                weight = weights[band]
                for k in range(BAND):
                    out[band * BAND + k] = weight
            for f in range(whole * BAND, bins):
                out[f] = weights[whole]
            for f in range(bins):
                out[f] *= line[f]
                total[f] += out[f]
        for f in range(bins):
            total[f] = np.float32(1) / total[f]
        for n in range(sources):
            out = result[t, n]
            for f in range(bins):
                out[f] *= total[f]
    return result


@kernel
def band_counts(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sums over each band of ``shares`` (frames, sources, bins) times ``weights`` (frames, bins)."""
    frames, sources, bins = shares.shape
    counts, whole = np.zeros((frames, sources, -(-bins // BAND)), np.float32), bins // BAND
    for t in range(frames):
        for n in range(sources):
            line, weight, sums = shares[t, n], weights[t], counts[t, n]
            for band in range(whole):
                total = np.float32(0)
                for k in range(BAND):
                    total += line[band * BAND + k] * weight[band * BAND + k]
                sums[band] = total
            for f in range(whole * BAND, bins):
                sums[whole] += line[f] * weight[f]
    return counts


def shares_of(counts: np.ndarray) -> np.ndarray:
    """Each source's part of the sum over the sources, which are the second axis."""
    return counts / (counts.sum(axis=1, keepdims=True) + _TINY)


def local_prior(counts: np.ndarray, locality: float, floor: float) -> np.ndarray:
    """The weights that `band_counts` imply. ``locality`` is the part that the nearby bands decide."""
    of_frame = (1 - locality) * shares_of(counts.sum(axis=2, keepdims=True)) + floor
    return locality * shares_of(blur(counts)) + of_frame
