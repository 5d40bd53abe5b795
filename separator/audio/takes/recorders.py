"""Takes that separate recorders made: which files are of one event, and where each lies in it."""

import hashlib
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from separator.audio.formats.files import AudioFile, FileError, reading
from separator.audio.formats.samples import Joined, open_files
from separator.audio.formats.sketching import SketchOf
from separator.audio.takes import names
from separator.audio.takes.alignments import Alignments
from separator.audio.takes.grouping import Group, named_as_tracks
from separator.audio.takes.timeline import Lane, Take
from separator.errors import InputError
from separator.options import Sync
from separator.sync.clock import Clock, Events, Members, Recorder, on_one_timeline
from separator.sync.events import TOGETHER, File, find_events
from separator.sync.sketch import RATE, Sketch, Spooled

_MOST_TAKES = 40  # that are compared with each other in one folder; the time grows with their square
_BRIEF = 30  # seconds of audio in all files; a search through less is too quick to show, or to keep
_TOO_MANY = (
    f"This folder has more than {_MOST_TAKES} takes, so they were not compared with each other. "
    "If separate recorders made some of them, put each event in a folder of its own."
)


class _LaneSketch:
    """A lane that is opened only when it is read. An unreadable one is silent; its take reports the cause."""

    def __init__(self, lane: Lane, stack: ExitStack) -> None:
        self.is_compressed = not all(file.encoding or file.is_flac for file in lane.files)
        self.samples, self.failed = -(-lane.seconds * RATE // 1), False
        self._lane, self._stack = lane, stack
        self._sketch: Sketch | None = None

    def _open(self, stack: ExitStack) -> Sketch:
        opened = Joined([samples for samples, _ in open_files(self._lane.files, stack)])
        return SketchOf(opened, self._lane.channels, self._lane.first.rate)

    def read(self, start: int, count: int) -> np.ndarray:
        with suppress(InputError):
            if not (self._sketch or self.failed) and self.is_compressed:
                with ExitStack() as decoded:  # the decoded audio is far larger than the sketch
                    self._sketch = Spooled(self._open(decoded), self._stack)
            if not self.failed:
                self._sketch = self._sketch or self._open(self._stack)
                return self._sketch.read(start, count)
        self.failed = True
        return np.zeros(count, np.float32)


def _by_one_recorder(one: Sequence[Lane], other: Sequence[Lane]) -> bool:
    """Whether two sets of lanes look like two takes of one recorder, which may still share a playback."""
    widths = [sum(lane.channels for lane in lanes) for lanes in (one, other)]
    series = names.is_series([one[0].stem, other[0].stem])
    if all(width > 2 or len(lanes) > 1 for width, lanes in zip(widths, (one, other), strict=True)):
        return series or widths[0] == widths[1]
    return series and bool(one[0].start and other[0].start)


def _state(groups: Sequence[Group], sync: Sync) -> str:
    """A digest that changes if a search among these groups could give another result."""

    def of(file: AudioFile) -> tuple[str, int, int, int]:
        with reading(file.path):
            return file.path.name, file.size, file.modified, file.path.stat().st_ctime_ns

    files = [[list(map(of, lane.files)) for lane in group.lanes] for group in groups]
    return hashlib.sha256(ascii((files, sync)).encode()).hexdigest()


def _search(groups: Sequence[Group], sync: Sync, alignments: Alignments) -> tuple[Events, set[int]]:
    """`find_events` among all lanes of these groups, and the lanes that could not be read."""
    lanes, key = [lane for group in groups for lane in group.lanes], _state(groups, sync)
    if (known := alignments.get(key)) and known.files == list(range(len(lanes))):
        return known, set()
    seconds, was_slow = sum(lane.seconds for lane in lanes), False
    with ExitStack() as stack:
        sketches, files = [_LaneSketch(lane, stack) for lane in lanes], list[File]()
        for number, take in enumerate(Take("", tuple(group.lanes)) for group in groups):
            for offset, sketch in zip(take.offsets, sketches[len(files) :], strict=False):
                files.append(
                    File(sketch=sketch, take=number, start=offset / take.rate, is_slow=sketch.is_compressed)
                )

        def are_separate(one: Members, other: Members) -> bool:
            first, second = files[one[0]].take, files[other[0]].take
            return first != second and (
                len(groups) > _MOST_TAKES or _by_one_recorder(groups[first].lanes, groups[second].lanes)
            )

        def progress(done: float) -> None:
            nonlocal was_slow
            if was_slow := seconds > _BRIEF:
                alignments.progress(done)

        try:
            events = find_events(files, are_separate, always=sync == "on", progress=progress)
        except OSError as error:
            folder = tempfile.gettempdir()
            raise FileError(
                f"{lanes[0].first.path}: cannot be aligned in {folder}: {error.strerror}"
            ) from error
    failed = {number for number, sketch in enumerate(sketches) if sketch.failed}
    if was_slow and not failed:
        alignments.found[key] = events
    return events, failed


def _no_sound_note(lanes: Sequence[Lane], result: str) -> str:
    listed = names.listed([lane.first.path.name for lane in lanes])
    return f"{listed} {'share' if len(lanes) > 1 else 'shares'} no sound with any other file, and {result}."


def _placed(recorders: Sequence[Recorder], lanes: Sequence[Lane], notes: Sequence[str]) -> Group:
    """The take of these recorders, whose files count among ``lanes``."""
    numbers = sorted(file for recorder in recorders for file in recorder.files)
    own = [
        replace(recorder, files=tuple(map(numbers.index, recorder.files)))
        for recorder in sorted(recorders, key=lambda r: r.files)
    ]
    rate = max(lanes[number].first.rate for number in numbers)
    return Group(
        [lanes[number] for number in numbers], notes=tuple(notes), recorders=on_one_timeline(own, rate)
    )


def _add_overdubs(events: list[list[Recorder]], own: range, left: Sequence[int], take: Take) -> bool:
    """If some of a take's ``own`` lanes are a session in an event, put those ``left`` on its clock."""
    for event in events:
        for index, recorder in enumerate(event):
            if len(recorder.files) > 1 and recorder.files[0] in own:
                offsets, files = dict(zip(own, take.offsets, strict=True)), sorted([*recorder.files, *left])
                origin = min(offsets[file] for file in recorder.files)
                starts = tuple((offsets[file] - origin) / take.rate for file in files)
                event[index] = Recorder(tuple(files), starts, recorder.clock)
                return True
    return False


def _unaligned(number: int, lane: Lane) -> Recorder:
    span = (0.0, float(lane.seconds))
    return Recorder((number,), (0.0,), Clock(own=span, take=span, heard=0.0))


def _noted(group: Group, note: str) -> Group:
    return replace(group, notes=(*group.notes, note))


def _seem_unaligned(lanes: Sequence[Lane]) -> bool:
    """Whether a user would expect these to be aligned: nothing but their sound could say where they start."""
    lengths = [lane.seconds for lane in lanes]
    return max(lengths) - min(lengths) > TOGETHER and not (named_as_tracks(lanes) or lanes[0].start)


def regrouped(groups: Sequence[Group], sync: Sync, alignments: Alignments, *, as_one: bool) -> list[Group]:
    """The groups, with the lanes of separate recorders gathered by the event that they heard.

    ``as_one`` keeps the lanes of a single group together, whatever they heard.
    """
    lanes = [lane for group in groups for lane in group.lanes]
    found, failed = _search(groups, sync, alignments)
    events = [list(chain(*found.shared))] if as_one and found.shared else list(map(list, found.shared))
    kept, notes, first = [], list[str](), 0
    for group in groups:
        own = range(first, first := first + len(group.lanes))
        sets = [members for members in found.others if members[0] in own]
        numbers = sorted(chain(*sets))
        left, is_whole = [lanes[number] for number in numbers], len(numbers) == len(own)
        if not left or (not is_whole and _add_overdubs(events, own, numbers, Take("", tuple(group.lanes)))):
            continue
        if events and as_one:
            events[0] += map(_unaligned, numbers, left, strict=True)
            notes.append(_no_sound_note(left, "could not be aligned"))
            continue
        for part in [group] if is_whole else [Group([lanes[number] for number in one]) for one in sets]:
            only = part.lanes[0]
            if events and len(part.lanes) == only.channels == 1 and lanes.index(only) not in failed:
                notes.append(_no_sound_note([only], "was left out"))  # as a take it could only fail
            elif len(sets) == len(left) and _seem_unaligned(part.lanes):
                kept.append(_noted(part, _no_sound_note(part.lanes, "were not aligned")))
            else:
                kept.append(part)
    if len(groups) > _MOST_TAKES and any(len(g.lanes) == 1 and g.lanes[0].channels <= 2 for g in kept):
        kept[0] = _noted(kept[0], _TOO_MANY)
    aligned = [_placed(event, lanes, notes if event is events[0] else ()) for event in events]
    return sorted([*kept, *aligned], key=lambda group: lanes.index(group.lanes[0]))
