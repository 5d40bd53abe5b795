"""FastICA's contrast functions G (Hyvärinen, 1999, section II-D)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from separator.errors import UsageError


@dataclass(frozen=True)
class Contrast:
    """A measure of non-Gaussianity. Both functions work elementwise on signals of unit variance.

    Attributes
    ----------
    name : str
    value : callable
        y to G(y).
    derivatives : callable
        y to the pair g(y), g'(y), where g = G' is the influence function.

    Examples
    --------
    >>> skew = Contrast("skew", lambda y: y**3, lambda y: (3 * y**2, 6 * y))
    """

    name: str
    value: Callable[[np.ndarray], np.ndarray]
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def _logcosh(y: np.ndarray) -> np.ndarray:
    return np.logaddexp(y, -y) - np.log(2)


def _logcosh_derivatives(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    g = np.tanh(y)
    return g, 1 - g * g


def _kurtosis(y: np.ndarray) -> np.ndarray:
    return np.square(y * y)


def _kurtosis_derivatives(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    square = y * y
    return 4 * square * y, 12 * square


def _gauss(y: np.ndarray) -> np.ndarray:
    return -np.exp(-0.5 * y * y)


def _gauss_derivatives(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    square = y * y
    bell = np.exp(-0.5 * square)
    return y * bell, (1 - square) * bell


CONTRASTS = {
    contrast.name: contrast
    for contrast in (
        Contrast("logcosh", _logcosh, _logcosh_derivatives),
        Contrast("kurtosis", _kurtosis, _kurtosis_derivatives),
        Contrast("gauss", _gauss, _gauss_derivatives),
    )
}


def find_contrast(contrast: str | Contrast) -> Contrast:
    """The built-in contrast of that name, or the user's own."""
    if isinstance(contrast, Contrast):
        return contrast
    if contrast not in CONTRASTS:
        raise UsageError(f"contrast must be a Contrast or one of {', '.join(CONTRASTS)}")
    return CONTRASTS[contrast]
