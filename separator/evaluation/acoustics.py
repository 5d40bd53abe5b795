"""Impulse responses of a box-shaped room.

Early reflections are image sources (Allen and Berkley, 1979). After them comes a tail of noise that has the
energy of the images it stands for, the coherence of a diffuse field, and a quicker decay in the treble.
"""

from itertools import product

import numpy as np

SPEED_OF_SOUND = 343.0  # metres a second
_EARLY = 0.04  # seconds of image sources after the longest direct path
_HALF_TAPS = 16  # of the fractional delay
_TREBLE = 3000  # hertz, around which the tail's decay quickens
_COHERENCE_BANDS = 64


def _images(size: np.ndarray, source: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Positions of the mirrored sources, and how often each was reflected."""
    cells = np.array(list(product(*(range(-n, n + 1) for n in (reach // size + 1).astype(int)))))
    return cells * size + np.where(cells % 2, size - source, source), np.abs(cells).sum(axis=1)


def _diffuse_noise(
    mics: np.ndarray, sources: int, taps: int, rate: int, rng: np.random.Generator
) -> np.ndarray:
    """Spectra (sources, mics, bins) of white noise whose coherence between mics is sinc(2 f d / c)."""
    spectra = np.fft.rfft(rng.normal(size=(sources, len(mics), taps)))
    gaps = np.linalg.norm(mics[:, None] - mics, axis=2)
    edges = np.unique(np.geomspace(1, spectra.shape[2] + 1, _COHERENCE_BANDS).astype(int) - 1)
    for low, high in zip(edges, (*edges[1:], spectra.shape[2]), strict=True):
        values, vectors = np.linalg.eigh(np.sinc((low + high) * rate / taps * gaps / SPEED_OF_SOUND))
        spectra[..., low:high] = (vectors * np.sqrt(np.abs(values))) @ vectors.T @ spectra[..., low:high]
    return spectra


def room_responses(
    size: np.ndarray, sources: np.ndarray, mics: np.ndarray, rt60: float, rate: int, rng: np.random.Generator
) -> np.ndarray:
    """Responses (sources, mics, taps) of omnidirectional mics; the direct sound has gain 1 at one metre.

    ``size`` (3,), ``sources`` (sources, 3) and ``mics`` (mics, 3) are in metres. ``rt60`` is the time in
    seconds that the sound takes to fall by 60 dB; 0 leaves only the direct sound.
    """
    volume, surface = size.prod(), 2 * size @ np.roll(size, 1)
    reflection = np.exp(-0.0805 * volume / surface / rt60) if rt60 else 0.0  # Eyring's formula
    handover = np.linalg.norm(sources[:, None] - mics, axis=2).max() / SPEED_OF_SOUND + _EARLY
    taps = -(-(round((handover + rt60) * rate) + 2 * _HALF_TAPS + 2) // 512) * 512
    responses = np.zeros((len(sources), len(mics), taps))
    for source, heard in zip(sources, responses, strict=True):
        positions, bounces = _images(size, source, handover * SPEED_OF_SOUND)
        for mic, response in zip(mics, heard, strict=True):
            distance = np.linalg.norm(positions - mic, axis=1)
            early = distance < handover * SPEED_OF_SOUND
            delay = distance[early, None] / SPEED_OF_SOUND * rate + _HALF_TAPS
            places = delay.astype(int) + np.arange(1 - _HALF_TAPS, _HALF_TAPS + 1)
            pulses = np.sinc(places - delay) * np.cos(np.pi * (places - delay) / (2 * _HALF_TAPS)) ** 2
            gains = reflection ** bounces[early] / distance[early]
            response += np.bincount(places.ravel(), (gains[:, None] * pulses).ravel(), taps)
    if rt60:
        time = (np.arange(taps) - _HALF_TAPS) / rate
        spectra = _diffuse_noise(mics, len(sources), taps, rate, rng)
        bass = np.fft.irfft(spectra / (1 + (np.fft.rfftfreq(taps, 1 / rate) / _TREBLE) ** 2))
        decay = 10 ** (-3 * time / rt60)
        tail = (bass + (np.fft.irfft(spectra) - bass) * np.sqrt(decay)) * decay * (time >= handover)
        responses += np.sqrt(4 * np.pi * SPEED_OF_SOUND / volume / rate) * tail
    return responses
