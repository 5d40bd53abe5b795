"""Clicks: short faults in one channel, which would otherwise dominate a covariance or a contrast."""

import numpy as np

_BLOCK = 32  # samples
_CONTEXT = 32  # blocks whose median level a click stands out from
_SUDDEN = 6.0  # times that level
_ALONE = 3.0  # times what any other channel shows; a source is heard by several
_TAIL_SECONDS = 0.001  # a click's edge is found; its decay is assumed
_SHORE = 8  # samples averaged at each end of a bridge, so that it does not prolong their noise
_KEPT = 0.1  # a channel with less of its power left is a click track, and so a source


def without_clicks(x: np.ndarray, rate: int) -> np.ndarray:
    """(channels, samples) with a straight line across each click; ``x`` itself if there is none.

    Every channel is bridged at the same samples, so a mixture stays a mixture by the same matrix.
    """
    channels, samples = x.shape
    usable = (samples - 2) // (_BLOCK * _CONTEXT) * _BLOCK * _CONTEXT
    if not usable:
        return x
    found, typical = [], np.empty((channels, 1))
    for channel, signal in enumerate(x):
        bend = np.abs(np.diff(signal[: usable + 2], 2)).reshape(-1, _BLOCK)
        level = (bend @ np.full(_BLOCK, 1 / _BLOCK, bend.dtype)).reshape(-1, _CONTEXT)
        typical[channel] = level.mean() or np.inf
        limit = _SUDDEN * np.maximum(np.median(level, axis=1), typical[channel])
        found.append(1 + np.flatnonzero(bend.reshape(len(limit), -1) > limit[:, None].astype(bend.dtype)))

    clicks = []
    for channel, at in enumerate(found):
        bends = np.abs(x[:, at - 1] - 2 * x[:, at] + x[:, at + 1]) / typical
        at = at[bends[channel] > _ALONE * np.delete(bends, channel, axis=0).max(axis=0, initial=0)]
        if (
            at.size
            and np.square(x[channel, at], dtype=float).sum() < (1 - _KEPT) * samples * x[channel].var()
        ):
            clicks.append(at)
    return _bridged(x, np.unique(np.concatenate(clicks)), 2 + int(_TAIL_SECONDS * rate)) if clicks else x


def _bridged(x: np.ndarray, clicks: np.ndarray, tail: int) -> np.ndarray:
    mended = x.copy()
    for run in np.split(clicks, 1 + np.flatnonzero(np.diff(clicks) > tail + _SHORE)):
        start, stop = max(run[0] - 1, 1), min(run[-1] + tail, x.shape[1] - 1)
        before = x[:, max(start - _SHORE, 0) : start].mean(axis=1, keepdims=True)
        after = x[:, stop : stop + _SHORE].mean(axis=1, keepdims=True)
        way = (np.arange(stop - start) + (_SHORE + 1) / 2) / (stop - start + _SHORE)
        mended[:, start:stop] = before + way * (after - before)
    return mended
