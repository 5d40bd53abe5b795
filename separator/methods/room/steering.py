"""Iterative source steering (Scheibler and Ono, 2020): ICA in each STFT bin, by rank-one updates.

Each pass minimises  sum_t |y_n(t)|^2 / v_n(t) - 2 T log |det W|  for fixed source variances v, and then
takes the variances from the new outputs. The kernels work on "planes": float32 (bins, channels, 2, frames),
real part then imaginary, so that sums over frames vectorise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from separator.dsp.kernel import kernel

_TINY = np.float32(1e-20)
_LANES = 8  # the frames are filled up to a multiple of this with silence, so that loops have no scalar tail
_VARIANCE_FLOOR = 3e-4  # of a source's mean variance, so that a silent frame cannot outweigh the rest
_NOISE_FLOOR = 1e-8  # of a bin's mean power: about the precision of a float
SILENCE = np.float32(1e-10)  # of the mics' power, which is one; it keeps empty bins from being amplified


@dataclass(frozen=True)
class SourceModel:
    """How one pass models a source: its variance is its own power, smoothed over frequency."""

    reach: int = 0  # the bins on either side that the power is averaged over
    laplace: bool = True  # converges from further away than the Gaussian model, which ends more exactly
    own: float = 0.0  # the share of the variance that is the bin's own power
    noise: float = 0.01  # the sensor noise that is assumed, as a share of each cell's power
    prior: float = 0.1  # the weight of the prior that keeps the rows of W short; see `steer`


def source_steering(
    outputs: np.ndarray, unmixing: np.ndarray, level: np.ndarray, passes: Sequence[SourceModel]
) -> tuple[np.ndarray, np.ndarray]:
    """Improve an unmixing matrix in each of a run of bins.

    Parameters
    ----------
    outputs : complex64 (bins, channels, frames), the mixture through ``unmixing``
    unmixing : complex64 (bins, channels, channels)
    level : float32 (bins, frames), the mixture's power, averaged over its channels
    passes : the source model of each pass

    Returns
    -------
    outputs, unmixing : as above. Each bin has its own order and scale.

    References
    ----------
    R. Scheibler and N. Ono, "Fast and stable blind source separation with rank-1 updates", ICASSP 2020.

    Examples
    --------
    >>> from separator.dsp.stft import power
    >>> rng = np.random.default_rng(0)
    >>> sources = rng.normal(size=(1, 2, 2000)) * rng.exponential(size=(1, 2, 2000)) ** 2
    >>> mixing = np.array([[1, 0.5j], [0.4, 1]])
    >>> x, start = (mixing @ sources).astype("complex64"), np.eye(2, dtype="complex64")[None]
    >>> _, unmixing = source_steering(x, start, power(x).mean(axis=1), [SourceModel()] * 20)
    >>> gains = np.sort(np.abs(unmixing[0] @ mixing))
    >>> bool((gains[:, 0] < 0.1 * gains[:, 1]).all())
    True
    """
    planes, unmixing = _planes(outputs, -outputs.shape[2] % _LANES), unmixing.copy()
    least = _NOISE_FLOOR * level.mean(axis=1, keepdims=True) + SILENCE
    level = np.hstack([level, np.zeros((len(level), planes.shape[3] - level.shape[1]), np.float32)])
    noises = {share: share * level + least for share in {model.noise for model in passes}}
    for model in passes:
        cells = plane_power(planes, noises[model.noise], unmixing)
        weights = inverse_variance(cells, model.reach, model.own, _VARIANCE_FLOOR, model.laplace)
        steer(planes, unmixing, weights, noises[model.noise], model.prior)
    return _complex(planes, outputs.shape[2]), unmixing


@kernel
def _planes(values: np.ndarray, silent: int) -> np.ndarray:
    """The planes of (bins, channels, frames), followed by so many ``silent`` frames."""
    bins, channels, frames = values.shape
    planes = np.zeros((bins, channels, 2, frames + silent), np.float32)
    for f in range(bins):
        for n in range(channels):
            y, re, im = values[f, n], planes[f, n, 0], planes[f, n, 1]
            for t in range(frames):
                re[t], im[t] = y[t].real, y[t].imag
    return planes


@kernel
def _complex(planes: np.ndarray, frames: int) -> np.ndarray:
    """The reverse of `_planes`."""
    bins, channels, _, _ = planes.shape
    values = np.empty((bins, channels, frames), np.complex64)
    for f in range(bins):
        for n in range(channels):
            y, re, im = values[f, n], planes[f, n, 0], planes[f, n, 1]
            for t in range(frames):
                y[t] = complex(re[t], im[t])
    return values


@kernel
def steer(
    planes: np.ndarray, unmixing: np.ndarray, weights: np.ndarray, noise: np.ndarray, prior: float
) -> None:
    """One sweep over every bin, in place. Each output ends at unit weighted power.

    unmixing is complex64 (bins, channels, channels), and weights (bins, channels, frames) the inverse of
    each output's modelled variance. The fit pretends that every input also holds noise of power ``noise``
    (bins, frames), so it cannot lean on differences between directions that are finer than that. It
    also pays ``prior`` times the log of each row's squared length, which draws the rows towards right angles
    where the data cannot tell the sources apart, and costs little where it can.
    """
    bins, channels, _, frames = planes.shape
    loading = np.empty(channels, np.float32)
    for f in range(bins):
        w = unmixing[f]
        for n in range(channels):
            total = np.float32(0)
            for t in range(frames):
                total += weights[f, n, t] * noise[f, t]
            length = _TINY
            for m in range(channels):
                length += w[n, m].real ** 2 + w[n, m].imag ** 2
            loading[n] = total + prior * frames / length
        for k in range(channels):
            kr, ki = planes[f, k, 0], planes[f, k, 1]
            for turn in range(1, channels + 1):
                n = (k + turn) % channels
                nr, ni, weight = planes[f, n, 0], planes[f, n, 1], weights[f, n]
                overlap, power = np.complex64(0), _TINY
                for m in range(channels):
                    overlap += w[n, m] * w[k, m].conjugate()
                    power += loading[n] * (w[k, m].real ** 2 + w[k, m].imag ** 2)
                re, im = overlap.real * loading[n], overlap.imag * loading[n]
                for t in range(frames):
                    wr, wi = weight[t] * kr[t], weight[t] * ki[t]
                    re += nr[t] * wr + ni[t] * wi
                    im += ni[t] * wr - nr[t] * wi
                    power += kr[t] * wr + ki[t] * wi
                if n == k:
                    gain = np.float32(np.sqrt(frames / power))
                    for t in range(frames):
                        kr[t] *= gain
                        ki[t] *= gain
                    for m in range(channels):
                        w[k, m] *= gain
                    continue
                re, im = re / power, im / power
                for t in range(frames):
                    nr[t] -= re * kr[t] - im * ki[t]
                    ni[t] -= re * ki[t] + im * kr[t]
                for m in range(channels):
                    w[n, m] -= complex(re, im) * w[k, m]


@kernel
def plane_power(planes: np.ndarray, noise: np.ndarray, unmixing: np.ndarray) -> np.ndarray:
    """(bins, channels, frames): each output's power, with the inputs' ``noise`` through ``unmixing``."""
    bins, channels, _, frames = planes.shape
    power = np.empty((bins, channels, frames), np.float32)
    for f in range(bins):
        for n in range(channels):
            gain = np.float32(0)
            for m in range(channels):
                gain += unmixing[f, n, m].real ** 2 + unmixing[f, n, m].imag ** 2
            for t in range(frames):
                power[f, n, t] = planes[f, n, 0, t] ** 2 + planes[f, n, 1, t] ** 2 + gain * noise[f, t]
    return power


@kernel
def inverse_variance(power: np.ndarray, reach: int, own: float, floor: float, laplace: bool) -> np.ndarray:
    """Weights for `steer`: 1 / v for a Gaussian source, or with ``laplace`` 1 / sqrt(v).

    v is the mean power over ``reach`` bins on either side, of which the share ``own`` is replaced by the
    bin's own power, plus ``floor`` times v's mean over time.
    """
    bins, channels, frames = power.shape
    weights, running = np.empty_like(power), np.zeros((channels, frames))
    for f in range(-reach, bins):
        share = np.float32((1 - own) / (min(f + reach + 1, bins) - max(f - reach, 0)))
        for n in range(channels):
            total = running[n]
            if f + reach < bins:
                for t in range(frames):
                    total[t] += power[f + reach, n, t]
            if f > reach:
                for t in range(frames):
                    total[t] -= power[f - reach - 1, n, t]
            if f < 0:
                continue
            line, least = weights[f, n], np.float32(0)
            for t in range(frames):
                line[t] = abs(np.float32(total[t])) * share + np.float32(own) * power[f, n, t]
                least += line[t]
            least = least * np.float32(floor / frames) + _TINY
            for t in range(frames):
                line[t] = np.float32(1) / (np.sqrt(line[t] + least) if laplace else line[t] + least)
    return weights
