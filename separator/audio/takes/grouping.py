"""Which of the lanes in a folder were recorded together: by family, then by name, time and length."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from separator.audio.takes.reader import open_take
from separator.audio.takes.timeline import REAPER_STAMP, Lane, Take, fold, is_pair, overlapping
from separator.errors import InputError

Key = TypeVar("Key", bound=Hashable)

_TAKE_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"^(.+?)_(?:Tr\d+(?:_\d+)?(?:_D)?|Tr(?:L_?R|Mic\w*)|LR|MS|BU|MIX)$",  # Zoom; Tascam's mix
        r"^(.*\d)_[1-9]\d?(?:-\d+)?$",  # Tascam, Sound Devices
        r"^(.*\d{4})S\d\d?$",  # Tascam DR
        REAPER_STAMP.pattern,
        r"(?:^|[ _.-])((?:take|song)[ _-]?\d+)(?:$|[ _.-])",
    )
]
_COUNTER = re.compile(r"[_#]\d\d$")  # Pro Tools and Logic count each track's recordings
_ALIKE = 0.9  # the shortest of lanes that are about as long as each other, over the longest


@dataclass(frozen=True)
class Group:
    """The lanes of one take."""

    lanes: Sequence[Lane]
    title: str = ""  # the take's name, if the files' names hold it
    notes: tuple[str, ...] = ()


def _bins(lanes: Iterable[Lane], key: Callable[[Lane], Key]) -> dict[Key, list[Lane]]:
    bins = defaultdict(list)
    for lane in lanes:
        bins[key(lane)].append(lane)
    return bins


def take_title(stem: str) -> str:
    """The part of a file's name that names its take, in the schemes of recorders and DAWs."""
    return next((match[1] for pattern in _TAKE_NAMES if (match := pattern.search(stem))), "")


def _span(lane: Lane) -> Hashable:
    return lane.start, round(lane.seconds, 3)


def _stamped(lane: Lane) -> bool:
    return bool(lane.start)


def _alike(lanes: Sequence[Lane]) -> bool:
    lengths = [lane.seconds for lane in lanes if lane.seconds]
    return min(lengths, default=0) >= _ALIKE * max(lengths, default=0)


def _listed(lanes: Sequence[Lane]) -> str:
    names = [lane.first.path.name for lane in lanes]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _by_time(lanes: Sequence[Lane]) -> list[list[Lane]]:
    runs, unknown = overlapping(lanes)
    if len(runs) < 2:
        return [list(lanes)]
    by_length = {lane.seconds: run for run in runs for lane in run}
    rest: list[Lane] = []
    for lane in unknown:
        by_length.get(lane.seconds, rest).append(lane)
    return [*runs, rest] if rest else runs


def _words(lane: Lane) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", _COUNTER.sub("", re.sub(r"\.[lr]$", "", fold(lane.stem)))))


def _by_repeats(lanes: Sequence[Lane]) -> list[list[Lane]]:
    """Sets of equal start and length are separate takes if the same tracks come up in more than one."""
    sets = list(_bins(lanes, _span).values())
    seen: Counter[frozenset[str]] = Counter()
    for members in sets:
        shared = frozenset.intersection(*map(_words, members))
        seen.update({_words(lane) - shared for lane in members} - {frozenset()})
    return sets if max(seen.values(), default=0) > 1 else [list(lanes)]


def _is_series(lanes: Sequence[Lane]) -> bool:
    return len({re.sub(r"\d+", "", fold(lane.stem)) for lane in lanes}) == 1


def _by_width(lanes: Sequence[Lane]) -> list[Group]:
    """Mono files are tracks, and files of three or more channels are takes. Stereo files may be either."""
    if len(lanes) == 1:
        return [Group(lanes)]
    families = {lane.first.metadata.family for lane in lanes if lane.channels > 1} - {""}
    if lanes[0].start and len(_bins(lanes, _span)) == 1 and len(families) < 2:
        return [Group(lanes)]
    mono, stereo = ([lane for lane in lanes if lane.channels == n] for n in (1, 2))
    tracks = mono + stereo
    stray = len(mono) == 1 and not _alike(tracks) and (len(stereo) > 1 or len(_bins(tracks, _stamped)) > 1)
    if not mono or stray or (len(mono) < len(stereo) and _is_series(tracks)):
        tracks = mono
    groups = [Group([lane]) for lane in lanes if lane.channels > 2 or (lane.channels == 2 and tracks is mono)]
    if tracks is mono and len(stereo) > 1 and len(_bins(stereo, _span)) == 1 and not _is_series(stereo):
        doubt = (
            f"{_listed(stereo)} are equally long and were read as separate takes. "
            "If they are the tracks of one, use --takes folder."
        )
        groups[0] = replace(groups[0], notes=(doubt,))
    return [*groups, *_as_tracks(tracks)]


def _as_tracks(tracks: Sequence[Lane]) -> list[Group]:
    pairs = [pair for pair in _bins(tracks, lambda lane: fold(lane.stem)[:-1]).values() if len(pair) == 2]
    if 2 * len(pairs) == len(tracks) and all(is_pair(*pair) for pair in pairs) and not _alike(tracks):
        return [Group(members) for members in _bins(tracks, _span).values()]
    doubts = []
    if not _alike(tracks) and not all(map(_stamped, tracks)):
        doubts.append("differ much in length")
    counters = _bins(tracks, lambda lane: "".join(_COUNTER.findall(lane.stem)))
    if len(counters) > 1 and min(map(len, counters.values())) > 1 and "" not in counters:
        doubts.append("are numbered like several takes")
    note = (
        f"{_listed(tracks)} {' and '.join(doubts)}, but were read as the tracks of one take. "
        "If they are not, name each take's files in a command of its own, or use --takes file."
    )
    return [Group(tracks, notes=(note,) if doubts else ())] if tracks else []


def _by_title(lanes: Sequence[Lane]) -> tuple[list[Group], list[Lane]]:
    """The takes that file names spell out, and the lanes that are left."""
    titles = {fold(title) for lane in lanes if (title := take_title(lane.stem))}
    named = _bins(lanes, lambda x: fold(x.stem if fold(x.stem) in titles else take_title(x.stem)))
    rest, groups = named.pop("", []), []
    for key, members in named.items():
        # Sound Devices numbers takes as others number tracks: A101_1 and A101_2 are takes if none is mono.
        numbered = all(re.fullmatch(rf"{re.escape(key)}(_\d+)?", fold(lane.stem)) for lane in members)
        by_chance = len(members) == 1 and not re.search(r"\d{3}$", key)
        if by_chance or (numbered and min(lane.channels for lane in members) > 1):
            rest += members
        else:
            title = min((take_title(x.stem) for x in members), key=lambda text: fold(text) != key)
            wide = [lane for lane in members if lane.channels > 2]
            if len(wide) > 1:
                rest += wide
                members = [lane for lane in members if lane.channels <= 2]
            groups += [Group(run, title) for run in _by_time(members) if run]
    if len(groups) == 1 and any(lane.channels == 1 for lane in rest) and len(_bins(lanes, _span)) == 1:
        return [], list(lanes)
    return groups, rest


def _without_copies(group: Group) -> Group:
    """Leave out mono files that repeat every channel of a poly file, sample for sample."""
    mono, poly = ([x for x in group.lanes if (x.channels > 1) == wide] for wide in (False, True))
    if len(poly) != 1 or len(mono) != poly[0].channels or len(_bins(group.lanes, _span)) > 1:
        return group
    try:
        with open_take(Take("", tuple(mono))) as split, open_take(Take("", tuple(poly))) as whole:
            starts = np.linspace(0, min(split.samples, whole.samples), 16, endpoint=False, dtype=int).tolist()
            theirs, ours = (np.hstack([side.read(at, at + 1024) for at in starts]) for side in (split, whole))
    except InputError:
        return group  # the take reports it when it is opened
    if not (ours.any() and np.array_equal(theirs, ours)):
        return group
    note = f"{_listed(mono)} are copies of the channels of {_listed(poly)}, and were left out."
    return Group(poly, notes=(*group.notes, note))


def group_lanes(lanes: Sequence[Lane]) -> list[Group]:
    """The takes among these lanes. Takes, and the lanes of each, keep the order given."""
    groups, loose = [], []
    for family, members in _bins(lanes, lambda lane: lane.first.metadata.family).items():
        for run in _by_time(members):
            if family and len(run) > 1 and _alike(run):  # some DAWs give a whole project one family
                titles = _bins(run, lambda lane: take_title(lane.stem))
                groups.append(Group(run, next(iter(titles)) if len(titles) == 1 else ""))
            else:
                loose += run
    named, rest = _by_title(loose)
    groups += named
    for run in _by_time(rest) if rest else []:
        groups += [group for members in _by_repeats(run) for group in _by_width(members)]
    if len(groups) > 1:
        hint = (
            "Its name or time sets it apart from the other files; if they are one take, use --takes folder.",
        )
        groups = [replace(g, notes=hint) if sum(x.channels for x in g.lanes) == 1 else g for g in groups]
    place = {id(lane): i for i, lane in enumerate(lanes)}
    groups = [replace(group, lanes=sorted(group.lanes, key=lambda x: place[id(x)])) for group in groups]
    return sorted(map(_without_copies, groups), key=lambda group: place[id(group.lanes[0])])
