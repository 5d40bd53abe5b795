"""Independent components in every bin of a long window, put in one order."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from separator.dsp.stft import power
from separator.dsp.threads import spans, thread_map
from separator.methods.room.alignment import reordered, source_order
from separator.methods.room.steering import inverse_variance, plane_power, steer

_CHUNK = 256  # bins that are steered together; they should stay in cache
_GROUP = 16  # bins that share one spreading matrix
_DETAIL_HZ = 4500  # for every such span further up, where there is less and less to hear, fewer passes
_SILENCE = np.float32(1e-10)  # of the mics' power; it keeps empty bins from being amplified
_HOLE_HZ, _HOLE_SHARE = 15, 0.04  # the reach of the level that a hole is measured against
_FLOOR = 3e-4
_SPREAD = 1e-4


@dataclass(frozen=True)
class _Step:
    """Passes under one model of a source's variance: its own power, smoothed over frequency."""

    passes: int
    reach_hz: float
    gentle: bool = True  # the Laplace model, which finds its way from afar, in place of the sharper Gaussian
    own: float = 0.0  # see `inverse_variance`
    blur: float = 0.01  # of each frame's power; see `steer`
    prior: float = 0.1


# Wide smoothing keeps neighbouring bins in one order; narrow smoothing then sharpens each.
_ROUNDS = (
    (_Step(3, 400), _Step(6, 100), _Step(3, 20), _Step(3, 1.5)),
    (_Step(8, 9, gentle=False, own=0.1, blur=0.001, prior=0.03),),
    (_Step(6, 6, gentle=False, own=0.1, blur=0.001, prior=0.025),),
)


def _inverse_root(covariance: np.ndarray, floor: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    variances = variances.clip(0) + floor * variances[:, -1:] + _SILENCE
    return axes / np.sqrt(variances)[:, None] @ axes.conj().mT


def _spreading(x: np.ndarray) -> np.ndarray:
    """For each bin of (bins, mics, frames), the matrix that spreads the directions heard around it evenly.

    Mics that stand close together hear every low note alike. After this, a right angle means the same for
    every array and frequency.
    """
    unit = x / np.sqrt(power(x).sum(axis=1, keepdims=True) + _SILENCE)
    groups = np.add.reduceat(unit @ unit.conj().mT, np.arange(0, len(x), _GROUP))
    around = np.abs(np.subtract.outer(*[np.arange(len(groups))] * 2)) <= 2
    spread = _inverse_root(np.tensordot(around.astype(np.float32), groups, 1), _SPREAD)
    spread /= np.linalg.norm(spread, axis=(1, 2), ord=-2, keepdims=True)
    return spread.repeat(_GROUP, axis=0)[: len(x)]


class Components:
    """Spectra (frames, mics, bins) of unit power, unmixed bin by bin. ``hertz`` is the width of a bin."""

    def __init__(self, spectra: np.ndarray, hertz: float) -> None:
        frames, mics, bins = spectra.shape
        self._hertz = hertz
        self._planes = np.empty((bins, mics, 2, frames), np.float32)
        self._heard = np.empty((bins, frames), np.float32)
        self._power = np.empty((bins, mics, frames), np.float32)  # summed over the mics that hear it
        # W = unmixing @ spreading; directions = the inverse of unmixing; mixing = the inverse of W.
        self._spreading, self._unmixing, self._directions, self._mixing = np.empty(
            (4, bins, mics, mics), np.complex64
        )
        chunks = spans(bins, _CHUNK)
        thread_map(partial(self._whiten, spectra), chunks)
        for steps in _ROUNDS:
            thread_map(partial(self._steer, steps), chunks)
            thread_map(partial(self._reorder, source_order(self._power, self._directions, hertz)), chunks)

    def _whiten(self, spectra: np.ndarray, chunk: slice) -> None:
        x = np.ascontiguousarray(spectra[:, :, chunk].transpose(2, 1, 0))
        self._spreading[chunk] = _spreading(x)
        x = self._spreading[chunk] @ x
        self._heard[chunk] = power(x).mean(axis=1)
        self._unmixing[chunk] = _inverse_root(x @ x.conj().mT / x.shape[2], 1e-6)
        y = self._unmixing[chunk] @ x
        self._planes[chunk, :, 0], self._planes[chunk, :, 1] = y.real, y.imag

    def _steer(self, steps: tuple[_Step, ...], chunk: slice) -> None:
        planes, unmixing, heard = self._planes[chunk], self._unmixing[chunk], self._heard[chunk]
        least = 1e-8 * heard.mean(axis=1, keepdims=True) + _SILENCE
        for step in steps:
            blur, reach = step.blur * heard + least, round(step.reach_hz / self._hertz)
            for _ in range(-(-step.passes // (1 + int(chunk.start * self._hertz / _DETAIL_HZ)))):
                cells = plane_power(planes, blur, power(unmixing).sum(axis=2))
                weights = inverse_variance(cells, reach, step.own, _FLOOR, step.gentle)
                steer(planes, unmixing, weights, blur, step.prior)
        self._directions[chunk] = np.linalg.inv(unmixing)
        groups = np.linalg.inv(self._spreading[chunk][::_GROUP])
        self._mixing[chunk] = groups.repeat(_GROUP, axis=0)[: len(planes)] @ self._directions[chunk]
        gains = power(self._mixing[chunk]).sum(axis=1)
        self._power[chunk] = plane_power(planes, heard, np.zeros_like(gains)) * gains[..., None]

    def _reorder(self, order: np.ndarray, chunk: slice) -> None:
        moved = chunk.start + np.flatnonzero((order[chunk] != np.arange(order.shape[1])).any(axis=1))
        for values in (self._planes, self._unmixing, self._mixing.mT, self._power):
            values[moved] = reordered(values[moved], order[moved])

    def reclaim(self, sources: np.ndarray) -> None:
        """Where a spare component is the loudest of its bin, give it to the source that has a hole there."""
        level = np.log(self._power.sum(axis=2) + _SILENCE)
        bins = np.arange(len(level))
        reach = (_HOLE_HZ / self._hertz + _HOLE_SHARE * bins).astype(int)
        low, high = np.maximum(bins - reach, 0), np.minimum(bins + reach + 1, len(bins))
        running = np.cumsum(np.pad(level, ((1, 0), (0, 0))), axis=0, dtype=float)
        holes = (running[high] - running[low]) / (high - low)[:, None] - level
        loudest, owner = level.argmax(axis=1), sources[holes[:, sources].argmax(axis=1)]
        stray = np.flatnonzero(~np.isin(loudest, sources))
        order = np.tile(np.arange(level.shape[1]), (len(level), 1))
        order[stray, owner[stray]], order[stray, loudest[stray]] = loudest[stray], owner[stray]
        self._reorder(order, slice(0, len(order)))

    def gains(self, bins: int) -> np.ndarray:
        """(components, mics, bins): the filters that give each component as its best mic hears it.

        In bins above the fitted ones, a component is that mic as it is.
        """
        fitted, mics, _ = self._mixing.shape
        parts = power(self._mixing)
        parts /= parts.sum(axis=1, keepdims=True)
        heard = np.einsum("fmn,fn->nm", parts, self._power.sum(axis=2), dtype=float)
        best = (heard / (heard.sum(axis=0) + _SILENCE)).argmax(axis=1)
        gains = np.eye(mics, dtype=np.complex64)[best, :, None].repeat(bins, axis=2)
        scaled = self._mixing[:, best, range(mics), None] * self._unmixing
        gains[..., :fitted] = (scaled @ self._spreading).transpose(1, 2, 0)
        return gains
