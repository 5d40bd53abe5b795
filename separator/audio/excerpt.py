"""The bounded part of a take that fitting sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from separator.dsp.stft import Framing
from separator.dsp.threads import spans, thread_map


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
