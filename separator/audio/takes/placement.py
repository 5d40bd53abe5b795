"""Where each of a take's files lies on its timeline."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from separator.audio.formats.files import AudioFile
from separator.audio.takes.timeline import Take
from separator.sync.clock import Clock


@dataclass(frozen=True)
class Stretch:
    """A part of a file in which its recorder dropped nothing."""

    start: int
    stop: int
    offset: float = 0  # seconds into the file
    speed: float = 1  # seconds of the file in a second of the take, on average


@dataclass(frozen=True)
class Placement:
    """One file in a take. Times are in the take's samples."""

    file: AudioFile
    channels: tuple[int, ...]  # of the take, one for each of the file's
    start: int
    stop: int  # by the file's header
    is_last: bool  # of the files that one recording was cut into
    stretches: tuple[Stretch, ...]
    inverted: bool  # the take has it with its polarity flipped


def _stretches(start: int, stop: int, clock: Clock | None, rate: int) -> tuple[Stretch, ...]:
    if not clock or stop <= start:
        return (Stretch(start, stop),)
    gaps = [gap for gap in clock.gaps if start < gap.start * rate < stop]
    edges = np.array([start / rate, *(t for g in gaps for t in (g.start, g.start + g.length)), stop / rate])
    own = np.interp(edges, clock.take, clock.own)
    return tuple(
        Stretch(
            round(begin * rate),
            round(end * rate),
            float(first - own[0]),
            float((last - first) / (end - begin)),
        )
        for (begin, end), (first, last) in zip(edges.reshape(-1, 2), own.reshape(-1, 2), strict=True)
        if end > begin
    )


def placements(take: Take) -> Iterator[Placement]:
    first = 0
    for number, (lane, (clock, _)) in enumerate(zip(take.lanes, take.clocks, strict=True)):
        channels, frames = tuple(range(first, first + lane.channels)), 0
        for file in lane.files:
            ends = (take.time_of(number, at / file.rate) for at in (frames, frames + file.frames))
            start, stop = (round(seconds * take.rate) for seconds in ends)
            stretches, inverted = _stretches(start, stop, clock, take.rate), bool(clock and clock.inverted)
            yield Placement(file, channels, start, stop, file is lane.files[-1], stretches, inverted)
            frames += file.frames
        first += lane.channels
