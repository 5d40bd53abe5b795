"""A drum kit playing a rock beat, with a fill every fourth bar."""

import numpy as np

from separator.evaluation.synthesis.song import Song
from separator.evaluation.synthesis.waves import faded, modes, noise_band

_KICKS = ((0, 2, 2.5), (0, 1.5, 2), (0, 2, 3.5))


def _burst(
    low: float, high: float, decay: float, seconds: float, rate: int, rng: np.random.Generator
) -> np.ndarray:
    noise = noise_band(low, high, seconds, rate, rng)
    return noise * np.exp(-decay * np.arange(len(noise)) / rate)


def _skin(pitch: float, decay: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    """A kick or a tom: a tone that drops as the head relaxes, and the beater's click."""
    click = _burst(800, 4000, 180, 5 / decay, rate, rng)
    time = np.arange(len(click)) / rate
    phase = 2 * np.pi * np.cumsum(pitch * (1 + 1.3 * np.exp(-45 * time))) / rate
    return (np.sin(phase) + 0.25 * np.sin(1.59 * phase)) * np.exp(-decay * time) + 0.2 * click


def _snare(pitch: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    ratios = np.array([1, 1.59, 2.14, 2.65])  # the modes of a round membrane
    return modes(pitch * ratios, 0.6 / ratios, 24 * ratios, 0.3, rate) + 0.35 * _burst(
        900, 7000, 20, 0.3, rate, rng
    )


def _cymbal(metal: np.ndarray, decay: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    ring = modes(metal, rng.normal(0, 0.12, len(metal)), np.full(len(metal), decay), 5 / decay, rate)
    return ring + _burst(5500, 15_000, decay, 5 / decay, rate, rng)


def drums(song: Song, rng: np.random.Generator) -> np.ndarray:
    """Kick, snare, hi-hat, toms and a crash."""
    track, rate = np.zeros(song.samples), song.rate
    tuning, metal = rng.uniform(0.9, 1.1), rng.uniform(2500, 12_000, 40)
    for first, _ in song.bars():
        fill = first % 16 == 12
        hits = [(beat, _skin(52 * tuning, 14, rate, rng)) for beat in _KICKS[rng.integers(len(_KICKS))]]
        hits += [(beat, _snare(185 * tuning, rate, rng)) for beat in ((1,) if fill else (1, 3))]
        for eighth in range(6 if fill else 8):
            decay = 12 if eighth == 7 else 55  # the hi-hat opens before the bar line
            hits.append((eighth / 2, (0.07 if eighth % 2 else 0.11) * _cymbal(metal, decay, rate, rng)))
        if fill:
            toms = enumerate((165, 165, 125, 92))
            hits += [(3 + i / 4, 0.7 * _skin(pitch * tuning, 11, rate, rng)) for i, pitch in toms]
        if first and first % 16 == 0:
            hits.append((0, 0.15 * _cymbal(metal / 1.7, 2.8, rate, rng)))
        for beat, sound in hits:
            song.place(
                track, rng.uniform(0.75, 1) * faded(sound, 3e-4, 0.02, rate), song.time(first + beat, rng)
            )
    return track
