"""A take's files as one `Recording`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction

import numpy as np

from separator.audio.formats.files import FileError, blaming
from separator.audio.formats.samples import Samples, on_timeline, open_files
from separator.audio.takes.clock_facts import clock_warnings
from separator.audio.takes.timeline import Take
from separator.errors import InputError
from separator.sync.clock import common_time


class TakeRecording:
    """A take's lanes on one timeline, at one rate. Any thread may read it."""

    def __init__(self, take: Take, stack: ExitStack) -> None:
        self.rate, self.tracks = take.rate, take.tracks
        self._channels = take.channels
        self._lanes: list[tuple[slice, Samples]] = []
        opened = open_files(take.files, stack)
        found = [(file, text) for file, (_, texts) in zip(take.files, opened, strict=True) for text in texts]
        unused, lengths, first = (samples for samples, _ in opened), [], 0
        for lane, (clock, start) in zip(take.lanes, take.clocks, strict=True):
            parts = [next(unused) for _ in lane.files]
            lengths.append(Fraction(sum(part.frames for part in parts), lane.first.rate))
            samples = on_timeline(parts, lane.first.rate, self.rate, start, clock)
            self._lanes.append((slice(first, first + lane.channels), samples))
            first += lane.channels
        self.samples = max(samples.frames for _, samples in self._lanes)
        times = common_time(take.recorders) or (0, self.samples / self.rate)
        self.common = slice(*(min(round(time * self.rate), self.samples) for time in times))
        self.warnings = (*take.warnings_for(lengths, found), *clock_warnings(take))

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
