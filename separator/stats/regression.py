"""Ordinary least squares with an intercept, solved on the whitened predictors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from separator.errors import InputError, UsageError
from separator.stats.moments import Covariance, as_signals, covariance, stacked
from separator.stats.significance import ChiSquareTest, FTest
from separator.stats.whitening import level_free_whitener


@dataclass(frozen=True)
class LeastSquares:
    """One channel as a mix of others: ``y = coefficients @ x + intercept + residual``.

    Attributes
    ----------
    coefficients : (predictors,); doubled predictors share their weight
    intercept : float
    unexplained : the residual's share of the variance of y; 0 if y is constant
    variance : that of y
    rank : the numerical rank of the predictors
    samples : the count that the tests use
    """

    coefficients: np.ndarray
    intercept: float
    unexplained: float
    variance: float
    rank: int
    samples: float

    @property
    def r_squared(self) -> float:
        """The share of the variance of y that the predictors explain."""
        return 1 - self.unexplained

    @property
    def residual_dof(self) -> float:
        return self.samples - self.rank - 1

    def f_test(self, reduced: LeastSquares | None = None) -> FTest:
        """Test that the predictors explain nothing, or no more than the subset in ``reduced`` does."""
        before, rank = (1.0, 0) if reduced is None else (reduced.unexplained, reduced.rank)
        share = min(self.unexplained / before, 1.0) if before > 0 and self.variance > 0 else 1.0
        return FTest.of_share(share, self.rank - rank, self.residual_dof)

    def chi_square_test(self, noise_variance: float) -> ChiSquareTest:
        """Test that the residual is only noise of a known variance, such as rounding to 16 bits."""
        if not noise_variance > 0:
            raise UsageError("the noise variance must be positive")
        squares = self.unexplained * self.variance * (self.samples - 1)
        return ChiSquareTest(squares / noise_variance, self.residual_dof)


def least_squares(x: ArrayLike, y: ArrayLike, *, samples: float | None = None) -> LeastSquares:
    """Fit one channel as a mix of others.

    Parameters
    ----------
    x : (predictors, samples)
    y : (samples,)
    samples : float, optional
        The count that the tests are to use, such as `effective_samples`.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(2, 100))
    >>> least_squares(x, 2 * x[0] - x[1]).coefficients.round(6)
    array([ 2., -1.])
    """
    if len(as_signals(y)) != 1:
        raise InputError("least squares fits one channel at a time")
    both = stacked(x, y)
    return least_squares_among(covariance(both, samples=samples), range(len(both) - 1), len(both) - 1)


def least_squares_among(x: ArrayLike | Covariance, predictors: Sequence[int], target: int) -> LeastSquares:
    """`least_squares` of one channel of ``x`` on others, given by index.

    With a `Covariance`, any number of fits follow one pass over the signals.

    Examples
    --------
    >>> least_squares_among(Covariance([[4.0, 1.0], [1.0, 1.0]], 100), [0], 1).r_squared
    0.25
    """
    summary = covariance(x)
    given = summary.select(predictors)
    whitener = level_free_whitener(given)
    shared = whitener @ summary.matrix[list(predictors), target]
    coefficients, variance = shared @ whitener, float(summary.matrix[target, target])
    unexplained = max(1 - float(shared @ shared) / variance, 0.0) if variance > 0 else 0.0
    intercept = float(summary.mean[target] - coefficients @ given.mean)
    return LeastSquares(coefficients, intercept, unexplained, variance, len(whitener), summary.samples)
