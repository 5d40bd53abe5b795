"""The small part of an excerpt on which a matrix is fitted."""

from dataclasses import dataclass

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.errors import InputError
from separator.methods.matrix.tiles import Tiles, draw_frames
from separator.stats import Covariance

_FRAMES = 640  # half a minute's worth, overlapping by half
_SAMPLES = 30_000  # FastICA has only to start the refinement
_DITHER = np.float32(1e-3)  # of the whitened signals: too faint to move FastICA's answer


@dataclass(frozen=True, eq=False)
class Observations:
    """A few hundred frames of an excerpt, in the three forms that fitting uses."""

    tiles: Tiles
    summary: Covariance
    samples: np.ndarray  # (channels, samples), thinned
    damage: np.ndarray  # (frames,): how many samples of each were bridged

    @classmethod
    def of(cls, excerpt: Excerpt, damaged: np.ndarray) -> Observations:
        """``damaged`` are the samples of the excerpt that were bridged, ascending."""
        frames = draw_frames(excerpt, _FRAMES)
        summary, starts = frames.summary(), frames.starts
        if not summary.deviation.any():
            raise InputError("every channel is silent")
        hop = frames.window // 2  # the other half of a frame may be the next one's too
        frame, into = np.divmod(_thinning(len(starts) * hop, _SAMPLES), hop)
        samples = excerpt.audio.take(starts[frame] + into, axis=1) - summary.mean.astype(np.float32)[:, None]
        damage = damaged.searchsorted(starts + frames.window) - damaged.searchsorted(starts)
        return cls(Tiles(frames.spectra(summary.mean)), summary, samples, damage)

    def samples_through(self, whitening: np.ndarray) -> np.ndarray:
        """The whitened samples, with a trace of noise in case they all miss a very brief source."""
        trace = np.random.default_rng(0).standard_normal((len(whitening), self.samples.shape[1]), np.float32)
        return (whitening @ self.samples).astype(np.float32) + _DITHER * trace


def _thinning(total: int, count: int) -> np.ndarray:
    if total <= count:
        return np.arange(total)
    return (total / count * (np.arange(count) + np.random.default_rng(0).random(count))).astype(int)


def thinned(x: np.ndarray, samples: int) -> np.ndarray:
    """About this many samples, unevenly spaced so that no periodic signal is caught at one phase."""
    return x[:, _thinning(x.shape[1], samples)]
