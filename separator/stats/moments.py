"""Covariance, correlation and the shape of each channel's distribution.

Negentropy is the moment approximation of Jones and Sibson (1987). The effective sample count is Bartlett's
(1935).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from separator.errors import InputError, UsageError

MAD_TO_DEVIATION = 1.48  # a Gaussian's standard deviation over its median absolute deviation
_BLOCK_VALUES = 2**17  # converted to float64 at a time, so that no second copy of the signals is made
_MANY_CHANNELS, _TALL = 64, 10  # signals are transposed if they have more rows, and this many for each column


class Covariance:
    """The second-order summary of a set of channels.

    Parameters
    ----------
    matrix : (channels, channels)
        A covariance or correlation matrix.
    samples : float
        The number of independent observations behind it. Only significance tests use it.
    mean : (channels,), optional
        Zero if not given.

    Examples
    --------
    >>> Covariance([[4.0, 1.0], [1.0, 1.0]], 100).deviation
    array([2., 1.])
    """

    def __init__(self, matrix: ArrayLike, samples: float, mean: ArrayLike | None = None) -> None:
        self.matrix = np.asarray(matrix, dtype=np.float64)
        if self.matrix.ndim != 2 or self.matrix.shape[0] != self.matrix.shape[1] or not self.matrix.size:
            raise InputError(f"a covariance matrix must be square, not of shape {self.matrix.shape}")
        if not np.isfinite(self.matrix).all():
            raise InputError("the data holds NaN or infinite values")
        slack = 1e-5 * np.abs(self.matrix).max()
        if np.abs(self.matrix - self.matrix.T).max() > slack or self.matrix.diagonal().min() < 0:
            raise InputError("a covariance matrix must be symmetric, with no negative variance")
        if not samples > 1:
            raise InputError("a covariance needs more than one sample")
        self.samples = samples
        self.mean = np.zeros(len(self.matrix)) if mean is None else np.asarray(mean, dtype=np.float64)

    @property
    def deviation(self) -> np.ndarray:
        """Each channel's standard deviation."""
        return np.sqrt(self.matrix.diagonal())

    def select(self, channels: Sequence[int]) -> Covariance:
        """The summary of some of the channels, in the order given."""
        chosen = list(channels)
        if not chosen:
            raise UsageError("at least one channel must be chosen")
        return Covariance(self.matrix[np.ix_(chosen, chosen)], self.samples, self.mean[chosen])


def as_signals(x: ArrayLike, channels: int | None = None) -> np.ndarray:
    """``x`` as a real (channels, samples) array; one dimension is one channel.

    ``channels`` is the number that it must have, if a fit has settled that.
    """
    signals = np.atleast_2d(x)
    if signals.ndim != 2 or signals.dtype.kind not in "fiub" or not len(signals):
        raise InputError(f"signals must be real and shaped (channels, samples), not {signals.shape}")
    if len(signals) == channels:
        return signals
    if signals.size and len(signals) > max(_MANY_CHANNELS, _TALL * signals.shape[1]):
        raise InputError(f"signals must be shaped (channels, samples); {signals.shape} looks transposed")
    if channels is not None:
        raise InputError(f"the fit was made on {channels} channels, and these signals have {len(signals)}")
    return signals


def stacked(x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The channels of ``x``, then those of ``y``."""
    first, second = as_signals(x), as_signals(y)
    if first.shape[1] != second.shape[1]:
        raise InputError(f"the signals differ in length: {first.shape[1]} and {second.shape[1]} samples")
    return np.vstack([first, second])


def reciprocal(values: np.ndarray) -> np.ndarray:
    """``1 / values``, and 0 where a value is not positive."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values > 0)


def output_loadings(rows: np.ndarray, summary: Covariance) -> np.ndarray:
    """(rows, channels): the correlation with each channel of each row's output, which has unit variance."""
    return rows @ summary.matrix * reciprocal(summary.deviation)


def covariance(x: ArrayLike | Covariance, *, samples: float | None = None) -> Covariance:
    """Mean and covariance of signals, accumulated in float64.

    Parameters
    ----------
    x : (channels, samples) or Covariance
    samples : float, optional
        The count that significance tests are to use, such as `effective_samples`. Default: all.

    Examples
    --------
    >>> covariance([[1, 2, 3], [2, 4, 6]]).matrix
    array([[1., 2.],
           [2., 4.]])
    """
    if isinstance(x, Covariance):
        return x if samples is None else Covariance(x.matrix, samples, x.mean)
    signals = as_signals(x)
    channels, length = signals.shape
    if length < 2:
        raise InputError("a covariance needs more than one sample")
    step = max(_BLOCK_VALUES // channels, 256)
    # Measuring from a typical sample keeps a large offset from cancelling digits, and a constant at zero.
    origin = np.sort(signals[:, :: max(length // 31, 1)], axis=1)
    origin = origin[:, origin.shape[1] // 2].astype(np.float64)
    total, products = np.zeros(channels), np.zeros((channels, channels))
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, length, step):
            block = signals[:, start : start + step] - origin[:, None]
            total += block.sum(axis=1)
            products += block @ block.T
        matrix = (products - np.outer(total, total) / length) / (length - 1)
    return Covariance(matrix, length if samples is None else samples, origin + total / length)


def pooled_covariance(parts: Sequence[Covariance]) -> Covariance:
    """The summary of all the samples that lie behind several summaries of the same channels."""
    counts, origin = np.array([part.samples for part in parts], float), parts[0].mean
    offsets = np.array([part.mean - origin for part in parts])
    shift = counts @ offsets / counts.sum()
    within = np.tensordot(counts - 1, [part.matrix for part in parts], 1)
    between = (offsets - shift).T * counts @ (offsets - shift)
    return Covariance((within + between) / (counts.sum() - 1), counts.sum(), origin + shift)


def correlation(x: ArrayLike | Covariance) -> np.ndarray:
    """Pearson's correlations, (channels, channels). A constant channel's row and column are zero.

    Examples
    --------
    >>> correlation(Covariance([[4.0, 1.0], [1.0, 1.0]], 100))
    array([[1. , 0.5],
           [0.5, 1. ]])
    """
    summary = covariance(x)
    scale = reciprocal(summary.deviation)
    return np.clip(summary.matrix * scale * scale[:, None], -1.0, 1.0)


def _centred(channel: np.ndarray) -> np.ndarray:
    if not channel.size or not np.isfinite(channel).all():
        raise InputError("the data is empty, or holds NaN or infinite values")
    shifted = channel - np.float64(channel[0])  # a constant becomes exactly zero
    shifted -= shifted.mean()
    return shifted


@dataclass(frozen=True)
class _Shape:
    skewness: np.ndarray
    kurtosis: np.ndarray


def _shape(x: ArrayLike) -> _Shape:
    signals = as_signals(x)
    moments = np.zeros((2, len(signals)))
    for index, channel in enumerate(signals):
        y = _centred(channel)
        if (variance := y @ y / len(y)) > 0:
            y /= np.sqrt(variance)
            square = y * y
            moments[:, index] = square @ y / len(y), square @ square / len(y) - 3
    return _Shape(*moments.reshape(2, *np.shape(x)[:-1]))


def skewness(x: ArrayLike) -> np.ndarray:
    """Each channel's third standardised moment; 0 for a constant.

    Examples
    --------
    >>> skewness([[0, 0, 0, 0, 1]]).round(6)
    array([1.5])
    """
    return _shape(x).skewness


def kurtosis(x: ArrayLike) -> np.ndarray:
    """Each channel's excess kurtosis: 0 if Gaussian or constant, -1.2 if uniform, 3 if Laplace.

    Examples
    --------
    >>> kurtosis([[1, -1, 1, -1]])
    array([-2.])
    """
    return _shape(x).kurtosis


def negentropy(x: ArrayLike) -> np.ndarray:
    """Each channel's distance from a Gaussian in nats, as ``skewness**2 / 12 + kurtosis**2 / 48``.

    The approximation is close only near the Gaussian; further out it serves as a ranking.

    Examples
    --------
    >>> negentropy([[1, -1, 1, -1]]).round(4)
    array([0.0833])
    """
    shape = _shape(x)
    return shape.skewness**2 / 12 + shape.kurtosis**2 / 48


def effective_samples(x: ArrayLike) -> float:
    """How many independent samples the signals are worth when testing their correlations.

    This is the length over the sum of the squared autocorrelations, for the median varying channel.
    Neighbouring audio samples are alike, so a test on the raw count rejects every hypothesis.

    Examples
    --------
    >>> held = np.random.default_rng(0).normal(size=10_000).repeat(10)
    >>> 12_000 < effective_samples(held) < 17_000
    True
    """
    signals = as_signals(x)
    length = signals.shape[1]
    frame = int(np.clip(length // 32, min(length, 8), 4096))
    spans = []
    for channel in signals:
        frames = _centred(channel)[: length - length % frame].reshape(-1, frame)
        frames = frames[:: max(len(frames) // 128, 1)]
        power = (np.abs(np.fft.rfft(frames, 2 * frame)) ** 2).mean(axis=0)
        if power.any():
            lags = np.fft.irfft(power)
            spans.append(np.sum((lags / lags[0]) ** 2))
    return max(length / float(np.median(spans or [1.0])), 2.0)
