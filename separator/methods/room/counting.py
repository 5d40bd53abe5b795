"""Which outputs of an unmixing are sources.

With more mics than sources, a spare output holds hiss, echoes and stray bins of a source. A source differs
from hiss in having moments when it is nearly all there is, and from echoes and strays in that its level does
not follow another output's. One score, the product of the two measures, is held against one threshold.
"""

import numpy as np

from separator.dsp.bands import log_band_starts, pooled
from separator.methods.room.features import standardised

_ALONE = 0.8  # of the power in a cell
_LEAST_SCORE = 0.1  # in test mixtures, spare outputs stayed under 0.095 and the poorest source had 0.11
_BANDS = 21  # of about half an octave
_EVENNESS = 0.3  # a band counts with this power of its energy, so that one loud band makes no source
_FAINTEST = 1e-3  # of a band's energy: an output that has less of it counts for less there
_ENVELOPE_FLOOR = 0.01  # of an envelope's mean
_TINY = 1e-30


def source_scores(cells: np.ndarray) -> np.ndarray:
    """Score each output from 0 to 1 by how much it is a source of its own.

    In each band, the score is the part of the output's energy that lies in cells which it dominates, times
    one less the correlation of its log envelope with that of any output which dominates more.

    Parameters
    ----------
    cells : float32 (frames, outputs, bins), the outputs' power in a short window

    References
    ----------
    O. Yilmaz and S. Rickard, "Blind separation of speech mixtures via time-frequency masking", IEEE Trans.
    Signal Processing 52(7), 2004, for the finding that most cells belong to one source.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> cells = rng.exponential(size=(200, 3, 64)) * (rng.random((200, 3, 1)) < 0.3)
    >>> cells[:, 2] = 0.01 * cells[:, 0]  # an echo
    >>> (source_scores(cells) > 0.5).tolist()
    [True, True, False]
    """
    bins = cells.shape[2]
    starts = np.r_[0, log_band_starts(min(8, bins // 4), bins, _BANDS)]
    smooth = pooled(cells[1:] + 0.5 * cells[:-1], 2)
    alone = smooth * (smooth > _ALONE * smooth.sum(axis=1, keepdims=True))
    alone, whole = (np.add.reduceat(part.sum(axis=0), starts, axis=1) for part in (alone, smooth))
    total = np.abs(whole).sum(axis=0) + _TINY
    dominance, weights = alone / (whole + _FAINTEST * total), total**_EVENNESS

    envelopes = np.add.reduceat(cells, starts, axis=2).T
    envelopes = standardised(
        np.log(envelopes + _ENVELOPE_FLOOR * envelopes.mean(axis=2, keepdims=True) + _TINY)
    )
    overall = dominance @ weights
    followed = (envelopes @ envelopes.mT * (overall > overall[:, None])).max(axis=2, initial=0).T
    return np.average(dominance * (1 - followed), axis=1, weights=weights)


def ranked_sources(cells: np.ndarray, wanted: int | None) -> tuple[np.ndarray, int]:
    """The outputs by their `source_scores`, best first, and how many of them are sources."""
    scores = source_scores(cells)
    return np.argsort(-scores, kind="stable"), wanted or max(1, int((scores > _LEAST_SCORE).sum()))
