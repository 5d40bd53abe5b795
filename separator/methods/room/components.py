"""Independent components in every bin of a long window, put in one order."""

from dataclasses import dataclass

import numpy as np

from separator.dsp.steering import inverse_variance, plane_power, steer
from separator.dsp.threads import spans, thread_map
from separator.methods.room.alignment import reordered, source_order

_CHUNK = 256  # bins that are steered together; they should stay in cache
_DETAIL_HZ = 5000  # above this, half the passes
_DEPTH = 1e-5  # of the mean power: the noise that keeps empty bins and directions from being amplified
_OWN = 0.1


@dataclass(frozen=True)
class _Step:
    """Passes under one model of a source's variance: its own power, smoothed over frequency."""

    passes: int
    reach_hz: float
    gentle: bool  # the Laplace model, which finds its way from afar, in place of the sharper Gaussian
    blur: float = 0.0  # of each frame's power: see `steer`
    floor: float = 3e-4


# Wide smoothing keeps neighbouring bins in one order; narrow smoothing then sharpens each.
_ROUNDS = (
    (
        _Step(3, 400, True, 0.01),
        _Step(6, 100, True, 0.01),
        _Step(3, 20, True, 0.01),
        _Step(3, 1.5, True, 0.01),
    ),
    (_Step(8, 6, False),),
    (_Step(6, 4, False),),
)


class Components:
    """The mics' spectra, unmixed bin by bin.

    Attributes
    ----------
    unmixing : W, complex64 (bins, components, mics)
    mixing : its inverse
    power : (bins, components, frames), summed over the mics that hear it
    """

    def __init__(self, spectra: np.ndarray, hertz: float) -> None:
        frames, mics, bins = spectra.shape
        self._hertz = hertz
        self._planes = np.empty((bins, mics, 2, frames), np.float32)
        self._heard = np.empty((bins, frames), np.float32)
        self.unmixing = np.empty((bins, mics, mics), np.complex64)
        self.mixing = np.empty_like(self.unmixing)
        self.power = np.empty((bins, mics, frames), np.float32)
        chunks = spans(bins, _CHUNK)
        thread_map(lambda chunk: self._whiten(chunk, spectra[:, :, chunk]), chunks)
        for steps in _ROUNDS:
            thread_map(lambda chunk, steps=steps: self._steer(chunk, steps), chunks)  # type: ignore[misc]
            self.reorder(source_order(self.power, self.mixing, hertz))

    def _whiten(self, chunk: slice, spectra: np.ndarray) -> None:
        x = np.ascontiguousarray(spectra.transpose(2, 1, 0))
        self._heard[chunk] = (x.real**2 + x.imag**2).mean(axis=1)
        variances, axes = np.linalg.eigh(x @ x.conj().mT / x.shape[2])
        variances = np.maximum(variances, 1e-6 * variances[:, -1:] + _DEPTH**2)
        self.unmixing[chunk] = axes / np.sqrt(variances)[:, None] @ axes.conj().mT
        y = self.unmixing[chunk] @ x
        self._planes[chunk, :, 0], self._planes[chunk, :, 1] = y.real, y.imag

    def _steer(self, chunk: slice, steps: tuple[_Step, ...]) -> None:
        planes, unmixing, heard = self._planes[chunk], self.unmixing[chunk], self._heard[chunk]
        least = 1e-8 * heard.mean(axis=1, keepdims=True) + np.float32(_DEPTH**2)
        for step in steps:
            blur = step.blur * heard + least
            reach = round(step.reach_hz / self._hertz)
            for _ in range(step.passes if chunk.start * self._hertz < _DETAIL_HZ else -(-step.passes // 2)):
                power = plane_power(planes, blur, np.vecdot(unmixing, unmixing).real.copy())
                steer(
                    planes,
                    unmixing,
                    inverse_variance(power, reach, _OWN * (not step.gentle), step.floor, step.gentle),
                    blur,
                )
        self.mixing[chunk] = mixing = np.linalg.inv(unmixing)
        gains = (mixing.real**2 + mixing.imag**2).sum(axis=1)
        self.power[chunk] = plane_power(planes, heard, np.zeros_like(gains)) * gains[..., None]

    def reorder(self, order: np.ndarray) -> None:
        """Put each bin's components in the given (bins, components) order."""
        moved = np.flatnonzero((order != np.arange(order.shape[1])).any(axis=1))
        for values in (self._planes, self.unmixing, self.mixing.mT, self.power):
            values[moved] = reordered(values[moved], order[moved])

    def shares(self) -> np.ndarray:
        """(components, mics): the part of each mic's power that each component accounts for."""
        gains = np.abs(self.mixing) ** 2
        heard = np.einsum(
            "fmn,fn->nm", gains / gains.sum(axis=1, keepdims=True), self.power.sum(axis=2), dtype=float
        )
        return heard / heard.sum(axis=0)
