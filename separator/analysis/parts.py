"""A take with its turned knobs undone, cut where its set-up changed, and the parts' stems matched again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from separator.analysis.verdicts import verdict_of
from separator.audio.excerpt import Excerpt
from separator.audio.recording import RecordingView
from separator.diagnostics import StemQuality
from separator.dsp.bands import blur
from separator.dsp.stft import Framing, power, window_near
from separator.model import Model
from separator.model.timeline import Ramp, gain_curves

_HUSH_SECONDS = 0.1  # of silence on either side of a ramp, and of the fade beyond that
_VOICE_SECONDS, _VOICE_HZ = 0.064, (60, 5000)  # a window that shows a voice's pitch, and where it is told
_SAME_WAVE = 0.75  # the squared correlation from which two stems are one sound, whatever their timbre says


@dataclass(frozen=True, eq=False)
class LevelledRecording(RecordingView):
    """Another recording, as it would be with the gains that it ends with.

    If ``hushed``, all channels fade out around each ramp. A ramp is never known exactly, and in a clean
    matrix mix its error would be counted as a source.
    """

    ramps: Sequence[Ramp]
    hushed: bool = False

    def read(self, start: int, stop: int) -> np.ndarray:
        audio = self.original.read(start, stop)
        stop, fade = start + audio.shape[1], round(_HUSH_SECONDS * self.rate)
        audio = audio / gain_curves(self.ramps, len(audio), start, stop)
        for ramp in self.ramps if self.hushed else ():
            corners = (ramp.first - 2 * fade, ramp.first - fade, ramp.last + fade, ramp.last + 2 * fade)
            if start < corners[-1] and corners[0] < stop:
                audio *= np.interp(np.arange(start, stop), corners, (1, 0, 0, 1))
        return audio


def timbres(stems: Excerpt) -> np.ndarray:
    """(stems, features) of unit length: how each stem's long-term spectrum differs from the others'."""
    window = window_near(_VOICE_SECONDS * stems.rate)
    low, high = (hertz * window // stems.rate for hertz in _VOICE_HZ)
    level = power(stems.spectra(Framing(window, window // 2), bins=high)[..., low:])
    shape = np.log(blur(np.sqrt(level).mean(axis=0, dtype=float)) + 1e-30)
    # Faint bands stray.
    weights = np.exp(shape.mean(axis=0)) / np.arange(low + 1, low + 1 + shape.shape[1]) ** 0.5
    shape -= np.average(shape, axis=1, weights=weights, keepdims=True)
    shape = (shape - shape.mean(axis=0)) * np.sqrt(weights)
    return shape / (np.linalg.norm(shape, axis=1, keepdims=True) + 1e-30)


def same_sources(stems: Excerpt, voices: np.ndarray, continued: Excerpt) -> np.ndarray:
    """For each source of another part, the one of these ``stems`` that is the same.

    ``voices`` are the sources' `timbres`. ``continued`` is what the other part's filters make of this part,
    which is right for the sources that have not moved.
    """
    sizes = [np.vecdot(x.audio, x.audio).astype(float) + 1e-30 for x in (continued, stems)]
    waves = np.square(continued.audio @ stems.audio.T, dtype=float) / np.outer(*sizes)
    likeness = voices @ timbres(stems).T + 2 * (waves - _SAME_WAVE).clip(0) / (1 - _SAME_WAVE)
    return linear_sum_assignment(likeness, maximize=True)[1]


def raw_quality(model: Model) -> tuple[StemQuality, ...]:
    """The quality of stems that are only their mics, from each source's share of its mic."""
    shares = 10 ** (np.array(model.leakage_db)[range(len(model.mics)), model.mics] / 10)
    sdr_db = (10 * np.log10(shares / np.maximum(1 - shares, 1e-3))).round(1).tolist()
    cause, remedy = "for a while only one microphone was alive", "edit that passage by hand"
    return tuple(StemQuality(value, verdict_of(value), cause, remedy) for value in sdr_db)


def overall_quality(parts: Sequence[StemQuality], lengths: Sequence[int]) -> StemQuality:
    """One stem's quality from that of its parts: their errors add up, and the worst gives the cause."""
    rated = [(part, n) for part, n in zip(parts, lengths, strict=True) if part.estimated_sdr_db is not None]
    if not rated:
        return parts[int(np.argmax(lengths))]
    errors = [10 ** (-(part.estimated_sdr_db or 0) / 10) for part, _ in rated]
    sdr_db = round(-10 * np.log10(np.average(errors, weights=[n for _, n in rated])).item(), 1)
    if (verdict := verdict_of(sdr_db)) == "good":
        return StemQuality(sdr_db, verdict)
    return replace(rated[int(np.argmax(errors))][0], estimated_sdr_db=sdr_db, verdict=verdict)
