"""Finding the channels that add nothing: dead inputs, safety copies and mixdowns.

A channel that is left out gets no stem, so each test leans towards keeping it.
"""

from functools import cache
from itertools import combinations

import numpy as np

from separator.analysis.redundancy import STEP_16_BIT, find_mixes
from separator.analysis.steadiness import FAINT, is_steady
from separator.audio.excerpt import Excerpt
from separator.diagnostics import ChannelStatus
from separator.dsp.bands import band_edges
from separator.dsp.levels import at_safe_level, extremes
from separator.dsp.stft import Framing, power, total_power, window_near
from separator.stats import Covariance, correlation, covariance
from separator.stats.moments import reciprocal

_SAMPLES = 2**17  # of each channel: enough for a covariance to 50 dB
_WINDOW_SECONDS = 0.044  # short enough for a pop, and long enough to part the low notes
_POOLED = 12  # values in a band of one frame, or frames of one bin, whose mean power is steady in noise
_HISS_AMONG_STEADY = 1e-6  # in place of `FAINT`, where the loud channels are steady too, as test signals are
_LOST = 1e-10  # of the widest peak-to-peak range: a channel below this is lost in single precision
_STRAY_LEVELS = 5  # distinct values in a faint channel that holds only a converter's lowest bits
_COHERENT = 0.1  # the squared coherence, besides chance, from which two channels share a sound
_COMPARED_SECONDS = 8  # of the excerpt, for that coherence
_COHERENT_BINS, _BAND_GROWTH = 48, 0.3  # such a band is at least 1 kHz wide, so hum fills little of it
_HIGHEST_HUM_HZ, _TONE = 400, 0.25  # a higher bin with this share of a channel's power is a test tone
_ALIKE = 3e-3  # the most that a copy leaves unexplained ...
_SAME = 1e-7  # ... and, below this, what it leaves need not be examined
_DISTORTION = 1e-5  # of a frame's power: what an input stage may add
_LOWEST_COMPARED = 2  # bins; two inputs' high-pass filters differ below about 40 Hz
_NEAR_PEAK = 0.98  # of a channel's peak: a sample that may be clipped, however softly
_LEAST_UNCLIPPED = 0.02  # of the samples; with fewer left, the channels are square waves and not clipped
_UNEQUAL = 1.02  # the ratio from which two copies' levels differ by more than their noise


def _spectra(excerpt: Excerpt, signal: np.ndarray) -> np.ndarray:
    """(frames, bins) of one signal that runs along the excerpt, at a level that is safe to square."""
    window = window_near(_WINDOW_SECONDS * excerpt.rate, limit=len(signal) / 8)
    centred, _ = at_safe_level(signal[None] - signal.mean(dtype=float).astype(np.float32))
    return excerpt.with_audio(centred).spectra(Framing(window, window // 2))[:, 0]


def _band_powers(spectra: np.ndarray) -> np.ndarray:
    edges = band_edges(spectra.shape[1], _POOLED, _BAND_GROWTH)
    return np.add.reduceat(power(spectra), edges[:-1], axis=1, dtype=float)


def _is_noise(spectra: np.ndarray) -> bool:
    """Whether the power is steady in every band, and in every bin too, which a droning guitar's is not."""
    if not is_steady(_band_powers(spectra)):
        return False
    return bool(is_steady(np.add.reduceat(power(spectra), range(0, len(spectra), _POOLED), dtype=float)))


def _is_silent(signal: np.ndarray, extent: float, widest: float) -> bool:
    """Whether a channel is constant, or holds only stray low bits."""
    if extent <= _LOST * widest:
        return True
    return extent < FAINT * widest and len(np.unique(signal)) <= _STRAY_LEVELS


def _shares_sound(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two spectra cohere across some band. Hum, which all inputs share, fills too few bins."""
    cross = np.abs(np.mean(first * second.conj(), axis=0), dtype=float) ** 2
    powers = np.prod([np.mean(power(x), axis=0, dtype=float) for x in (first, second)], axis=0)
    edges = band_edges(len(cross), _COHERENT_BINS, _BAND_GROWTH)
    bands = np.split(cross * reciprocal(powers), edges[1:-1])
    return any(np.quantile(band, 0.25) > _COHERENT + 2 / len(first) for band in bands)


def _is_hiss(excerpt: Excerpt, channel: int, variances: np.ndarray, extents: np.ndarray) -> bool:
    """Whether a channel holds only faint, steady noise and hum."""
    share = variances[channel] * reciprocal(variances.max())
    if share > FAINT or extents[channel] > np.sqrt(FAINT) * extents.max():
        return False
    own = _spectra(excerpt, excerpt.audio[channel])
    level = np.mean(power(own), axis=0, dtype=float)
    peak_hz = level.argmax() / len(level) * excerpt.rate / 2
    is_test_tone = level.max() > _TONE * level.sum() and peak_hz > _HIGHEST_HUM_HZ
    if is_test_tone or not _is_noise(own):
        return False
    louder = np.flatnonzero(variances * FAINT >= variances[channel])
    return share < _HISS_AMONG_STEADY or not all(
        _is_noise(_spectra(excerpt, excerpt.audio[c])) for c in louder
    )


def _noisy_microphones(excerpt: Excerpt, hissing: list[int], live: list[int]) -> set[int]:
    """The hissing channels that are noisy microphones after all, since they share a sound with a live one."""
    start = Excerpt(excerpt.audio[:, : _COMPARED_SECONDS * excerpt.rate], excerpt.rate)
    heard = cache(lambda channel: _spectra(start, start.audio[channel]))
    return {c for c in hissing if any(_shares_sound(heard(c), heard(other)) for other in live)}


def _unclipped(audio: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """The samples at which no channel is at its peak, other than channels that are hardly anywhere else."""
    top = np.abs(audio) > _NEAR_PEAK * peaks[:, None]
    rest = np.einsum("ct,ct->c", audio, audio * ~top, dtype=float)
    kept = ~top[rest > 0.5 * peaks.astype(float) ** 2 * np.sqrt(top.sum(axis=1))].any(axis=0)
    return kept if kept.mean() > _LEAST_UNCLIPPED else np.ones_like(kept)


def _is_copy(excerpt: Excerpt, pair: tuple[int, int], unexplained: float, peaks: np.ndarray) -> bool:
    """Whether two channels differ only by a filter, clipping and steady noise, and not by a source.

    ``unexplained`` is the share of either's power that no multiple of the other explains.
    """
    if not _SAME < unexplained < _ALIKE:
        return unexplained <= _SAME
    audio = excerpt.audio[list(pair)]
    first, second = (_spectra(excerpt, x) for x in audio * _unclipped(audio, peaks[list(pair)]))
    response = np.sum(second * first.conj(), axis=0) * reciprocal(total_power(first))
    distortion = _DISTORTION * _band_powers(second).sum(axis=1, keepdims=True)
    return bool(is_steady(_band_powers((second - response * first)[:, _LOWEST_COMPARED:]), distortion))


def _better(excerpt: Excerpt, summary: Covariance, pair: tuple[int, int], peaks: np.ndarray) -> int:
    """Of two copies: the one that clips less, else the louder, else the one with more than 16 bits."""
    both = list(pair)
    crests = peaks[both] / summary.deviation[both]
    if crests.max() > _UNEQUAL * crests.min():
        return pair[crests.argmax()]
    if peaks[both].max() > _UNEQUAL * peaks[both].min():
        return pair[peaks[both].argmax()]
    coarse = [not np.any(excerpt.audio[channel] % STEP_16_BIT) for channel in pair]
    return pair[coarse[0] and not coarse[1]]


def screen(excerpt: Excerpt) -> tuple[ChannelStatus, ...]:
    """Whether each channel is live, dead, a copy of another or a mix of others."""
    lows, highs = extremes(excerpt.audio)
    peaks = np.maximum(highs, -lows)
    thinned = np.ascontiguousarray(excerpt.audio[:, :: excerpt.audio.shape[1] // _SAMPLES | 1])
    variances = covariance(thinned).matrix.diagonal()
    summary = covariance(thinned[:, _unclipped(thinned, peaks)])

    extents = highs - lows
    silent = [_is_silent(*channel, extents.max()) for channel in zip(excerpt.audio, extents, strict=True)]
    hissing = [
        c for c in range(excerpt.channels) if not silent[c] and _is_hiss(excerpt, c, variances, extents)
    ]
    found = dict.fromkeys([*np.flatnonzero(silent).tolist(), *hissing], ChannelStatus("dead"))
    varying = np.flatnonzero(summary.deviation).tolist()
    unexplained = 1 - correlation(summary) ** 2
    for pair in combinations(varying, 2):
        if found.keys().isdisjoint(pair) and _is_copy(excerpt, pair, unexplained[pair], peaks):
            kept = _better(excerpt, summary, pair, peaks)
            (dropped,) = set(pair) - {kept}
            copies = [c for c in found if found[c].of == (dropped,)]
            found |= dict.fromkeys([dropped, *copies], ChannelStatus("copy", (kept,)))

    mixes = find_mixes(excerpt, summary, [c for c in varying if c not in found], hissing)
    found |= {channel: ChannelStatus("mix", parts) for channel, parts in mixes.items()}
    for channel in _noisy_microphones(excerpt, hissing, [c for c in varying if c not in found]):
        del found[channel]
    return tuple(found.get(channel, ChannelStatus("live")) for channel in range(excerpt.channels))
