"""The stage that takes out what fixed filters leave in a stem, and gives back what they took from it.

A stem is y = s + e, and its mic is x = s + u, where s is the source, u the rest and e the error. Given their
variances in a cell, the Wiener estimate of s is  (y + b x) / (1 + a + b),  with a = v_e / v_s and
b = v_e / v_u. So it is y where the error is small, x where nothing else sounds, and 0 where the source rests.
See docs/methods/room.md for how the variances are estimated.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separator.dsp.kernel import kernel
from separator.model.spatial_mixture import (
    ACTIVITY_REACH,
    activity_of,
    direction_products,
    likelihoods,
    posteriors,
)
from separator.model.stages import Sidechained

_TINY = np.float32(1e-30)
_ONE = np.float32(1)


@kernel
def split_power(spectra: np.ndarray, mics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each stem's share of the power of itself and the rest of its mic, and that power, over three bins.

    ``spectra`` is (frames, stems and then other signals, bins), and ``mics`` has the row of each stem's mic.
    """
    frames, stems, bins = len(spectra), len(mics), spectra.shape[2]
    share, total = np.empty((frames, stems, bins), np.float32), np.empty((frames, stems, bins), np.float32)
    own, rest = np.zeros(bins + 2, np.float32), np.zeros(bins + 2, np.float32)
    for t in range(frames):
        for n in range(stems):
            y, x = spectra[t, n], spectra[t, mics[n]]
            for f in range(bins):
                re, im = x[f].real - y[f].real, x[f].imag - y[f].imag
                own[f + 1] = y[f].real * y[f].real + y[f].imag * y[f].imag + _TINY
                rest[f + 1] = re * re + im * im + _TINY
            shares, totals = share[t, n], total[t, n]
            for f in range(bins):
                mine = own[f] + own[f + 1] + own[f + 2]
                totals[f] = mine + rest[f] + rest[f + 1] + rest[f + 2]
                shares[f] = mine / totals[f]
    return share, total


@kernel
def _eighth(value: np.float32) -> np.float32:
    """A soft test that a share is nearly one. Small shares are cut off, lest their powers be subnormal."""
    value = max(value, np.float32(1e-3))
    value *= value
    value *= value
    return value * value


@kernel
def _dominance(share: np.ndarray, total: np.ndarray) -> np.ndarray:
    """(frames, stems, 2): the part of a frame's cells that the stem has to itself, and that the rest has."""
    frames, stems, bins = share.shape
    result = np.empty((frames, stems, 2), np.float32)
    for t in range(frames):
        for n in range(stems):
            own = rest = whole = np.float32(0)
            shares, totals = share[t, n], total[t, n]
            for f in range(bins):
                weight = np.sqrt(np.sqrt(totals[f]))
                own += weight * _eighth(shares[f])
                rest += weight * _eighth(_ONE - shares[f])
                whole += weight
            result[t, n, 0], result[t, n, 1] = own / whole, rest / whole
    return result


@kernel
def _estimate(
    spectra: np.ndarray,
    mics: np.ndarray,
    share: np.ndarray,
    total: np.ndarray,
    errors: np.ndarray,
    dominance: np.ndarray,
    mask: np.ndarray,
    mask_weights: np.ndarray,
    certainty: np.ndarray,
    floor: np.float32,
) -> np.ndarray:
    """The estimate for the frames of ``dominance``. The first arrays have more frames on either side."""
    frames, stems, bins = len(dominance), len(mics), share.shape[2]
    reach = (len(share) - frames) // 2
    out, heard = np.empty((frames, stems, bins), np.complex64), np.zeros(bins + 2, np.float32)
    around, lose, regain = np.empty(bins, np.float32), np.empty(bins, np.float32), np.empty(bins, np.float32)
    for t in range(frames):
        for n in range(stems):
            y, x = spectra[t + reach, n], spectra[t + reach, mics[n]]
            around[:] = 0
            for near in range(t, t + 2 * reach + 1):
                totals = total[near, n]
                for f in range(bins):
                    around[f] += totals[f]
            for f in range(bins):
                heard[f + 1] = x[f].real * x[f].real + x[f].imag * x[f].imag
            shares, own, rest = share[t + reach, n], errors[0, n], errors[1, n]
            own_leads, rest_leads, span = dominance[t, n, 0], dominance[t, n, 1], np.float32(2 * reach + 1)
            for f in range(bins):
                mean = around[f] / span
                smear = mean / (heard[f] + heard[f + 1] + heard[f + 2] + floor * mean)
                lose[f] = own[f] * smear / ((shares[f] + floor) * own_leads)
                regain[f] = rest[f] * smear / ((max(_ONE - shares[f], np.float32(0)) + floor) * rest_leads)
            if len(mask):
                leads, weights, sure = mask[t, n], mask_weights[n], certainty[t, n]
                for f in range(bins):
                    lose[f] += sure * weights[f] * _eighth(_ONE - leads[f])
                    regain[f] += sure * weights[f] * _eighth(leads[f])
            stem = out[t, n]
            for f in range(bins):
                kept = _ONE / (_ONE + lose[f] + regain[f])
                taken = regain[f] * kept
                stem[f] = complex(y[f].real * kept + x[f].real * taken, y[f].imag * kept + x[f].imag * taken)
    return out


@dataclass(frozen=True, eq=False)
class PostFilter(Sidechained):
    """A Wiener filter between each stem and its mic. The inputs are the stems, then the side chain."""

    kind: ClassVar[str] = "postfilter"
    mics: tuple[int, ...]  # for each stem, the place of its mic in the side chain
    errors: np.ndarray  # float32 (2, stems, bins): the usual size of a, then of b
    # The spatial mixture. Without one, ``gains`` is empty.
    gains: np.ndarray  # float32: for the first mics of the side chain, the gains that even out their levels
    precisions: np.ndarray  # float32 (stems, those mics squared, lowest bins)
    mask_weights: np.ndarray  # float32 (stems, bins): what a sure mask adds to a or b
    rounds: int  # in which the activity is estimated
    reach: int  # frames on either side that an error is smeared over
    share_floor: float  # the least share of a cell that a source, the rest, or the mic is taken to have
    dominance_floor: float  # the same for the cells of a frame that a source has to itself
    activity_floor: float  # the same for its prior in the mixture

    def __post_init__(self) -> None:
        stems, bins = len(self.mics), self.framing.bins
        if (
            self.errors.shape != (2, stems, bins)
            or self.mask_weights.shape != (stems, bins)
            or self.precisions.shape[:2] != (stems, self.gains.size**2)
            or (self.gains.ndim, self.precisions.ndim) != (1, 3)
            or not 0 < self.precisions.shape[2] <= bins
            or not {*self.mics, *range(len(self.gains))} <= set(range(len(self.sidechain)))
        ):
            raise ValueError("the post-filter's arrays do not fit each other")
        if (
            any(v.dtype != np.float32 for v in (self.errors, self.gains, self.precisions, self.mask_weights))
            or min(self.errors.min(), self.mask_weights.min()) < 0
            or not all(0 < v < 1 for v in (self.share_floor, self.dominance_floor, self.activity_floor))
            or not all(0 < v <= 64 for v in (self.rounds, self.reach))
        ):
            raise ValueError("the post-filter's numbers are out of range")

    @property
    def past(self) -> int:  # type: ignore[override]
        return max(self.reach, self.rounds * ACTIVITY_REACH if len(self.gains) else 0)

    @property
    def future(self) -> int:  # type: ignore[override]
        return self.past

    @property
    def inputs(self) -> int:
        return len(self.mics) + len(self.sidechain)

    @property
    def outputs(self) -> int:
        return len(self.mics)

    def _mask(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability that each source leads each cell, and how surely one source has each frame."""
        stems, bins = self.outputs, self.precisions.shape[2]
        outer, weights = direction_products(
            spectra[:, stems : stems + len(self.gains), :bins] * self.gains[:, None]
        )
        likelihood = likelihoods(self.precisions, outer)[0]
        activity = np.ones((len(spectra), stems), np.float32)
        for _ in range(self.rounds):
            activity = activity_of(posteriors(likelihood, activity + self.activity_floor), weights)
        now = slice(self.past, -self.future)
        activity = activity[now]
        likelihood = np.pad(
            likelihood[now], ((0, 0), (0, 0), (0, self.framing.bins - bins)), constant_values=1
        )
        overlap = np.abs(activity * (1 - activity)) + self.activity_floor
        return posteriors(likelihood, activity + self.activity_floor), 1 / overlap

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        mask, certainty = np.empty((0, 0, 0), np.float32), np.empty((0, 0), np.float32)
        if len(self.gains):
            mask, certainty = self._mask(spectra)
        spare, mics = self.past - self.reach, np.add(self.mics, self.outputs)
        spectra = spectra[spare : len(spectra) - spare]
        share, total = split_power(spectra, mics)
        dominance = sliding_window_view(_dominance(share, total), 2 * self.reach + 1, axis=0).mean(axis=3)
        dominance = np.ascontiguousarray(dominance + self.dominance_floor)
        floor = np.float32(self.share_floor)
        return _estimate(
            spectra, mics, share, total, self.errors, dominance, mask, self.mask_weights, certainty, floor
        )
