"""Long filters in the frequency domain: overlap-save blocks, and a tight frame to weigh their results in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from separator.dsp.pairs import mixed
from separator.dsp.stft import Framing, Unwindowed


def _padded(x: np.ndarray, before: int, after: int) -> np.ndarray:
    padded = np.zeros((len(x), before + x.shape[1] + after), np.float32)
    padded[:, before : before + x.shape[1]] = x
    return padded


class SineFraming(Framing):
    """Sine windows that overlap by half. They are their own dual, so synthesis is the adjoint of analysis."""

    @cached_property
    def _analysis(self) -> np.ndarray:
        return (np.sqrt(2) * np.sin(np.pi * (np.arange(self.window) + 0.5) / self.window)).astype(np.float32)

    def forward(self, x: np.ndarray) -> np.ndarray:
        """(channels, n hops) to (n + 1, channels, bins); frame t is centred on sample t * hop."""
        return self.analyse(_padded(x, self.hop, self.hop))

    def backward(self, spectra: np.ndarray) -> np.ndarray:
        """The inverse of `forward`."""
        frames = self.synthesise(spectra).transpose(1, 0, 2)
        x = np.add(frames[:, :-1, self.hop :], frames[:, 1:, : self.hop], order="C")
        return x.reshape(len(x), -1)


@dataclass(frozen=True)
class Blocks:
    """Overlap-save on blocks of two hops. It is exact for filters of one hop that start `lead` taps early."""

    hop: int

    @property
    def lead(self) -> int:
        return self.hop // 8

    @property
    def valid(self) -> slice:
        """The part of a filtered block that did not wrap around."""
        return slice(self.hop - self.lead, 2 * self.hop - self.lead)

    @property
    def framing(self) -> Framing:
        return Unwindowed(2 * self.hop, self.hop, self.valid.start)

    def analyse(self, blocks: np.ndarray) -> np.ndarray:
        """Blocks of samples (n, channels, 2 hops) to spectra (n, channels, hop + 1)."""
        return np.fft.rfft(np.ascontiguousarray(blocks), norm="ortho")

    def synthesise(self, spectra: np.ndarray) -> np.ndarray:
        """Filtered spectra to the `valid` hop of each block, (n, channels, hop)."""
        return np.fft.irfft(spectra, norm="ortho")[..., self.valid]

    def split(self, x: np.ndarray) -> np.ndarray:
        """(channels, samples) to spectra (n, channels, hop + 1). Silence fills up the last hop."""
        padded = _padded(x, self.valid.start, self.lead + -x.shape[1] % self.hop)
        return self.analyse(self.framing.frames(padded))

    def join(self, spectra: np.ndarray) -> np.ndarray:
        """The inverse of `split`: (channels, n hops)."""
        return self.synthesise(spectra).transpose(1, 0, 2).reshape(spectra.shape[1], -1)

    def convolve(self, taps: np.ndarray, early: int, x: np.ndarray) -> np.ndarray:
        """(inputs, samples) through filters (outputs, inputs, taps), at the same length. See `response`."""
        return self.join(mixed(self.response(taps, early), self.split(x)))[:, : x.shape[1]]

    def embed(self, x: np.ndarray) -> np.ndarray:
        """The adjoint of `join`: as `split`, with silence in place of each hop's surroundings."""
        blocks = np.zeros((x.shape[1] // self.hop, len(x), 2 * self.hop), np.float32)
        blocks[..., self.valid] = x.reshape(len(x), -1, self.hop).transpose(1, 0, 2)
        return self.analyse(blocks)

    def response(self, taps: np.ndarray, early: int) -> np.ndarray:
        """The gain in each bin of filters (..., taps) whose first ``early`` taps come before time zero."""
        circle = np.zeros((*taps.shape[:-1], 2 * self.hop), np.float32)
        scaled = taps * np.float32(np.sqrt(2 * self.hop))
        circle[..., : taps.shape[-1] - early] = scaled[..., early:]
        circle[..., 2 * self.hop - early :] = scaled[..., :early]
        return np.fft.rfft(circle, norm="ortho")

    def taps(self, response: np.ndarray, early: int, count: int) -> np.ndarray:
        """The inverse of `response`, cut to ``count`` taps. Missing top bins are zero."""
        if (missing := self.hop + 1 - response.shape[-1]) > 0:  # NumPy's FFT is slow if it has to pad them
            response = np.pad(response, [(0, 0)] * (response.ndim - 1) + [(0, missing)])
        circle = np.fft.irfft(response, 2 * self.hop, norm="ortho")
        taps = np.concatenate([circle[..., 2 * self.hop - early :], circle[..., : count - early]], axis=-1)
        taps /= np.float32(np.sqrt(2 * self.hop))
        return taps


class CentredBlocks(Blocks):
    """For filters that reach as far ahead as back."""

    @property
    def lead(self) -> int:
        return self.hop // 2
