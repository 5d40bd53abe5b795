"""A take as the rest of the package sees it: channels on one timeline, read in any order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from separator.audio.limits import MOST_CHANNELS, check_limits
from separator.dsp.threads import spans
from separator.errors import InputError

BLOCK_VALUES = 2**21  # samples times channels in a streamed block
_WIDE = 16  # with more channels, `blocks` get no shorter: each should hold several frames of a long filter


@dataclass(frozen=True)
class Track:
    """A named mono or stereo track, and the channels of the take that hold it."""

    name: str
    channels: tuple[int, ...]


class Recording(Protocol):
    """Random access to a take."""

    @property
    def rate(self) -> int: ...

    @property
    def samples(self) -> int: ...

    @property
    def tracks(self) -> tuple[Track, ...]: ...

    def read(self, start: int, stop: int) -> np.ndarray:
        """Finite float32 (channels, stop - start), in any memory order. Callers do not write to it."""


def common_span(recording: Recording) -> slice:
    """The samples in which all of a take's recorders ran. One that has several says so in ``common``."""
    return getattr(recording, "common", slice(0, recording.samples))


def channel_count(recording: Recording) -> int:
    return sum(len(track.channels) for track in recording.tracks)


def channel_names(tracks: Sequence[Track]) -> dict[int, str]:
    return {
        channel: track.name if len(track.channels) == 1 else f"{track.name} {side}"
        for track in tracks
        for channel, side in zip(track.channels, "LR", strict=False)
    }


def blocks(recording: Recording) -> Iterator[np.ndarray]:
    """The whole take, in order, in blocks of bounded size."""
    for span in spans(recording.samples, BLOCK_VALUES // min(channel_count(recording), _WIDE)):
        yield recording.read(span.start, span.stop)


@dataclass(frozen=True)
class ArrayRecording:
    """A take that is already in memory, as (channels, samples)."""

    audio: np.ndarray
    rate: int
    names: tuple[str, ...] = ()  # one for each channel, if any; two neighbours of one name are a stereo track

    @classmethod
    def of(cls, x: ArrayLike, rate: int, names: Sequence[str] = ()) -> ArrayRecording:
        """A caller's array, checked. Raises `InputError` if it is not audio within the limits."""
        audio = np.atleast_2d(x)
        if audio.ndim != 2 or audio.dtype.kind not in "fi":
            raise InputError(f"x must be real (channels, samples), not {audio.dtype} {audio.shape}")
        if len(audio) > max(audio.shape[1], MOST_CHANNELS):
            raise InputError(f"x must be (channels, samples), but it is {audio.shape}; pass its transpose")
        try:
            check_limits(len(audio), int(rate), audio.shape[1])
        except InputError as error:
            raise InputError(f"x {error}") from None
        if audio.size and not max(-float(audio.min()), float(audio.max())) < float(np.finfo(np.float32).max):
            raise InputError("x holds NaN or infinite samples")
        if len(names) not in (0, len(audio)) or isinstance(names, str):
            raise InputError(f"names must be a list with one name for each of the {len(audio)} channels")
        return cls(audio, int(rate), tuple(map(str, names)))

    @property
    def samples(self) -> int:
        return self.audio.shape[1]

    @property
    def tracks(self) -> tuple[Track, ...]:
        tracks: list[Track] = []
        for i, name in enumerate(self.names or (f"Track {i + 1}" for i in range(len(self.audio)))):
            if tracks and tracks[-1] == Track(name, (i - 1,)):
                tracks[-1] = Track(name, (i - 1, i))
            else:
                tracks.append(Track(name, (i,)))
        return tuple(tracks)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.audio[:, start:stop].astype(np.float32, copy=False)


@dataclass(frozen=True, eq=False)
class RecordingView:
    """Another recording, but for what a subclass changes."""

    original: Recording

    @property
    def rate(self) -> int:
        return self.original.rate

    @property
    def samples(self) -> int:
        return self.original.samples

    @property
    def tracks(self) -> tuple[Track, ...]:
        return self.original.tracks

    @property
    def common(self) -> slice:
        return common_span(self.original)


@dataclass(frozen=True)
class ScaledRecording(RecordingView):
    """Another recording at a gain."""

    gain: float

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.original.read(start, stop) * np.float32(self.gain)


@dataclass(frozen=True)
class CroppedRecording(RecordingView):
    """Some samples of another recording."""

    span: slice

    @property
    def samples(self) -> int:
        return self.span.stop - self.span.start

    @property
    def common(self) -> slice:
        """Its part of the original's common span; or all of it, if it has none."""
        whole = common_span(self.original)
        start, stop = max(whole.start - self.span.start, 0), min(whole.stop - self.span.start, self.samples)
        return slice(start, stop) if start < stop else slice(0, self.samples)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.original.read(self.span.start + start, self.span.start + min(stop, self.samples))


@dataclass(frozen=True)
class DelayedRecording(RecordingView):
    """Another recording with each channel so many samples later."""

    delays: tuple[int, ...]

    @property
    def common(self) -> slice:
        span = common_span(self.original)
        return slice(span.start + max(self.delays), span.stop)

    def read(self, start: int, stop: int) -> np.ndarray:
        most, count = max(self.delays), min(stop, self.samples) - start
        audio = np.pad(self.original.read(max(start - most, 0), stop), ((0, 0), (max(most - start, 0), 0)))
        return np.array([row[most - delay :][:count] for row, delay in zip(audio, self.delays, strict=True)])
