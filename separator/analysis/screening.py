"""Finding the channels that add nothing: dead inputs, safety copies and mixdowns.

A channel that is left out gets no stem, so each test leans towards keeping it.
"""

from functools import cache
from itertools import combinations

import numpy as np

from separator.analysis.redundancy import STEP_16_BIT, find_mixes
from separator.audio.excerpt import Excerpt
from separator.diagnostics import ChannelStatus
from separator.dsp.bands import band_edges
from separator.dsp.stft import Framing, power, window_near
from separator.stats import Covariance, covariance, least_squares_among
from separator.stats.moments import reciprocal

_SAMPLES = 2**17  # of each channel, for the covariance
_WINDOW_SECONDS = 0.044
_HISS = 3e-3  # of the loudest channel's power: steady sound above this is a signal
_HISS_AMONG_STEADY = 1e-6  # the same, where the loud channels are steady too
_RISE, _RISEN_FRAMES = 7.0, 3  # over a band's median power; steady noise seldom passes 5
_COHERENT, _COMPARED_SECONDS = 0.1, 8
_HIGHEST_HUM_HZ = 400
_ALIKE = 3e-3  # the most that a copy leaves unexplained ...
_SAME = 1e-7  # ... and, below this, what it leaves need not be examined
_DISTORTION = 1e-5  # of a frame's power: what an input stage may add
_CLIPPING = 0.98  # of a channel's peak


def _spectra(excerpt: Excerpt, signal: np.ndarray) -> np.ndarray:
    """(frames, bins) of one signal that runs along the excerpt."""
    window = window_near(_WINDOW_SECONDS * excerpt.rate, limit=len(signal) / 8)
    return excerpt.with_audio(signal[None] - signal.mean()).spectra(Framing(window, window // 2))[:, 0]


def _band_powers(spectra: np.ndarray) -> np.ndarray:
    edges = band_edges(spectra.shape[1], narrowest=12, growth=0.3)
    return np.add.reduceat(np.square(np.abs(spectra), dtype=float), edges[:-1], axis=1)


def _is_steady(spectra: np.ndarray, ignored: np.ndarray | float = 0.0) -> bool:
    """Whether no band rises above its usual level, and the power ``ignored``, for longer than a pop."""
    powers = _band_powers(spectra)
    return bool((powers > _RISE * np.median(powers, axis=0) + ignored).any(axis=1).sum() <= _RISEN_FRAMES)


def _shares_sound(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two spectra cohere across some band. Hum, which all inputs share, fills too few bins."""
    cross = np.abs(np.mean(first * second.conj(), axis=0), dtype=float) ** 2
    powers = np.prod([np.mean(power(x), axis=0, dtype=float) for x in (first, second)], axis=0)
    edges = band_edges(len(cross), narrowest=48, growth=0.3)
    bands = np.split(cross * reciprocal(powers), edges[1:-1])
    return any(np.quantile(band, 0.25) > _COHERENT + 2 / len(first) for band in bands)


def _is_hiss(excerpt: Excerpt, channel: int, variances: np.ndarray, swings: np.ndarray) -> bool:
    """Whether a channel holds only faint, steady noise and hum."""
    share = variances[channel] * reciprocal(variances.max())
    if share > _HISS or swings[channel] > np.sqrt(_HISS) * swings.max():
        return False
    own = _spectra(excerpt, excerpt.audio[channel])
    level = np.mean(power(own), axis=0, dtype=float)
    tone = level.max() > level.sum() / 4 and level.argmax() / len(level) * excerpt.rate / 2 > _HIGHEST_HUM_HZ
    if tone or not _is_steady(own):
        return False
    louder = np.flatnonzero(variances * _HISS >= variances[channel])
    return share < _HISS_AMONG_STEADY or not all(
        _is_steady(_spectra(excerpt, excerpt.audio[c])) for c in louder
    )


def _hearing(excerpt: Excerpt, hissing: list[int], live: list[int]) -> set[int]:
    """The hissing channels that are noisy microphones after all, since they share a sound with a live one."""
    start = Excerpt(excerpt.audio[:, : _COMPARED_SECONDS * excerpt.rate], excerpt.rate)
    heard = cache(lambda channel: _spectra(start, start.audio[channel]))
    return {c for c in hissing if any(_shares_sound(heard(c), heard(other)) for other in live)}


def _unclipped(audio: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """The samples at which no channel is at its peak, other than channels that are hardly anywhere else."""
    top = np.abs(audio) > _CLIPPING * peaks[:, None]
    rest = np.sum(np.square(audio, dtype=float), axis=1, where=~top)
    kept = ~top[rest > 0.5 * peaks.astype(float) ** 2 * np.sqrt(top.sum(axis=1))].any(axis=0)
    return kept if kept.mean() > 0.02 else np.ones_like(kept)


def _is_copy(excerpt: Excerpt, summary: Covariance, pair: tuple[int, int], peaks: np.ndarray) -> bool:
    """Whether two channels differ only by a filter, clipping and steady noise, and not by a source."""
    unexplained = least_squares_among(summary, pair[:1], pair[1]).unexplained
    if not _SAME < unexplained < _ALIKE:
        return unexplained <= _SAME
    audio = excerpt.audio[list(pair)]
    first, second = (_spectra(excerpt, x) for x in audio * _unclipped(audio, peaks[list(pair)]))
    response = np.sum(second * first.conj(), axis=0) * reciprocal(np.sum(power(first), axis=0))
    distortion = _DISTORTION * _band_powers(second).sum(axis=1, keepdims=True)
    return _is_steady((second - response * first)[:, 2:], distortion)  # inputs differ most below 40 Hz


def _better(excerpt: Excerpt, summary: Covariance, pair: tuple[int, int], peaks: np.ndarray) -> int:
    """Of two copies: the one that clips less, else the louder, else the one with more than 16 bits."""
    both = list(pair)
    crests = peaks[both] / summary.deviation[both]
    if crests.max() > 1.02 * crests.min():
        return pair[crests.argmax()]
    if peaks[both].max() > 1.02 * peaks[both].min():
        return pair[peaks[both].argmax()]
    coarse = [not np.any(excerpt.audio[channel, ::97] / STEP_16_BIT % 1) for channel in pair]
    return pair[coarse[0] and not coarse[1]]


def screen(excerpt: Excerpt) -> tuple[ChannelStatus, ...]:
    """Whether each channel is live, dead, a copy of another or a mix of others."""
    highs, lows = excerpt.audio.max(axis=1), excerpt.audio.min(axis=1)
    peaks = np.maximum(highs, -lows)
    thinned = np.ascontiguousarray(excerpt.audio[:, :: excerpt.audio.shape[1] // _SAMPLES | 1])
    variances = covariance(thinned).matrix.diagonal()
    summary = covariance(thinned[:, _unclipped(thinned, peaks)])

    swings = highs - lows
    silent = swings <= min(4 * STEP_16_BIT, 1e-3 * swings.max())
    hissing = [
        c for c in range(excerpt.channels) if not silent[c] and _is_hiss(excerpt, c, variances, swings)
    ]
    found = dict.fromkeys([*np.flatnonzero(silent).tolist(), *hissing], ChannelStatus("dead"))
    varying = np.flatnonzero(summary.deviation).tolist()
    for pair in combinations(varying, 2):
        if found.keys().isdisjoint(pair) and _is_copy(excerpt, summary, pair, peaks):
            kept = _better(excerpt, summary, pair, peaks)
            copies = [c for c in found if found[c].of == (sum(pair) - kept,)]
            found |= dict.fromkeys([sum(pair) - kept, *copies], ChannelStatus("copy", (kept,)))

    mixes = find_mixes(excerpt, summary, [c for c in varying if c not in found], hissing)
    found |= {channel: ChannelStatus("mix", parts) for channel, parts in mixes.items()}
    for channel in _hearing(excerpt, hissing, [c for c in varying if c not in found]):
        del found[channel]
    return tuple(found.get(channel, ChannelStatus("live")) for channel in range(excerpt.channels))
