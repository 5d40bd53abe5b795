"""The levels of channels, and bringing any level into the range where powers fit single precision."""

import math

import numpy as np

from separator.dsp.threads import spans, thread_map

_SAFE_OCTAVES = 12  # either side of full scale; audio within them is not worth a copy
_PIECE = 2**16  # samples that are held in double precision at a time; they should stay in cache


def variances(x: np.ndarray, less: np.ndarray | None = None) -> np.ndarray:
    """The variance of each channel of (channels, samples), or of ``x - less``, with no copy of either."""

    def of(channel: int) -> float:
        squares = total = 0.0
        for piece in spans(x.shape[1], _PIECE):
            values = x[channel, piece].astype(float)
            if less is not None:
                values -= less[channel, piece]
            squares, total = squares + values @ values, total + values.sum()
        return max(squares / x.shape[1] - (total / x.shape[1]) ** 2, 0.0)

    return np.array(thread_map(of, range(len(x))))


def extremes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest sample of each channel."""
    lows, highs = np.transpose(thread_map(lambda channel: (channel.min(), channel.max()), x))
    return lows, highs


def peaks(x: np.ndarray) -> np.ndarray:
    """The greatest magnitude in each channel."""
    return np.abs(extremes(x)).max(axis=0)


def deviations(x: np.ndarray) -> np.ndarray:
    """Float32 (channels,): what to divide each channel by for unit variance. It is 1 for a silent one."""
    sizes = np.sqrt(variances(x))
    return np.where(sizes > 0, sizes, 1).astype(np.float32)


def standardise(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Each channel of float32 (channels, samples), centred and divided by its `deviations`."""
    out = np.subtract(x, x.mean(axis=1, keepdims=True), out=out)
    out /= deviations(x)[:, None]
    return out


def safe_gain(peak: float) -> float:
    """A power of two, and so exact, that brings ``peak`` near 1. It is 1 for any ordinary level."""
    octaves = math.frexp(peak)[1]
    return 1.0 if abs(octaves) <= _SAFE_OCTAVES else 2.0 ** -max(octaves, np.finfo(np.float32).minexp)


def at_safe_level(x: np.ndarray) -> tuple[np.ndarray, float]:
    """``x`` times the `safe_gain` of its peak, in single precision; and that gain."""
    gain = safe_gain(float(peaks(x).max()))
    return np.asarray(x if gain == 1 else x * gain, np.float32), gain
