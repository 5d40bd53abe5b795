"""Banks of long filters that reach as far ahead as back, and the stems' filters that follow from them.

Taps are float32 (outputs, inputs, taps) with time zero in the middle.
"""

import numpy as np
lazy import soxr

from separator.audio.excerpt import Excerpt
from separator.dsp.convolution import CentredBlocks
from separator.dsp.pairs import mixed, products
from separator.dsp.stft import Framing, hann, power
from separator.dsp.threads import spans, thread_map

_RIDGE = 5e-4  # of a bin's power; it keeps an output that is absent there from being amplified


def response(taps: np.ndarray, size: int) -> np.ndarray:
    """The gain in each bin of an FFT of ``size`` points."""
    return CentredBlocks(size // 2).response(taps, taps.shape[-1] // 2)


def taps_of(gains: np.ndarray, count: int) -> np.ndarray:
    """The middle ``count`` taps of the filters with these gains (..., bins)."""
    return CentredBlocks(gains.shape[-1] - 1).taps(gains, count // 2, count)


def faded(taps: np.ndarray) -> np.ndarray:
    """The outer half of the taps faded out, so that cutting them leaves no ripple."""
    return taps * np.minimum(2 * hann(taps.shape[-1]), 1)


def padded(x: np.ndarray, hop: int) -> np.ndarray:
    """(channels, samples) with silence added up to a whole number of hops."""
    return np.pad(x, ((0, 0), (0, -x.shape[1] % hop)))


def decimated(x: np.ndarray, factor: int) -> np.ndarray:
    """The lowest part of the band of (channels, samples), at a rate ``factor`` times lower."""
    if factor == 1:
        return x
    return np.array(thread_map(lambda channel: soxr.resample(channel, factor, 1), padded(x, factor)))


def convolved(taps: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(inputs, samples) through a bank, at the same length."""
    return CentredBlocks(taps.shape[-1]).convolve(taps, taps.shape[-1] // 2, x)


def project_back(unmixing: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find how each mic hears each output, by least squares in every bin.

    With as many outputs as mics, the result is the inverse of ``unmixing``. With spare mics it also gives
    back what the unmixing left of each source in them.

    Parameters
    ----------
    unmixing : complex64 (outputs, mics, bins)
    x : float32 (mics, samples)

    Returns
    -------
    mixing : complex64 (mics, outputs, bins)
    energy : (outputs, mics), of each output in each mic

    References
    ----------
    N. Murata, S. Ikeda and A. Ziehe, "An approach to blind source separation based on temporal structure of
    speech signals", Neurocomputing 41, 2001.

    Examples
    --------
    >>> x = np.float32([[1], [0.5]]) * np.random.default_rng(0).normal(size=4096).astype("float32")
    >>> mixing, _ = project_back(np.ones((1, 2, 33), "complex64"), x)
    >>> np.abs(mixing).mean(axis=(1, 2), dtype=float).round(2).tolist()
    [0.67, 0.33]
    """
    window = 2 * unmixing.shape[2] - 2
    framing = Framing(window, window // 2)
    spectra = Excerpt(np.pad(x, ((0, 0), (window // 2, window))), rate=1).spectra(framing)

    def solve(bins: slice) -> tuple[np.ndarray, np.ndarray]:
        heard = np.ascontiguousarray(spectra[..., bins])
        outputs = mixed(unmixing[..., bins], heard)
        own, cross = (products(outputs, other).transpose(2, 0, 1) for other in (outputs, heard))
        level = np.einsum("fnn->fn", own.real).copy()
        ridge = _RIDGE * level.sum(axis=1) + np.float32(1e-20)
        own += ridge[:, None, None] * np.eye(len(unmixing), dtype=np.float32)
        mixing = np.linalg.solve(own, cross).conj()
        return mixing.transpose(2, 1, 0), np.einsum("fnm,fn->nm", power(mixing), level, dtype=float)

    parts = thread_map(solve, spans(framing.bins, 4096))
    return np.concatenate([mixing for mixing, _ in parts], axis=2), np.sum(
        [power for _, power in parts], axis=0
    )
