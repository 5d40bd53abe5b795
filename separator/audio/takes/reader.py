"""A take's files as one `Recording`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from separator.audio.formats.files import FileError, blaming
from separator.audio.formats.sources import Joined, Resampled, Source, open_file
from separator.audio.takes.timeline import Take
from separator.errors import InputError


class TakeRecording:
    """A take's lanes on one timeline, at one rate. Any thread may read it."""

    def __init__(self, take: Take, stack: ExitStack) -> None:
        self.rate, self.tracks, self.warnings = take.rate, take.tracks, take.warnings
        self._channels = take.channels
        self._lanes: list[tuple[slice, Source]] = []
        first = 0
        for lane, offset in zip(take.lanes, take.offsets, strict=True):
            parts = []
            for file in lane.files:
                part, warnings = open_file(file, stack)
                parts.append(part)
                self.warnings += warnings
            if lane.first.rate != self.rate:
                parts = [Resampled(Joined(parts), lane.first.rate, self.rate)]
            self._lanes.append((slice(first, first + lane.channels), Joined(parts, offset)))
            first += lane.channels
        self.samples = max(source.frames for _, source in self._lanes)

    def read(self, start: int, stop: int) -> np.ndarray:
        """Finite float32 (channels, stop - start)."""
        audio = np.empty((self._channels, min(stop, self.samples) - start), np.float32)
        for channels, source in self._lanes:
            source.fill(audio[channels], start)
        return audio


@contextmanager
def open_take(take: Take) -> Iterator[TakeRecording]:
    """Open a take. An `InputError` raised inside the ``with`` block gains the take's file name."""
    if take.error:
        raise FileError(take.error)
    with blaming(take.label), ExitStack() as stack:
        take.check_limits()
        recording = TakeRecording(take, stack)
        if not recording.samples:
            raise InputError("is too short: it holds no audio")
        yield recording
