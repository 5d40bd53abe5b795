"""Fitting the stages that take clicks and mains hum out of a matrix mix. A take without them gets neither."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.stft import Framing, power, window_near
from separator.model.declick import BLOCKS, Declick
from separator.model.dehum import REACH, SMOOTHING, Dehum, around, hum_gains
from separator.model.repair import precision
from separator.model.stages import Stage
from separator.model.stream import Stream
from separator.stats import covariance
from separator.stats.moments import reciprocal
from separator.stats.whitening import level_free_whitener

_FAINT_CLICKS = 1e-4  # of a channel's power
_CLICK_SECONDS, _CLICK_FRAMES, _FEWEST_CLICKS = 0.001, 320, 3
_MAINS = (50, 60)
_HUM_SECONDS = 0.26
_HARMONICS = 30
_FAINT_HUM = 1e-4  # of a channel's power
_FEWEST_FRAMES, _FIRST_FRAMES, _MOST_FRAMES = 8, 16, 96
_PROMINENT = 4.0  # a harmonic's least power, over that of the bins beside it
_CERTAIN = 0.05  # the variance of a harmonic's gain in a typical frame
_STEADY = 0.15  # how far the size of that gain strays in a typical frame
_ONE_SOURCE = 0.995  # a tone with this much of its power in one output is that source's own
_ROUNDS = 4
_REMAINS = 0.005  # of the power that was removed: about what is left of the faults


def _completed(mixing: np.ndarray, unmixing: np.ndarray) -> np.ndarray:
    """The unmixing rows, and then rows of like size that no source reaches."""
    spare = np.linalg.svd(mixing)[0][:, len(unmixing) :].T
    return np.vstack([unmixing, spare * np.linalg.norm(unmixing, axis=1).mean()])


def _some_frames(excerpt: Excerpt, framing: Framing, count: int) -> Iterator[np.ndarray]:
    """The (channels, bins) of up to ``count`` evenly spaced frames that are not silent."""
    places = [
        (stretch, frame)
        for stretch in excerpt.stretches()
        for frame in range(framing.count(stretch.shape[1]))
    ]
    for stretch, frame in places[:: -(-len(places) // count) or 1]:
        if (audio := stretch[:, framing.cover(slice(frame, frame + 1))]).any():
            yield framing.analyse(audio)[0]


def _declick_stage(excerpt: Excerpt, mixing: np.ndarray, unmixing: np.ndarray) -> Declick | None:
    """The stage for a take in which it finds clicks to remove."""
    window = window_near(max(_CLICK_SECONDS * excerpt.rate, 4) * BLOCKS)
    stage = Declick(window, window // 2, _completed(mixing, unmixing), len(unmixing))
    spectra = np.array([*_some_frames(excerpt, Framing(window, window), _CLICK_FRAMES)])
    if not len(spectra):
        return None
    removed = np.sum(power(stage.filter(spectra) - spectra), axis=2, dtype=float)
    shares = removed * reciprocal(np.sum(mixing**2, axis=1)) / (len(spectra) * stage.framing.bins)
    return stage if np.sum(shares.any(axis=1)) >= _FEWEST_CLICKS and shares.sum() > _FAINT_CLICKS else None


def _low_spectra(excerpt: Excerpt, framing: Framing, count: int) -> np.ndarray:
    """`_some_frames`, in the bins that hum can reach."""
    bins = (_HARMONICS + 1) * max(_MAINS) * framing.window // excerpt.rate
    return np.array([spectrum[:, :bins].copy() for spectrum in _some_frames(excerpt, framing, count)])


def _harmonics(mains: int, bins: int, framing: Framing, rate: int) -> np.ndarray:
    """Where the harmonics lie, in fractions of a bin."""
    places = mains * np.arange(1, _HARMONICS + 1) * framing.window / rate
    return places[places < bins - REACH - 1]


def _prominent(outputs: np.ndarray, places: np.ndarray) -> int:
    """How many harmonics stand out in the quiet frames of two or more outputs, and of many among many."""
    quiet = np.quantile(power(around(outputs, places.round().astype(int))), 0.25, axis=0)
    peaks = quiet[..., REACH] > _PROMINENT * np.maximum(quiet[..., REACH - 3], quiet[..., REACH + 3])
    return int(np.sum(peaks.sum(axis=1) > max(outputs.shape[1] / 3, 1)))


def _steady_tones(outputs: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each harmonic's pattern in the unmixed bins around it, and whether it is hum."""
    offsets = (places - places.round())[:, None, None] - np.arange(-REACH, REACH + 1)
    hann = np.sinc(offsets) + (np.sinc(offsets - 1) + np.sinc(offsets + 1)) / 2
    shapes = hann * np.exp(1j * np.pi * offsets) / np.linalg.norm(hann, axis=2, keepdims=True)
    tones = np.sum(outputs * shapes.conj(), axis=3, keepdims=True)
    others = np.sum(power(outputs - tones * shapes), axis=(2, 3))
    patterns = tones[others.argmin(axis=0), np.arange(len(places))] * shapes
    for _ in range(_ROUNDS):
        gains, doubt = hum_gains(outputs, patterns)
        size = np.abs(gains) * reciprocal(np.median(np.abs(gains), axis=0))
        weights = precision(outputs - gains[..., None, None] * patterns, SMOOTHING)
        hum = (size * np.exp(1j * np.angle(gains)))[..., None, None] * shapes
        fit, scale = (np.sum(weights * hum.conj() * x, axis=(0, 3))[..., None] for x in (outputs, hum))
        patterns = fit * reciprocal(scale.real) * shapes
    powers = np.sum(power(patterns), axis=2)
    steady = (np.median(doubt, axis=0) < _CERTAIN) & (np.median(np.abs(size - 1), axis=0) < _STEADY)
    return patterns, steady & (powers.max(axis=1) < _ONE_SOURCE * powers.sum(axis=1))


def _dehum_stage(excerpt: Excerpt, mixing: np.ndarray, unmixing: np.ndarray) -> Dehum | None:
    """The stage for a take with two or more steady harmonics of the mains that are loud enough to matter."""
    window = window_near(_HUM_SECONDS * excerpt.rate)
    framing = Framing(window, window // 2)
    spectra = _low_spectra(excerpt, framing, _FIRST_FRAMES)
    if len(spectra) < _FEWEST_FRAMES:
        return None
    candidates = [_harmonics(mains, spectra.shape[2], framing, excerpt.rate) for mains in _MAINS]
    rows = _completed(mixing, unmixing)
    outputs = rows @ spectra
    count, places = max(((_prominent(outputs, p), p) for p in candidates), key=lambda found: found[0])
    if count < 2:
        return None
    centres, spectra = places.round().astype(int), _low_spectra(excerpt, framing, _MOST_FRAMES)
    patterns, is_hum = _steady_tones(rows @ around(spectra, centres), places)
    patterns = np.linalg.solve(rows, patterns[is_hum])
    shares = np.sum(power(patterns), axis=(0, 2)) / framing.bins * reciprocal(np.sum(mixing**2, axis=1))
    if len(patterns) < 2 or np.median(shares) < _FAINT_HUM:
        return None
    return Dehum(framing.window, framing.hop, rows, centres[is_hum], patterns)


def repair_stages(
    excerpt: Excerpt, mixing: np.ndarray, unmixing: np.ndarray, click_power: float, latency: float
) -> tuple[Stage, ...]:
    """The stages that the channels need before they are unmixed, as far as ``latency`` samples allow."""
    needed = (
        _declick_stage(excerpt, mixing, unmixing) if click_power > _FAINT_CLICKS else None,
        _dehum_stage(excerpt, mixing, unmixing),
    )
    stages: tuple[Stage, ...] = ()
    for stage in filter(None, needed):
        if sum(each.latency for each in (*stages, stage)) <= latency:
            stages += (stage,)
    return stages


@dataclass(frozen=True, eq=False)
class Mended:
    """An excerpt after its repairs."""

    excerpt: Excerpt
    remains: np.ndarray  # the covariance that is expected of what is left of the faults
    directions: int  # among the channels, those that hold more than that

    @classmethod
    def of(cls, faulty: Excerpt, stages: Sequence[Stage]) -> "Mended":
        """The ends of each stretch are dropped: there the frames reach past the audio."""
        before, after, reach = [], [], max(stage.latency for stage in stages) // 2
        for stretch in faulty.stretches():
            edge = min(reach, stretch.shape[1] // 8)
            stream = Stream(stages, faulty.channels, range(faulty.channels))
            before.append(stretch[:, edge:-edge])
            after.append(np.hstack([*stream.aligned([stretch])])[:, edge:-edge])
        excerpt = Excerpt(np.ascontiguousarray(after[0]), faulty.rate).followed_by(
            after[1:], faulty.starts[1:]
        )
        remains = _REMAINS * covariance(np.hstack(before) - excerpt.audio).matrix
        white = level_free_whitener(covariance(excerpt.audio))
        return cls(excerpt, remains, max(int(np.sum(np.linalg.eigvalsh(white @ remains @ white.T) < 1)), 1))
