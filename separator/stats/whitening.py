"""Centring and whitening, reduced by PCA to the data's numerical rank: z = D^(-1/2) E' (x - mean)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from separator.errors import InputError, UsageError
from separator.stats.components import RANK_TOLERANCE, pca, project
from separator.stats.moments import Covariance, correlation, reciprocal

_ROUGH_SAMPLES = 2**15  # enough for a level to within a fraction of a decibel


@dataclass(frozen=True)
class Whitening:
    """A map from channels to uncorrelated components of unit variance.

    Attributes
    ----------
    mean : (channels,)
    matrix : (rank, channels)
    inverse : (channels, rank), which takes components back to centred channels
    """

    mean: np.ndarray
    matrix: np.ndarray
    inverse: np.ndarray

    @property
    def rank(self) -> int:
        return len(self.matrix)

    def transform(self, x: ArrayLike) -> np.ndarray:
        """``x`` centred and whitened, (rank, samples). Float32 signals stay float32."""
        return project(self.matrix, self.mean, x)


def whitening(
    x: ArrayLike | Covariance, n_components: int | None = None, *, tolerance: float = RANK_TOLERANCE
) -> Whitening:
    """Fit a whitening. Dead and doubled channels add no component.

    Parameters
    ----------
    x : (channels, samples) or Covariance
    n_components : int, optional
        How many of the leading principal components to keep. Default: the numerical rank.
    tolerance : float
        A component counts towards the rank if its variance is above this share of the largest.

    Raises
    ------
    InputError
        If the signals are constant, or their rank is below ``n_components``.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(2, 1000))
    >>> whitening(x[[0, 1, 1]]).rank
    2
    """
    if n_components is not None and n_components < 1:
        raise UsageError("the number of components must be 1 or more")
    components = pca(x)
    rank = components.rank(tolerance)
    if rank == 0:
        raise InputError("every channel is silent")
    kept = n_components or rank
    if kept > rank:
        raise InputError(f"{kept} sources were asked for, but the channels hold only {rank} distinct signals")
    axes, deviation = components.axes[:kept], np.sqrt(components.variances[:kept])
    return Whitening(components.mean, axes / deviation[:, None], axes.T * deviation)


def level_free_whitener(summary: Covariance) -> np.ndarray:
    """A whitening matrix whose rank ignores the channels' levels. It has no rows if all are constant."""
    components = pca(Covariance(correlation(summary), summary.samples))
    rank = components.rank()
    return components.axes[:rank] / np.sqrt(components.variances[:rank, None]) * reciprocal(summary.deviation)


def standardiser(x: np.ndarray) -> np.ndarray:
    """The diagonal matrix that brings each channel to about unit variance. A constant one keeps its level."""
    deviations = x[:, :: x.shape[1] // _ROUGH_SAMPLES | 1].std(axis=1, dtype=float)
    return np.diag(1 / np.where(deviations > 0, deviations, deviations.max() or 1))
