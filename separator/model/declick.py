"""Removing clicks, and restoring clipped samples.

An impulse is a click only if one microphone explains it far better than any one source does, and the signal
is calm again just after it. A drum's attack is one source's, and rings on. The damaged samples are then
chosen to make the frame most likely, given the outputs' own spectra. That is the autoregressive
interpolation of Janssen, Veldhuis and Vries (1986), with a periodogram in place of the model.
"""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from separator.dsp.impulses import block_means, second_difference, surrounding_level, towers
from separator.dsp.stft import hann
from separator.model.repair import Repair

BLOCKS = 32  # in a window; a click lasts about one


@dataclass(frozen=True, eq=False)
class Declick(Repair):
    """Frames without a click or a clipped sample pass unchanged."""

    kind: ClassVar[str] = "declick"
    sources: int  # the rows of `unmixing` that give sources; 0 among real microphones
    _: KW_ONLY
    spared: tuple[int, ...] = ()  # channels that are never changed
    ceilings: tuple[float, ...] = ()  # if given, the size from which each channel's samples are clipped, or 0
    blocks: int = BLOCKS
    calm: int = 7  # blocks on each side whose median is the surrounding level
    suddenness: float = 12.0  # a click's second difference over that level; Gaussian noise reaches 5
    quietest: float = 1e-5  # the least surrounding level, as a share of the frame's loudest block
    floor: float = 1e-7  # and as a share of the outputs' usual level, so that rounding makes no clicks
    unexplained: float = 0.1  # what a microphone may leave of an impulse, over what the best source leaves
    height: float = 0.0  # a click's least size, over the deviation of the sound that follows it
    least_window: float = 0.03  # the window is undone down to this; further out, other frames do the work
    most_repaired: int = 8  # blocks in a frame. The work grows with their cube, and more is no click.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (
            0 <= self.sources <= self.inputs
            and 0 < self.calm < self.blocks
            and self.window % self.blocks == 0
            and self.most_repaired <= self.blocks
            and min(self.least_window, self.floor) > 0
            and len(self.ceilings) in (0, self.inputs)
        ):
            raise ValueError("the declick stage's sizes do not fit each other")

    def onsets(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The frame, channel and sample of each click in (frames, channels, window)."""
        block = self.window // self.blocks
        residual = second_difference(self.unmixing.astype(np.float32) @ (frames * hann(self.window)))
        residual /= np.maximum(np.hanning(self.window), self.least_window).astype(np.float32)
        size = np.abs(residual)
        levels = block_means(size, block)
        usual = surrounding_level(levels, self.calm)
        usual += self.quietest * levels.max(axis=(1, 2), keepdims=True) + self.floor
        sudden = size.reshape(*usual.shape, block) > self.suddenness * usual[..., None]
        # An impulse in just one output of a matrix mix is that source's own.
        frame, at = np.nonzero(sudden.reshape(size.shape).sum(axis=1, dtype=np.uint8) > bool(self.sources))

        scale = usual[frame, :, at // block].astype(float)
        seen, shapes = residual[frame, :, at] / scale, self.unmixing / scale[:, :, None]
        by_mic = np.einsum("kn,knm->km", seen, shapes) ** 2 / np.sum(shapes**2, axis=1)
        total, by_source = np.sum(seen**2, axis=1), np.max(seen[:, : self.sources] ** 2, axis=1, initial=0)
        channel = by_mic.argmax(axis=1)
        click = total - by_mic.max(axis=1) < self.unexplained * (total - by_source)
        click &= (
            ~np.isin(channel, self.spared) & ~self._clipped(frames).sum(axis=2, dtype=bool)[frame, channel]
        )
        frame, channel, at = frame[click], channel[click], at[click]
        if not self.height:
            return frame, channel, at
        click = towers(frames.reshape(-1, self.window), frame * self.inputs + channel, at, block, self.height)
        return frame[click], channel[click], at[click]

    def _clipped(self, frames: np.ndarray) -> np.ndarray:
        clipped = np.zeros(frames.shape, bool)
        for channel in np.flatnonzero(self.ceilings):
            clipped[:, channel] = np.abs(frames[:, channel]) >= self.ceilings[channel]
        return clipped

    def _damage(self, spectrum: np.ndarray, damaged: np.ndarray) -> np.ndarray:
        """The part of one frame's (channels, bins) that its ``damaged`` (channels, window) samples add."""
        channel, at = np.nonzero(damaged)
        affected, index = np.unique(channel, return_inverse=True)
        columns = self.unmixing[:, affected]
        places = (index[:, None] * len(affected) + index) * self.window + np.abs(at[:, None] - at)
        outputs, errors = self.unmixing @ spectrum, np.zeros((len(affected), self.window))
        damage = np.zeros(spectrum.shape, complex)
        for _ in range(self.rounds):
            weights = self.precision(outputs - columns @ damage[affected])
            correlations = np.fft.irfft((columns.T[:, None] * columns.T) @ weights)
            seen = np.fft.irfft(columns.T @ (weights * outputs), norm="ortho")[index, at]
            errors[index, at] = np.linalg.solve(correlations.take(places), seen)
            damage[affected] = np.fft.rfft(errors, norm="ortho")
        return damage

    def filter(self, frames: np.ndarray) -> np.ndarray:
        block = self.window // self.blocks
        damaged = self._clipped(frames)
        for frame, channel, at in zip(*self.onsets(frames), strict=True):
            damaged[frame, channel, at : at + block + 2] = True
        counts = damaged.sum(axis=(1, 2))
        chosen = np.flatnonzero((counts > 0) & (counts <= self.most_repaired * block))
        result = np.zeros(frames.shape, np.float32)
        if len(chosen):
            damage = [*map(self._damage, self.spectra(frames[chosen]), damaged[chosen], strict=True)]
            result[chosen] = self.samples(np.array(damage))
        return result
