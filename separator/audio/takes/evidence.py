"""What the sound says where headers and names leave doubt: whether files are simultaneous, or consecutive.

Shared sound is a peak in `gcc_phat`. The seam between two files is judged by the error of linear prediction
across it.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from fractions import Fraction
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separator.audio.formats.files import AudioFile
from separator.audio.formats.samples import Joined, open_files
from separator.audio.takes.timeline import Lane
from separator.errors import InputError
from separator.sync.phat import gcc_phat

_WINDOWS = 6
_AGREEING = 3  # windows; with two, one in thirty pairs of tracks from different songs would pass
_WINDOW_SECONDS = 2  # which finds delays of up to half a second
_HIGHEST_HZ = 4000  # above it, reverberation and lossy coding leave little in common
_LEAST_BINS = 64  # with fewer, no peak can reach `_PEAK`
_PEAK = 7  # standard deviations; unrelated noise reaches about 4.5 among the lags of a window
_SAME_DELAY = 0.02  # seconds: two players on a stage, or the drift of two clocks over a few minutes
_SAME_WAVEFORM = 0.999

_EDGE = 256  # samples on each side of a seam
_ORDER = 16
_SPLICE = 4  # samples after a splice whose errors are summed


def _read(files: Sequence[AudioFile], starts: Sequence[int], size: int) -> np.ndarray:
    """(starts, channels, size) of files end to end. A negative start counts from their end."""
    audio = np.zeros((len(starts), files[0].channels, size), np.float32)
    try:
        with ExitStack() as stack:
            samples = Joined([samples for samples, _ in open_files(files, stack)])
            for out, start in zip(audio, starts, strict=True):
                samples.fill(out, start if start >= 0 else samples.frames + start)
    except InputError:
        return np.zeros(audio.shape)  # no evidence; its take reports the cause when it is opened
    return audio.astype(float)


@lru_cache(maxsize=32)
def _spectra(lane: Lane, seconds: Fraction, window: Fraction) -> np.ndarray:
    """(windows, bins) from all over a lane's first ``seconds``. At any rate, a bin is 1 / ``window`` Hz."""
    rate = lane.first.rate
    starts = [int((seconds * (2 * i + 1) / _WINDOWS - window) / 2 * rate) for i in range(_WINDOWS)]
    audio = _read(lane.files, starts, int(window * rate)).sum(axis=1)
    return np.fft.rfft(audio * np.hanning(audio.shape[1]))[:, 2 : int(_HIGHEST_HZ * window)]  # without DC


def relation(one: Lane, other: Lane) -> Literal["copy", "shared", "unrelated"]:
    """Whether two lanes that start together are one signal, two views of one event, or neither."""
    seconds = min(one.seconds, other.seconds)
    window = min(Fraction(_WINDOW_SECONDS), seconds / _WINDOWS)
    if window * min(_HIGHEST_HZ, one.first.rate // 2, other.first.rate // 2) < _LEAST_BINS:
        return "unrelated"
    a, b = (_spectra(lane, seconds, window) for lane in (one, other))
    bins = min(a.shape[1], b.shape[1])
    a, b = a[:, :bins], b[:, :bins]
    cross = a * b.conj()
    if abs(cross.sum().real) > _SAME_WAVEFORM * np.linalg.norm(a) * np.linalg.norm(b):
        return "copy"
    size = 1 << (2 * bins).bit_length()
    heights = gcc_phat(cross, size)
    lags = np.fft.fftfreq(size)[heights.argmax(axis=1)] * float(window)
    # A knock in each of two unrelated files also makes a peak, but not again and again at one delay.
    found = np.sort(lags[heights.max(axis=1) > _PEAK])
    spreads = (last - first for first, last in zip(found, found[_AGREEING - 1 :], strict=False))
    return "shared" if any(spread < _SAME_DELAY for spread in spreads) else "unrelated"


def _log_odds(before: np.ndarray, after: np.ndarray) -> float:
    """That one channel goes on unbroken from ``before`` to ``after``, against that they were spliced."""
    if not (before[-_ORDER:].any() and after[:_ORDER].any()):
        return 0.0  # digital silence joins on to anything
    size = _ORDER + _SPLICE
    inside = np.vstack([sliding_window_view(side, size) for side in (before, after)])
    predictor = np.linalg.lstsq(inside[:, :_ORDER], inside[:, _ORDER], rcond=None)[0]
    pasts, futures = sliding_window_view(before, _ORDER), sliding_window_view(after, _SPLICE)
    spliced = np.hstack([pasts, futures[: len(pasts)]])
    floor = 1e-12 * np.mean(inside**2)

    def level(rows: np.ndarray) -> np.ndarray:
        errors = sliding_window_view(rows, _ORDER + 1, axis=1) @ np.append(-predictor, 1)
        return np.log((errors**2).sum(axis=1) + floor)

    (seam,) = level(np.hstack([before[-_ORDER:], after[:_SPLICE]])[None])
    unbroken, broken = level(inside), level(spliced)
    # Two logistic distributions of one width. Their long tails bound what one odd sample can prove.
    width = np.sqrt(3 * (unbroken.var() + broken.var()) / 2) / np.pi + 1e-3
    z = (seam - np.array([unbroken.mean(), broken.mean()])) / width
    log_density = -np.logaddexp(0, z) - np.logaddexp(0, -z)
    return float(log_density[0] - log_density[1])


def seam_log_odds(earlier: AudioFile, later: AudioFile) -> float:
    """The log odds that the waveform runs on from one file into the next: near 0 in silence or hiss."""
    size = min(_EDGE, earlier.frames, later.frames)
    if size < 8 * _ORDER:
        return 0.0
    (before,), (after,) = _read([earlier], [-size], size), _read([later], [0], size)
    # Microphones hear much the same, so their evidence is neither independent nor all one.
    return sum(map(_log_odds, before, after, strict=True)) / math.sqrt(len(before))
