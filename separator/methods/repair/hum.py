"""Mains hum: harmonics of 50 or 60 Hz that never stop, hold their level, and keep in step with each other.

Tones are found from a low quantile of each bin's power, after Brandt and Bitzer (2014). The model is a sum of
harmonics on one wandering phase. Amplitudes and phase are fitted in turn by weighted least squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.stft import Framing, power, window_near
from separator.dsp.threads import thread_map
from separator.model.dehum import REACH, Dehum, around
from separator.stats.moments import reciprocal
from separator.stats.whitening import standardiser

_MAINS = (50, 60)
_DETUNED = 0.4  # Hz that a grid may be off; the nearest notes of the scale are 1 Hz or more away
_SEARCHED = np.arange(-1.5, 1.5, 0.002)  # Hz around the nominal frequency: wide enough to find those notes
_WINDOW_SECONDS = 0.26  # harmonics are then 13 bins apart, and their patterns do not overlap
_HARMONICS = 30
_FEWEST_FRAMES, _SAMPLED_FRAMES, _MOST_FRAMES = 8, 16, 256
QUIET = 0.25  # the quantile of a bin's power over time that a tone must hold up
_PROMINENT = 4.0  # a tone's power over that of the bins beside it, outside the window's main lobe
_ROUNDS = 3
_SIGNIFICANT = 50.0  # a harmonic's Fisher information over all frames: seven standard errors
_CERTAIN = 50.0  # the information of a frame in which the hum's level is measured, to about 10%
_MEASURED = 0.1  # the least share of such frames
_STEADY = 0.15  # how far that level strays in a typical one of them
_LOWEST = 0.4  # a harmonic of hum falls below this part of its usual level ...
_SELDOM = 0.1  # ... in no more than this share of those frames
_ONE_SOURCE = 0.995  # a tone with this much of its power in one output of a matrix is that source's own


def steady_tones(spectra: np.ndarray) -> np.ndarray:
    """Find the tones that stand out even in the quiet frames.

    Parameters
    ----------
    spectra : complex ndarray (frames, channels, bins)

    Returns
    -------
    ndarray (channels, bins)
        The power in quiet frames of each bin that holds a tone, and 0 elsewhere.

    Examples
    --------
    >>> spectra = np.ones((20, 1, 16), complex)
    >>> spectra[:, 0, 5], spectra[:4, 0, 11] = 10, 100
    >>> np.flatnonzero(steady_tones(spectra)).tolist()
    [5]
    """
    quiet = np.quantile(power(spectra), QUIET, axis=0)
    padded = np.pad(quiet, [(0, 0), (2, 2)], "edge")
    return quiet * (quiet > _PROMINENT * np.maximum(padded[:, :-4], padded[:, 4:]))


def _framing(rate: int) -> Framing:
    window = window_near(_WINDOW_SECONDS * rate)
    return Framing(window, window // 2)


def _bins(rate: int) -> int:
    """How many bins hum can reach."""
    return (_HARMONICS + 1) * max(_MAINS) * _framing(rate).window // rate + REACH


def _places(hertz: float, rate: int) -> np.ndarray:
    """Where the harmonics lie, in fractions of a bin."""
    window = _framing(rate).window
    count = min(_HARMONICS, int((window / 2 - REACH - 1) * rate / window / (max(_MAINS) + _DETUNED)))
    return hertz * np.arange(1, count + 1) * window / rate


def _spread(values: np.ndarray, count: int) -> np.ndarray:
    """At most ``count`` of the values, evenly spaced."""
    return values[:: -(-len(values) // count)]


def _harmonics_heard(tones: np.ndarray, hertz: float, rate: int) -> np.ndarray:
    """Whether each harmonic is among the `steady_tones` of one channel, or of several outputs of a matrix."""
    heard = (tones[:, _places(hertz, rate).round().astype(int)] > 0).sum(axis=0)
    return heard > (len(tones) > 1) * max(len(tones) / 3, 1)


def _likely_mains(tones: np.ndarray, rate: int) -> int | None:
    """The mains frequency with the most harmonics among the tones, if it has two or its fundamental."""
    heard = {mains: _harmonics_heard(tones, mains, rate) for mains in _MAINS}
    evidence = {mains: found.sum() + found[:1].sum() for mains, found in heard.items()}
    best = max(evidence, key=evidence.__getitem__)
    return best if evidence[best] >= 2 else None


def _frequency(outputs: np.ndarray, mains: int, heard: np.ndarray, rate: int) -> float:
    """The exact frequency, from the phase by which the ``heard`` harmonics advance in a hop."""
    tones = outputs[:, :, _places(mains, rate)[heard].round().astype(int)]
    turns = tones[1:] * tones[:-1].conj()
    advance = np.sum(turns * reciprocal(np.abs(turns)), axis=(0, 1))
    cycles = np.outer(mains + _SEARCHED, 1 + np.flatnonzero(heard)) * _framing(rate).hop / rate
    return float(mains + _SEARCHED[(np.exp(-2j * np.pi * cycles) @ advance).real.argmax()])


def _shapes(places: np.ndarray) -> np.ndarray:
    """The bins around a steady sinusoid under a Hann window, at unit norm: (harmonics, 1, 2 REACH + 1)."""
    offsets = (places - places.round())[:, None, None] - np.arange(-REACH, REACH + 1)
    lobe = np.sinc(offsets) + (np.sinc(offsets - 1) + np.sinc(offsets + 1)) / 2
    return lobe * np.exp(1j * np.pi * offsets) / np.linalg.norm(lobe, axis=2, keepdims=True)


def _gains(stage: Dehum, outputs: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Dehum.gains` for every frame, with silence before the first."""
    return stage.gains(np.pad(outputs, [(stage.memory, 0), (0, 0), (0, 0), (0, 0)]), patterns)


def _ever_absent(stage: Dehum, outputs: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Whether each harmonic, measured by itself, is plainly missing at times. Then it is a note's partial."""
    gains, information = replace(stage, orders=(), memory=0, variance=1.0).gains(outputs, patterns)
    certain = information > _CERTAIN
    return np.sum(certain & (np.abs(gains) < _LOWEST), axis=0) > _SELDOM * certain.sum(axis=0)


def _patterns(stage: Dehum, outputs: np.ndarray, shapes: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """Each harmonic's pattern in the unmixed bins `around` it; zero for one that is not significant."""
    amplitudes = np.sum(outputs * shapes.conj(), axis=3, keepdims=True)
    rest = np.sum(power(outputs - amplitudes * shapes)[:, heard], axis=(2, 3))
    clearest = np.log(rest + np.finfo(float).tiny).sum(axis=1).argmin()
    patterns = amplitudes[clearest] * shapes * heard[:, None, None]
    for _ in range(_ROUNDS):
        gains, _ = _gains(stage, outputs, patterns)
        weights = stage.precision(outputs - gains[..., None, None] * patterns)
        hum = (gains * reciprocal(np.median(np.abs(gains), axis=0)))[..., None, None] * shapes
        score, information = (np.sum(weights * hum.conj() * x, axis=(0, 3)) for x in (outputs, hum))
        fitted = score * reciprocal(information.real)
        significant = np.sum(power(fitted) * information.real, axis=1) > _SIGNIFICANT
        patterns = (fitted * significant[:, None])[..., None] * shapes
        patterns[_ever_absent(stage, outputs, patterns)] = 0
    if stage.apart:
        # If the loudest tones proved to be a note's, the rest are partials that several notes have in common.
        patterns *= power(patterns).sum() > np.quantile(power(amplitudes[:, heard]), QUIET, axis=0).sum() / 2
    else:
        powers = np.sum(power(patterns), axis=2)
        patterns[powers.max(axis=1) > _ONE_SOURCE * powers.sum(axis=1)] = 0
    return patterns


def _holds_its_level(stage: Dehum, outputs: np.ndarray, patterns: np.ndarray) -> bool:
    """Whether the tones are there at one level wherever they can be measured, as no played note is."""
    gains, information = _gains(stage, outputs, patterns)
    certain = information.sum(axis=1) > _CERTAIN
    if certain.mean() < _MEASURED:
        return False
    levels = np.average(np.abs(gains[certain]), axis=1, weights=information[certain])
    return bool(np.median(np.abs(levels - 1)) < _STEADY)


def _sampled_tones(excerpt: Excerpt, unmixing: np.ndarray) -> np.ndarray:
    """The `steady_tones` of a few evenly spaced frames: enough to pass over most takes cheaply."""
    framing = _framing(excerpt.rate)
    starts = excerpt.frame_starts(framing)
    starts = starts[excerpt.audio[:, starts + framing.hop].any(axis=0)]
    if len(starts) < _FEWEST_FRAMES:
        return np.zeros((len(unmixing), framing.bins))
    frames = (excerpt.audio[:, at : at + framing.window] for at in _spread(starts, _SAMPLED_FRAMES))
    spectra = thread_map(lambda x: framing.analyse(x)[0, :, : _bins(excerpt.rate)].copy(), frames)
    return steady_tones(unmixing @ np.array(spectra))


@dataclass(frozen=True, eq=False)
class _Candidate:
    """Channels that hold tones at the frequency of the mains."""

    channels: list[int]
    hertz: float
    heard: np.ndarray  # (harmonics,): which of them stand out
    outputs: np.ndarray  # (frames, outputs, bins): some frames, unmixed


def _candidate(excerpt: Excerpt, unmixing: np.ndarray, channels: list[int]) -> _Candidate | None:
    rate = excerpt.rate
    spectra = excerpt.select(channels).spectra(_framing(rate), bins=_bins(rate))
    outputs = unmixing[np.ix_(channels, channels)] @ spectra[spectra.any(axis=(1, 2))]
    if len(outputs) < _FEWEST_FRAMES or not (mains := _likely_mains(tones := steady_tones(outputs), rate)):
        return None
    heard = _harmonics_heard(tones, mains, rate)
    hertz = _frequency(outputs, mains, heard, rate)
    if abs(hertz - mains) > _DETUNED:
        return None
    return _Candidate(channels, hertz, heard, outputs[:_MOST_FRAMES])


def find_hum(
    x: np.ndarray, rate: int, unmixing: np.ndarray | None = None, *, joins: Sequence[int] = ()
) -> Dehum | None:
    """Fit the stage that cancels mains hum.

    Parameters
    ----------
    x : ndarray (channels, samples)
    rate : sample rate in Hz
    unmixing : ndarray (channels, channels), optional
        For a matrix mix: rows that give the sources at unit variance, and then rows that hold none. Without
        it, each channel is a microphone that hums or not by itself.
    joins : the samples at which another passage starts, if ``x`` is several laid end to end

    Returns
    -------
    Dehum or None
        None if there is no hum. The stage's ``period`` is that of the mains, in samples.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(2, 40_000))
    >>> x[1] += np.sin(2 * np.pi * 60.1 * np.arange(40_000) / 8000)
    >>> stage = find_hum(x, 8000)
    >>> round(8000 / stage.period, 1), stage.orders, hum_power(stage).round(1).tolist()
    (60.1, (1,), [0.0, 0.5])
    """
    excerpt, framing, apart = Excerpt(x, rate, tuple(joins)), _framing(rate), unmixing is None
    groups = [[channel] for channel in range(excerpt.channels)] if apart else [[*range(excerpt.channels)]]
    unmixing = standardiser(excerpt.audio) if unmixing is None else unmixing
    tones = _sampled_tones(excerpt, unmixing)
    likely = [group for group in groups if _likely_mains(tones[group], rate)]
    found = thread_map(lambda group: _candidate(excerpt, unmixing, group), likely)
    if not (candidates := [*filter(None, found)]):
        return None
    hertz = max(candidates, key=lambda candidate: candidate.heard.sum()).hertz
    places = _places(hertz, rate)
    centres, shapes, orders = places.round().astype(int), _shapes(places), 1 + np.arange(len(places))
    patterns = np.zeros((len(places), excerpt.channels, 2 * REACH + 1), complex)
    stage = Dehum(
        framing.window,
        framing.hop,
        unmixing,
        centres,
        patterns,
        orders=tuple(orders.tolist()),
        period=rate / hertz,
        apart=apart,
    )
    for candidate in candidates:
        if abs(candidate.hertz - hertz) <= _DETUNED:
            outputs, channels = around(candidate.outputs, centres), candidate.channels
            hum = _patterns(stage, outputs, shapes, candidate.heard)
            if _holds_its_level(stage, outputs, hum):
                patterns[:, channels] = np.linalg.solve(unmixing[np.ix_(channels, channels)], hum)
    if not (kept := patterns.any(axis=(1, 2))).any():
        return None
    return replace(stage, centres=centres[kept], patterns=patterns[kept], orders=tuple(orders[kept].tolist()))


def hum_power(stage: Dehum) -> np.ndarray:
    """The variance of the hum in each channel."""
    return np.sum(power(stage.patterns), axis=(0, 2)) / (stage.window / 2)
