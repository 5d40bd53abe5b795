"""Tells close mics from mics that share a room, whatever their gains.

Close mics lead each other in level by a wide margin, both in narrow bands (which tells sustained notes
apart) and in wide ones (which a room's resonances cannot fake). And each hears its own player first.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.convolution import power
from separator.methods.bleed.layout import Levels, group_mics, survey

# The score that 2, 3, and 4 or more players need. Few players can lead by chance; with many, doubt goes to
# the bleed method, which does no harm.
_ENOUGH_DB = (56.0, 48.0, 38.0)
_REACH_SECONDS, _AT_ONCE_SECONDS = 0.03, 0.001


@dataclass(frozen=True)
class Closeness:
    """The evidence for close mics. It is true when they are."""

    players: int  # groups of mics that have a sound of their own
    contrast_db: float  # by how much two players' mics lead each other in turn, both ways added
    margin_db: float  # positive for close mics; within 3 dB of 0 the case is doubtful

    def __bool__(self) -> bool:
        return self.margin_db > 0


def _precedence(
    spectra: np.ndarray, window: int, rate: int, first: int, second: int, lead_db: float
) -> float:
    """In dB, how much more of what ``first`` hears best reaches ``second`` later than at once or earlier."""
    a, b = spectra[:, first], spectra[:, second]
    own, other = power(a), power(b)
    own_level, other_level = own / own.mean(), other * (10 ** (lead_db / 10) / other.mean())
    weights = own_level**2 / (own_level**2 + other_level**2 + 1e-8)
    phases = (b * a.conj() * (weights / (np.sqrt(own) * np.sqrt(other) + 1e-30))).sum(axis=0)
    lags = np.fft.irfft(phases / np.sqrt((weights**2).sum(axis=0) + 1), window).astype(float) ** 2 + 1e-30
    reach, at_once = min(int(_REACH_SECONDS * rate), window // 2), int(_AT_ONCE_SECONDS * rate)
    return 10 * np.log10(lags[at_once:reach].sum() / (lags[-reach:].sum() + lags[:at_once].sum()))


def close_miked(excerpt: Excerpt) -> Closeness:
    """Whether each mic, or each group of mics, has a player of its own."""
    window, spectra = survey(excerpt)
    narrow, wide = Levels(spectra, bands=24, frames=2), Levels(spectra, bands=6, frames=1)
    owners, unowned = group_mics(narrow, ())
    players = np.unique(owners[~unowned])
    if len(players) < 2:
        return Closeness(len(players), 0.0, -_ENOUGH_DB[0])
    # Each player against the next two, by the two mics of theirs that differ least.
    rivals = {
        frozenset(pair) for shift in (1, 2) for pair in zip(players, np.roll(players, shift), strict=True)
    }
    pairs = [
        min(product(*(np.flatnonzero(owners == player) for player in pair)), key=narrow.contrast.__getitem__)
        for pair in rivals
        if len(pair) == 2
    ]
    scores = [
        narrow.contrast[m, j]
        + wide.contrast[m, j]
        + sum(
            _precedence(spectra, window, excerpt.rate, a, b, wide.lead[a, b] - wide.contrast[a, b] / 3)
            for a, b in ((m, j), (j, m))
        )
        for m, j in pairs
    ]
    contrast = np.median([narrow.contrast[pair] for pair in pairs])
    return Closeness(
        len(players), float(contrast), float(np.median(scores) - _ENOUGH_DB[min(len(players), 4) - 2])
    )
