"""Takes that separate recorders made: which files are of one event, and where each lies in it."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import numpy as np

from separator.audio.formats.files import FileError
from separator.audio.formats.samples import Joined, open_files
from separator.audio.formats.sketching import SketchOf
from separator.audio.takes import names
from separator.audio.takes.grouping import Group, named_as_tracks
from separator.audio.takes.timeline import Lane, Take
from separator.errors import InputError
from separator.options import Sync
from separator.sync.clock import Clock, Recorder, on_one_timeline
from separator.sync.events import TOGETHER, File, Members, find_events
from separator.sync.sketch import RATE, Sketch, Spooled

_MOST_TAKES = 40  # that are compared with each other in one folder; the time grows with their square
_TOO_MANY = (
    f"Of more than {_MOST_TAKES} takes in a folder, none is compared with another. "
    "If separate recorders made some of them, put each event in a folder of its own."
)


class _LaneSketch:
    """A lane that is opened only if it is read. If it cannot be, it is silent, and its take tells why."""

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
                with ExitStack() as decoded:  # which is far larger than its sketch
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


@lru_cache(maxsize=64)
def _listen(
    groups: tuple[tuple[Lane, ...], ...], sync: Sync
) -> tuple[list[list[Recorder]], list[Members], set[int]]:
    """`find_events` among all lanes of these groups, and the lanes that could not be read."""
    lanes = list(chain(*groups))
    with ExitStack() as stack:
        sketches, files = [_LaneSketch(lane, stack) for lane in lanes], list[File]()
        for number, take in enumerate(Take("", group) for group in groups):
            for offset, sketch in zip(take.offsets, sketches[len(files) :], strict=False):
                files.append(
                    File(sketch=sketch, take=number, start=offset / take.rate, is_slow=sketch.is_compressed)
                )

        def rivals(one: Members, other: Members) -> bool:
            first, second = files[one[0]].take, files[other[0]].take
            return first != second and (
                len(groups) > _MOST_TAKES or _by_one_recorder(groups[first], groups[second])
            )

        try:
            events, others = find_events(files, rivals, always=sync == "on")
        except OSError as error:
            folder = tempfile.gettempdir()
            raise FileError(
                f"{lanes[0].first.path}: cannot be aligned in {folder}: {error.strerror}"
            ) from error
    return events, others, {number for number, sketch in enumerate(sketches) if sketch.failed}


def _share_no_sound(lanes: Sequence[Lane], result: str) -> str:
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


def _look_apart(lanes: Sequence[Lane]) -> bool:
    """Whether a user would expect these to be aligned: nothing but their sound could say where they start."""
    lengths = [lane.seconds for lane in lanes]
    return max(lengths) - min(lengths) > TOGETHER and not (named_as_tracks(lanes) or lanes[0].start)


def regrouped(groups: Sequence[Group], sync: Sync, *, as_one: bool) -> list[Group]:
    """The groups, with the lanes of separate recorders gathered by the event that they heard.

    ``as_one`` keeps the lanes of a single group together, whatever they heard.
    """
    lanes = [lane for group in groups for lane in group.lanes]
    heard, others, failed = _listen(tuple(tuple(group.lanes) for group in groups), sync)
    events, notes = [list(chain(*heard))] if as_one and heard else list(map(list, heard)), list[str]()
    kept, first = [], 0
    for group in groups:
        own = range(first, first := first + len(group.lanes))
        sets = [members for members in others if members[0] in own]
        numbers = sorted(chain(*sets))
        left, is_whole = [lanes[number] for number in numbers], len(numbers) == len(own)
        if not left or (not is_whole and _add_overdubs(events, own, numbers, Take("", tuple(group.lanes)))):
            continue
        if events and as_one:
            events[0] += map(_unaligned, numbers, left)
            notes.append(_share_no_sound(left, "could not be aligned"))
            continue
        for part in [group] if is_whole else [Group([lanes[number] for number in one]) for one in sets]:
            only = part.lanes[0]
            if events and len(part.lanes) == only.channels == 1 and lanes.index(only) not in failed:
                notes.append(_share_no_sound([only], "was left out"))  # as a take it could only fail
            elif len(sets) == len(left) and _look_apart(part.lanes):
                kept.append(_noted(part, _share_no_sound(part.lanes, "were not aligned")))
            else:
                kept.append(part)
    if len(groups) > _MOST_TAKES and any(len(g.lanes) == 1 and g.lanes[0].channels <= 2 for g in kept):
        kept[0] = _noted(kept[0], _TOO_MANY)
    found = [_placed(event, lanes, notes if event is events[0] else ()) for event in events]
    return sorted([*kept, *found], key=lambda group: lanes.index(group.lanes[0]))
