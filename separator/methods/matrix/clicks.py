"""Clicks: short faults in one channel, which would otherwise dominate a covariance or a contrast."""

import numpy as np

from separator.stats.moments import covariance, reciprocal
from separator.stats.whitening import level_free_whitener

_BLOCK = 32  # samples
_CONTEXT = 32  # blocks whose median level a click stands out from
_SUDDEN = 6.0  # times that level
_ALONE = 5.0  # times what any other channel shows; a source is heard by several
_TAIL_SECONDS = 0.001  # a click's edge is found; its decay is assumed
_SHORE = 8  # samples averaged at each end of a bridge, so that it does not prolong their noise
_FAINT = 0.02  # of the channels' power
_KEPT = 0.1  # a channel with less of its power left is a click track, and so a source


def _sudden(signal: np.ndarray) -> tuple[np.ndarray, float]:
    """The samples at which a signal bends far more than is usual there, and its mean bend."""
    bend = np.abs(np.diff(signal, 2))
    bend = np.pad(bend, (0, -len(bend) % (_BLOCK * _CONTEXT)), "reflect").reshape(-1, _BLOCK)
    level = (bend @ np.full(_BLOCK, 1 / _BLOCK, bend.dtype)).reshape(-1, _CONTEXT)
    typical = float(level.mean()) or np.inf
    limit = _SUDDEN * np.maximum(np.median(level, axis=1), typical)
    at = 1 + np.flatnonzero(bend.reshape(len(limit), -1) > limit[:, None])
    return at[at < len(signal) - 1], typical


def without_clicks(x: np.ndarray, rate: int, *, frame: int | None = None) -> np.ndarray:
    """(channels, samples) with a straight line across each click; ``x`` itself if there is none.

    Every channel is bridged at the same samples, so a mixture stays a mixture by the same matrix. If ``x``
    is frames laid end to end, ``frame`` is their length: the jumps between them are no clicks.
    """
    found, typical = zip(*map(_sudden, x), strict=True)
    clicks = []
    for channel, at in enumerate(found):
        at = at[(at + 1) % (frame or x.shape[1]) > 1]
        bends = np.abs(x[:, at - 1] - 2 * x[:, at] + x[:, at + 1]) / np.array(typical)[:, None]
        at = at[bends[channel] > _ALONE * np.delete(bends, channel, axis=0).max(axis=0, initial=0)]
        if (
            at.size
            and np.square(x[channel, at], dtype=float).sum() < (1 - _KEPT) * x.shape[1] * x[channel].var()
        ):
            clicks.append(at)
    return _bridged(x, clicks, rate)


def without_hidden_clicks(x: np.ndarray, rate: int) -> np.ndarray:
    """Also bridge the clicks that a loud source hid. They show in the faintest principal components."""
    summary = covariance(x)
    white = level_free_whitener(summary)
    faint = np.mean((white @ summary.matrix * reciprocal(summary.deviation)) ** 2, axis=1) < _FAINT
    return _bridged(x, [_sudden(signal)[0] for signal in white[faint].astype(x.dtype) @ x], rate)


def _bridged(x: np.ndarray, found: list[np.ndarray], rate: int) -> np.ndarray:
    if not any(map(len, found)):
        return x
    mended, clicks, tail = x.copy(), np.unique(np.concatenate(found)), 2 + int(_TAIL_SECONDS * rate)
    for run in np.split(clicks, 1 + np.flatnonzero(np.diff(clicks) > tail + _SHORE)):
        start, stop = max(run[0] - 1, 1), min(run[-1] + tail, x.shape[1] - 1)
        before = x[:, max(start - _SHORE, 0) : start].mean(axis=1, keepdims=True)
        after = x[:, stop : stop + _SHORE].mean(axis=1, keepdims=True)
        way = (np.arange(stop - start) + (_SHORE + 1) / 2) / (stop - start + _SHORE)
        mended[:, start:stop] = before + way * (after - before)
    return mended
