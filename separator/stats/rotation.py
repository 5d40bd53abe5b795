"""Varimax rotation (Kaiser, 1958), by repeated polar decomposition of the criterion's gradient."""

import numpy as np
from numpy.typing import ArrayLike

from separator.stats.moments import reciprocal

_TOLERANCE = 1e-5  # relative gain at which R's varimax stops; published loadings depend on it
_MAX_ITERATIONS = 1000


def varimax(loadings: ArrayLike, *, normalize: bool = True) -> np.ndarray:
    """Rotate loadings so that each factor loads on few channels.

    Parameters
    ----------
    loadings : (channels, factors)
    normalize : bool
        Kaiser normalisation: every channel counts alike, whatever its communality.

    Returns
    -------
    (channels, factors), the loadings times an orthogonal matrix.

    Examples
    --------
    >>> turned = np.array([[0.8, 0.6], [0.4, 0.3], [-0.6, 0.8]])
    >>> np.abs(varimax(turned)).round(2)
    array([[1. , 0. ],
           [0.5, 0. ],
           [0. , 1. ]])
    """
    given = np.asarray(loadings, dtype=np.float64)
    rows = given * reciprocal(np.linalg.norm(given, axis=1, keepdims=True)) if normalize else given
    rotation, gain = np.eye(given.shape[1]), 0.0
    for _ in range(_MAX_ITERATIONS):
        turned = rows @ rotation
        left, values, right = np.linalg.svd(rows.T @ (turned * (turned**2 - (turned**2).mean(axis=0))))
        rotation, before, gain = left @ right, gain, values.sum()
        if gain <= before * (1 + _TOLERANCE):
            break
    return given @ rotation
