"""Where each of a take's files lies on its timeline."""

from collections.abc import Iterator
from dataclasses import dataclass

from separator.audio.formats.files import AudioFile
from separator.audio.takes.timeline import Take


@dataclass(frozen=True)
class Placement:
    """One file in a take. Times are in the take's samples."""

    file: AudioFile
    channels: tuple[int, ...]  # of the take, one for each of the file's
    start: int
    stop: int  # by the file's header
    is_last: bool  # of the files that one recording was cut into


def placements(take: Take) -> Iterator[Placement]:
    first = 0
    for lane, offset in zip(take.lanes, take.offsets, strict=True):
        channels, frames = tuple(range(first, first + lane.channels)), 0
        for file in lane.files:
            start, stop = (
                offset + round(at * take.rate / file.rate) for at in (frames, frames + file.frames)
            )
            yield Placement(file, channels, start, stop, file is lane.files[-1])
            frames += file.frames
        first += lane.channels
