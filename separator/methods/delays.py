"""Which channels hear one sound, and how long after each other.

Generalised cross-correlation with the phase transform (Knapp and Carter, 1976). Each channel in turn is the
reference, and the cells in which it leads the others in level count most, so that each peak belongs to that
channel's own sound.
"""

import numpy as np

from separator.dsp.stft import power
from separator.dsp.threads import spans, thread_map

_TINY = np.float32(1e-30)
_CELLS = 2**16  # that one thread works on
_QUIET = 0.03  # of a channel's mean power in a bin: cells fainter than this in all channels count little


def arrival_times(spectra: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The clearest delay with which each channel hears each other's sound.

    Parameters
    ----------
    spectra : complex (frames, channels, bins)
        The lowest bins of frames of ``window`` samples.
    window : int

    Returns
    -------
    clarity_db : (channels, channels)
        The peak of the correlation over its median. Chance gives 10 to 15 dB.
    delay : (channels, channels)
        The samples by which the row hears the column's sound after the column does, in steps of two.

    Examples
    --------
    >>> from separator.dsp.stft import Framing
    >>> sound = np.random.default_rng(0).normal(size=8000)
    >>> spectra = Framing(256, 128).analyse(np.array([sound, np.roll(sound, 10)]))
    >>> clarity_db, delay = arrival_times(spectra[..., :128], 256)
    >>> bool(clarity_db[1, 0] > 30), int(delay[1, 0])
    (True, 10)
    """
    heights, lags = correlations(spectra, window)
    return 10 * np.log10(heights.max(axis=0)), lags[heights.argmax(axis=0)]


def correlations(spectra: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The power (lags, channels, channels) over its median that `arrival_times` reads, and those lags."""

    def cross_spectra(bins: slice) -> np.ndarray:
        cells = np.ascontiguousarray(spectra[..., bins].transpose(2, 1, 0))
        level = power(cells)
        phases = cells * (1 / (np.sqrt(level) + _TINY))
        level *= 1 / (level.mean(axis=2, keepdims=True) + _TINY)
        weights = np.square(level / (level.sum(axis=1, keepdims=True) + _QUIET * level.shape[1]))
        return phases @ (weights * phases).conj().mT / np.sqrt(np.vecdot(weights, weights) + 1e-3)[:, None]

    runs = spans(spectra.shape[2], _CELLS // (len(spectra) * spectra.shape[1]))
    cross, lags = np.concatenate(thread_map(cross_spectra, runs)), window // 2

    def heights_of(rows: slice) -> np.ndarray:
        correlation = power(np.fft.ifft(cross[:, rows].transpose(1, 2, 0), lags, norm="ortho"))
        return (correlation + _TINY) / (np.median(correlation, axis=2, keepdims=True) + _TINY)

    heights = np.concatenate(thread_map(heights_of, spans(cross.shape[1], _CELLS // (lags * cross.shape[2]))))
    return heights.transpose(2, 0, 1), 2 * ((np.arange(lags) + lags // 2) % lags - lags // 2)
