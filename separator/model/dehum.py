"""Cancelling mains hum.

Each harmonic has a fixed pattern over the channels and its few bins, so a frame needs just one complex gain
for it. Weighted least squares reads that gain from the outputs and bins in which the sound is faint. The
harmonics are locked to one phase, that of the mains, which moves on steadily from frame to frame. So the
harmonics and frames that stand clear give the gain of those that a note covers, and the note stays.
"""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separator.dsp.bands import running_sum
from separator.dsp.stft import power
from separator.model.repair import Repair

REACH = 5  # bins on either side of a harmonic; a Hann window's leakage is 50 dB down from there
_MOST_PHASES, _MOST_TRIED = 4096, 64  # so that a damaged file cannot exhaust the memory


def around(spectra: np.ndarray, centres: np.ndarray, reach: int = REACH) -> np.ndarray:
    """(frames, channels, bins) to the bins near each centre: (frames, harmonics, channels, 2 reach + 1)."""
    return spectra[:, :, centres[:, None] + np.arange(-reach, reach + 1)].swapaxes(1, 2)


@dataclass(frozen=True, eq=False)
class Dehum(Repair):
    """Only the bins around the harmonics change, and hardly those once the hum has stopped."""

    kind: ClassVar[str] = "dehum"
    centres: np.ndarray  # (harmonics,): the nearest bin of each
    patterns: np.ndarray  # complex (harmonics, inputs, 2 reach + 1): the hum in the bins around those
    _: KW_ONLY
    orders: tuple[int, ...] = ()  # each harmonic's multiple of the mains; without them they are not locked
    period: float = 0.0  # of the mains, in samples; without it, hum is not followed up to digital silence
    apart: bool = False  # whether each channel has gains of its own, as real microphones need
    reach: int = REACH
    variance: float = 0.003  # of a harmonic's gain about the one that the phase of the mains gives
    phases: int = 512  # tried for the mains; the 10th harmonic is then at most 4 degrees out
    memory: int = 15  # earlier frames that help to find that phase, as they cost no latency
    wander: float = 0.002  # how far the mains may be from `period` over those frames, as a share of it
    drifts: int = 21  # frequencies that are tried within that range
    surprise: float = 6.0  # the log likelihood ratio at which a frame overrules the earlier ones
    leap: float = 1.5  # but not with hum this much louder than theirs, which is more likely a note
    loudest: float = 3.0  # the largest gain

    def __post_init__(self) -> None:
        super().__post_init__()
        bins = self.window // 2 + 1
        if not (
            self.centres.dtype.kind == "i"
            and self.smoothing <= self.reach
            and np.all((self.centres >= self.reach) & (self.centres < bins - self.reach))
            and self.patterns.shape == (*self.centres.shape, self.inputs, 2 * self.reach + 1)
            and len(self.orders) in (0, len(self.centres))
            and all(0 < order < self.phases <= _MOST_PHASES for order in self.orders)
            and (self.period >= 1 or self.period == self.memory == 0)
            and 0 <= self.memory <= _MOST_TRIED * bool(self.orders)
            and 0 < self.drifts <= _MOST_TRIED
            and self.variance > 0
            and self.loudest > 0
        ):
            raise ValueError("the dehum stage's arrays do not fit each other")

    @property
    def past(self) -> int:  # type: ignore[override]
        return self.memory

    @cached_property
    def _turns(self) -> np.ndarray:
        """exp(i k phase) for each phase that is tried, (phases, harmonics)."""
        return np.exp(2j * np.pi * np.outer(np.arange(self.phases), self.orders) / self.phases)

    def _locked(self, scores: np.ndarray, information: np.ndarray) -> np.ndarray:
        """The gains a exp(i k phase) that best fit the measured ones, which are ``scores / information``.

        The scores are (frames, alternatives, harmonics), and each frame takes its best alternative.
        """
        fits = np.ascontiguousarray(scores).view(float) @ self._turns.view(float).T
        fits = fits.reshape(len(fits), -1)
        size = fits.max(axis=1) / (1 + information.sum(axis=1))
        return size[:, None] * self._turns[fits.argmax(axis=1) % self.phases]

    def _tracked(self, scores: np.ndarray, information: np.ndarray) -> np.ndarray:
        """As `_locked`, for all but the first `memory` frames, each with the help of those before it."""
        drifts = 1 + self.wander * np.linspace(-1, 1, self.drifts)
        cycles = np.multiply.outer(np.outer(drifts, self.orders), np.arange(self.memory, -1, -1))
        advance = np.exp(2j * np.pi * cycles * self.hop / self.period)
        recent, weights = (sliding_window_view(x, self.memory + 1, axis=0) for x in (scores, information))
        tracked = self._locked(np.einsum("tkl,dkl->tdk", recent, advance), weights.sum(axis=2))
        alone, certainty = self._locked(scores[:, None], information), information.sum(axis=1)
        level, total = (running_sum(x, self.memory + 1) for x in (np.abs(alone[:, 0]) * certainty, certainty))
        scores, information, alone = (x[self.memory :] for x in (scores, information, alone))
        plausible = np.abs(alone[:, 0]) * total <= self.leap * level
        old, new = (
            np.sum(2 * (g.conj() * scores).real - power(g) * information, axis=1) for g in (tracked, alone)
        )
        return np.where((plausible & (new - old > self.surprise))[:, None], alone, tracked)

    def _posterior(self, scores: np.ndarray, information: np.ndarray, *, track: bool = False) -> np.ndarray:
        """The gains, from what was measured of each and from what the phase of the mains predicts."""
        shrink, expected = 1 / (1 + self.variance * information), np.zeros(1)
        scores, information = shrink * scores, shrink * information
        if track:
            expected = self._tracked(scores, information)
            scores, shrink = scores[self.memory :], shrink[self.memory :]
        elif self.orders:
            expected = self._locked(scores[:, None], information)
        gains = self.variance * scores + shrink * expected
        return gains / np.maximum(np.abs(gains) / self.loudest, 1)

    def _measure(self, outputs: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each harmonic's score and Fisher information in each frame; their ratio is its measured gain."""
        rest, sounding = outputs, outputs.any(axis=(2, 3))
        for remaining in reversed(range(self.rounds)):
            weighted = self.precision(rest) * patterns.conj()
            scores = np.sum(weighted * outputs, axis=(2, 3))
            information = np.sum(weighted * patterns, axis=(2, 3)).real * sounding
            if remaining:
                rest = outputs - self._posterior(scores, information)[..., None, None] * patterns
        return scores, information

    def gains(self, outputs: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pattern's gain in the unmixed bins `around` it, and the Fisher information of that gain.

        Both are (frames, harmonics), without the first `memory` frames.
        """
        scores, information = self._measure(outputs, patterns)
        return self._posterior(scores, information, track=self.memory > 0), information[self.memory :]

    def _continued(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Frames with whole periods of their sound in place of any silence at their ends; and that silence.

        Hum that is cut off by an edit, or by the end of the take, spreads over all bins and fits no pattern.
        """
        silent = np.zeros(frames.shape, bool)
        cut = np.argwhere(~frames[..., :2].any(axis=2) | ~frames[..., -2:].any(axis=2))
        if not self.period or not len(cut):
            return frames, silent
        frames = frames.copy()
        for frame, channel in cut:
            samples, gap = frames[frame, channel], silent[frame, channel]
            sounding = np.flatnonzero(samples)
            first, last = sounding[[0, -1]] if len(sounding) else (0, -1)
            gap[:first], gap[last + 1 :] = True, True
            if last - first < max(self.window / 4, self.period):  # so little, repeated, is all hum
                samples[:] = 0
                continue
            offsets = (np.flatnonzero(gap) - first) % ((last - first) // self.period * self.period)
            samples[gap] = samples[first + offsets.round().astype(int)]
        return frames, silent

    def _hum(self, frames: np.ndarray, channels: list[int]) -> np.ndarray:
        """The hum in the (frames, channels, window) of channels that share their gains."""
        unmixing, patterns = self.unmixing[np.ix_(channels, channels)], self.patterns[:, channels]
        frames, silent = self._continued(frames)
        spectra = self.spectra(frames)
        gains, _ = self.gains(unmixing @ around(spectra, self.centres, self.reach), unmixing @ patterns)
        hum = np.zeros_like(spectra[self.memory :])
        for centre, gain, pattern in zip(self.centres, gains.T, patterns, strict=True):
            hum[:, :, centre - self.reach : centre + self.reach + 1] += gain[:, None, None] * pattern
        return self.samples(hum) * ~silent[self.memory :]

    def filter(self, frames: np.ndarray) -> np.ndarray:
        humming = np.flatnonzero(self.patterns.any(axis=(0, 2))).tolist()
        result = np.zeros(frames[self.memory :].shape, np.float32)
        for channels in [[c] for c in humming] if self.apart else [list(range(self.inputs))]:
            result[:, channels] = self._hum(frames[:, channels], channels)
        return result
