"""Covariances of small patches of the time-frequency plane, from a few hundred frames of an excerpt."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.bands import band_edges
from separator.dsp.stft import Framing, window_near
from separator.dsp.threads import spans, thread_map, thread_starmap
from separator.errors import InputError
from separator.stats.moments import Covariance, covariance, pooled_covariance

_WINDOW_SECONDS = 0.088  # long enough to part a voice's harmonics, and shorter than most notes
_SHORTEST_WINDOW = 16
_FEWEST_OF_ALL = 4  # frames, below which a take is too short
_PROBES = np.array([-7, 0, 1, 5])  # samples from a frame's middle: if all are equal, it is silent
_FEWEST_FRAMES = 48  # the window shrinks until a short take has about this many
_ENOUGH_FRAMES = 96  # for a floor in every band
_MOST_FRAMES, _MOST_VALUES = 4096, 9_000_000  # over all channels, unless that leaves too few frames
_BATCH = 64  # frames that one thread works on
_CELLS = 2**17  # that are squared at a time; they should stay in cache
_QUIET = (0.04, 0.24)  # quantiles of level that make a band's floor; below them lie fades and edits


@dataclass(frozen=True, eq=False)
class Frames:
    """Frames of some audio (channels, samples), which are copied out only a few at a time."""

    audio: np.ndarray
    starts: np.ndarray
    window: int

    def _map[Result](self, function: Callable[[np.ndarray, slice], Result]) -> list[Result]:
        """``function`` of each batch of frames, laid end to end, and of their numbers."""

        def of_batch(some: slice) -> Result:
            return function(
                np.hstack([self.audio[:, at : at + self.window] for at in self.starts[some]]), some
            )

        size = Framing(self.window, self.window).batch(len(self.audio))
        return thread_map(of_batch, spans(len(self.starts), size))

    def mean(self) -> np.ndarray:
        return np.sum(self._map(lambda audio, _: audio.sum(axis=1)), axis=0) / (
            len(self.starts) * self.window
        )

    def summary(self) -> Covariance:
        return pooled_covariance(self._map(lambda audio, _: covariance(audio)))

    def spectra(self, mean: np.ndarray) -> np.ndarray:
        """(frames, channels, bins), once each channel's ``mean`` is taken out."""
        framing = Framing(self.window, self.window)
        spectra = np.empty((len(self.starts), len(self.audio), framing.bins), np.complex64)

        def fill(audio: np.ndarray, some: slice) -> None:
            audio -= mean.astype(np.float32)[:, None]
            spectra[some] = framing.analyse(audio)

        self._map(fill)
        return spectra


def draw_frames(excerpt: Excerpt, count: int) -> Frames:
    """At most ``count`` evenly spaced frames that are not silent."""
    longest = 2 * excerpt.audio.shape[1] / _FEWEST_FRAMES
    window = window_near(max(min(_WINDOW_SECONDS * excerpt.rate, longest), _SHORTEST_WINDOW))
    starts = excerpt.frame_starts(Framing(window, window // 2))
    probes = excerpt.audio[:, starts[:, None] + window // 2 + _PROBES]
    sounding = starts[np.ptp(probes, axis=2).any(axis=0)]
    starts = sounding if len(sounding) >= _FEWEST_FRAMES / 2 else starts
    if len(starts) < _FEWEST_OF_ALL:
        raise InputError("the take is too short to separate")
    count = min(count, max(min(_MOST_VALUES // window, _MOST_FRAMES) // excerpt.channels, _ENOUGH_FRAMES))
    starts = starts[np.linspace(0, len(starts) - 1, min(count, len(starts))).astype(int)]
    return Frames(excerpt.audio, starts, window)


def quiet_floor(spectra: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each band's covariance at its quietest, (bands, channels, channels).

    The real parts choose the frames in which the imaginary parts are measured, and the reverse. The two are
    independent in steady noise, so choosing does not bias the level.
    """
    frames, channels, _ = spectra.shape
    ranks = slice(int(_QUIET[0] * frames), int(_QUIET[1] * frames) + 1)

    def loudness(some: slice) -> np.ndarray:
        """(frames, bands, 2): that of the real parts and that of the imaginary parts."""
        parts = np.ascontiguousarray(spectra[some])
        squares = np.square(parts.view(parts.real.dtype)).view(parts.dtype)
        powers = np.add.reduceat(squares, edges[:-1], axis=2)
        return np.log(np.stack([powers.real, powers.imag], axis=3) + np.finfo(np.float32).tiny).sum(axis=1)

    levels = np.concatenate(thread_map(loudness, spans(frames, _CELLS // spectra[0].size)))

    def half(chosen: np.ndarray, measured: np.ndarray) -> np.ndarray:
        floor = np.empty((len(edges) - 1, channels, channels))
        for band, (low, high) in enumerate(pairwise(edges)):
            values = measured[chosen[band], :, low:high].transpose(1, 0, 2).astype(float, order="C")
            values = values.reshape(channels, -1)
            floor[band] = values @ values.T / values.shape[1]
        return floor

    return np.add(*thread_starmap(half, np.argsort(levels.T)[..., ranks], (spectra.imag, spectra.real)))


def floor_samples(frames: int, edges: np.ndarray) -> np.ndarray:
    """About how many independent values lie behind each band of `quiet_floor`."""
    return (_QUIET[1] - _QUIET[0]) * frames * np.diff(edges)


@dataclass(frozen=True, eq=False)
class Tiles:
    """A tile is one band of one frame. Powers are those of white noise of the same density."""

    spectra: np.ndarray  # (frames, channels, bins)
    narrowest: int = 8  # bins; fewer make a tile's power too uneven to judge by itself
    growth: float = 0.15  # a band's width over its lowest frequency: about a fifth of an octave

    @cached_property
    def edges(self) -> np.ndarray:
        return band_edges(self.spectra.shape[2], self.narrowest, self.growth)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each band's share of the spectrum."""
        return np.diff(self.edges) / self.edges[-1]

    @cached_property
    def covariances(self) -> np.ndarray:
        """The real part of each tile's covariance, (channels, channels, bands, frames)."""
        frames, channels, _ = self.spectra.shape
        result = np.empty((channels, channels, len(self.shares), frames))

        def measure(some: slice) -> None:
            for band, (low, high) in enumerate(pairwise(self.edges)):
                parts = self.spectra[some, :, low:high].astype(complex, order="C").view(float)
                result[:, :, band, some] = (parts @ parts.mT).transpose(1, 2, 0) / (high - low)

        thread_map(measure, spans(frames, _BATCH))
        return result

    @cached_property
    def whole(self) -> np.ndarray:
        """The covariance over all tiles, (channels, channels)."""
        return self.covariances.mean(axis=3) @ self.shares

    @cached_property
    def floor(self) -> np.ndarray:
        """`quiet_floor` of each band."""
        return quiet_floor(self.spectra, self.edges)

    def as_floor(self, noise: np.ndarray) -> np.ndarray:
        """Independent noise, (channels, bins), as a covariance for each band."""
        levels = np.add.reduceat(noise, self.edges[:-1], axis=1) / np.diff(self.edges)
        return levels.T[:, :, None] * np.eye(len(noise))

    def through(self, matrix: np.ndarray, bands: slice) -> np.ndarray:
        """The covariances of ``matrix @ x`` in some bands, (outputs, outputs, bands, frames)."""
        channels, _, _, frames = self.covariances.shape
        half = matrix @ self.covariances[:, :, bands].reshape(channels, channels, -1)
        return (matrix @ half.reshape(channels, -1)).reshape(len(matrix), len(matrix), -1, frames)

    def powers(self, matrix: np.ndarray) -> np.ndarray:
        """The powers of ``matrix @ x``, (outputs, bands, frames)."""
        return np.tensordot(matrix[:, :, None] * matrix[:, None], self.covariances, 2)
