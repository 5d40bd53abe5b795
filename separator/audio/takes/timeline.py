"""A take: the files that were recorded together, their track names and their places in time."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

from separator.audio.formats.files import AudioFile
from separator.audio.formats.metadata import Metadata
from separator.audio.limits import check_limits
from separator.audio.recording import Track

REAPER_STAMP = re.compile(r"-(\d{6}_\d{4}(?:-\d+)?)$")
_SIDE = re.compile(r"(.+)\.([lr])", re.IGNORECASE)
_SIDE_WORD = re.compile(r"[ ._-]*(?:l|r|left|right|\d+)$", re.IGNORECASE)


def fold(name: str) -> str:
    """A name as compared: without letter case, and composed as every system but macOS does."""
    return unicodedata.normalize("NFC", name).casefold()


def natural(name: str) -> list[str | int]:
    """A sort key that puts 2 before 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", fold(name)))]


@dataclass(frozen=True)
class Lane:
    """One unbroken recording: a file, or the files that a recorder cut it into."""

    files: tuple[AudioFile, ...]

    @property
    def first(self) -> AudioFile:
        return self.files[0]

    @property
    def stem(self) -> str:
        return unicodedata.normalize("NFC", self.first.path.stem)

    @property
    def channels(self) -> int:
        return self.first.channels

    @cached_property
    def seconds(self) -> Fraction:
        return Fraction(sum(file.frames for file in self.files), self.first.rate)

    @cached_property
    def start(self) -> Fraction | None:
        """Seconds since midnight."""
        reference = self.first.metadata.time_reference
        return None if reference is None else Fraction(reference, self.first.rate)


def overlapping(lanes: Sequence[Lane]) -> tuple[list[list[Lane]], list[Lane]]:
    """Runs of lanes that overlap in time, and the lanes whose time is unknown.

    Many programs write a time reference of 0 for none, so 0 counts only if another lane overlaps it.
    """
    runs: list[list[Lane]] = []
    end = Fraction(0)
    for start, _, lane in sorted((x.start, i, x) for i, x in enumerate(lanes) if x.start is not None):
        if not runs or (start >= end and start != runs[-1][-1].start):
            runs.append([])
        runs[-1].append(lane)
        end = max(end, start + lane.seconds)
    unknown = [lane for lane in lanes if lane.start is None]
    if len(runs) > 1 and not any(lane.start for lane in runs[0]):
        unknown += runs.pop(0)
    return runs, unknown


def is_pair(left: Lane, right: Lane) -> bool:
    """Whether these are the ``.L`` and ``.R`` files of one stereo track."""
    side = _SIDE.fullmatch(fold(left.stem))
    mono = left.channels == right.channels == 1
    return bool(mono and side and side[2] == "l" and fold(right.stem) == f"{side[1]}.r")


def _lane_tracks(lane: Lane, first: int, *, alone: bool) -> list[Track]:
    names, title = lane.first.metadata.names, REAPER_STAMP.sub("", lane.stem)
    if lane.channels == 1:
        return [Track(names[0] or title, (first,))]
    if lane.channels == 2 and not alone:
        left, right = (_SIDE_WORD.sub("", name) for name in names)
        if names[0] == names[1] or left == right:
            name = names[0] if names[0] == names[1] else left if not names[0][-1:].isdigit() else ""
            return [Track(name or title, (first, first + 1))]
    return [
        Track(name or f"{'Track' if alone else title} {i + 1}", (first + i,)) for i, name in enumerate(names)
    ]


@dataclass(frozen=True)
class Take:
    """Lanes that were recorded together, in the order of their channels."""

    name: str  # its folder below the output folder, with forward slashes
    lanes: tuple[Lane, ...]
    notes: tuple[str, ...] = ()  # on how it was put together
    error: str | None = None  # why it cannot be read

    @property
    def files(self) -> list[AudioFile]:
        return [file for lane in self.lanes for file in lane.files]

    @property
    def label(self) -> str:
        """Its file or files, for messages."""
        paths = [file.path for file in self.files]
        if len(paths) < 2:
            return str(paths[0]) if paths else self.name
        if len(paths) == 2:
            return f"{paths[0]} and {paths[1].name}"
        return f"{paths[0]} and {len(paths) - 1} more files"

    @property
    def channels(self) -> int:
        return sum(lane.channels for lane in self.lanes)

    @cached_property
    def rate(self) -> int:
        return max(lane.first.rate for lane in self.lanes)

    @property
    def seconds(self) -> float:
        """Its length by the headers; that of the open recording is exact."""
        ends = [at / self.rate + lane.seconds for at, lane in zip(self.offsets, self.lanes, strict=True)]
        return float(max(ends, default=0))

    @cached_property
    def tracks(self) -> tuple[Track, ...]:
        """A stereo file or pair is one track, unless it is the whole take: then it is two microphones."""
        tracks: list[Track] = []
        first = 0
        for i, lane in enumerate(self.lanes):
            if i and len(self.lanes) > 2 and is_pair(self.lanes[i - 1], lane):
                tracks[-1] = Track(lane.stem[:-2], (first - 1, first))
            else:
                tracks += _lane_tracks(lane, first, alone=len(self.lanes) == 1)
            first += lane.channels
        return tuple(tracks)

    @cached_property
    def _timed(self) -> list[Lane]:
        """The lanes whose time references agree, earliest first."""
        return max(overlapping(self.lanes)[0], key=len, default=[])

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        """The sample at which each lane starts. One without a usable time reference starts with the take."""
        late = {id(lane): (lane.start or 0) - (self._timed[0].start or 0) for lane in self._timed}
        return tuple(round(late.get(id(lane), 0) * self.rate) for lane in self.lanes)

    def check_limits(self) -> None:
        """Raise `InputError` if it is larger than is accepted."""
        check_limits(self.channels, self.rate, round(self.seconds * self.rate))

    @property
    def metadata(self) -> Metadata:
        """When it began, for its stems."""
        if not self._timed:
            return Metadata()
        earliest = self._timed[0]
        reference = round((earliest.start or 0) * self.rate) % 2**64
        return Metadata(time_reference=reference, date=earliest.first.metadata.date)

    @property
    def warnings(self) -> tuple[str, ...]:
        """All that a user should know of how it is read."""
        found = [*self.notes, *(warning for file in self.files for warning in file.warnings)]
        seconds = self.seconds
        for lane, offset in zip(self.lanes, self.offsets, strict=True):
            name, rate = lane.first.path.name, lane.first.rate
            if rate != self.rate:
                found.append(f"{name} was resampled from {rate} to {self.rate} Hz.")
            if offset:
                found.append(f"{name} was aligned by its time reference: {offset / self.rate:.3f} s late.")
            elif lane not in self._timed and any(other.start for other in self._timed):
                found.append(f"{name} has no time reference that fits the others, so it starts with them.")
            if lane.seconds and (short := seconds - offset / self.rate - lane.seconds) >= 0.001:
                found.append(f"{name} ends {short:.3f} s early, and was padded with silence.")
        return tuple(found)


def absolute(path: Path) -> Path:
    """Without ``.`` and ``..``, and with its links left as the user named them."""
    return Path(os.path.normpath(path.absolute()))
