"""Grouping and smoothing along the last axis, which is usually frequency."""

import numpy as np


def band_edges(bins: int, narrowest: int, growth: float) -> np.ndarray:
    """Edges from 0 to ``bins`` of bands that are ``growth`` times their first bin wide, or ``narrowest``."""
    edges = [0]
    while bins - edges[-1] >= 2 * (width := max(narrowest, int(growth * edges[-1]))):
        edges.append(edges[-1] + width)
    return np.array([*edges, bins])


def log_band_starts(low: int, high: int, count: int) -> np.ndarray:
    """The first bins of at most ``count`` bands that cut ``low`` to ``high`` evenly in log frequency."""
    return np.unique(np.geomspace(low, high, count, endpoint=False).astype(int))


def running_sum(values: np.ndarray, width: int) -> np.ndarray:
    """The sum of every run of ``width`` values, in double precision. The axis shrinks by ``width - 1``."""
    totals = np.cumsum(np.pad(values, [(0, 0)] * (values.ndim - 1) + [(1, 0)]), axis=-1, dtype=float)
    return totals[..., width:] - totals[..., :-width]


def pooled(values: np.ndarray, reach: int) -> np.ndarray:
    """The sum of each value and the ``reach`` values on either side of it."""
    return running_sum(np.pad(values, [(0, 0)] * (values.ndim - 1) + [(reach, reach)]), 2 * reach + 1)


def running_mean(values: np.ndarray, reach: int) -> np.ndarray:
    """`pooled` over the number of values summed, which is smaller at the ends."""
    return pooled(values, reach) / pooled(np.ones(values.shape[-1]), reach)


def blur(values: np.ndarray, times: int = 1) -> np.ndarray:
    """Smooth with (1/4, 1/2, 1/4), ``times`` over. The ends are mirrored."""
    for _ in range(times):
        flat, sides = values.ravel(), np.empty(values.shape, values.dtype)
        np.add(flat[:-2], flat[2:], out=sides.ravel()[1:-1])  # as one run, since short rows are slow
        sides[..., 0], sides[..., -1] = 2 * values[..., 1], 2 * values[..., -2]
        sides *= 0.5
        sides += values
        sides *= 0.5
        values = sides
    return values


def running_peak(values: np.ndarray, reach: int) -> np.ndarray:
    """The greatest of each value and the ``reach`` values on either side of it."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(reach, reach)], "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1, axis=-1).max(axis=-1)
