"""How mics stand to each other in level and in time, in terms that no preamp setting changes.

When a player sounds alone their mic leads every other by a wide margin. The *contrast* of two mics is the
sum of the two margins by which each can lead the other: large for two players, small for one instrument.
"""

from functools import cached_property

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.convolution import power
from separator.dsp.stft import Framing, window_near

_FRAME_SECONDS = 0.093
_FEWEST_FRAMES = 8
_TOP_HZ = 8000
_FLOOR = 1e-5  # of a mic's mean power
_GATED = 1e-9
_PEAK = 0.97  # the quantile of a level ratio that counts as its top
_STEP_DB = 0.25
_REACH_SECONDS, _AT_ONCE_SECONDS = 0.03, 0.001


def _top(values: np.ndarray, weights: np.ndarray) -> float:
    lowest = values.min()
    counts = np.bincount(((values - lowest) / _STEP_DB).astype(int), weights).cumsum()
    return float(lowest + _STEP_DB * np.searchsorted(counts, _PEAK * counts[-1]))


def tile(level: np.ndarray, *, bands: int, frames: int = 1) -> np.ndarray:
    """Power (frames, mics, bins) summed in tiles that widen with frequency, (mics, tiles). Rumble is left out."""
    count, mics, bins = level.shape
    edges = np.unique((32 * np.geomspace(1, 1 + bins / 32, bands + 1)[:-1]).astype(int) - 28)
    tiles = np.add.reduceat(level, np.unique(edges.clip(max=bins - 1)), axis=2)
    return np.add.reduceat(tiles, np.arange(0, count, frames)).transpose(1, 0, 2).reshape(mics, -1)


class Levels:
    """Every mic's level in tiles (mics, tiles), relative to its own mean.

    Attributes
    ----------
    mean : (mics,) power
    lead : (mics, mics), in dB, by how much the row can lead the column
    contrast : the lead both ways
    """

    def __init__(self, tiles: np.ndarray) -> None:
        self.mean = tiles.mean(axis=1, dtype=float) + np.finfo(np.float32).tiny
        tiles = tiles / self.mean[:, None]
        self._db, self._weights = 10 * np.log10(tiles + _FLOOR), np.sqrt(tiles)
        heard = tiles > _GATED  # a shut gate is no proof that a sound does not reach the mic
        self.lead = np.array(
            [
                [_top(db - other, weights * audible) for other, audible in zip(self._db, heard, strict=True)]
                for db, weights in zip(self._db, self._weights, strict=True)
            ]
        )
        self.contrast = self.lead + self.lead.T

    def novelty(self, mic: int, others: list[int]) -> float:
        """How far a mic rises above the loudest bleed that the others can account for, in dB."""
        bleed = (self._db[others] - self.lead[others, mic, None]).max(axis=0)
        return _top(self._db[mic] - bleed, self._weights[mic])


class Survey:
    """A coarse look at an excerpt: frames that do not overlap, up to 8 kHz."""

    def __init__(self, excerpt: Excerpt) -> None:
        longest = max(stretch.shape[1] for stretch in excerpt.stretches())
        self.window = window_near(_FRAME_SECONDS * excerpt.rate, limit=longest / _FEWEST_FRAMES)
        self._rate = excerpt.rate
        self._spectra = self.analyse(excerpt)
        self.level = power(self._spectra)

    def analyse(self, excerpt: Excerpt) -> np.ndarray:
        """The spectra of other signals in the same frames and bins."""
        bins = int(_TOP_HZ * self.window / self._rate) + 9
        return excerpt.spectra(Framing(self.window, self.window), bins=bins)

    @cached_property
    def narrow(self) -> Levels:
        """Levels in narrow bands, which tell sustained notes apart."""
        return Levels(tile(self.level, bands=24, frames=2))

    @cached_property
    def wide(self) -> Levels:
        """Levels in wide bands, whose contrast a room's resonances cannot fake."""
        return Levels(tile(self.level, bands=6))

    def precedence(self, first: int, second: int) -> float:
        """In dB, how clearly each of two mics hears its own sound before the other does. Apart, it is positive."""
        return self._lateness(first, second) + self._lateness(second, first)

    def _lateness(self, own: int, other: int) -> float:
        """How much more of what ``own`` hears best reaches ``other`` later than at once or earlier."""
        wide = self.wide
        near, far = (self.level[:, mic] / np.float32(wide.mean[mic]) for mic in (own, other))
        rival = far * np.float32(10 ** ((wide.lead[own, other] - wide.contrast[own, other] / 3) / 10))
        weights = near**2 / (near**2 + rival**2 + np.float32(1e-12))
        cross = self._spectra[:, other] * self._spectra[:, own].conj()
        phases = (cross * (weights / (np.abs(cross) + np.float32(1e-30)))).sum(axis=0, dtype=complex)
        lags = np.fft.irfft(phases / np.sqrt((weights**2).sum(axis=0) + 1), self.window) ** 2
        reach = min(int(_REACH_SECONDS * self._rate), self.window // 2)
        at_once = max(int(_AT_ONCE_SECONDS * self._rate), 1)
        late, early = lags[at_once:reach].sum(), lags[-reach:].sum() + lags[:at_once].sum()
        return float(10 * np.log10((late + 1e-30) / (early + 1e-30)))
