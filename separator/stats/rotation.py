"""Varimax rotation (Kaiser, 1958).

Repeated polar decomposition of the criterion's gradient does the work, as in R. On channels that fall into
clean groups that iteration swings to and fro without gaining, so Kaiser's plane rotations finish the job.
"""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from separator.stats.moments import reciprocal

_TOLERANCE = 1e-5  # relative gain at which R's varimax stops; published loadings depend on it
_STALLED = 1e-3  # share of the criterion that plane rotations must add for their result to be taken
_MAX_ITERATIONS = 1000  # as in R


def _criterion(rows: np.ndarray) -> float:
    return float((rows**2).var(axis=0).sum())


def _polar_rotation(rows: np.ndarray) -> np.ndarray:
    rotation, gain = np.eye(rows.shape[1]), 0.0
    for _ in range(_MAX_ITERATIONS):
        turned = rows @ rotation
        left, values, right = np.linalg.svd(rows.T @ (turned * (turned**2 - (turned**2).mean(axis=0))))
        rotation, before, gain = left @ right, gain, values.sum()
        if gain <= before * (1 + _TOLERANCE):
            break
    return rotation


def _plane_rotations(rows: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Turn each pair of factors, taken as one complex column, by its best angle, until nothing is gained."""
    rotation = start.copy()
    for _ in range(_MAX_ITERATIONS):
        before = _criterion(rows @ rotation)
        for a, b in combinations(range(len(rotation)), 2):
            plane = rotation[:, a] + 1j * rotation[:, b]
            squares = (rows @ plane) ** 2
            plane *= np.exp(-0.25j * np.angle(np.sum((squares - squares.mean()) ** 2)))
            rotation[:, a], rotation[:, b] = plane.real, plane.imag
        if _criterion(rows @ rotation) <= before * (1 + _TOLERANCE**2):
            break
    return rotation


def varimax(loadings: ArrayLike, *, normalize: bool = True, exact: bool = False) -> np.ndarray:
    """Rotate loadings so that each factor loads on few channels.

    Parameters
    ----------
    loadings : (channels, factors)
    normalize : bool
        Kaiser normalisation: every channel counts alike, whatever its communality.
    exact : bool
        Go on to the optimum, as Stata does. The default stops where R does, up to a degree or so short of it.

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
    polar = _polar_rotation(rows)
    finished = _plane_rotations(rows, polar)
    stalled = _criterion(rows @ finished) > _criterion(rows @ polar) * (1 + _STALLED)
    return given @ (finished if exact or stalled else polar)
