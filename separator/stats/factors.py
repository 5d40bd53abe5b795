"""Factor analysis of the correlation matrix: R = L L' + diag(uniquenesses).

Maximum likelihood follows Joreskog (1967): the loadings are eliminated, and Newton's method with the
Hessian of Jennrich and Robinson (1969) runs on the log uniquenesses. The test has Bartlett's correction.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from separator.errors import InputError, UsageError
from separator.stats.components import RANK_TOLERANCE, pca, project
from separator.stats.moments import Covariance, correlation, covariance
from separator.stats.rotation import varimax
from separator.stats.significance import ChiSquareTest

_MAX_ITERATIONS = 200  # a guard; Newton's method needs a few dozen at most
_GRADIENT_TOLERANCE = 1e-7  # well below the digits to which loadings are published


@dataclass(frozen=True)
class FactorAnalysis:
    """Common factors of standardised channels, the strongest first, each with a positive sum of loadings.

    Attributes
    ----------
    loadings : (channels, factors), the correlation of each channel with each factor
    uniquenesses : (channels,), the share of each channel's variance that is its own
    mean, deviation : (channels,), by which the channels were standardised
    test : of the hypothesis that this many factors suffice; None for ``method="pca"``
    converged : whether the optimiser reached a stationary point
    """

    loadings: np.ndarray
    uniquenesses: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    test: ChiSquareTest | None
    converged: bool

    @property
    def communalities(self) -> np.ndarray:
        """The share of each channel's variance that the factors explain."""
        return (self.loadings**2).sum(axis=1)

    @property
    def variance_explained(self) -> np.ndarray:
        """Each factor's share of the standardised channels' total variance."""
        return (self.loadings**2).mean(axis=0)

    @property
    def noise_variances(self) -> np.ndarray:
        """The uniquenesses in the signals' own units."""
        return self.uniquenesses * self.deviation**2

    def scores(self, x: ArrayLike, *, method: Literal["bartlett", "unweighted"] = "bartlett") -> np.ndarray:
        """Least-squares estimates of the factors, (factors, samples).

        Bartlett's weight each channel by the inverse of its uniqueness, and so trust quiet mics more.
        """
        if method not in ("bartlett", "unweighted"):
            raise UsageError("the method of scoring must be bartlett or unweighted")
        noise = np.maximum(self.uniquenesses, RANK_TOLERANCE)
        weights = noise**-0.5 if method == "bartlett" else np.ones_like(noise)
        estimator = np.linalg.pinv(self.loadings * weights[:, None]) * weights / self.deviation
        return project(estimator, self.mean, x)


def _dof(channels: int, factors: int) -> int:
    return ((channels - factors) ** 2 - channels - factors) // 2


def max_factors(channels: int) -> int:
    """The most factors that maximum likelihood can identify in this many channels.

    Examples
    --------
    >>> [max_factors(channels) for channels in (2, 3, 6, 8)]
    [0, 1, 3, 4]
    """
    return sum(_dof(channels, factors) >= 0 for factors in range(1, channels))


class _Profile:
    """The likelihood at given log uniquenesses, with the best loadings for them."""

    def __init__(self, correlations: np.ndarray, log_noise: np.ndarray, factors: int) -> None:
        self.log_noise = log_noise
        scale = np.exp(-log_noise / 2)
        values, vectors = np.linalg.eigh(correlations * scale * scale[:, None])
        self.values, self.vectors = np.maximum(values[::-1], RANK_TOLERANCE), vectors[:, ::-1]
        self.loadings = self.vectors[:, :factors] * np.sqrt(np.maximum(self.values[:factors] - 1, 0))
        self.loadings /= scale[:, None]
        self.common = int(np.sum(self.values[:factors] > 1))
        rest = self.values[self.common :]
        self.discrepancy = float(np.sum(rest - np.log(rest) - 1))
        self.gradient = self.vectors[:, self.common :] ** 2 @ (1 - rest)

    def hessian(self) -> np.ndarray:
        rest, vectors = self.values[self.common :], self.vectors[:, self.common :]
        hessian = ((vectors * rest) @ vectors.T) * (vectors @ vectors.T)
        for value, vector in zip(self.values[: self.common], self.vectors.T, strict=False):
            coupling = (1 - rest) * (value + rest) / np.maximum(value - rest, 1e-6 * value)
            hessian += ((vectors * coupling) @ vectors.T) * np.outer(vector, vector)
        return hessian


def _maximise_likelihood(correlations: np.ndarray, factors: int, floor: float) -> tuple[_Profile, bool]:
    channels, lowest = len(correlations), np.log(floor)
    unshared = 1 / np.linalg.inv(correlations + RANK_TOLERANCE * np.eye(channels)).diagonal()
    start = np.log(np.clip((1 - factors / channels / 2) * unshared, floor, 1))
    best = _Profile(correlations, start, factors)
    for _ in range(_MAX_ITERATIONS):
        free = (best.log_noise > lowest) | (best.gradient < 0)
        slope = np.abs(best.gradient[free]).max(initial=0)
        if slope < _GRADIENT_TOLERANCE:
            return best, True
        curvature, axes = np.linalg.eigh(best.hessian()[np.ix_(free, free)])
        step = np.zeros(channels)
        step[free] = -axes @ (axes.T @ best.gradient[free] / (np.abs(curvature) + slope / 10))
        step /= max(1.0, np.abs(step).max())
        for halvings in range(20):
            trial = _Profile(correlations, np.maximum(best.log_noise + step / 2**halvings, lowest), factors)
            if trial.discrepancy < best.discrepancy:
                break
        else:  # rounding hides any further gain
            return best, bool(slope < np.sqrt(_GRADIENT_TOLERANCE / 10 + np.spacing(best.values[0])))
        best = trial
    return best, False


def factor_analysis(
    x: ArrayLike | Covariance,
    n_factors: int,
    *,
    method: Literal["ml", "pca"] = "ml",
    rotation: Literal["varimax"] | None = "varimax",
    floor: float = 0.005,
) -> FactorAnalysis:
    """Explain the channels' correlations by a few common factors and each channel's own noise.

    Parameters
    ----------
    x : (channels, samples) or Covariance
        Signals, or ``Covariance(matrix, samples)`` for a covariance or correlation matrix.
    n_factors : int
        At most `max_factors` for maximum likelihood, and the channel count for PCA.
    method : "ml" or "pca"
        Maximum likelihood, or the leading principal components of the correlation matrix.
    rotation : "varimax" or None
        Varimax has Kaiser normalisation.
    floor : float
        The least uniqueness that maximum likelihood may find. The default is R's, and is only 23 dB down:
        lower it to measure the noise of good microphones.

    Examples
    --------
    >>> loadings = np.array([0.9, 0.8, 0.7, 0.6])
    >>> matrix = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    >>> factor_analysis(Covariance(matrix, 500), 1).uniquenesses.round(3)
    array([0.19, 0.36, 0.51, 0.64])
    """
    if method not in ("ml", "pca") or rotation not in ("varimax", None):
        raise UsageError("method must be ml or pca, and rotation varimax or None")
    if not 0 < floor < 1:
        raise UsageError("floor must be between 0 and 1")
    summary = covariance(x)
    channels = len(summary.matrix)
    most = max_factors(channels) if method == "ml" else channels
    if not 1 <= n_factors <= most:
        raise UsageError(
            f"{n_factors} factors were asked for; {method} fits 1 to {most} in {channels} channels"
        )
    if not summary.deviation.all():
        raise InputError(f"channel {summary.deviation.argmin()} (counted from 0) is constant: leave it out")
    correlations = correlation(summary)
    if method == "ml":
        fit, converged = _maximise_likelihood(correlations, n_factors, floor)
        loadings, uniquenesses = fit.loadings, np.exp(fit.log_noise)
        weight = max(summary.samples - 1 - (2 * channels + 5) / 6 - 2 * n_factors / 3, 0)
        test = ChiSquareTest(weight * fit.discrepancy, _dof(channels, n_factors))
    else:
        components = pca(Covariance(correlations, summary.samples))
        loadings = components.axes[:n_factors].T * np.sqrt(components.variances[:n_factors])
        uniquenesses, test, converged = np.maximum(1 - (loadings**2).sum(axis=1), 0), None, True
    if rotation:
        loadings = varimax(loadings)
    loadings = loadings[:, np.argsort(-(loadings**2).sum(axis=0), kind="stable")]
    loadings = loadings * np.where(loadings.sum(axis=0) < 0, -1, 1)
    return FactorAnalysis(loadings, uniquenesses, summary.mean, summary.deviation, test, converged)
