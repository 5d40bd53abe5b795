"""Removing clicks from the channels of a matrix mix.

A sudden bend is a click only if one microphone explains it far better than any one source does, and the
signal is calm again just after it. A drum's attack is one source's, and rings on. The samples under a click
are then chosen to make the frame most likely, given the outputs' own spectra: autoregressive interpolation,
with a periodogram in place of the model.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separator.model.repair import Repair, precision

BLOCKS = 32  # in a window; a click lasts about one
_CALM = 7  # blocks on each side whose median is the usual bend
_SUDDEN = 12.0  # times the usual bend, in an output other than the one that bends most
_BETTER = 0.1  # what a microphone may leave unexplained, of what the best source leaves
_LEAST_WINDOW = 0.03  # at a frame's ends, where its neighbours do the work
_MOST_REPAIRED = 8  # blocks in a frame; more is no click
_ROUNDS, _REACH = 4, 2


@dataclass(frozen=True, eq=False)
class Declick(Repair):
    """Frames without a click pass unchanged."""

    kind: ClassVar[str] = "declick"
    sources: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.sources <= self.inputs or self.window % BLOCKS:
            raise ValueError("the declick stage's sizes do not fit each other")

    def _onsets(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The frame, channel and sample of each click in windowed (frames, channels, window)."""
        block = self.window // BLOCKS
        outputs = self.unmixing.astype(np.float32) @ frames
        bend = np.zeros_like(outputs)
        bend[..., 1:-1] = np.diff(outputs, 2)
        bend /= np.maximum(np.hanning(self.window), _LEAST_WINDOW).astype(np.float32)
        size = np.abs(bend).reshape(*bend.shape[:2], BLOCKS, block)
        levels = np.pad(
            size @ np.full(block, 1 / block, np.float32), [(0, 0), (0, 0), (_CALM,) * 2], "reflect"
        )
        medians = np.sort(sliding_window_view(levels, _CALM, axis=2))[..., _CALM // 2]
        usual = np.maximum(medians[..., :BLOCKS], medians[..., -BLOCKS:])
        usual += 1e-5 * levels.max(axis=(1, 2), keepdims=True) + np.finfo(np.float32).tiny
        sudden = (size > _SUDDEN * usual[..., None]).reshape(bend.shape)
        frame, at = np.nonzero(sudden.sum(axis=1, dtype=np.uint8) > 1)

        scale = usual[frame, :, at // block].astype(float)
        seen, shapes = bend[frame, :, at] / scale, self.unmixing / scale[:, :, None]
        by_mic = np.einsum("kn,knm->km", seen, shapes) ** 2 / np.sum(shapes**2, axis=1)
        total, by_source = np.sum(seen**2, axis=1), np.max(seen[:, : self.sources] ** 2, axis=1)
        click = total - by_mic.max(axis=1) < _BETTER * (total - by_source)
        return frame[click], by_mic.argmax(axis=1)[click], at[click]

    def _repaired(self, spectrum: np.ndarray, damaged: np.ndarray) -> np.ndarray:
        """One frame's (channels, bins), with its ``damaged`` (channels, window) samples filled in."""
        channel, at = np.nonzero(damaged)
        columns, lags = self.unmixing[:, channel], np.abs(at[:, None] - at)
        outputs, clicks = self.unmixing @ spectrum, np.zeros(damaged.shape)
        repaired = spectrum
        for _ in range(_ROUNDS):
            weights = precision(self.unmixing @ repaired, _REACH)
            gram = np.einsum("ni,nj,nij->ij", columns, columns, np.fft.irfft(weights)[:, lags])
            seen = np.sum(columns * np.fft.irfft(weights * outputs, norm="ortho")[:, at], axis=0)
            clicks[channel, at] = np.linalg.solve(gram, seen)
            repaired = spectrum - np.fft.rfft(clicks, norm="ortho")
        return repaired

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        block = self.window // BLOCKS
        frames, channels, onsets = self._onsets(np.fft.irfft(spectra, norm="ortho"))
        result = spectra.copy()
        for frame in np.unique(frames):
            damaged = np.zeros((self.inputs, self.window), bool)
            for channel, at in zip(channels[frames == frame], onsets[frames == frame], strict=True):
                damaged[channel, at : at + block + 2] = True
            if damaged.sum() <= _MOST_REPAIRED * block:
                result[frame] = self._repaired(spectra[frame], damaged)
        return result
