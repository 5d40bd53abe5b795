"""Refining W without whitening's demand that the outputs be uncorrelated over the whole take.

Each source is taken as Gaussian with its own variance in every tile (Pham and Cardoso, 2001). A leak of
source j into output i then shows best in the tiles where j is loud and i is quiet. Under noise, each band's
floor is subtracted first, and j counts only where it stands well above that floor.
"""

from dataclasses import dataclass

import numpy as np

from separator.dsp.threads import spans, thread_map
from separator.methods.matrix.tiles import Tiles

_DEPTH = 1e-10  # of an output's power: how quiet a tile can count as
_ABOVE_FLOOR = 3.0  # times the floor: steady noise seldom gives a tile more
_DISTINCT = 2.0  # mean(p_i / p_j) mean(p_j / p_i); chance gives two steady white sources about 1.3
_INFORMED = 0.004  # the share of tiles in which a source must count before its leaks are corrected
_LONGEST_STEP = 0.4  # Newton's model of a leak holds only while it is small
_LEAST_DETERMINANT = 0.1  # of its largest value: keeps the step finite for two sources that are alike
_RUN_VALUES = 2**17  # of the covariances, that one thread works on; they should stay in cache
_ITERATIONS = 40  # a clean mix needs under ten


@dataclass(frozen=True, eq=False)
class Refined:
    """Rows of unit output power, and how long they took."""

    unmixing: np.ndarray
    iterations: int


def _unit_rows(tiles: Tiles, unmixing: np.ndarray) -> np.ndarray:
    return unmixing / np.sqrt(np.vecdot(unmixing @ tiles.whole, unmixing))[:, None]


def _dissimilarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    ratios = np.maximum(first, _DEPTH) / np.maximum(second, _DEPTH)
    return ratios.mean(axis=(-2, -1)) * (1 / ratios).mean(axis=(-2, -1))


def distinct_pairs(tiles: Tiles, unmixing: np.ndarray) -> np.ndarray:
    """(outputs, outputs): whether two sources differ enough in colour or rhythm for tiles to part them."""
    powers = tiles.powers(_unit_rows(tiles, unmixing))
    return (np.array([_dissimilarity(power, powers) for power in powers]) > _DISTINCT) | np.eye(
        len(powers), dtype=bool
    )


def untangle(tiles: Tiles, unmixing: np.ndarray) -> np.ndarray:
    """Turn by 45 degrees each pair of outputs that are alike only because both hold the same two sources."""
    unmixing = _unit_rows(tiles, unmixing)
    for pair in np.argwhere(np.triu(~distinct_pairs(tiles, unmixing))):
        turned = _unit_rows(tiles, np.array([[1, 1], [1, -1]]) @ unmixing[pair])
        if _dissimilarity(*tiles.powers(turned)) > _DISTINCT * _dissimilarity(*tiles.powers(unmixing[pair])):
            unmixing[pair] = turned
    return unmixing


def _leaks(tiles: Tiles, unmixing: np.ndarray, floor: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Newton's estimate of how much of source j is in output i."""
    outputs, (bands, frames) = len(unmixing), tiles.covariances.shape[2:]
    floors = (unmixing @ floor @ unmixing.T).transpose(1, 2, 0)[..., None]

    def sums(run: slice) -> np.ndarray:
        cross, noise = tiles.through(unmixing, run), np.einsum("nnbt->nbt", floors[:, :, run])
        power = np.maximum(np.einsum("nnbt->nbt", cross), noise + _DEPTH)
        weight, reliability = 1 / power, np.maximum(1 - _ABOVE_FLOOR * noise / power, 0)
        cross -= floors[:, :, run]
        cross *= reliability
        weight, reliability, signal = (a.reshape(outputs, -1) for a in (weight, reliability, power - noise))
        return np.array(
            [
                np.matvec(cross.reshape(outputs, outputs, -1), weight),
                weight @ (reliability * signal).T,
                (weight * signal) @ reliability.T,
                np.diag(np.count_nonzero(reliability, axis=1)),
            ]
        )

    runs = spans(bands, _RUN_VALUES // (outputs**2 * frames))
    gradient, curvature, coupling, informed = np.sum(thread_map(sums, runs), axis=0)
    free = free & (informed.diagonal() > _INFORMED * bands * frames) & ~np.eye(outputs, dtype=bool)
    gradient *= free
    curvature, coupling = np.where(free, curvature, 1), coupling * free
    product = curvature * curvature.T
    determinant = np.maximum(product - coupling * coupling.T, _LEAST_DETERMINANT * product)
    return (curvature.T * gradient - coupling * gradient.T) / determinant


def refine(
    tiles: Tiles, unmixing: np.ndarray, free: np.ndarray, floor: np.ndarray, *, tolerance: float
) -> Refined:
    """Improve an unmixing matrix by Newton's method on the likelihood of the tiles.

    Parameters
    ----------
    tiles : Tiles
    unmixing : ndarray (outputs, channels)
    free : bool ndarray (outputs, outputs)
        Whether the leak of each column's source into each row's output may be corrected.
    floor : ndarray (bands, channels, channels)
        The steady covariance that is not to be separated.
    tolerance : float
        The largest leak, as an amplitude, at which to stop.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sources = rng.normal(size=(200, 2, 64, 2)) @ [1, 1j] * rng.random((200, 2, 1)) ** 4
    >>> tiles = Tiles([[1, 0.2], [0.1, 1]] @ sources)
    >>> found = refine(tiles, np.eye(2), np.ones((2, 2), bool), 0 * tiles.floor, tolerance=1e-4)
    >>> (found.unmixing / found.unmixing.diagonal()[:, None]).round(3).tolist()
    [[1.0, -0.2], [-0.1, 1.0]]
    """
    iterations, converged = 0, False
    while not converged and iterations < _ITERATIONS:
        unmixing = _unit_rows(tiles, unmixing)
        step = _leaks(tiles, unmixing, floor, free)
        unmixing = unmixing - step @ unmixing / max(1, np.linalg.norm(step, 2) / _LONGEST_STEP)
        iterations, converged = iterations + 1, bool(np.abs(step).max() < tolerance)
    return Refined(_unit_rows(tiles, unmixing), iterations)
