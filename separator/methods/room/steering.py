"""Iterative source steering (Scheibler and Ono, 2020): independent components in every STFT bin.

Signals are "planes": float32 (bins, channels, 2, frames), real part then imaginary, so that sums over
frames vectorise.
"""

import numpy as np

from separator.dsp.kernel import kernel

_TINY = np.float32(1e-20)


@kernel
def steer(
    planes: np.ndarray, unmixing: np.ndarray, weights: np.ndarray, blur: np.ndarray, prior: float
) -> None:
    """One sweep over every bin, in place. Each output ends at unit weighted power.

    unmixing is complex64 (bins, channels, channels), and weights (bins, channels, frames) the inverse of
    each output's modelled variance. The fit pretends that every input also holds noise of power ``blur``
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
                total += weights[f, n, t] * blur[f, t]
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
def plane_power(planes: np.ndarray, blur: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """(bins, channels, frames): each output's power, plus ``blur`` times its ``gains`` (bins, channels)."""
    bins, channels, _, frames = planes.shape
    power = np.empty((bins, channels, frames), np.float32)
    for f in range(bins):
        for n in range(channels):
            for t in range(frames):
                power[f, n, t] = planes[f, n, 0, t] ** 2 + planes[f, n, 1, t] ** 2 + gains[f, n] * blur[f, t]
    return power


@kernel
def inverse_variance(power: np.ndarray, reach: int, own: float, floor: float, root: bool) -> np.ndarray:
    """Weights for `steer`: 1 / v, or with ``root`` 1 / sqrt(v), which is the gentler Laplace model.

    v is the mean power over ``reach`` bins on either side, of which the share ``own`` is replaced by the
    bin's own power, plus ``floor`` times v's mean over time.
    """
    bins, channels, frames = power.shape
    weights, running = np.empty_like(power), np.zeros((channels, frames))
    for f in range(-reach, bins):
        share = (1 - own) / (min(f + reach + 1, bins) - max(f - reach, 0))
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
                line[t] = abs(total[t]) * share + own * power[f, n, t]
                least += line[t]
            least = least * np.float32(floor / frames) + _TINY
            for t in range(frames):
                line[t] = np.float32(1) / (np.sqrt(line[t] + least) if root else line[t] + least)
    return weights
