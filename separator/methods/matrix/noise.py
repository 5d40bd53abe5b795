"""Each microphone's own noise, band by band.

A band's quiet floor F is fitted as A diag(d) A' + diag(noise), with both parts non-negative: hiss that came
in with a source belongs to that source, and stays. The two parts cannot always be told apart, so the fit is
made twice, with a small penalty on each part in turn. The noise is carried from band to band within the
bounds that this gives.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separator.dsp.bands import band_edges
from separator.dsp.stft import power
from separator.methods.matrix.tiles import floor_samples, quiet_floor
from separator.methods.repair.hum import QUIET, steady_tones
from separator.stats.moments import reciprocal

_DEPTH = 1e-12  # of a channel's power: the least noise that is assumed
_NARROWEST, _GROWTH = 2, 0.25  # bands of about a third of an octave
_MODEL_ERROR = 0.03  # the floor's error besides sampling, since real sources are never quite uncorrelated
_CLEAR = 0.3  # the part of a floor that must be the microphone's before the band counts as evidence
_EVIDENT = 0.15  # the share of the bands, or of the spectrum, that must give such evidence
_APART = 0.02  # the share of a source that other channels may hear, if one is to count as its own track
_RUN, _STEEPEST = 4, 30.0  # noise changes by no more than this factor within so many bands
_KNOWN = 0.7  # the ratio of the bounds from which a band's noise counts as known
_KNEE = 2.0  # bins below which coloured noise is taken to level off
_BROWN = -2  # the steepest slope that noise is given, as an exponent of frequency
_FLAT_PRIOR = 0.05  # square octaves of evidence for a flat slope, so that one band gives none
HUM_BINS = 100  # about 1 kHz
_OUT_OF_PHASE = 0.25  # the mean sine of the phase between two channels; a mixed source gives 0
_LOUD_HUM = 5e-4  # of a channel's power; fainter hum may be the sources' own
_UNLIKE = 0.7  # the spread over bands of the log of sound over floor, from which they differ in colour
_EVERY = 4  # frames, of which one is enough for a mean spectrum
_STEPS = 200  # of the projected gradient, which then is far within the floor's sampling error


def _non_negative(gram: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Minimise t' gram t / 2 - target' t over t >= 0, by Nesterov's projected gradient; batched."""
    rate = 1 / gram.sum(axis=-1)
    best = ahead = np.zeros_like(target)
    for step in range(_STEPS):
        slope = np.matvec(gram, ahead) - target
        previous, best = best, np.maximum(ahead - rate * slope, 0)
        ahead = best + step / (step + 3) * (best - previous)
    return best


def coherence(floor: np.ndarray) -> np.ndarray:
    """For each band, the mean squared correlation between two channels' floors."""
    channels = floor.shape[1]
    scale = np.einsum("bmm->bm", floor) + np.finfo(np.float32).tiny
    squares = floor**2 / scale[:, :, None] / scale[:, None] * (1 - np.eye(channels))
    return squares.sum(axis=(1, 2)) / max(channels * (channels - 1), 1)


def is_incoherent(floor: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """For each band, whether the channels' floors have no more in common than chance gives them."""
    return coherence(floor) <= 3 / samples + _MODEL_ERROR**2


def _own_tracks(mixing: np.ndarray) -> np.ndarray:
    """The channels with a source that hardly any other channel hears. Their noise could be that source's."""
    shares = mixing**2 * reciprocal(np.sum(mixing**2, axis=1, keepdims=True))
    return (shares > (1 - _APART) * shares.sum(axis=0)).any(axis=1)


def _only_hiss(spectra: np.ndarray, floor: np.ndarray, mixing: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The bands whose floor is the microphones' alone, since it is incoherent.

    Equal floors of sources under an orthogonal matrix are incoherent too. Then the floor counts as hiss only
    if it is widespread, and its spectrum is unlike that of the sound.
    """
    samples = floor_samples(len(spectra), edges)
    incoherent = is_incoherent(floor, samples)
    if len(mixing) > mixing.shape[1] or not incoherent.any():
        return incoherent
    unmixing = np.linalg.inv(mixing)
    sound = np.add.reduceat(np.mean(power(spectra[::_EVERY]), axis=(0, 1), dtype=float), edges[:-1])
    unlike = np.log1p(sound / np.diff(edges) / np.einsum("bmm->b", floor) * len(mixing)).std() > _UNLIKE
    telling = incoherent & ~is_incoherent(unmixing @ floor @ unmixing.T, samples / 2)
    widespread = incoherent.mean() > _EVIDENT and np.diff(edges) @ incoherent > edges[-1] / 2
    return incoherent & (np.diff(edges) @ telling > _EVIDENT * edges[-1] or (unlike and widespread))


def _lasting(levels: np.ndarray) -> np.ndarray:
    """(bands, channels) without the peaks that no run of bands bears out: they are sources playing as one."""
    run = min(_RUN, len(levels))
    lowest = np.pad(sliding_window_view(levels, run, axis=0).min(axis=2), ((run - 1, run - 1), (0, 0)))
    return np.minimum(levels, _STEEPEST * sliding_window_view(lowest, run, axis=0).max(axis=2))


def _carried(low: np.ndarray, high: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Levels between the bounds, from the top band down, following the slope of the well-known bands."""
    high = np.maximum(low, high)
    known = low > _KNOWN * high
    octaves, levels = np.log2(centres + _KNEE)[:, None], np.log2(high)
    offsets = known * (octaves - (known * octaves).sum(axis=0) * reciprocal(known.sum(axis=0)))
    slopes = np.clip((offsets * levels).sum(axis=0) / ((offsets**2).sum(axis=0) + _FLAT_PRIOR), _BROWN, 0)
    carried, level = np.empty_like(high), high.min(axis=0)
    for band in reversed(range(len(high))):
        carried[band] = level = np.clip(level, low[band], high[band])
        level = level * 2 ** (slopes * (octaves[max(band - 1, 0)] - octaves[band]))
    return carried


def stray_tones(spectra: np.ndarray) -> np.ndarray:
    """(channels, bins): loud, constant tones that reach the channels out of phase, as no mixed source can."""
    frames, channels, bins = spectra.shape
    hum = np.zeros((channels, bins))
    low = spectra[:, :, :HUM_BINS]
    phases = np.ascontiguousarray((low * (1 / (np.abs(low) + np.finfo(np.float32).tiny))).T)
    out_of_phase = (
        np.abs((phases @ phases.conj().transpose(0, 2, 1)).imag).max(axis=(1, 2)) > _OUT_OF_PHASE * frames
    )
    if not out_of_phase.any():
        return hum
    low = low.astype(complex)
    level, constant = power(low), np.median(steady_tones(low), axis=0) > 0
    near_a_tone = np.convolve(constant & out_of_phase, np.ones(3), "same").clip(max=1)
    hum[:, :HUM_BINS] = np.quantile(level, QUIET, axis=0) * near_a_tone
    share = hum.sum(axis=1) * reciprocal(np.mean(power(spectra[::_EVERY]), axis=0, dtype=float).sum(axis=1))
    return hum * (np.median(share) > _LOUD_HUM)


def sensor_noise(spectra: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """Estimate the noise that each channel added to a matrix mix.

    The floor is found as in minimum statistics (Martin, 2001), but as a covariance between the channels.

    Parameters
    ----------
    spectra : complex ndarray (frames, channels, bins)
    mixing : ndarray (channels, sources)
        For sources of unit variance.

    Returns
    -------
    ndarray (channels, bins)
        The noise's power.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> source, *hiss = rng.normal(size=(4, 400, 1, 128, 2)) @ [1, 1j] / np.sqrt(2)
    >>> mixing = np.array([[1.0], [0.5], [-1.0]])
    >>> spectra = mixing * source * rng.random((400, 1, 1)) + np.hstack(hiss) * [[0.1], [0.2], [0.3]]
    >>> np.sqrt(sensor_noise(spectra, mixing).mean(axis=1)).round(1).tolist()
    [0.1, 0.2, 0.3]
    """
    frames, channels, bins = spectra.shape
    edges = band_edges(bins, _NARROWEST, _GROWTH)
    centres, samples = (edges[:-1] + edges[1:] - 1) / 2, floor_samples(frames, edges)
    levels = np.sum(mixing**2, axis=1)
    least = _DEPTH * np.where(levels > 0, levels, levels.max())
    floor = quiet_floor(spectra, edges) + np.diag(least)

    # In the floor's own metric, each part is a fraction of the most that its direction could hold.
    directions = np.hstack([np.eye(channels), mixing])
    whitened = np.linalg.solve(np.linalg.cholesky(floor), directions[None])
    most = 1 / np.sum(whitened**2, axis=1)
    gram = (whitened.transpose(0, 2, 1) @ whitened) ** 2 * most[:, :, None] * most[:, None]
    penalty = (_MODEL_ERROR + 2 / np.sqrt(samples))[:, None]
    is_mic = np.arange(directions.shape[1]) < channels
    low, high = _non_negative(gram, 1 - penalty * np.array([[is_mic], [~is_mic]]))[..., :channels]
    hiss = _only_hiss(spectra, floor, mixing, edges)
    low[hiss] = high[hiss]
    low[:, _own_tracks(mixing)] = 0

    clear = low > _CLEAR
    noise = np.zeros((len(floor), channels))
    if max(clear.mean(axis=0).max(), (np.diff(edges) @ clear).max() / bins) >= _EVIDENT:
        low, high = _lasting(low * most[:, :channels]), np.maximum(high, penalty) * most[:, :channels]
        noise = _carried(low, high, centres)
    noise = np.maximum(noise * ~_own_tracks(mixing), least)
    smooth = np.exp([np.interp(np.arange(bins), centres, np.log(channel)) for channel in noise.T])
    return np.maximum(smooth, stray_tones(spectra))
