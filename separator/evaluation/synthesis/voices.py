"""A source-filter voice (Fant, 1960): a glottal buzz and noise, through moving formants.

The filter is applied to short overlapping frames in the frequency domain.
"""

from dataclasses import replace

import numpy as np

from separator.dsp.threads import spans
from separator.evaluation.synthesis.phonemes import SILENCE, SOUNDS, Segment, sentence
from separator.evaluation.synthesis.song import Song
from separator.evaluation.synthesis.waves import buzz, resonance

_HOP = 0.005  # seconds
_FRAME_HOPS = 8  # a frame is two hops of sound, and room for the formants to ring out
_VOICED_TOP = 9000  # hertz
_WIDTHS = (75, 100, 150)
_UPPER_FORMANTS = np.arange(3500, 40_000, 1000)  # those of a plain tube; they hold up the treble
_SUNG = ("L AA", "L AA", "N AA", "D UW", "M IY", "L OW", "D EY", "S OW", "Y EH")


def _tracks(segments: list[Segment], times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Formants (3, frames, 1) and the other controls (6, frames, 1), moving between the segments' targets."""
    lengths = np.array([segment.seconds for segment in segments])
    ends = np.cumsum(lengths)

    def between(targets: list[tuple[float, ...]], glides: np.ndarray) -> np.ndarray:
        margin = np.minimum(glides, 0.45 * lengths)
        knots = np.column_stack([ends - lengths + margin, ends - margin]).ravel()
        return np.array([np.interp(times, knots, row.repeat(2)) for row in np.array(targets).T])[..., None]

    controls = [(s.voicing, s.breath, s.hiss, *s.hiss_band, s.nasal) for s in segments]
    glides = np.array([segment.glide for segment in segments])
    return between([s.formants for s in segments], glides), between(list(controls), np.minimum(glides, 0.01))


def _utter(
    segments: list[Segment], pitch: np.ndarray, size: float, rate: int, rng: np.random.Generator
) -> np.ndarray:
    """Sound the segments at a pitch given for every sample. ``size`` scales all formants."""
    hop = round(_HOP * rate)
    count, length = len(pitch) // hop + 1, _FRAME_HOPS * hop
    formants, controls = _tracks(segments, (np.arange(count) + 1) * hop / rate)
    frequencies = np.fft.rfftfreq(length, 1 / rate) / size
    low = frequencies[frequencies < _VOICED_TOP]
    upper = resonance(low[:, None], _UPPER_FORMANTS, _UPPER_FORMANTS**2 / 50_000).prod(axis=1)
    glottis = 1j * low / 150 / (1 + 1j * low / 150) ** 2
    sources = np.zeros((2, (count + 1) * hop))
    sources[0, : len(pitch)] = buzz(pitch, _VOICED_TOP * size, rate) * np.sqrt(pitch / 120)
    sources[1] = rng.normal(0, np.sqrt(rate / 16_000), sources.shape[1])
    frames = np.lib.stride_tricks.sliding_window_view(sources, 2 * hop, axis=1)[:, ::hop]
    output = np.zeros((count + _FRAME_HOPS, hop))
    for span in spans(count, 256):
        voicing, breath, hiss, centre, width, nasal = controls[:, span]
        pulses, noise = np.fft.rfft(frames[:, span] * np.hanning(2 * hop + 1)[:-1], length)
        tract = voicing * glottis * pulses[:, : len(low)] + breath * low / (low + 1500) * noise[:, : len(low)]
        for index, (formant, narrowest) in enumerate(zip(formants[:, span], _WIDTHS, strict=True)):
            tract *= resonance(low, formant, narrowest + 200 * nasal * index + 400 * breath)
        spectrum = (
            6 * hiss * noise * np.sqrt(1500 / width) / (1 + ((frequencies - centre) / width) ** 2) ** 1.5
        )
        spectrum[:, : len(low)] += tract * upper
        sound = np.fft.irfft(spectrum, length).reshape(-1, _FRAME_HOPS, hop)
        for part in range(_FRAME_HOPS):
            output[span.start + part : span.stop + part] += sound[:, part]
    return output.ravel()[: len(pitch)]


def _contour(
    knots: list[tuple[float, float]], samples: int, rate: int, rng: np.random.Generator
) -> np.ndarray:
    """A pitch for every sample, through (seconds, hertz) knots, with a live voice's unsteadiness."""
    coarse = np.arange(0, samples / rate + 0.02, 0.01)
    pitch = np.interp(coarse, *np.array(knots).T) * (1 + rng.normal(0, 0.004, len(coarse)))
    return np.interp(np.arange(samples) / rate, coarse, pitch)


def talker(samples: int, rate: int, rng: np.random.Generator, *, high: bool) -> np.ndarray:
    """Sentences with pauses between them, each falling in pitch and slowing at its end."""
    base = rng.uniform(175, 220) if high else rng.uniform(95, 130)
    size, pace = rng.uniform(1.1, 1.17) if high else rng.uniform(0.96, 1.03), rng.uniform(0.9, 1.1)
    now = rng.uniform(0.02, 0.15)
    segments, knots = [replace(SILENCE, seconds=now)], [(0.0, base)]
    while now < samples / rate:
        words = sentence(rng)
        for index, (_, sounds) in enumerate(words):
            last = index == len(words) - 1
            stretch, force = pace * (1.2 if last else rng.uniform(0.85, 1.05)), rng.uniform(0.7, 1)
            word = [
                replace(s, seconds=s.seconds * stretch, voicing=s.voicing * force)
                for sound in sounds.split()
                for s in SOUNDS[sound]
            ]
            seconds, level = sum(s.seconds for s in word), base * (1.1 - 0.2 * index / len(words))
            knots += [
                (now + 0.4 * seconds, level * rng.uniform(1.03, 1.22)),
                (now + seconds, level * (0.8 if last else 0.97)),
            ]
            segments += word
            now += seconds
        segments.append(
            replace(SILENCE, seconds=rng.uniform(0.25, 0.8), formants=segments[-1].formants, glide=0.02)
        )
        now += segments[-1].seconds
        knots.append((now, 1.1 * base))
    return _utter(segments, _contour(knots, samples, rate, rng), size, rate, rng)


def singer(song: Song, rng: np.random.Generator) -> np.ndarray:
    """A tune sung to "la" and other syllables, with vibrato."""
    segments: list[Segment] = []
    knots, now = [], 0.0
    for note in song.melody(rng):
        if note.start - now > 0.025 or not segments:
            segments.append(replace(SILENCE, seconds=max(note.start - now, 0.01), glide=0.02))
            now += segments[-1].seconds
        onset, vowel = (SOUNDS[sound] for sound in _SUNG[rng.integers(len(_SUNG))].split())
        end, force = note.start + note.length, rng.uniform(0.7, 1)
        held = (end - now - sum(s.seconds for s in onset)) / len(vowel)
        segments += [*onset, *(replace(s, seconds=held, voicing=force) for s in vowel)]
        knots += [(now + 0.06, note.frequency), (end - 0.02, note.frequency)]
        now = end
    segments.append(SILENCE)
    vibrato = 1 + 0.014 * np.sin(2 * np.pi * rng.uniform(5.2, 6) * np.arange(song.samples) / song.rate)
    pitch = _contour(knots, song.samples, song.rate, rng) * vibrato
    return _utter(segments, pitch, rng.uniform(1.1, 1.17), song.rate, rng)
