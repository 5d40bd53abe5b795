"""The stage that separates sources by a multichannel Wiener filter of its own for every cell.

Source n adds v_n R_n to the covariance of the mics in a cell, where the spatial covariance R_n is stored and
the variance v_n is estimated from the audio around that cell (Duong, Vincent and Gribonval, 2010). The
estimate of the source is  v_n R_n S^-1 x,  where S is the sum of all that and of the noise. The variances
start from the posteriors of the spatial mixture. See docs/methods/crowd.md.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separator.dsp.hermitian import applied, inverses, precisions_of, unpacked
from separator.dsp.kernel import kernel
from separator.dsp.pairs import add_mixed, mixed
from separator.model.local_mixture import BAND, band_counts, band_posteriors, local_prior, shares_of
from separator.model.spatial_mixture import direction_products, likelihoods
from separator.model.stages import Sidechained

_TINY = np.float32(1e-20)
# Of a variance on either side of its cell's power, which single precision can invert.
_RANGE = np.float32(1e5)
_MOST_MICS = 8  # with more, a determinant could leave single precision


@kernel
def _pooled_ratio(above: np.ndarray, below: np.ndarray, powers: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """New variances, over their cells' powers: the ratio of two sums over three frames and three bins.

    The terms of ``above`` are relative to their own cells' ``powers``. A frame is lost at either end.
    """
    frames, sources, bins = above.shape
    result = np.empty((frames - 2, sources, bins), np.float32)
    top, bottom = np.zeros(bins + 2, np.float32), np.zeros(bins + 2, np.float32)
    for t in range(frames - 2):
        p, q, r = powers[t], powers[t + 1], powers[t + 2]
        for n in range(sources):
            a, b, c = above[t, n], above[t + 1, n], above[t + 2, n]
            for f in range(bins):
                top[f + 1] = a[f] * p[f] + b[f] * q[f] + c[f] * r[f]
            a, b, c = below[t, n], below[t + 1, n], below[t + 2, n]
            for f in range(bins):
                bottom[f + 1] = a[f] + b[f] + c[f]
            line, gate = result[t, n], gates[t + 1, n]
            for f in range(bins):
                pooled = top[f] + top[f + 1] + top[f + 1] + top[f + 2]
                pooled /= bottom[f] + bottom[f + 1] + bottom[f + 1] + bottom[f + 2] + _TINY
                line[f] = min(max(gate * pooled, q[f] / _RANGE), q[f] * _RANGE) / q[f]
    return result


@dataclass(frozen=True, eq=False)
class SpatialWiener(Sidechained):
    """A Wiener filter from the sources' spatial covariances, which are held as in `separator.dsp.hermitian`.

    The inputs are the stems of an earlier stage, if they have a part in the outputs, and then the mics.
    """

    kind: ClassVar[str] = "spatial_wiener"
    whitening: np.ndarray  # complex64 (mics, mics, bins); the covariances are those of the whitened mics
    colouring: np.ndarray  # complex64 (sources, mics, bins): for each source, its mic's row of the inverse
    covariances: np.ndarray  # float32 (sources, mics squared, bins)
    noise: np.ndarray  # float32 (mics squared, bins): the covariance of steady sound that no stem gets
    rounds: int  # in which the mixture's weights are estimated
    locality: float  # the part of those weights that nearby bands decide
    activity_floor: float  # the least weight of a source
    refinements: int  # of the variances
    turn: int  # frames on either side from which a source is judged to rest
    resting: float  # the share of those frames at which its variances are halved
    blend: float  # the part that the earlier stems have in the outputs; 0 if there are none

    def __post_init__(self) -> None:
        mics, sources, bins = len(self.whitening), len(self.covariances), self.framing.bins
        arrays = (self.whitening, self.colouring, self.covariances, self.noise)
        shapes = [(mics, mics, bins), (sources, mics, bins), (sources, mics**2, bins), (mics**2, bins)]
        if [(v.shape, v.dtype.char) for v in arrays] != list(zip(shapes, "FFff", strict=True)):
            raise ValueError("the spatial filter's arrays do not fit each other")
        if (
            not (sources and 0 < mics <= _MOST_MICS and 0 <= self.blend < 1)
            or np.linalg.eigvalsh(unpacked(self.covariances)).min() <= 0
            or not all(0 < v < 1 for v in (self.locality, self.activity_floor, self.resting))
            or not all(0 < v <= 64 for v in (self.rounds, self.refinements, self.turn))
        ):
            raise ValueError("the spatial filter's numbers are out of range")

    @property
    def past(self) -> int:  # type: ignore[override]
        return self.turn + self.refinements + 1

    @property
    def future(self) -> int:  # type: ignore[override]
        return self.past

    @property
    def inputs(self) -> int:
        return len(self.whitening) + (self.outputs if self.blend else 0)

    @property
    def outputs(self) -> int:
        return len(self.covariances)

    @cached_property
    def _precisions(self) -> np.ndarray:
        return precisions_of(self.covariances)

    @cached_property
    def _terms(self) -> np.ndarray:
        """(mics squared, sources, bins): what the variances multiply."""
        return np.ascontiguousarray(self.covariances.transpose(1, 0, 2))

    @cached_property
    def _projections(self) -> np.ndarray:
        """(sources, mics, bins): the row of each source's covariance at its own mic."""
        rows = np.einsum("nmf,nfmj->njf", self.colouring, unpacked(self.covariances))
        return np.ascontiguousarray(rows, np.complex64)

    def _leaders(self, outer: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability that each source leads each cell, and gates that close where a source rests.

        ``turn`` frames are lost at either end.
        """
        likelihood = likelihoods(self._precisions, outer)[0]
        prior = np.ones((*likelihood.shape[:2], -(-self.framing.bins // BAND)), np.float32)
        for _ in range(self.rounds):
            counts = band_counts(band_posteriors(likelihood, prior), weights)
            prior = local_prior(counts, self.locality, self.activity_floor)
        activity = sliding_window_view(shares_of(counts.sum(axis=2)), 2 * self.turn + 1, axis=0).mean(axis=2)
        now = slice(self.turn, -self.turn)
        gates = activity**2 / (activity**2 + self.resting**2)
        return band_posteriors(likelihood[now], prior[now]), np.ascontiguousarray(gates)

    def _precision(self, variances: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """S^-1 in each cell, for a vector of unit length."""
        covariance = self.noise / np.maximum(powers, self.noise[0] / _RANGE)[:, None]
        add_mixed(self._terms, variances, covariance)
        return inverses(covariance)[0]

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        earlier, mics = np.split(spectra, [self.inputs - len(self.whitening)], axis=1)
        x = mixed(self.whitening, mics)
        outer, weights = direction_products(x)
        shares, gates = self._leaders(outer, weights)
        x, sizes = x[self.turn : -self.turn], np.square(weights[self.turn : -self.turn]) + np.sqrt(_TINY)
        powers, above, below = np.square(sizes), shares, np.full_like(shares, len(self.whitening))
        x *= (1 / sizes)[:, None]
        for left in range(self.refinements, -1, -1):
            variances = _pooled_ratio(above, below, powers, gates)
            x, sizes, powers, gates = x[1:-1], sizes[1:-1], powers[1:-1], gates[1:-1]
            precision = self._precision(variances, powers)
            solved = applied(precision, x)
            if left:  # MacKay's fixed point of the likelihood: v y^H R y / tr(S^-1 R), where y = S^-1 x
                outer, weights = direction_products(solved)
                above = mixed(self.covariances, outer) * np.square(variances * np.square(weights)[:, None])
                below = mixed(self.covariances, precision) * variances
        stems = mixed(self._projections, solved) * (variances * sizes[:, None])
        return stems + self.blend * (earlier[self.past : -self.future] - stems) if self.blend else stems
