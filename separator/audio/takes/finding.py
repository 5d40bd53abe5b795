"""Finding and naming the takes under the paths that a user gives."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from separator.audio.formats.files import AudioFile, FileError, SilentVideoError, probe, reading
from separator.audio.takes.alignments import Alignments
from separator.audio.takes.grouping import Group, group_lanes
from separator.audio.takes.joining import first_part, join_cut_files
from separator.audio.takes.kinds import is_audio, is_sidecar, is_x_live_log, starts_as_audio, why_passed_over
from separator.audio.takes.names import (
    REAPER_STAMP,
    fold,
    listed,
    natural,
    split_channel,
    take_title,
    without_side,
)
from separator.audio.takes.timeline import Lane, Take, absolute, as_sentences
from separator.options import Sync
lazy from separator.audio.takes.recorders import regrouped

__all__ = ["Grouping", "Take", "find_takes", "is_audio"]

Grouping = Literal["auto", "file", "folder"]

_SYSTEM_FOLDERS = {"__macosx", "$recycle.bin", "system volume information"}
# These are passed over with a warning, since one may be a song's name or hold what the user is looking for.
_DISCARDED = {"trash", "lost+found"}
_OUTPUT_FILES = {"report.json", "model.npz"}
_STUDY_AUDIO = "compare-audio"  # the folder of examples that `separator compare` writes


class _Rules(NamedTuple):
    grouping: Grouping
    sync: Sync
    alignments: Alignments


def find_takes(
    paths: Sequence[Path],
    grouping: Grouping = "auto",
    sync: Sync = "auto",
    alignments: Alignments | None = None,
) -> list[Take]:
    """Every take in these files and folders. For one that cannot be read, `open_take` raises the cause.

    Files that are named one by one are grouped as if they were alone in a folder.
    """
    rules = _Rules(grouping, sync, alignments or Alignments())
    takes: list[Take] = []
    outputs: list[Take] = []  # errors only if there is nothing else
    seen: set[Path] = set()
    folders = [path for path in paths if path.is_dir()]
    for folder, continued in _with_continuations(folders).items():
        if folder.resolve() not in seen:
            passed: list[tuple[Path, str]] = []
            found = list(_walk(folder, continued, PurePosixPath(), rules, seen, passed))
            notes = as_sentences((os.path.relpath(path, folder), why) for path, why in passed)
            takes += _with_notes(found, notes)
            if not found:
                error = f"{folder}: holds no recordings (sidecar files and earlier output are passed over)"
                error = ". ".join([error, *(note.removesuffix(".") for note in notes)])
                is_output = (folder / "index.html").exists() or any(folder.rglob("model.npz"))
                (outputs if is_output else takes).append(Take(absolute(folder).name, (), error=error))
    files = [path for path in paths if not path.is_dir()]
    left: list[tuple[Path, str]] = []
    if folders or not all(map(is_sidecar, files)):  # a shell pattern such as * brings them along
        left = [(path, why) for path in filter(is_sidecar, files) if (why := why_passed_over(path))]
        files = [path for path in files if not is_sidecar(path)]
    takes += _named_takes(files, rules, seen)
    return _with_notes(takes, as_sentences((path.name, why) for path, why in left)) or outputs


def _with_notes(takes: list[Take], notes: Sequence[str]) -> list[Take]:
    """The takes, with these notes on passed-over files added to the first that can be read."""
    first = min(takes, key=lambda take: take.error is not None, default=None)
    return [replace(take, notes=(*take.notes, *notes)) if take is first else take for take in takes]


def _named_takes(files: Sequence[Path], rules: _Rules, seen: set[Path]) -> list[Take]:
    by_folder = defaultdict(list)
    for path in {os.path.realpath(path): path for path in files}.values():
        if absolute(path).parent.resolve() not in seen or why_passed_over(path) or not _is_found(path):
            by_folder[absolute(path).parent].append(path)
    batches = list(by_folder.values())
    if batches and (rules.grouping == "folder" or all(len(batch) == 1 for batch in batches)):
        batches = [[path for batch in batches for path in batch]]
    return [take for batch in batches for take in _takes_among(batch, PurePosixPath(), rules, named=True)]


def _as_typed(group: Group, paths: Sequence[Path]) -> Group:
    """Tracks keep the order in which they were named, unless a shell sorted them, with 10 before 2."""
    place = {path: i for i, path in enumerate(paths)}
    lanes = sorted(group.lanes, key=lambda lane: place[lane.first.path])
    names = [str(lane.first.path) for lane in lanes]
    collations = (str, fold, lambda name: re.sub(r"[\W_]", "", fold(name)))
    is_sorted = any(names == sorted(names, key=key) for key in collations)
    return group if is_sorted else replace(group, lanes=lanes)


def _with_continuations(folders: Sequence[Path]) -> dict[Path, list[Path]]:
    """Each folder, with those that continue it: the F8 continues X.TAKE in X_0002.TAKE."""
    takes = {(path.parent, fold(path.name)): path for path in folders if fold(path.suffix) == ".take"}
    found: dict[Path, list[Path]] = {}
    for path in folders:
        first = takes.get((path.parent, first_part(path.name)), path)
        found.setdefault(first, []).extend([path] if path != first else [])
    return found


def _is_found(path: Path) -> bool:
    """Whether a file is read when its folder is, unless it has a reason to be passed over."""
    return not path.name.startswith(".") and (is_audio(path) or starts_as_audio(path))


def _walk(
    folder: Path,
    continued: Sequence[Path],
    below: PurePosixPath,
    rules: _Rules,
    seen: set[Path],
    passed: list[tuple[Path, str]],
) -> Iterator[Take]:
    """The takes in and below a folder. What may hold sound but is not read is added to ``passed``."""
    seen.add(folder.resolve())
    try:
        with reading(folder):
            entries = sorted(folder.iterdir(), key=lambda path: (natural(path.name), path.name))
            folders = [path for path in entries if path.is_dir() and not path.name.startswith(".")]
    except FileError as error:
        yield Take(str(below) if below.name else absolute(folder).name, (), error=str(error))
        return
    if {path.name for path in entries} >= _OUTPUT_FILES or (below.name and folder.name == _STUDY_AUDIO):
        return
    for part in continued:
        seen.add(part.resolve())
        entries += part.glob("[!.]*")
    reasons = {path: why_passed_over(path) for path in entries if not path.is_dir()}
    passed += [(path, why) for path, why in reasons.items() if why]
    audio = [path for path, why in reasons.items() if not why and _is_found(path)]
    yield from _takes_among(audio, below, rules, named=False)
    for path, parts in _with_continuations(folders).items():
        if fold(path.name) in _DISCARDED:
            if any(map(is_audio, path.rglob("*"))):
                passed.append(
                    (path, "holds recordings, and was passed over; name it in the command to use them")
                )
        elif fold(path.name) not in _SYSTEM_FOLDERS and path.resolve() not in seen:
            yield from _walk(path, parts, below / path.name, rules, seen, passed)


def _takes_among(paths: Sequence[Path], below: PurePosixPath, rules: _Rules, *, named: bool) -> list[Take]:
    """The takes that these files make. One that was not ``named`` and has no sound is no error."""
    files: list[AudioFile] = []
    unreadable: dict[Path, str] = {}
    for path in paths:
        try:
            files.append(probe(path))
        except FileError as error:
            if named or (is_audio(path) and not isinstance(error.__cause__, SilentVideoError)):
                unreadable[path] = str(error)
    grouping = rules.grouping
    groups = _groups(files, grouping) if files else []
    groups = [_as_typed(group, paths) for group in groups] if named else groups
    if grouping != "file" and rules.sync != "off" and sum(len(group.lanes) for group in groups) > 1:
        groups = regrouped(groups, rules.sync, rules.alignments, as_one=grouping == "folder")
    takes = [
        Take(
            str(_name(group, below, alone=len(groups) == 1)),
            tuple(group.lanes),
            group.notes + _notes_on_joins(group),
            recorders=group.recorders,
        )
        for group in groups
    ]
    for path, cause in unreadable.items():
        # Stems made without one of their take's tracks would keep its bleed, so the take fails with it.
        owners = [
            i for i, group in enumerate(groups) if grouping == "folder" or _is_missing_track(group, path)
        ]
        if len(owners) == 1 and grouping != "file":
            causes = filter(None, [takes[owners[0]].error, cause])
            takes[owners[0]] = replace(takes[owners[0]], error="; ".join(causes))
        else:
            takes.append(Take(str(below / path.stem), (), error=cause))
    return takes


def _groups(files: Sequence[AudioFile], grouping: Grouping) -> list[Group]:
    if grouping == "file":
        return [Group([Lane((file,))]) for file in files]
    folders = {file.path.parent for file in files}
    x_live = len(folders) == 1 and any(map(is_x_live_log, folders.pop().glob("*")))
    lanes = join_cut_files(files, x_live=x_live)
    return [Group(lanes)] if grouping == "folder" else group_lanes(lanes)


def _notes_on_joins(group: Group) -> tuple[str, ...]:
    runs = [f"{x.first.path.name} to {x.files[-1].path.name}" for x in group.lanes if len(x.files) > 1]
    return (f"{listed(runs)} were {'each ' * (len(runs) > 1)}joined into one recording.",) if runs else ()


def _is_missing_track(group: Group, path: Path) -> bool:
    """Whether an unreadable file looks like one of this take's tracks."""
    if group.title:
        return fold(take_title(path.stem) or split_channel(path.stem)[0]) == fold(group.title)
    return bool(group.recorders) or any(
        lane.channels == 1 and fold(lane.first.path.suffix) == fold(path.suffix) for lane in group.lanes
    )


def _name(group: Group, below: PurePosixPath, *, alone: bool) -> PurePosixPath:
    """A take's folder: a file's name, the name that its files share, or that of the folder that it fills."""
    first = group.lanes[0]
    folder = absolute(first.first.path).parent.name or "Take"
    folder = folder[:-5] if fold(folder).endswith(".take") and len(folder) > 5 else folder
    if len(group.lanes) == 1 and not (alone and len(first.files) > 1 and first.stem.isdigit()):
        return below / first.stem
    if alone and (not group.title or fold(group.title) == fold(folder) or REAPER_STAMP.search(first.stem)):
        return below.parent / folder
    return below / (group.title or _shared_name(group.lanes) or folder)


def _shared_name(lanes: Sequence[Lane]) -> str:
    """The words that all these files' names start or end with."""
    words = [re.split(r"([ _.#-]+)", without_side(lane.stem)) for lane in lanes]

    def shared(step: int) -> str:
        columns = zip(*(name[::step] for name in words), strict=False)
        agreed = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
        return "".join(agreed[::step]).strip(" _.#-")

    return shared(1) or shared(-1)
