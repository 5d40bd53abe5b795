"""The ways in which lanes fall into takes: by time, by title, by tracks that recur, and by their counters.

A take never holds one track twice, and its files overlap in time. Names only suggest where to look: a number
may count channels or recordings, and lengths or sound say which.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice, pairwise

from separator.audio.takes import names
from separator.audio.takes.evidence import relation
from separator.audio.takes.names import fold, split_channel, split_counter, take_title
from separator.audio.takes.timeline import DAY, Lane, overlapping, starts

_SIMILAR_LENGTH = 0.9  # the shortest of lanes that are about as long as each other, over the longest
_MOST_PAIRS = 4  # whose sound is compared for one decision
_DAW_COUNTER = re.compile(r"(?<!\d)\d\d?_\d\d(?:\.[lr])?$", re.IGNORECASE)  # Audio 1_10


def grouped_by[Key: Hashable](lanes: Iterable[Lane], key: Callable[[Lane], Key]) -> dict[Key, list[Lane]]:
    found = defaultdict(list)
    for lane in lanes:
        found[key(lane)].append(lane)
    return dict(found)


def span(lane: Lane) -> Hashable:
    """What the tracks of one recorder have in common: their start and their length."""
    return lane.start, round(lane.seconds, 3)


def coincide(lanes: Iterable[Lane]) -> bool:
    return len(grouped_by(lanes, span)) == 1


def about_as_long(lanes: Sequence[Lane]) -> bool:
    """Whether they are about as long as each other."""
    lengths = [lane.seconds for lane in lanes if lane.seconds]
    return min(lengths, default=0) >= _SIMILAR_LENGTH * max(lengths, default=0)


def share_sound(pairs: Iterable[tuple[Lane, Lane]]) -> bool:
    """Whether the lanes of one of the first few pairs heard the same event."""
    return any(relation(*pair) == "shared" for pair in islice(pairs, _MOST_PAIRS))


def _by_stamp(lanes: Sequence[Lane]) -> tuple[list[list[Lane]], list[Lane]]:
    """Runs of lanes that overlap on one day, and the lanes whose time is unknown."""
    runs, unknown = overlapping(lanes)
    found = []
    for run in runs:
        start = starts(run)
        days = grouped_by(run, lambda lane: lane.day and lane.day - start[id(lane)] // DAY)  # noqa: B023
        undated = days.pop(None, [])
        if len(days) < 2:
            found.append(run)
        else:
            found += [part for day in days.values() for part in overlapping(day)[0]]
            unknown += undated
    return found, unknown


def _has_wrong_clock(run: Sequence[Lane], other: Sequence[Lane]) -> bool:
    """Whether two runs are one take after all. Two takes of one track may share just a playback."""
    same_hour = len(overlapping([run[0], other[0]])[0]) == 1
    lone = min(sum(lane.channels for lane in lanes) for lanes in (run, other)) == 1
    pairs = [(one, two) for one in run for two in other]
    return (
        (same_hour or lone)
        and abs(run[0].seconds - other[0].seconds) < 1
        and not any(names.is_series([one.stem, two.stem]) for one, two in pairs)
        and share_sound(pairs)
    )


def by_time(lanes: Sequence[Lane]) -> list[list[Lane]]:
    """Split lanes whose time stamps do not overlap. One with no stamp joins a run of its own length."""
    stamped, unknown = _by_stamp(lanes)
    runs: list[list[Lane]] = []
    for run in sorted(stamped, key=lambda run: run[0].seconds):
        if runs and _has_wrong_clock(runs[-1], run):
            runs[-1] += run
        else:
            runs.append(run)
    if len(runs) < 2:
        return [list(lanes)]
    by_length = {lane.seconds: run for run in runs for lane in run}
    rest: list[Lane] = []
    for lane in unknown:
        by_length.get(lane.seconds, rest).append(lane)
    return [*runs, rest] if rest else runs


def _are_channels(members: Sequence[Lane], by_number: dict[Hashable, list[Lane]]) -> bool:
    """Whether names that differ in their last number are one take's channels, and not one track's takes."""
    title = split_channel(members[0].stem)[0]
    numbers = [split_channel(lane.stem)[1] for lane in members]
    if not numbers[0].isdecimal():
        return len(members) > 1 and coincide(members)
    if min(lane.channels for lane in members) > 1:  # Sound Devices numbers its takes so: A101_1, A101_2
        return False
    # If the number counted takes, these would have been recorded together.
    simultaneous = [
        (lane, other)
        for lane, number in zip(members, numbers, strict=True)
        for other in by_number[number, span(lane)][:2]
        if other is not lane and fold(other.stem) != fold(title)
    ]
    by_recorder = bool(re.search(r"\d{3}", title)) or min(map(len, numbers)) == 1
    if not coincide(members):
        return by_recorder and not simultaneous and all(map(about_as_long, by_time(members)))
    if share_sound(simultaneous):
        return False
    return by_recorder or (bool(simultaneous) and share_sound(pairwise(members)))


def titles(lanes: Sequence[Lane]) -> dict[int, str]:
    """The take that each lane's name holds, by the lane's `id`, where the evidence confirms it."""
    found = {id(lane): title for lane in lanes if (title := take_title(lane.stem))}
    sure = set(map(fold, found.values()))
    numbered = [lane for lane in lanes if id(lane) not in found and split_channel(lane.stem)[0]]
    by_number: dict[Hashable, list[Lane]] = {}
    by_number.update(grouped_by(numbered, lambda lane: (split_channel(lane.stem)[1], span(lane))).items())
    for title, members in grouped_by(numbered, lambda lane: fold(split_channel(lane.stem)[0])).items():
        if title in sure or _are_channels(members, by_number):
            found |= {id(lane): split_channel(lane.stem)[0] for lane in members}
    spelled = {fold(title): title for title in found.values()}
    return found | {id(lane): spelled[fold(lane.stem)] for lane in lanes if fold(lane.stem) in spelled}


def _tracks_recur(sets: Sequence[Sequence[Lane]], name: Callable[[Lane], str]) -> bool:
    """Whether a track comes up in two sets, once the words that name each set are taken off."""
    seen: Counter[frozenset[str]] = Counter()
    for members in sets:
        words = [names.words(name(lane)) for lane in members]
        title = {word for word in frozenset.intersection(*words) if not names.names_an_instrument(word)}
        if len(members) > 1:
            seen.update({own - title for own in words} - {frozenset()})
    return max(seen.values(), default=0) > 1


def by_repeats(lanes: Sequence[Lane]) -> list[list[Lane]]:
    """Sets of equal start and length are separate takes if the same tracks come up in more than one."""
    sets = list(grouped_by(lanes, span).values())
    recur = _tracks_recur(sets, lambda lane: lane.stem) or _tracks_recur(
        sets, lambda lane: split_counter(lane.stem)[0]
    )
    others = ((a[0], b[0]) for a, b in pairwise(sets) if not names.is_series([a[0].stem, b[0].stem]))
    return sets if recur and not share_sound(others) else [list(lanes)]


def by_counter(lanes: Sequence[Lane]) -> list[list[Lane]]:
    """Recordings of the same tracks, such as Vox_01 and Vox_02, are separate takes."""
    takes = list(grouped_by(lanes, lambda lane: split_counter(lane.stem)[1]).values())
    tracks = grouped_by(lanes, lambda lane: split_counter(lane.stem)[0])
    fullest = max(len({split_counter(lane.stem)[0] for lane in take}) for take in takes)
    if len(takes) < 2 or fullest < len(tracks):
        return [list(lanes)]
    counter = {id(lane): i for i, take in enumerate(takes) for lane in take}
    retakes = [
        (a, b) for track in tracks.values() for a, b in pairwise(track) if counter[id(a)] != counter[id(b)]
    ]
    if any(_DAW_COUNTER.search(a.stem) or _DAW_COUNTER.search(b.stem) for a, b in retakes):
        apart = True
    elif all(span(a) == span(b) for a, b in retakes):
        apart = len(tracks) > 1 and share_sound(pair for take in takes for pair in pairwise(take))
    else:
        apart = len(tracks) > 1 or not about_as_long(lanes)
    near = ((a, b) for a, b in retakes if about_as_long([a, b]))
    return takes if apart and not share_sound(near) else [list(lanes)]
