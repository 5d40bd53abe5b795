"""The two stages that clean close mics: `Cancel` subtracts the bleed, and `Duck` turns down what is left."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import ClassVar

import numpy as np

from separator.dsp.convolution import Blocks, SineFraming
from separator.dsp.kernel import kernel
from separator.dsp.pairs import add_mixed, mixed
from separator.dsp.stft import Framing
from separator.model.stages import Spectral

HARDEST = 30.0  # times the measured residue is ducked at a strength of 2
_LEAST_POWER = np.float32(1e-30)  # keeps digital silence from dividing 0 by 0
_LEAST_RATIO = np.float32(1e-6)  # of a bin's power to its residue; the gain is nothing long before that


def _spare_muted(tracks: np.ndarray, bleed: np.ndarray, muted_ratio: float) -> None:
    """Fade the bleed out, in place, where a track holds none. Both are (..., cells, samples)."""
    heard, predicted = muted_ratio * np.vecdot(tracks, tracks), np.vecdot(bleed, bleed)
    muted = heard < predicted
    if not muted.any():
        return
    gain = np.divide(heard, predicted, out=np.ones_like(heard), where=muted)
    gain = np.concatenate([gain[..., :1], gain, gain[..., -1:]], axis=-1)
    edges = np.minimum(gain[..., 1:], gain[..., :-1])[..., None]
    bleed *= edges[..., :-1, :] + np.diff(edges, axis=-2) * np.linspace(
        0, 1, bleed.shape[-1], dtype=np.float32
    )


@dataclass(frozen=True, eq=False)
class Cancel(Spectral):
    """Each track less its bleed, which long filters predict from all tracks (partitioned overlap-save)."""

    kind: ClassVar[str] = "cancel"
    response: np.ndarray  # complex64 (partitions, tracks, tracks, lowest bins): I - W, one hop of taps each
    cells: int  # parts of a hop in which to look for a gate or a mute; 0 keeps the stage linear
    muted_ratio: float = 100.0  # a track is muted where its predicted bleed has this many times its power

    def __post_init__(self) -> None:
        shape = self.response.shape
        if len(shape) != 4 or shape[1] != shape[2] or not shape[0] or shape[3] > self.hop + 1:
            raise ValueError("the cancelling filters have an impossible shape")
        if self.response.dtype != np.complex64 or self.window != 2 * self.hop:
            raise ValueError("the cancelling filters do not fit their blocks")
        if self.cells < 0 or self.hop % max(self.cells, 1):
            raise ValueError("the cancelling stage's cells do not divide its hop")

    @property
    def past(self) -> int:  # type: ignore[override]
        return len(self.response) - 1

    @property
    def inputs(self) -> int:
        return self.response.shape[2]

    @property
    def outputs(self) -> int:
        return self.response.shape[1]

    @property
    def framing(self) -> Framing:
        return Blocks(self.hop).framing

    @cached_property
    def _side_by_side(self) -> np.ndarray:
        """The partitions as one matrix, from the one for the oldest frame."""
        by_row = np.ascontiguousarray(self.response[::-1].transpose(1, 0, 2, 3))
        return by_row.reshape(self.outputs, len(self.response) * self.inputs, self.response.shape[3])

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        """Takes and gives frames of samples, since a mute is only plain to see in time."""
        frames, blocks = spectra, Blocks(self.hop)
        heard = blocks.analyse(frames)
        predicted = np.zeros_like(heard[self.past :])
        add_mixed(self._side_by_side, heard, predicted)
        tracks, bleed = frames[self.past :, :, blocks.valid], blocks.synthesise(predicted)
        if self.cells:
            shape = (*tracks.shape[:2], self.cells, -1)
            _spare_muted(tracks.reshape(shape), bleed.reshape(shape), self.muted_ratio)
        return tracks - bleed

    def softened(self, amounts: np.ndarray) -> Cancel:
        """The stage that subtracts these parts (tracks,) of each track's bleed."""
        return replace(self, response=self.response * amounts.astype(np.float32)[:, None, None])


@kernel
def local_power(spectra: np.ndarray, carried: float) -> tuple[np.ndarray, np.ndarray]:
    """Power blurred over three bins; and the same with a share ``carried`` over from the frame before."""
    frames, stems, bins = spectra.shape
    level, ringing = np.empty(spectra.shape, np.float32), np.empty(spectra.shape, np.float32)
    padded = np.zeros(bins + 2, np.float32)
    for t in range(frames):
        for m in range(stems):
            y, now, before, out = spectra[t, m], level[t, m], level[max(t - 1, 0), m], ringing[t, m]
            for f in range(bins):
                padded[f + 1] = y[f].real * y[f].real + y[f].imag * y[f].imag
            for f in range(bins):
                now[f] = np.float32(0.25) * (padded[f] + padded[f + 2]) + np.float32(0.5) * padded[f + 1]
            for f in range(bins):
                out[f] = now[f] + np.float32(carried) * (before[f] - now[f])
    return level, ringing


@kernel
def _presence(level: np.ndarray, residue: np.ndarray, low: int, high: int, weights: np.ndarray) -> np.ndarray:
    """(frames - 3, stems): the share of a band's power that stands above ``weights`` times the residue.

    It is pooled over three frames, for all frames but the first two and the last.
    """
    frames, stems, _ = level.shape
    clear, total = np.zeros(frames, np.float32), np.zeros(frames, np.float32)
    shares = np.empty((frames - 3, stems), np.float32)
    for m in range(stems):
        for t in range(1, frames):
            p, d = level[t, m][low:high], residue[t, m][low:high]
            above = whole = np.float32(0)
            for f in range(len(p)):
                worst = weights[m] * d[f]
                ratio = worst / (p[f] + _LEAST_RATIO * worst + _LEAST_POWER)
                above += p[f] / (np.float32(1) + ratio * ratio)
                whole += p[f]
            clear[t], total[t] = above, whole
        for t in range(2, frames - 1):
            shares[t - 2, m] = (clear[t - 1] + 2 * clear[t] + clear[t + 1]) / (
                total[t - 1] + 2 * total[t] + total[t + 1] + _LEAST_POWER
            )
    return shares


@kernel
def _ducked(
    spectra: np.ndarray,
    level: np.ndarray,
    residue: np.ndarray,
    low: int,
    high: int,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill a band of ``out`` with what to take from each bin, allowing for ``weights`` times the residue."""
    for t in range(len(out)):
        for m in range(out.shape[1]):
            y, p, d = spectra[t + 2, m][low:high], level[t + 2, m][low:high], residue[t + 2, m][low:high]
            taken = out[t, m][low:high]
            for f in range(len(p)):
                allowed = weights[t, m] * d[f]
                ratio = allowed / (p[f] + _LEAST_RATIO * allowed + _LEAST_POWER)
                odds = ratio * np.sqrt(ratio)
                share = odds / (np.float32(1) + odds)
                taken[f] = complex(y[f].real * share, y[f].imag * share)


def band_limits(starts: tuple[int, ...], bins: int) -> tuple[int, ...]:
    """The edges of those bands that a spectrum of so many bins reaches."""
    return (*(start for start in starts if start < bins - 1), bins)


@dataclass(frozen=True, eq=False)
class Duck(Spectral):
    """Turns down bins where a stem is no louder than the bleed left in it: gently, or hard while it rests."""

    kind: ClassVar[str] = "duck"
    past: ClassVar[int] = 2
    future: ClassVar[int] = 1
    subtractive: ClassVar[bool] = True
    residue: np.ndarray  # float32 (stems, stems, bins): the part of each column's power left in each row
    stereo: tuple[tuple[int, int], ...] = ()  # pairs of stems that share one gain, which keeps their image
    # The lowest band holds a converter's offset, which must not pass for a player.
    bands: tuple[int, ...] = (0, 4, 130, 300, 600, 1200)  # first bins; in each a player plays or rests
    ringing: float = 0.3  # the share of a frame's bleed that a room carries into the next
    playing_weight: float = 2.0  # times the residue is allowed for while a player plays ...
    resting_weight: float = 300.0  # ... and this many times more while they rest ...
    factors: tuple[tuple[float, ...], ...] = ()  # ... times these, for each band and stem, if there are any
    playing_share: float = 0.25  # of a band's power; if that stands above the most residue, its player plays

    def __post_init__(self) -> None:
        if self.window != 2 * self.hop or self.residue.shape != (*self.residue.shape[:1] * 2, self.hop + 1):
            raise ValueError("the ducking stage's residue does not fit its window")
        if self.residue.dtype != np.float32 or (self.residue < 0).any():
            raise ValueError("the ducking stage's residue is not a power")
        if not {stem for pair in self.stereo for stem in pair} <= set(range(self.inputs)):
            raise ValueError("the ducking stage pairs stems that it does not have")
        bands = len(band_limits(self.bands, self.hop + 1)) - 1
        if self.factors and [len(row) for row in self.factors] != [self.inputs] * bands:
            raise ValueError("the ducking stage's factors do not fit its bands")
        weights = (self.playing_weight, self.resting_weight, self.playing_share, *chain(*self.factors))
        if self.bands[:1] != (0,) or (np.diff(self.bands) <= 0).any() or not all(w > 0 for w in weights):
            raise ValueError("the ducking stage's bands or weights are impossible")

    @property
    def inputs(self) -> int:
        return len(self.residue)

    @property
    def outputs(self) -> int:
        return len(self.residue)

    @property
    def altered(self) -> list[int]:
        ducked = np.array([row.any() for row in self.residue])
        for pair in map(list, self.stereo):
            ducked[pair] = ducked[pair].any()
        return np.flatnonzero(ducked).tolist()

    @property
    def framing(self) -> Framing:
        return SineFraming(self.window, self.hop)

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        level, ringing = local_power(spectra, self.ringing)
        residue = mixed(self.residue, ringing)
        for left, right in self.stereo:
            for powers in (level, residue):
                powers[:, left] = powers[:, right] = powers[:, left] + powers[:, right]
        taken = np.empty_like(spectra[self.past : -self.future])
        for band, (low, high) in enumerate(pairwise(band_limits(self.bands, self.hop + 1))):
            factors = self.factors[band] if self.factors else (1,) * self.inputs
            worst = self.resting_weight * np.array(factors, np.float32)
            resting = np.maximum(1 - _presence(level, residue, low, high, worst) / self.playing_share, 0)
            _ducked(spectra, level, residue, low, high, self.playing_weight + worst * resting**2, taken)
        return taken

    def softened(self, amounts: np.ndarray) -> Duck:
        """The stage for stems from which only these parts (stems,) of the bleed are to be taken."""
        return replace(self, residue=self.residue * np.square(amounts, dtype=np.float32)[:, None, None])
