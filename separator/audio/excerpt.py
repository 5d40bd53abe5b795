"""The bounded part of a take that fitting sees."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from itertools import pairwise
from typing import Any

import numpy as np

from separator.dsp.levels import variances
from separator.dsp.stft import Framing
from separator.dsp.threads import spans, thread_map


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Stretches of a take laid end to end. No STFT frame straddles two of them.

    Attributes
    ----------
    audio : float32 (channels, samples), in C order
    rate : sample rate in Hz
    joins : the sample of ``audio`` at which each stretch after the first starts
    starts : the sample of the take at which each stretch starts; they need not ascend. By default
        the stretches follow each other.
    removed : for each channel, the power that repairs have taken out of it; empty if there were none
    """

    audio: np.ndarray
    rate: int
    joins: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    removed: tuple[float, ...] = ()
    # What `once_per_excerpt` has computed, and which rows of the excerpt that began the record these are.
    _findings: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _rows: list[int] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        vars(self).update(starts=self.starts or (0, *self.joins), _rows=[*range(self.channels)])

    @property
    def channels(self) -> int:
        return len(self.audio)

    @property
    def seconds(self) -> float:
        return self.audio.shape[1] / self.rate

    @property
    def is_silent(self) -> bool:
        """Whether every channel is constant."""
        return not any(map(np.ptp, self.audio))

    def positions(self, samples: np.ndarray) -> np.ndarray:
        """Where in the take these samples of ``audio`` came from."""
        shifts = np.subtract(self.starts, (0, *self.joins))
        return samples + shifts[np.searchsorted(self.joins, samples, side="right")]

    def with_audio(self, audio: np.ndarray) -> Excerpt:
        """The same stretches of other signals."""
        return Excerpt(np.ascontiguousarray(audio, dtype=np.float32), self.rate, self.joins, self.starts)

    def repaired_as(self, audio: np.ndarray) -> Excerpt:
        """The same signals with a fault taken out."""
        removed = variances(self.audio, less=audio) + (self.removed or 0)
        return replace(self.with_audio(audio), removed=tuple(removed.tolist()))

    def select(self, channels: Sequence[int]) -> Excerpt:
        """Some of the channels, in the order given."""
        if list(channels) == list(range(self.channels)):
            return self
        chosen = self.with_audio(self.audio[list(channels)])
        removed = self.removed and tuple(self.removed[c] for c in channels)
        vars(chosen).update(
            removed=removed, _findings=self._findings, _rows=[self._rows[c] for c in channels]
        )
        return chosen

    def followed_by(self, stretches: Sequence[np.ndarray], starts: Sequence[int]) -> Excerpt:
        """With more stretches, which begin at ``starts`` in the take."""
        if not stretches:
            return self
        ends = np.cumsum([stretch.shape[1] for stretch in (self.audio, *stretches)]).tolist()
        audio = np.ascontiguousarray(np.hstack([self.audio, *stretches]))
        return Excerpt(audio, self.rate, (*self.joins, *ends[:-1]), (*self.starts, *starts))

    def stretches(self) -> list[np.ndarray]:
        return [self.audio[:, start:stop] for start, stop in pairwise((0, *self.joins, None))]

    def frame_starts(self, framing: Framing) -> np.ndarray:
        """The sample of ``audio`` at which each whole frame starts."""
        bounds = pairwise((0, *self.joins, self.audio.shape[1]))
        return np.concatenate(
            [start + framing.hop * np.arange(framing.count(stop - start)) for start, stop in bounds]
        )

    def pieces(self, framing: Framing, frames: int) -> list[np.ndarray]:
        """Views of the audio that hold every whole frame once, each at most so many ``frames``."""
        return [
            stretch[:, framing.cover(run)]
            for stretch in self.stretches()
            for run in spans(framing.count(stretch.shape[1]), frames)
        ]

    def spectra(self, framing: Framing, *, bins: int | None = None) -> np.ndarray:
        """The lowest ``bins`` of every whole frame, as (frames, channels, bins)."""
        pieces = self.pieces(framing, framing.batch(self.channels))
        starts = np.cumsum([0, *(framing.count(piece.shape[1]) for piece in pieces)])
        spectra = np.empty((starts[-1], self.channels, min(bins or framing.bins, framing.bins)), np.complex64)

        def fill(i: int) -> None:
            spectra[starts[i] : starts[i + 1]] = framing.analyse(pieces[i])[..., :bins]

        thread_map(fill, range(len(pieces)))
        return spectra


def once_per_excerpt[Finding](analyse: Callable[[Excerpt], Finding]) -> Callable[[Excerpt], Finding]:
    """Make an analysis run once for the same audio, however many steps ask for it.

    The result lives as long as the excerpt. Two selections of the same channels share it.
    """

    @wraps(analyse)
    def shared(excerpt: Excerpt) -> Finding:
        key = (analyse, *excerpt._rows)
        if key not in excerpt._findings:
            excerpt._findings[key] = analyse(excerpt)
        return excerpt._findings[key]

    return shared
