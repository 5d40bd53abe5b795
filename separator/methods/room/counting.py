"""Which outputs are sources. A source has moments when it is nearly all there is; an echo never has."""

import numpy as np

from separator.dsp.convolution import pooled

_ALONE = 0.8  # of the power in a cell
_ENOUGH = 0.25  # of its energy in such cells; a source has 0.4 to 1, and an echo under 0.15


def solo_shares(cells: np.ndarray) -> np.ndarray:
    """The part of each output's energy in cells (frames, outputs, bins) where it drowns the rest."""
    cells = pooled(cells[1:] + 0.5 * cells[:-1], 2)
    alone = cells > _ALONE * cells.sum(axis=1, keepdims=True)
    return (cells * alone).sum(axis=(0, 2)) / (cells.sum(axis=(0, 2)) + np.finfo(float).tiny)


def ranked_sources(cells: np.ndarray, wanted: int | None) -> tuple[np.ndarray, int]:
    """The outputs, most like a source first, and how many of them are sources."""
    solo = solo_shares(cells)
    return np.argsort(-solo, kind="stable"), wanted or max(1, int((solo > _ENOUGH).sum()))
