"""Plucked, struck and bowed strings.

A string plucked at the fraction p of its length has partials of strength sin(pi k p) / k at the bridge, and
its stiffness B stretches them to k sqrt(1 + B k^2) times the fundamental.
"""

import numpy as np

from separator.evaluation.synthesis.song import Song
from separator.evaluation.synthesis.waves import buzz, faded, modes, noise_band, resonance

_GUITAR_BODY = ((105, 25, 2.0), (210, 40, 2.5), (420, 110, 1.5), (2400, 1800, 1.2))  # centre, width, gain
_VIOLIN_BODY = ((280, 40, 2.0), (470, 70, 3.0), (1100, 300, 1.5), (2600, 1100, 5.0))
_STRUMS = ((0, 1, 1.5, 2.5, 3, 3.5), (0, 1, 2, 2.5, 3.5), (0, 0.5, 1.5, 2, 3))
_BASS_LINES = (
    ((0, 1.4, 0), (1.5, 0.45, 0), (2, 0.9, 4), (3, 0.8, 2)),  # beat, beats held, degrees over the root
    ((0, 0.9, 0), (1, 0.4, 0), (1.5, 0.9, 4), (2.5, 0.4, 4), (3, 0.8, 0)),
    ((0, 1.8, 0), (2.5, 0.4, 0), (3, 0.4, 4), (3.5, 0.4, 7)),
)


def _body(frequencies: np.ndarray, peaks: tuple[tuple[float, float, float], ...]) -> np.ndarray:
    gain = np.full(len(frequencies), 0.5)
    for centre, width, height in peaks:
        gain += height * np.abs(resonance(frequencies, centre, width)) * width * frequencies / centre**2
    return gain


def _partials(
    fundamental: float, count: int, stiffness: float, point: float
) -> tuple[np.ndarray, np.ndarray]:
    k = np.arange(1, count + 1)
    return fundamental * k * np.sqrt(1 + stiffness * k**2), np.sin(np.pi * k * point) / k


def guitar(song: Song, rng: np.random.Generator) -> np.ndarray:
    """Strummed chords on a steel-string guitar."""
    track, tuning = np.zeros(song.samples), 1 + rng.normal(0, 0.002, 5)
    for first, root in song.bars():
        beats = _STRUMS[rng.integers(len(_STRUMS))]
        for beat, following in zip(beats, (*beats[1:], 4), strict=True):
            upward = beat % 1 > 0
            start, force = song.time(first + beat, rng), rng.uniform(0.7, 1) * (0.6 if upward else 1)
            for order, string in enumerate((4, 3, 2, 1) if upward else range(5)):
                degree = (root + 3) % 7 - 10 + (0, 4, 7, 9, 11)[string]
                pitch = song.frequency(degree) * tuning[string]
                frequencies, strengths = _partials(pitch, 40, 4e-5, rng.uniform(0.12, 0.22))
                strengths *= force * _body(frequencies, _GUITAR_BODY)
                held = (following - beat) * song.beat + 0.03
                sound = modes(frequencies, strengths, 2.2 + frequencies / 450, held, song.rate)
                song.place(track, faded(sound, 0.001, 0.04, song.rate), start + 0.011 * order)
    return track


def bass(song: Song, rng: np.random.Generator) -> np.ndarray:
    """A fingered electric bass."""
    track, tuning = np.zeros(song.samples), 1 + rng.normal(0, 0.002)
    for first, root in song.bars():
        for beat, held, step in _BASS_LINES[rng.integers(len(_BASS_LINES))]:
            pitch = song.frequency((root + 3) % 7 - 17 + step) * tuning
            frequencies, strengths = _partials(pitch, 40, 1e-4, rng.uniform(0.17, 0.24))
            strengths *= rng.uniform(0.7, 1) / (1 + (frequencies / 1100) ** 2)
            sound = modes(frequencies, strengths, 1.5 + frequencies / 130, held * song.beat, song.rate)
            song.place(track, faded(sound, 0.004, 0.04, song.rate), song.time(first + beat, rng))
    return track


def _piano_note(
    pitch: float, seconds: float, force: float, rate: int, rng: np.random.Generator
) -> np.ndarray:
    """Two strings a little apart: one gives the prompt sound, the other the long aftersound."""
    frequencies, strengths = _partials(pitch, 24, 3.5e-4 * pitch / 262, 0.125)
    strengths *= force / (1 + (frequencies / (3200 * force)) ** 2)
    decays = 0.9 + frequencies / 700
    sound = modes(
        np.concatenate([frequencies, frequencies * (1 + rng.uniform(5e-4, 1.5e-3))]),
        np.concatenate([strengths, 0.4 * strengths]),
        np.concatenate([2.5 * decays, 0.5 * decays]),
        seconds,
        rate,
    )
    knock = faded(noise_band(80, 900, 0.03, rate, rng), 0.001, 0.03, rate)
    sound[: len(knock)] += 0.08 * force * knock
    return faded(sound, 0.002, 0.08, rate)


def piano(song: Song, rng: np.random.Generator) -> np.ndarray:
    """A held chord in the left hand, under broken chords in the right."""
    track, tuning = np.zeros(song.samples), 1 + rng.normal(0, 0.002)
    for first, root in song.bars():
        left = [(0.0, 3.8, root - 7), (0.0, 3.8, root - 3)]
        right = [
            (eighth / 2, 1.0, root + int(rng.choice((0, 2, 4, 7, 9))))
            for eighth in range(8)
            if rng.random() < 0.8
        ]
        for beat, held, degree in left + right:
            pitch, force = song.frequency(degree) * tuning, rng.uniform(0.55, 1)
            sound = _piano_note(pitch, held * song.beat, force, song.rate, rng)
            song.place(track, sound, song.time(first + beat, rng))
    return track


def violin(song: Song, rng: np.random.Generator) -> np.ndarray:
    """A bowed tune with vibrato: a sawtooth and the bow's hiss, through the instrument's body."""
    track = np.zeros(song.samples)
    for note in song.melody(rng):
        time = np.arange(round((note.length + 0.05) * song.rate)) / song.rate
        vibrato = 0.008 * np.minimum(time / 0.3, 1) * np.sin(2 * np.pi * rng.uniform(5.4, 6.4) * time)
        pitch = 2 * note.frequency * (1 + rng.normal(0, 0.002) + vibrato)
        bowing = buzz(pitch, 12_000, song.rate) + 0.15 * rng.normal(size=len(time))
        size = 1 << len(time).bit_length()
        frequencies = np.fft.rfftfreq(size, 1 / song.rate)
        gain = _body(frequencies, _VIOLIN_BODY) * frequencies / (frequencies**2 + 300**2)
        sound = np.fft.irfft(np.fft.rfft(bowing, size) * -1j * gain)[: len(time)]
        swell = rng.uniform(0.6, 1) * (0.6 + 0.4 * np.sin(np.pi * time / time[-1]))
        song.place(track, faded(sound * swell, 0.06, 0.1, song.rate), note.start)
    return track
