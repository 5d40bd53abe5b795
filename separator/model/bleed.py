"""The two stages that clean close mics: `Cancel` subtracts the bleed, and `Duck` turns down what is left."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from separator.dsp.convolution import Blocks, SineFraming
from separator.dsp.kernel import kernel
from separator.dsp.pairs import add_mixed, mixed
from separator.dsp.stft import Framing
from separator.model.stages import Spectral

_MUTED = 100  # a track is taken as muted where the bleed predicted in it has this many times its power
_BANDS = (0, 130, 300, 600, 1200)  # first bins; in each band a player is found to play or to rest
_RINGING = 0.3
_USUAL, _WORST = 2.0, 300.0  # the residue to allow for while a player plays, and while they rest
_PLAYING = 0.25  # the share of a band's power that, standing above the worst residue, shows its player
_TINY, _HUGE = np.finfo(np.float32).tiny, np.float32(1e6)


def _spare_muted(tracks: np.ndarray, bleed: np.ndarray) -> None:
    """Fade the bleed out, in place, where a track holds none. Both are (..., cells, samples)."""
    heard, predicted = _MUTED * np.vecdot(tracks, tracks), np.vecdot(bleed, bleed)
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

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        """Takes and gives frames of samples, since a mute is only plain to see in time."""
        frames, blocks = spectra, Blocks(self.hop)
        heard = blocks.analyse(frames)
        predicted = np.zeros_like(heard[self.past :])
        for age, partition in enumerate(self.response):
            add_mixed(partition, heard[self.past - age :], predicted)
        tracks, bleed = frames[self.past :, :, blocks.valid], blocks.synthesise(predicted)
        if self.cells:
            shape = (*tracks.shape[:2], self.cells, -1)
            _spare_muted(tracks.reshape(shape), bleed.reshape(shape))
        return tracks - bleed


@kernel
def local_power(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Power blurred over three bins; and the same with some of the frame before, as a room would ring."""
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
                out[f] = now[f] + np.float32(_RINGING) * (before[f] - now[f])
    return level, ringing


@kernel
def _duck(
    spectra: np.ndarray, level: np.ndarray, residue: np.ndarray, low: int, high: int, out: np.ndarray
) -> None:
    """Fill a band of ``out`` with all but the first two frames and the last, each bin scaled by its gain."""
    frames, stems, _ = spectra.shape
    for m in range(stems):
        clear = total = clear_before = total_before = clear_earlier = total_earlier = np.float32(0)
        for t in range(1, frames):
            clear_earlier, total_earlier, clear_before, total_before = (
                clear_before,
                total_before,
                clear,
                total,
            )
            p, d = level[t, m][low:high], residue[t, m][low:high]
            clear = total = np.float32(0)
            for f in range(len(p)):
                ratio = min(np.float32(_WORST) * d[f] / (p[f] + _TINY), _HUGE)
                clear += p[f] / (np.float32(1) + ratio * ratio)
                total += p[f]
            if t < 3:
                continue
            playing = (clear_earlier + 2 * clear_before + clear) / (
                total_earlier + 2 * total_before + total + _TINY
            )
            weight = np.float32(_USUAL + _WORST * max(1 - float(playing) / _PLAYING, 0.0) ** 2)
            y, p, d, stem = (
                spectra[t - 1, m][low:high],
                level[t - 1, m][low:high],
                residue[t - 1, m][low:high],
                out[t - 3, m][low:high],
            )
            for f in range(len(p)):
                ratio = min(weight * d[f] / (p[f] + _TINY), _HUGE)
                gain = np.float32(1) / (np.float32(1) + ratio * np.sqrt(ratio))
                stem[f] = complex(y[f].real * gain, y[f].imag * gain)


@dataclass(frozen=True, eq=False)
class Duck(Spectral):
    """Turns down bins where a stem is no louder than the bleed left in it: gently, or hard while it rests."""

    kind: ClassVar[str] = "duck"
    past: ClassVar[int] = 2
    future: ClassVar[int] = 1
    residue: np.ndarray  # float32 (stems, stems, bins): the part of each column's power left in each row

    def __post_init__(self) -> None:
        if self.window != 2 * self.hop or self.residue.shape != (*self.residue.shape[:1] * 2, self.hop + 1):
            raise ValueError("the ducking stage's residue does not fit its window")
        if self.residue.dtype != np.float32 or (self.residue < 0).any():
            raise ValueError("the ducking stage's residue is not a power")

    @property
    def inputs(self) -> int:
        return len(self.residue)

    @property
    def outputs(self) -> int:
        return len(self.residue)

    @property
    def framing(self) -> Framing:
        return SineFraming(self.window, self.hop)

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        level, ringing = local_power(spectra)
        stems = np.empty_like(spectra[self.past : -self.future])
        residue = mixed(self.residue, ringing)
        for low, high in pairwise((*(start for start in _BANDS if start < self.hop), self.hop + 1)):
            _duck(spectra, level, residue, low, high, stems)
        return stems
