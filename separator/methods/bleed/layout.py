"""Who owns which mic, judged from level ratios, which no preamp setting changes.

When a player sounds alone their mic leads every other by a wide margin. The *contrast* of two mics is the
sum of the two margins by which each can lead the other: large for two players, small for one instrument.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.convolution import power
from separator.dsp.stft import Framing, window_near

_FRAME_SECONDS = 0.093
_TOP_HZ = 8000
_FLOOR = 1e-5  # of a mic's mean power
_PEAK = 0.97  # the quantile of a level ratio that counts as its top
_STEP_DB = 0.25
_SAME_OWNER_DB = 14.0


def survey(excerpt: Excerpt) -> tuple[int, np.ndarray]:
    """A window, and the spectra (frames, mics, bins) of frames that do not overlap, up to 8 kHz."""
    shortest = min(stretch.shape[1] for stretch in excerpt.stretches())
    window = window_near(_FRAME_SECONDS * excerpt.rate, limit=max(shortest, excerpt.audio.shape[1] / 8) - 1)
    return window, excerpt.spectra(Framing(window, window), bins=int(_TOP_HZ * window / excerpt.rate) + 9)


def _top(values: np.ndarray, weights: np.ndarray) -> float:
    lowest = values.min()
    counts = np.bincount(((values - lowest) / _STEP_DB).astype(int), weights).cumsum()
    return float(lowest + _STEP_DB * np.searchsorted(counts, _PEAK * counts[-1]))


class Levels:
    """Every mic's level in tiles of time and frequency, relative to its own mean."""

    def __init__(self, spectra: np.ndarray, *, bands: int, frames: int) -> None:
        count, mics, bins = spectra.shape
        edges = np.unique(np.geomspace(1, 1 + bins / 32, bands + 1) * 32 - 28).astype(int)[:-1]
        tiles = np.add.reduceat(power(spectra), edges[edges < bins], axis=2)
        tiles = np.add.reduceat(tiles, np.arange(0, count, frames)).transpose(1, 0, 2).reshape(mics, -1)
        self.mean = tiles.mean(axis=1, dtype=float) + np.finfo(np.float32).tiny
        tiles = tiles / self.mean[:, None]
        self._db, self._weights = 10 * np.log10(tiles + _FLOOR), np.sqrt(tiles)
        # A gated mic is no proof that another's sound does not reach it.
        open_ = tiles > 1e-4 * _FLOOR
        self.lead = np.array(
            [
                [_top(self._db[m] - self._db[j], self._weights[m] * open_[j]) for j in range(mics)]
                for m in range(mics)
            ]
        )
        self.contrast = self.lead + self.lead.T

    def novelty(self, mic: int, others: list[int]) -> float:
        """How far a mic rises above the loudest bleed that the others can account for."""
        bleed = (self._db[others] - self.lead[others, mic, None]).max(axis=0)
        return _top(self._db[mic] - bleed, self._weights[mic])


@dataclass(frozen=True)
class Layout:
    owners: np.ndarray  # (mics,): the lowest mic of the group that each is in
    unowned: np.ndarray  # (mics,): mics that hear nothing of their own
    leakage: (
        np.ndarray
    )  # (mics, sources): a first guess of each path's power gain; 0 where none may be fitted


def group_mics(levels: Levels, groups: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """`Layout.owners` and `Layout.unowned`. Mics that add nothing new are set aside, the least new first."""
    remaining = list(range(len(levels.mean)))
    owners, unowned = np.array(remaining), np.zeros(len(remaining), bool)

    def unite(mics: Sequence[int]) -> None:
        owners[np.isin(owners, owners[list(mics)])] = owners[list(mics)].min()

    for group in filter(None, groups):
        unite(group)
    given = {mic for group in groups for mic in group}
    while len(remaining) > 1:
        novelty, mic = min((levels.novelty(m, [j for j in remaining if j != m]), m) for m in remaining)
        if novelty > _SAME_OWNER_DB:
            break
        remaining.remove(mic)
        contrast, partner = min((levels.contrast[mic, j], j) for j in remaining)
        if contrast < _SAME_OWNER_DB:
            unite([mic, partner])
        elif mic not in given:
            unowned[mic] = True
    return owners, np.isin(owners, owners[unowned])


def find_layout(excerpt: Excerpt, groups: Sequence[Sequence[int]]) -> Layout:
    """Group the mics, starting from the groups that the user gave, and find those that no one owns."""
    levels = Levels(survey(excerpt)[1], bands=24, frames=2)
    owners, unowned = group_mics(levels, groups)
    allowed = (owners[:, None] != owners) & ~unowned[:, None] & ~unowned
    leakage = 10 ** (-levels.lead.T / 10) * levels.mean[:, None] / levels.mean
    return Layout(owners, unowned, leakage * allowed)
