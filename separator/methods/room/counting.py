"""Which outputs are sources. A source has moments when it is nearly all there is; an echo never has."""

import numpy as np

from separator.dsp.bands import log_band_starts, pooled

_ALONE = 0.8  # of the power in a cell
_ENOUGH = 0.25  # of its energy in such cells; a source has 0.4 to 1, and an echo under 0.1
_BANDS, _EVENNESS = 21, 0.3


def solo_shares(cells: np.ndarray) -> np.ndarray:
    """The part of each output's energy in cells (frames, outputs, bins) where it drowns the rest.

    Loud bands count only a little more than others, so that one stray band makes no source.
    """
    cells = pooled(cells[1:] + 0.5 * cells[:-1], 2)
    alone = cells * (cells > _ALONE * cells.sum(axis=1, keepdims=True))
    edges = log_band_starts(min(8, cells.shape[2] // 4), cells.shape[2], _BANDS)
    alone, whole = (np.add.reduceat(part.sum(axis=0), np.r_[0, edges], axis=1) for part in (alone, cells))
    whole = np.abs(whole) + 1e-30
    return np.average(alone / whole, axis=1, weights=whole**_EVENNESS)


def ranked_sources(cells: np.ndarray, wanted: int | None) -> tuple[np.ndarray, int]:
    """The outputs, most like a source first, and how many of them are sources."""
    solo = solo_shares(cells)
    return np.argsort(-solo, kind="stable"), wanted or max(1, int((solo > _ENOUGH).sum()))
