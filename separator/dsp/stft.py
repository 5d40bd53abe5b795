"""The short-time Fourier transform that every method and model shares.

Spectra are complex64, shaped (frames, channels, bins), and scaled so that white noise of variance v has
power v in every bin. Synthesis uses the least-squares dual window (Griffin and Lim, 1984).
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

_BATCH_VALUES = 2**18  # windowed samples that one thread transforms at a time; they should stay in cache


def power(spectra: np.ndarray) -> np.ndarray:
    """The squared magnitude of each value."""
    result = np.square(spectra.real)
    result += np.square(spectra.imag)
    return result


def total_power(spectra: np.ndarray) -> np.ndarray:
    """`power` summed over the frames, with no array of their size."""
    parts = spectra.view(spectra.real.dtype)
    sums = np.einsum("t...,t...->...", parts, parts)
    return sums[..., ::2] + sums[..., 1::2]


def window_near(samples: float, *, limit: float = np.inf) -> int:
    """The FFT-friendly window (2^k or 3 * 2^k) nearest to ``samples``, whose latency is within ``limit``."""
    sizes = np.sort(np.outer([2, 3], 2 ** np.arange(3, 19)).ravel())
    sizes = sizes[sizes <= max(limit + 1, sizes[0])]
    return int(sizes[np.abs(np.log(sizes / samples)).argmin()])


def hann(size: int, dtype: type = np.float32) -> np.ndarray:
    """The periodic Hann window."""
    return np.sin(np.pi * np.arange(size, dtype=dtype) / size) ** 2


@dataclass(frozen=True)
class Framing:
    """Hann windows of ``window`` samples, ``hop`` apart. The hop divides the window."""

    window: int
    hop: int

    @property
    def bins(self) -> int:
        return self.window // 2 + 1

    @cached_property
    def _analysis(self) -> np.ndarray:
        shape = hann(self.window, np.float64)
        return (shape / np.sqrt(np.mean(shape**2))).astype(np.float32)

    @cached_property
    def _synthesis(self) -> np.ndarray:
        parts = self._analysis.reshape(-1, self.hop)
        return (parts / (parts**2).sum(axis=0)).ravel()

    def count(self, samples: int) -> int:
        """How many whole frames fit in ``samples``."""
        return max(0, (samples - self.window) // self.hop + 1)

    def cover(self, frames: slice) -> slice:
        """The samples that a run of frames spans."""
        return slice(frames.start * self.hop, (frames.stop - 1) * self.hop + self.window)

    def frames(self, x: np.ndarray) -> np.ndarray:
        """A view of (channels, samples) as (frames, channels, window)."""
        shape, (row, sample) = (self.count(x.shape[1]), len(x), self.window), x.strides
        return as_strided(x, shape, (self.hop * sample, row, sample), writeable=False)

    def batch(self, channels: int) -> int:
        """How many frames to transform at once: what fits the cache, in the fours that the FFT takes."""
        fours = 4 // math.gcd(4, channels)
        return max(_BATCH_VALUES // (self.window * channels * fours), 1) * fours

    def analyse(self, x: np.ndarray) -> np.ndarray:
        """(channels, samples) to (frames, channels, bins), for every whole frame and with no padding."""
        windowed = np.multiply(self.frames(x), self._analysis, dtype=np.float32, order="C")
        # With any `norm` but the default, NumPy stays in single precision and is five times as fast.
        return np.fft.rfft(windowed, norm="ortho")

    def synthesise(self, spectra: np.ndarray) -> np.ndarray:
        """(frames, channels, bins) to windowed (frames, channels, window), ready for `overlap_add`."""
        frames = np.fft.irfft(spectra, self.window, norm="ortho")
        frames *= self._synthesis
        return frames

    def adjoint(self, spectra: np.ndarray) -> np.ndarray:
        """As `synthesise`, through the analysis window: what carries a gradient back from the spectra."""
        frames = np.fft.irfft(spectra, self.window, norm="ortho")
        frames *= self._analysis
        return frames

    def overlap_add(self, frames: np.ndarray, out: np.ndarray) -> None:
        """Add frames into ``out`` (channels, samples) oldest first, so sums do not depend on batching."""
        count, channels, length = frames.shape
        for offset in range(length - self.hop, -1, -self.hop):
            target = out[:, offset : offset + count * self.hop].reshape(channels, count, self.hop)
            target += frames[:, :, offset : offset + self.hop].transpose(1, 0, 2)


@dataclass(frozen=True)
class Unwindowed(Framing):
    """Hands a stage frames of samples as they are, and takes back one hop of each, from ``start``."""

    start: int

    def analyse(self, x: np.ndarray) -> np.ndarray:
        return self.frames(x)

    def synthesise(self, spectra: np.ndarray) -> np.ndarray:
        return spectra

    def overlap_add(self, frames: np.ndarray, out: np.ndarray) -> None:
        super().overlap_add(frames, out[:, self.start :])
