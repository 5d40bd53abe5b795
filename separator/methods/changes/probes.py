"""Single frames at the onsets of a take, and which of them came by the same path.

The phase between two mics, bin by bin, is a fingerprint of where a sound was made and where the mics stood.
It does not depend on what was played, nor on any gain.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from separator.dsp.bands import blur
from separator.dsp.stft import Framing, power

Pair = tuple[int, int]

STEPS = 8  # in a window, at which an onset is looked for
_RISE = 2.0  # the ratio to the frame before, from which a cell counts as an onset
_LEAST_NEW = 1e-6  # keeps the phase of a cell that is not new
_APART_SECONDS = 1.0  # nearer frames may be of one note
_CHANCE = 4.0  # standard deviations of an agreement that luck could give, which are not counted
_ALL_PAIRS, _PARTNERS = 4, 2  # with more mics than the first, each is compared with its best partners only
_TINY = np.float32(1e-30)


@dataclass(frozen=True, eq=False)
class Probes:
    """Frames of a take, in order of time.

    Attributes
    ----------
    seconds : (frames,)
    phases : complex64 (frames, mics, bins), of a magnitude from 0 to 1 that grows with the part that is new
    levels : float32 (frames, mics, bins), in dB
    density : under 1 for a first glance, which has this part of the frames and asks for so much less evidence
    """

    seconds: np.ndarray
    phases: np.ndarray
    levels: np.ndarray
    density: float = 1.0

    def __getitem__(self, which: np.ndarray | slice) -> Probes:
        return Probes(self.seconds[which], self.phases[which], self.levels[which], self.density)

    @classmethod
    def joined(cls, parts: Sequence[Probes], density: float) -> Probes:
        columns = zip(*((part.seconds, part.phases, part.levels) for part in parts), strict=True)
        seconds, phases, levels = map(np.concatenate, columns)
        return cls(seconds, phases, levels, density)

    @cached_property
    def peaks_db(self) -> np.ndarray:
        """(frames, mics): the level of the loudest bin."""
        return self.levels.max(axis=2)

    @cached_property
    def loud_db(self) -> np.ndarray:
        """(mics,): that level in each mic's louder frames."""
        return np.quantile(self.peaks_db, 0.9, axis=0).astype(np.float32)


def probes_of(clips: np.ndarray, starts: np.ndarray, rate: int, window: int, bins: int) -> Probes:
    """The sharpest onset in each of ``clips`` (count, mics, samples), which begin at ``starts`` in the take.

    A clip must be longer than one and a half windows.
    """
    count, mics, samples = clips.shape
    step, half = window // STEPS, STEPS // 2
    slope = np.diff(clips[..., : samples // step * step].reshape(count, mics, -1, step)[..., ::2])
    energy = np.vecdot(slope, slope) + _TINY
    energy += 1e-3 * energy.mean(axis=2, keepdims=True)
    sums = np.lib.stride_tricks.sliding_window_view(energy, half, axis=2).sum(axis=3)
    rise = np.log(sums[..., half:] / sums[..., :-half]).clip(0).sum(axis=1)
    at = rise[:, half // 2 : -(half // 2)].argmax(axis=1) * step
    framing = Framing(window, window // 2)
    around = np.concatenate([clip[:, a : a + 3 * window // 2] for clip, a in zip(clips, at, strict=True)])
    before, now = framing.analyse(around)[..., 1 : bins + 1].reshape(2, count, mics, -1)
    level = power(now) + _TINY
    new = (1 - _RISE * blur(power(before)) / blur(level)).clip(_LEAST_NEW)
    return Probes((starts + at + window) / rate, now * np.sqrt(new / level), 10 * np.log10(level))


def pairs_of(probes: Probes) -> list[Pair]:
    """The pairs of mics that are worth comparing: of many, those whose phases agree most often."""
    mics = probes.phases.shape[1]
    if mics <= _ALL_PAIRS:
        return [(i, j) for j in range(mics) for i in range(j)]
    first, second = (np.ascontiguousarray(probes.phases[half::2].T) for half in (0, 1))
    lasting = np.abs(((first @ first.conj().mT) * (second.conj() @ second.mT)).real.sum(axis=0))
    np.fill_diagonal(lasting, -1)
    best = np.argsort(-lasting, kind="stable")[:, :_PARTNERS].tolist()
    return sorted({(min(i, j), max(i, j)) for i, partners in enumerate(best) for j in partners})


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each of some frames against each of some others, in one pair of mics or several: (frames, others).

    Attributes
    ----------
    agreeing : the sum of the cosines between their phases, over the cells that are new in both
    common : the number of those cells
    """

    agreeing: np.ndarray
    common: np.ndarray

    @classmethod
    def of(cls, mine: np.ndarray, theirs: np.ndarray) -> Comparison:
        """Of two sets of `fingerprints`."""
        return cls(mine.view(np.float32) @ theirs.view(np.float32).T, np.abs(mine) @ np.abs(theirs).T)

    @property
    def agreement(self) -> np.ndarray:
        """From -1, for one path with a mic's polarity flipped, through 0 to 1 for the same path."""
        beyond = np.abs(self.agreeing) - _CHANCE * np.sqrt(self.common / 4)
        return np.copysign(beyond.clip(0), self.agreeing) / (self.common + 1)


def fingerprints(probes: Probes, pair: Pair) -> np.ndarray:
    """(frames, bins): the phase between two mics, where both hear something new."""
    return probes.phases[:, pair[0]] * probes.phases[:, pair[1]].conj()


def compared(probes: Probes, others: Probes, pairs: Sequence[Pair]) -> Iterator[Comparison]:
    """A comparison for each pair of mics."""
    return (Comparison.of(fingerprints(probes, pair), fingerprints(others, pair)) for pair in pairs)


def compared_in_all(probes: Probes, others: Probes, pairs: Sequence[Pair]) -> Comparison:
    """The comparison in all these pairs together. Frames that may be of one note are left out."""
    agreeing, common = np.zeros((2, len(probes.seconds), len(others.seconds)), np.float32)
    for found in compared(probes, others, pairs):
        agreeing += found.agreeing
        common += found.common
    apart = np.abs(np.subtract.outer(probes.seconds, others.seconds)) > _APART_SECONDS
    return Comparison(agreeing * apart, common * apart)
