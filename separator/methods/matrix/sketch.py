"""The small part of an excerpt on which a matrix is fitted."""

from dataclasses import dataclass

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.errors import InputError
from separator.methods.matrix.clicks import without_clicks, without_hidden_clicks
from separator.methods.matrix.subspace import count_sources
from separator.methods.matrix.tiles import Tiles, draw_frames, spectra_of
from separator.stats import Covariance, covariance
from separator.stats.moments import reciprocal

_FRAMES = 640
_CLICKING = 1e-3  # about a click a second
_SAMPLES = 30_000  # FastICA has only to start the refinement


@dataclass(frozen=True, eq=False)
class Sketch:
    """A few hundred frames of an excerpt, without clicks, in the three forms that fitting uses."""

    tiles: Tiles
    summary: Covariance
    samples: np.ndarray  # (channels, samples), thinned
    bridged: float  # the share of the samples that were taken for clicks
    click_power: float  # the largest share of a channel's power that bridging them took away

    @classmethod
    def of(cls, excerpt: Excerpt, frames: int = _FRAMES) -> "Sketch":
        drawn = draw_frames(excerpt, frames)
        audio = without_clicks(drawn.reshape(len(drawn), -1), excerpt.rate, frame=drawn.shape[2])
        bridged = float(np.mean(audio[0] != drawn[0].ravel()))
        if bridged > _CLICKING:
            audio = without_hidden_clicks(audio, excerpt.rate)
        summary = covariance(audio)
        if not summary.deviation.any():
            raise InputError("every channel is silent")
        before = np.einsum("mtw,mtw->mt", drawn, drawn).sum(axis=1, dtype=float) / audio.shape[1]
        click_power = float(np.max((before - summary.matrix.diagonal()) * reciprocal(before)))
        count, window = drawn.shape[1:]
        drawn = audio.reshape(-1, count, window)
        unshared = drawn[:, :, : window // 2].reshape(len(drawn), -1)  # frames may overlap by half
        return cls(Tiles(spectra_of(drawn)), summary, thinned(unshared, _SAMPLES), bridged, click_power)

    def count_sources(self) -> int:
        return count_sources(self.tiles, self.summary, self.samples, clicking=self.clicking)

    @property
    def clicking(self) -> bool:
        """Whether there are so many clicks that some were surely too faint to find."""
        return self.bridged > _CLICKING

    def samples_through(self, whitening: np.ndarray) -> np.ndarray:
        """The whitened samples, with a trace of noise in case they all miss a very brief source."""
        trace = np.random.default_rng(0).standard_normal((len(whitening), self.samples.shape[1]), np.float32)
        return (whitening @ self.samples).astype(np.float32) + np.float32(1e-3) * trace


def thinned(x: np.ndarray, samples: int) -> np.ndarray:
    """About this many samples, unevenly spaced so that no periodic signal is caught at one phase."""
    if x.shape[1] <= samples:
        return x
    step = x.shape[1] / samples
    cells = np.arange(samples)
    return x[:, (step * (cells + np.random.default_rng(0).random(samples))).astype(int)]
