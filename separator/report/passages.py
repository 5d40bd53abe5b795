"""The passages of a take that the page carries with it, before and after separation.

A page opened from disk may not read the files beside it, and so cannot mix them on one clock. It may
run scripts, so each passage travels as a script that holds FLAC in base 64.
"""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from separator.report.overview import Overview
from separator.report.record import StemFile, TakeRecord

_PASSAGE_SECONDS = 10
_FEWEST, _MOST = 2, 5
_BUDGET_VALUES = 24_000_000  # samples in all passages, before and after, unless the fewest need more
_LOWEST_REDUCED_RATE = 44_100
_FLAC_BLOCK = 4096
_STEPS_IN_A_DIFFERENCE = 16  # quantiser steps in the RMS of the sample-to-sample change


def choose_passages(overview: Overview) -> list[slice]:
    """A short take whole; else a few passages, in order.

    Between them they have every stem playing, every mic losing bleed, and every part of the take.
    """
    samples, rate = overview.recording.samples, overview.recording.rate
    peaks, middles = overview.after.peaks, overview.after.middles
    length = _PASSAGE_SECONDS * rate
    count = np.clip(_BUDGET_VALUES * _reduction(rate) // (2 * len(peaks) * length), _FEWEST, _MOST)
    if samples <= (count + 1) * length:
        return [slice(0, samples)]

    removed = np.maximum(overview.before.peaks[list(overview.model.mics)] - peaks, 0)
    parts = middles * count // samples == np.arange(count)[:, None]
    levels = np.vstack([peaks, removed, parts])
    loudest = levels.max(axis=1, keepdims=True)
    activity = np.divide(levels, loudest, out=np.zeros(levels.shape), where=loudest > 0)
    starts = np.unique(np.clip(middles - length // 2, 0, samples - length) // rate * rate)
    inside = (middles >= starts[:, None]) & (middles < starts[:, None] + length)
    gains = activity @ inside.T
    heard = np.zeros((len(activity), 1))
    chosen: list[int] = []
    while len(chosen) < count and starts.size:
        # The root makes a stem that has not been heard yet count for more than one that has.
        best = np.sqrt(heard + gains).sum(axis=0).argmax()
        chosen.append(int(starts[best]))
        heard = heard + gains[:, best, None]
        apart = np.abs(starts - starts[best]) >= length
        starts, gains = starts[apart], gains[:, apart]
    return [slice(start, start + length) for start in sorted(chosen)]


def read_stems(record: TakeRecord, folder: Path, passage: slice) -> np.ndarray:
    """A passage of the written stems as (outputs, samples), at their level before any shared gain."""

    def read(stem: StemFile) -> np.ndarray:
        with (folder / stem.file).open("rb") as file:
            audio, _ = soundfile.read(
                file, start=passage.start, stop=passage.stop, dtype="float32", always_2d=True
            )
        return audio.T[[stem.channels.index(mic) for mic in stem.mics]]

    return np.vstack([read(stem) for stem in record.stems]) / record.gain


def encode_clip(audio: np.ndarray, rate: int) -> dict[str, Any]:
    """(channels, samples) as ``flac`` in base 64, and the ``gain`` that restores its level."""
    reduction = _reduction(rate)
    if reduction > 1:
        audio = np.fft.irfft(np.fft.rfft(audio, norm="forward"), audio.shape[1] // reduction, norm="forward")
    peak, samples = float(np.abs(audio).max()), audio.shape[1]
    padded = np.pad(audio / (peak or 1), [(0, 0), (0, -samples % _FLAC_BLOCK)])
    blocks = padded.reshape(len(audio), -1, _FLAC_BLOCK) * 2**14
    # FLAC stores nothing for low bits that are zero all through a block, which halves the size. Their
    # noise stays 35 dB or more under the block's treble, and falls with it where a player rests.
    change = np.sqrt(np.mean(np.diff(blocks) ** 2, axis=-1, keepdims=True))
    step = 2 ** np.floor(np.log2(np.maximum(change / _STEPS_IN_A_DIFFERENCE, 1)))
    pcm = (np.rint(blocks / step) * step).astype(np.int16).reshape(len(audio), -1)[:, :samples]
    file = io.BytesIO()
    soundfile.write(file, pcm.T, rate // reduction, format="FLAC")
    return {"gain": 2 * peak, "flac": base64.b64encode(file.getvalue()).decode()}


def clip_rate(rate: int) -> int:
    return rate // _reduction(rate)


def _reduction(rate: int) -> int:
    """By how much a rate can be divided with nothing audible lost."""
    factor = max(1, rate // _LOWEST_REDUCED_RATE)
    return factor if rate % factor == 0 else 1
