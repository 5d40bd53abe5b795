"""Canonical correlation (Hotelling, 1936), by the SVD of the whitened cross-covariance.

The tests are Rao's F approximation to Wilks' lambda.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from separator.stats.moments import Covariance, as_signals, covariance, stacked
from separator.stats.significance import FTest
from separator.stats.whitening import level_free_whitener


@dataclass(frozen=True)
class CanonicalCorrelation:
    """Pairs of mixes, one from each set of channels, that are as alike as can be; the closest first.

    Attributes
    ----------
    correlations : (pairs,), as many as the lesser rank
    x_weights, y_weights : (pairs, channels of that set); they give centred mixes unit variance
    ranks : the numerical rank of each set
    samples : the count that the tests use
    """

    correlations: np.ndarray
    x_weights: np.ndarray
    y_weights: np.ndarray
    ranks: tuple[int, int]
    samples: float

    @property
    def wilks(self) -> np.ndarray:
        """Wilks' lambda of each pair together with all later ones: 1 if they share nothing."""
        return np.cumprod(1 - self.correlations[::-1] ** 2)[::-1]

    @property
    def tests(self) -> tuple[FTest, ...]:
        """For each pair, the test that it and all later ones are uncorrelated."""
        tests = []
        for skipped, wilks in enumerate(self.wilks):
            p, q = (rank - skipped for rank in self.ranks)
            root = ((p * p * q * q - 4) / (p * p + q * q - 5)) ** 0.5 if p * q > 2 else 1.0
            residual_dof = (self.samples - (sum(self.ranks) + 3) / 2) * root - p * q / 2 + 1
            tests.append(FTest.of_share(float(wilks) ** (1 / root), p * q, residual_dof))
        return tuple(tests)


def canonical_correlation(
    x: ArrayLike, y: ArrayLike, *, samples: float | None = None
) -> CanonicalCorrelation:
    """How much two sets of channels share. Dead and doubled channels do no harm.

    Parameters
    ----------
    x, y : (channels, samples)
    samples : float, optional
        The count that the tests are to use, such as `effective_samples`.

    Examples
    --------
    >>> a, b, c = np.random.default_rng(0).normal(size=(3, 10_000))
    >>> canonical_correlation([a, b], [a - b, c]).correlations.round(1)
    array([1., 0.])
    """
    both, split = stacked(x, y), len(as_signals(x))
    return canonical_correlation_among(
        covariance(both, samples=samples), range(split), range(split, len(both))
    )


def canonical_correlation_among(
    x: ArrayLike | Covariance, first: Sequence[int], second: Sequence[int]
) -> CanonicalCorrelation:
    """`canonical_correlation` between two sets of the channels of ``x``, given by index.

    With a `Covariance`, any number of sets can be compared after one pass over the signals.

    Examples
    --------
    >>> canonical_correlation_among(Covariance([[4.0, 1.0], [1.0, 1.0]], 100), [0], [1]).correlations
    array([0.5])
    """
    summary = covariance(x)
    white_x, white_y = (level_free_whitener(summary.select(channels)) for channels in (first, second))
    cross = white_x @ summary.matrix[np.ix_(list(first), list(second))] @ white_y.T
    left, correlations, right = np.linalg.svd(cross, full_matrices=False)
    ranks = len(white_x), len(white_y)
    return CanonicalCorrelation(
        np.minimum(correlations, 1.0), left.T @ white_x, right @ white_y, ranks, summary.samples
    )
