"""Watching a matrix mix for turned knobs and flipped polarities. See docs/methods/changes.md."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from separator.analysis.changes import ramp_of
from separator.analysis.excerpt import read_excerpt
from separator.analysis.links import is_one_matrix
from separator.analysis.mixture import matrix_fit, mixture_kind
from separator.analysis.parts import LevelledRecording
from separator.audio.excerpt import Excerpt
from separator.audio.recording import CroppedRecording, Recording
from separator.dsp.stft import Framing, window_near
from separator.dsp.threads import spans, thread_map
from separator.errors import InputError
from separator.methods.changes.gains import Turn, on_its_own_mic
from separator.methods.changes.matrix import (
    MixFrames,
    find_matrix_turns,
    flip_sample,
    timed_in_matrix,
    undoing,
    unsteadiness,
)
from separator.methods.matrix.tiles import Tiles
from separator.methods.matrix.unmixing import Mixture

_WINDOW_SECONDS = 0.023
_TILES = 16, 0.5  # the least width of a band in bins, and its growth: about eight bands
_GLANCE_FRAMES = 96
_FEWEST_FRAMES, _FRAME_SECONDS = 240, 1.5  # a long take has one every so often ...
_MOST_FRAMES, _MOST_VALUES = 2400, 150_000  # ... up to these many, and to these over all pairs of channels
_CLOSE_FRAMES, _CLOSE_SECONDS = 200, 1.0  # that time a change, and how far they reach beyond where it may be
_UNSTEADY = 7.0  # standard errors. Steady mixes gave 2 to 6.6, and those with a change mostly over 10.
_PAUSE = 0.1  # of the median frame's power
_PASSAGES, _PASSAGE_SECONDS = 4, 8.0  # of which one must be steady
_FLIP_SECONDS = 0.1  # by which the frames can mistime a flip
_MOST_CHANNELS = 16  # the search grows with their cube


def _frames(
    recording: Recording, channels: Sequence[int], start: float, stop: float, count: int
) -> MixFrames:
    """Those that are not in a pause, of so many frames spread evenly between two times."""
    rate, window = recording.rate, window_near(_WINDOW_SECONDS * recording.rate)
    first, last = max(start * rate, 0), min(stop * rate, recording.samples) - window
    starts = np.linspace(first, last, count).astype(int)

    def covariances(some: slice) -> np.ndarray:
        clips = np.stack([recording.read(at, at + window)[list(channels)] for at in starts[some].tolist()], 1)
        clips -= clips.mean(axis=2, keepdims=True)
        return Tiles(Framing(window, window).analyse(clips.reshape(len(clips), -1)), *_TILES).covariances

    found = np.concatenate([covariances(some) for some in spans(count, _GLANCE_FRAMES)], axis=3)
    # In a pause there is only noise, which the sources' matrix need not unmix.
    powers = np.einsum("mmbt->mt", found)
    levels = np.median(powers / (powers.mean(axis=1, keepdims=True) + 1e-300), axis=0)
    sounding = levels > _PAUSE * np.median(levels)
    sounding |= sounding.sum() < 2
    return MixFrames((starts[sounding] + window / 2) / rate, found[..., sounding])


def _misfit(recording: Recording, channels: Sequence[int], excerpt: Excerpt) -> float:
    """The `unsteadiness` of the excerpt's matrix along the recording; infinite if no matrix explains it."""
    if mixture_kind(excerpt).kind != "matrix":
        return np.inf
    frames, unmixing = _frames(recording, channels, 0, np.inf, _GLANCE_FRAMES), matrix_fit(excerpt).completed
    return unsteadiness(np.einsum("nm,kj,mjbt->nkbt", unmixing, unmixing, frames.covariances, optimize=True))


def _reference(recording: Recording, channels: Sequence[int]) -> np.ndarray | None:
    """A square unmixing matrix, from the steadiest of a few passages; None if none is a matrix mix."""
    length = min(recording.samples // _PASSAGES, round(_PASSAGE_SECONDS * recording.rate))

    def fit_from(start: int) -> tuple[float, Mixture] | None:
        passage = CroppedRecording(recording, slice(start, start + length))
        excerpt = Excerpt(np.ascontiguousarray(passage.read(0, length)[list(channels)]), recording.rate)
        with suppress(InputError):  # it is silent
            if is_one_matrix(excerpt) and (misfit := _misfit(passage, channels, excerpt)) < np.inf:
                return misfit, matrix_fit(excerpt)
        return None

    starts = np.linspace(0, recording.samples - length, _PASSAGES).astype(int).tolist()
    fits = list(filter(None, thread_map(fit_from, starts)))
    # Among steady passages, that with most sources is best.
    fits.sort(key=lambda each: (max(each[0], _UNSTEADY), -len(each[1].unmixing)))
    return fits[0][1].completed if fits else None


def _timed(
    recording: Recording, channels: Sequence[int], turn: Turn, others: list[Turn], opening: np.ndarray
) -> Turn:
    """A turn with its ramp, or a flip at its sample. ``opening`` unmixes the take before all its turns."""
    rate = recording.rate
    for _ in range(
        1 + (turn.stop - turn.start > _CLOSE_SECONDS)
    ):  # in a long take, the first frames are sparse
        reach = _CLOSE_SECONDS + turn.stop - turn.start
        close = _frames(recording, channels, turn.start - reach, turn.stop + reach, _CLOSE_FRAMES)
        turn = timed_in_matrix(turn, close.scaled(undoing(others, len(channels), close.seconds)), opening)
    if not turn.flipped:
        return turn
    first = max(round((turn.start - _FLIP_SECONDS) * rate), 0)
    audio = recording.read(first, min(round((turn.stop + _FLIP_SECONDS) * rate), recording.samples))
    unmixing = opening * undoing(others, len(channels), np.array([turn.start])).T
    at = first + flip_sample(audio[list(channels)], unmixing, turn.mic)
    return replace(turn, start=(at - 1) / rate, stop=at / rate)


def _turns_against(
    unmixing: np.ndarray, frames: MixFrames, recording: Recording, channels: Sequence[int]
) -> list[Turn]:
    turns, opening = find_matrix_turns(frames, unmixing)
    for index, turn in enumerate(turns):
        turns[index] = _timed(recording, channels, turn, turns[:index] + turns[index + 1 :], opening)
    if len(channels) > 2:
        return turns
    levels = frames.scaled(undoing(turns, 2, frames.seconds)).levels_db
    return [on_its_own_mic(turn, frames.seconds, levels) for turn in turns]


def matrix_turns(recording: Recording, channels: Sequence[int], excerpt: Excerpt) -> list[Turn]:
    """The changes of gain and polarity in these channels, if they are a matrix mix but for those."""
    if len(channels) > _MOST_CHANNELS or (misfit := _misfit(recording, channels, excerpt)) < _UNSTEADY:
        return []
    if (unmixing := _reference(recording, channels)) is None:
        return []
    most = min(_MOST_FRAMES, _MOST_VALUES // len(channels) ** 2)
    count = int(np.clip(recording.samples / recording.rate / _FRAME_SECONDS, _FEWEST_FRAMES, most))
    frames = _frames(recording, channels, 0, np.inf, count)
    for _ in range(2):
        if not (turns := _turns_against(unmixing, frames, recording, channels)):
            break
        ramps = [ramp_of(turn, recording.rate, channels) for turn in turns]
        levelled = LevelledRecording(recording, ramps, hushed=True)
        excerpt = read_excerpt(levelled).select(channels)
        # The sparse opening of a finished mix can pass for a matrix, and the next instrument for a turn.
        if _misfit(levelled, channels, excerpt) < max(_UNSTEADY, misfit / 2):
            return turns
        unmixing = matrix_fit(excerpt).completed  # the passage may have lacked a source that this has
    return []
