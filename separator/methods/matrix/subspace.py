"""The directions among the channels in which a matrix mix's sources lie.

They are the principal components of channels scaled to equal noise, which is the maximum-likelihood answer
when each channel's noise is its own (Lawley and Maxwell, 1971).
"""

import numpy as np

from separator.methods.matrix.tiles import Tiles
from separator.stats import Covariance, correlation, factor_analysis, max_factors, pca, whitening
from separator.stats.moments import reciprocal

NOISELESS = 1e-7  # the least noise, as a share of a channel's power: about the rounding of 16 bits


def testable_factors(channels: int) -> int:
    """The most factors that still leave something by which to test their fit."""
    most = max_factors(channels)
    return most - ((channels - most) ** 2 == channels + most)


def _noise_shares(tiles: Tiles, summary: Covariance, sources: int) -> np.ndarray:
    """Roughly, the part of each channel's power that is its own noise."""
    channels = len(summary.matrix)
    correlations = correlation(summary)
    if pca(Covariance(correlations, summary.samples)).rank(NOISELESS) < channels or sources == channels:
        return np.ones(channels)
    if sources <= testable_factors(channels):
        return factor_analysis(summary, sources, rotation=None, floor=NOISELESS).uniquenesses
    quiet = np.einsum("b,bmm->m", tiles.shares, tiles.floor) / summary.matrix.diagonal()
    return np.clip(quiet, NOISELESS, 1 / np.linalg.inv(correlations).diagonal())


def ranked_directions(tiles: Tiles, summary: Covariance, sources: int) -> tuple[np.ndarray, np.ndarray]:
    """A (rank, channels) whitening that weights quiet mics most, with the sources first; and its inverse."""
    size = summary.deviation * np.sqrt(_noise_shares(tiles, summary, sources))
    scale = reciprocal(size)
    weighted = Covariance(summary.matrix * scale * scale[:, None], summary.samples)
    white = whitening(weighted, max(sources, pca(weighted).rank(NOISELESS**1.5)))
    return white.matrix * scale, white.inverse * size[:, None]
