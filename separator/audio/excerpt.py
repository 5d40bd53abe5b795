"""The bounded part of a take that fitting sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from separator.audio.blind_spots import missed_passages
from separator.audio.recording import Recording, channel_count
from separator.audio.survey import choose_stretches
from separator.dsp.stft import Framing
from separator.dsp.threads import spans, thread_map

_SAMPLES, _SECONDS = 1_500_000, 31  # an excerpt has the more of these ...
_MOST_VALUES = 96_000_000  # ... up to this many over all channels
_STRETCH_SECONDS = 4.8
_FEWEST_STRETCHES = 4
_MOST_CANDIDATES = 8192  # 11 hours; past that, the stretches that are probed have gaps between them


@dataclass(frozen=True)
class Excerpt:
    """Stretches of a take laid end to end. No STFT frame straddles two of them."""

    audio: np.ndarray  # float32 (channels, samples), C order
    rate: int
    joins: tuple[int, ...] = ()  # where each stretch after the first starts

    @property
    def channels(self) -> int:
        return len(self.audio)

    @property
    def seconds(self) -> float:
        return self.audio.shape[1] / self.rate

    def with_audio(self, audio: np.ndarray) -> "Excerpt":
        """The same stretches of other signals."""
        return Excerpt(np.ascontiguousarray(audio, dtype=np.float32), self.rate, self.joins)

    def select(self, channels: Sequence[int]) -> "Excerpt":
        return (
            self
            if list(channels) == list(range(self.channels))
            else self.with_audio(self.audio[list(channels)])
        )

    def followed_by(self, stretches: Sequence[np.ndarray]) -> "Excerpt":
        if not stretches:
            return self
        ends = np.cumsum([stretch.shape[1] for stretch in (self.audio, *stretches)]).tolist()
        audio = np.ascontiguousarray(np.hstack([self.audio, *stretches]))
        return Excerpt(audio, self.rate, (*self.joins, *ends[:-1]))

    def stretches(self) -> list[np.ndarray]:
        return [self.audio[:, start:stop] for start, stop in pairwise((0, *self.joins, None))]

    def spectra(self, framing: Framing, *, bins: int | None = None) -> np.ndarray:
        """The lowest ``bins`` of every whole frame, as (frames, channels, bins)."""
        pieces = [
            stretch[:, framing.cover(frames)]
            for stretch in self.stretches()
            for frames in spans(framing.count(stretch.shape[1]), framing.batch(self.channels, 2**19))
        ]
        starts = np.cumsum([0, *(framing.count(piece.shape[1]) for piece in pieces)])
        spectra = np.empty((starts[-1], self.channels, min(bins or framing.bins, framing.bins)), np.complex64)

        def fill(i: int) -> None:
            spectra[starts[i] : starts[i + 1]] = framing.analyse(pieces[i])[..., :bins]

        thread_map(fill, range(len(pieces)))
        return spectra


def read_excerpt(recording: Recording) -> Excerpt:
    """A short take whole; of a long one, stretches in which every source is heard."""
    rate, channels, samples = recording.rate, channel_count(recording), recording.samples
    budget = min(max(_SAMPLES, _SECONDS * rate), _MOST_VALUES // channels)
    if samples <= budget:
        return Excerpt(np.ascontiguousarray(recording.read(0, samples)), rate)

    count = max(round(budget / (_STRETCH_SECONDS * rate)), _FEWEST_STRETCHES)
    candidates = -(-samples // (budget // count))
    length = samples // candidates
    count = min(budget // length, candidates)
    slots = np.linspace(0, candidates - 1, min(candidates, _MOST_CANDIDATES)).round().astype(int)
    starts = choose_stretches(recording, slots * length, length, count)

    audio = np.empty((channels, count, length), np.float32)
    for index, start in enumerate(starts.tolist()):
        audio[:, index] = recording.read(start, start + length)
    joins = (1 + np.flatnonzero(np.diff(starts) > length)) * length
    excerpt = Excerpt(audio.reshape(channels, -1), rate, tuple(joins.tolist()))
    missed = missed_passages(recording, excerpt.audio, length)
    return excerpt.followed_by([recording.read(passage.start, passage.stop) for passage in missed])
