"""A take's files as one `Recording`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction

import numpy as np

from separator.audio.formats.files import FileError, blaming
from separator.audio.formats.samples import Joined, Resampled, Samples, open_files
from separator.audio.takes.timeline import Take
from separator.errors import InputError


class TakeRecording:
    """A take's lanes on one timeline, at one rate. Any thread may read it."""

    def __init__(self, take: Take, stack: ExitStack) -> None:
        self.rate, self.tracks = take.rate, take.tracks
        self._channels = take.channels
        self._lanes: list[tuple[slice, Samples]] = []
        opened = open_files(take.files, stack)
        found = [(file, text) for file, (_, texts) in zip(take.files, opened, strict=True) for text in texts]
        unused, lengths, first = (samples for samples, _ in opened), [], 0
        for lane, offset in zip(take.lanes, take.offsets, strict=True):
            parts = [next(unused) for _ in lane.files]
            lengths.append(Fraction(sum(part.frames for part in parts), lane.first.rate))
            if lane.first.rate != self.rate:
                parts = [Resampled(Joined(parts), lane.first.rate, self.rate)]
            self._lanes.append((slice(first, first + lane.channels), Joined(parts, offset)))
            first += lane.channels
        self.samples = max(samples.frames for _, samples in self._lanes)
        self.warnings = take.warnings_for(lengths, found)

    def read(self, start: int, stop: int) -> np.ndarray:
        """Finite float32 (channels, stop - start)."""
        audio = np.empty((self._channels, min(stop, self.samples) - start), np.float32)
        for channels, samples in self._lanes:
            samples.fill(audio[channels], start)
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
