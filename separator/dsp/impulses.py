"""Impulses in a signal, found by its second difference.

The second difference is the error of a straight-line prediction, and so a cheap stand-in for the
autoregressive residual in which Godsill and Rayner (1998, chapter 5) detect clicks.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_AFTERMATH = 2, 8  # blocks after an impulse: a click is over by the first, and a drum rings past the second


def second_difference(x: np.ndarray) -> np.ndarray:
    """x[n - 1] - 2 x[n] + x[n + 1] along the last axis, and 0 at its ends."""
    result, slope = np.empty_like(x), np.diff(x)
    result[..., :1] = result[..., -1:] = 0
    np.subtract(slope[..., 1:], slope[..., :-1], out=result[..., 1:-1])
    return result


def block_means(values: np.ndarray, block: int) -> np.ndarray:
    """The mean of every ``block`` values of the last axis, which must hold a whole number of blocks."""
    return values.reshape(*values.shape[:-1], -1, block) @ np.full(block, 1 / block, values.dtype)


def surrounding_level(levels: np.ndarray, reach: int) -> np.ndarray:
    """For each block, the median of the ``reach`` levels before it or of those after it, whichever is higher.

    A click stands above both. The start of a sound stands above the first only.
    """
    padded = np.pad(levels, [(0, 0)] * (levels.ndim - 1) + [(reach, reach)], "reflect")
    medians = np.sort(sliding_window_view(padded, reach, axis=-1))[..., reach // 2]
    return np.maximum(medians[..., : levels.shape[-1]], medians[..., -levels.shape[-1] :])


def towers(signals: np.ndarray, rows: np.ndarray, at: np.ndarray, block: int, height: float) -> np.ndarray:
    """Whether each impulse ``signals[rows, at]`` is ``height`` times the deviation of the sound after it."""
    rows, last = rows[:, None], signals.shape[1] - 1
    size = np.abs(signals[rows, at[:, None] + [-1, 0, 1]].astype(float) @ [1, -2, 1])
    places = at[:, None] + np.arange(_AFTERMATH[0] * block, _AFTERMATH[1] * block)
    after: np.ma.MaskedArray = np.ma.array(signals[rows, places.clip(max=last)], float, mask=places > last)
    return size > height * after.std(axis=1).filled(np.inf)
