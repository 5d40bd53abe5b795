"""What the players of a band agree on: tempo, key and chords."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_MAJOR_SCALE = (0, 2, 4, 5, 7, 9, 11)
_PROGRESSIONS = ((0, 4, 5, 3), (0, 5, 3, 4), (5, 3, 0, 4), (0, 3, 1, 4))
_MELODY_RHYTHMS = ((1, 1, 2), (1.5, 0.5, 1, 1), (0.5, 0.5, 1, 2), (2, 1, 1), (1, 0.5, 0.5, 1, 1))
_TIMING_ERROR = 0.006  # seconds


@dataclass(frozen=True)
class Note:
    start: float  # seconds
    length: float
    frequency: float


@dataclass(frozen=True)
class Song:
    """Bars of four beats. Pitches are degrees of the major scale; degree 0 is near middle C."""

    samples: int
    rate: int
    beat: float  # seconds
    key: int  # MIDI number of degree 0
    chords: tuple[int, ...]  # the root of each bar's triad, repeated through the song

    @classmethod
    def compose(cls, samples: int, rate: int, rng: np.random.Generator) -> Song:
        chords = _PROGRESSIONS[rng.integers(len(_PROGRESSIONS))]
        return cls(samples, rate, 60 / rng.uniform(96, 124), int(rng.integers(57, 63)), chords)

    def bars(self) -> Iterator[tuple[int, int]]:
        """The first beat and the chord's root of every bar."""
        for bar in range(int(self.samples / self.rate / self.beat / 4) + 1):
            yield 4 * bar, self.chords[bar % len(self.chords)]

    def frequency(self, degree: int) -> float:
        octave, step = divmod(degree, 7)
        return 440 * 2 ** ((self.key + 12 * octave + _MAJOR_SCALE[step] - 69) / 12)

    def time(self, beat: float, rng: np.random.Generator) -> float:
        """When a player who aims at this beat really plays, in seconds."""
        return max(0.03 + beat * self.beat + rng.normal(0, _TIMING_ERROR), 0.0)

    def melody(self, rng: np.random.Generator) -> list[Note]:
        """A tune that starts each bar on its chord, moves by steps and breathes every second bar."""
        notes, degree = [], 4
        for first, root in self.bars():
            tones = np.array([d for d in range(9) if (d - root) % 7 in (0, 2, 4)])
            degree = int(tones[np.abs(tones - degree + rng.normal(0, 1)).argmin()])
            rhythm = _MELODY_RHYTHMS[rng.integers(len(_MELODY_RHYTHMS))]
            for onset, beats in zip(np.cumsum((0, *rhythm[:-1])), rhythm, strict=True):
                held = min(beats, 3 - onset) if first % 8 else beats
                if held > 0:
                    notes.append(
                        Note(self.time(first + onset, rng), held * self.beat, self.frequency(degree))
                    )
                degree = int(np.clip(degree + rng.choice((-2, -1, -1, 1, 1, 2)), 0, 8))
        return notes

    def place(self, track: np.ndarray, sound: np.ndarray, start: float) -> None:
        """Add a sound to a track at a time in seconds, cut at the track's end."""
        room = track[round(start * self.rate) :][: len(sound)]
        room += sound[: len(room)]
