"""Who owns which mic. Levels settle the plain cases before the fit, and the fitted paths settle the rest."""

from itertools import combinations

import numpy as np

from separator.methods.bleed.levels import Levels, Survey, tile

_SAME_OWNER_DB = 14.0  # contrast, or novelty, that is too low for a player of one's own
# A loop is the loss from one mic to another and back. Two players' is 20 dB or more.
_APART_DB = 16.0  # the least loop plus precedence of two players
_NEAR_DB = 24.0  # a greater loop shows two players, whatever their precedence


class Layout:
    """The mics' owners, first from their levels and from what is known already.

    Parameters
    ----------
    levels : Levels
    owners : (mics,), optional
        The same number for mics that are known to share an instrument.
    settled : (mics,), optional
        True of mics that are not to be judged.
    ambient : (mics,), optional
        True of mics that are known to have no sound of their own.

    Attributes
    ----------
    owners : (mics,), the lowest mic of the group that each is in
    unowned : (mics,), true of those that hear nothing of their own, as a room mic or an idle one
    """

    def __init__(
        self,
        levels: Levels,
        owners: np.ndarray | None = None,
        settled: np.ndarray | bool = False,
        ambient: np.ndarray | bool = False,
    ) -> None:
        mics = np.arange(len(levels.mean))
        self.owners = mics if owners is None else (owners[:, None] == owners).argmax(axis=1)
        self._empty, self._open = np.array(levels.silent | ambient), np.array(~(levels.silent | settled))
        remaining = np.flatnonzero(~self._empty).tolist()
        while len(remaining) > 1 and self._open[remaining].any():  # set aside mics that add nothing new
            novelty, mic = min(
                (levels.novelty(m, [j for j in remaining if j != m]), m) for m in remaining if self._open[m]
            )
            if novelty > _SAME_OWNER_DB:
                break
            remaining.remove(mic)
            self._empty[mic] = True
            contrast, partner = min((levels.contrast[mic, j], j) for j in remaining)
            if contrast < _SAME_OWNER_DB:
                self.unite(mic, partner)

    def unite(self, *mics: int) -> None:
        """Give these mics, and all that share an instrument with them, one owner."""
        owners = self.owners[list(mics)]
        self.owners[np.isin(self.owners, owners)] = owners.min()

    @property
    def unowned(self) -> np.ndarray:
        return ~np.isin(self.owners, self.owners[~self._empty])

    @property
    def rivals(self) -> np.ndarray:
        """(mics, sources): whether the source is bleed in the mic."""
        owned = ~self.unowned
        return (self.owners[:, None] != self.owners) & owned[:, None] & owned

    def revise(self, survey: Survey, level: np.ndarray, gains: np.ndarray, slack: float = 0.0) -> None:
        """Learn from a fit: its stems' power, and the power ``gains`` of its paths, in the survey's bins.

        ``slack`` is the seconds by which a track may be out of step.
        """
        self._empty |= self._open & _holds_only_leftovers(tile(survey.level, bands=6), tile(level, bands=6))
        emphasis = np.sqrt(level.mean(axis=0)) + np.finfo(np.float32).tiny
        gain = (gains[..., : level.shape[2]] * emphasis).sum(axis=2) / emphasis.sum(axis=1)
        loop_db = -10 * np.log10(gain * gain.T + 1e-12)
        for m, j in combinations(np.flatnonzero(self._open & ~self.unowned).tolist(), 2):
            if loop_db[m, j] < _NEAR_DB and loop_db[m, j] + survey.precedence(m, j, slack) < _APART_DB:
                self.unite(m, j)


def _holds_only_leftovers(mics: np.ndarray, stems: np.ndarray) -> np.ndarray:
    """Which stems keep little of their mic, and hardly ever most of it in a tile that is loud."""
    carried = (stems > 0.7 * mics) & (mics > 0.03 * mics.mean(axis=1, keepdims=True))
    kept = stems.sum(axis=1)
    return (kept < 0.35 * mics.sum(axis=1)) & ((stems * carried).sum(axis=1) < 0.2 * kept)
