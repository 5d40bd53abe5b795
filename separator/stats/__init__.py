"""Multivariate statistics of signals shaped (channels, samples).

Variances divide by ``samples - 1``. Where a function takes ``x``, a `Covariance` may stand in for the
signals unless the samples themselves are needed. SciPy is loaded only when a p-value is read.
"""

from separator.stats.canonical import CanonicalCorrelation, canonical_correlation, canonical_correlation_among
from separator.stats.components import PrincipalComponents, pca
from separator.stats.factors import FactorAnalysis, factor_analysis, max_factors
from separator.stats.moments import (
    Covariance,
    correlation,
    covariance,
    effective_samples,
    kurtosis,
    negentropy,
    skewness,
)
from separator.stats.regression import LeastSquares, least_squares, least_squares_among
from separator.stats.rotation import varimax
from separator.stats.significance import ChiSquareTest, FTest
from separator.stats.whitening import Whitening, whitening

__all__ = [
    "CanonicalCorrelation",
    "ChiSquareTest",
    "Covariance",
    "FTest",
    "FactorAnalysis",
    "LeastSquares",
    "PrincipalComponents",
    "Whitening",
    "canonical_correlation",
    "canonical_correlation_among",
    "correlation",
    "covariance",
    "effective_samples",
    "factor_analysis",
    "kurtosis",
    "least_squares",
    "least_squares_among",
    "max_factors",
    "negentropy",
    "pca",
    "skewness",
    "varimax",
    "whitening",
]
