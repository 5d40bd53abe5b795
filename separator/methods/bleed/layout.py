"""Who owns which mic. Levels settle the plain cases before the fit, and the fitted paths settle the rest."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.bands import pooled
from separator.dsp.stft import Framing, power, window_near
from separator.methods.bleed.levels import Levels, Survey, tile

_SAME_OWNER_DB = 14.0  # contrast, or novelty, that is too low for a player of one's own
# A loop is the loss from one mic to another and back. Two players' is 20 dB or more.
_APART_DB = 16.0  # the least loop plus precedence of two players
_NEAR_DB = 24.0  # a greater loop shows two players, whatever their precedence
_KIT_DB = 32.0  # the greatest loop between mics on one drum kit
_HIT_SECONDS = 0.012


class Layout:
    """The mics' owners, first from their levels and from the ``groups`` that the user gave.

    Attributes
    ----------
    owners : (mics,), the lowest mic of the group that each is in
    unowned : (mics,), true of those that hear nothing of their own, as a room mic or an idle one
    """

    def __init__(self, levels: Levels, groups: Iterable[Sequence[int]] = ()) -> None:
        self.owners, self._empty = np.arange(len(levels.mean)), np.array(levels.silent)
        remaining = np.flatnonzero(~levels.silent).tolist()
        for group in filter(None, groups):
            self._unite(*group)
        while len(remaining) > 1:  # set aside mics that add nothing new, the least new first
            novelty, mic = min((levels.novelty(m, [j for j in remaining if j != m]), m) for m in remaining)
            if novelty > _SAME_OWNER_DB:
                break
            remaining.remove(mic)
            self._empty[mic] = True
            contrast, partner = min((levels.contrast[mic, j], j) for j in remaining)
            if contrast < _SAME_OWNER_DB:
                self._unite(mic, partner)

    def _unite(self, *mics: int) -> None:
        owners = self.owners[list(mics)]
        self.owners[np.isin(self.owners, owners)] = owners.min()

    @property
    def unowned(self) -> np.ndarray:
        return ~np.isin(self.owners, self.owners[~self._empty])

    @property
    def rivals(self) -> np.ndarray:
        """(mics, sources): whether the source is bleed that should be taken from the mic."""
        owned = ~self.unowned
        return (self.owners[:, None] != self.owners) & owned[:, None] & owned

    @property
    def groups(self) -> list[list[int]]:
        """The mics of each owner that has several."""
        groups = (np.flatnonzero(self.owners == owner) for owner in np.unique(self.owners[~self.unowned]))
        return [group.tolist() for group in groups if len(group) > 1]

    def revise(self, survey: Survey, stems: Excerpt, gains: np.ndarray) -> None:
        """Learn from a fit: its ``stems``, and the power ``gains`` of its paths in the survey's bins."""
        level = power(survey.analyse(stems))
        self._empty |= _holds_only_leftovers(tile(survey.level, bands=6), tile(level, bands=6))
        emphasis = np.sqrt(level.mean(axis=0)) + np.finfo(np.float32).tiny
        gain = (gains[..., : level.shape[2]] * emphasis).sum(axis=2) / emphasis.sum(axis=1)
        loop_db = -10 * np.log10(gain * gain.T + 1e-12)
        near = [
            pair
            for pair in combinations(np.flatnonzero(~self.unowned).tolist(), 2)
            if loop_db[pair] < _KIT_DB
        ]
        struck = _struck(stems, level) if near else np.zeros(len(gain), bool)
        for m, j in near:
            if (struck[m] and struck[j]) or (
                loop_db[m, j] < _NEAR_DB and loop_db[m, j] + survey.precedence(m, j) < _APART_DB
            ):
                self._unite(m, j)


def _holds_only_leftovers(mics: np.ndarray, stems: np.ndarray) -> np.ndarray:
    """Which stems keep little of their mic, and hardly ever most of it in a tile that is loud."""
    carried = (stems > 0.7 * mics) & (mics > 0.03 * mics.mean(axis=1, keepdims=True))
    kept = stems.sum(axis=1)
    return (kept < 0.35 * mics.sum(axis=1)) & ((stems * carried).sum(axis=1) < 0.2 * kept)


def _struck(stems: Excerpt, level: np.ndarray) -> np.ndarray:
    """Which stems are drums or cymbals: mostly attack, or unpitched and quicker to rise than to fall."""
    tiny = np.finfo(np.float32).tiny
    size = np.sqrt(level)
    outline = (pooled(size, 8) / 17).astype(np.float32) + tiny
    pitch = (np.square(size - outline) / outline).sum(axis=(0, 2)) / outline.sum(axis=(0, 2))
    window = window_near(_HIT_SECONDS * stems.rate)
    envelope = np.abs(stems.spectra(Framing(window, window))).sum(axis=2)
    slope = envelope[2:] - envelope[:-2]
    rise, fall = (np.square(np.maximum(sign * slope, 0)).sum(axis=0) for sign in (1, -1))
    return (rise > 3.3 * pitch * fall) | (rise > 0.4 * np.square(envelope).sum(axis=0))
