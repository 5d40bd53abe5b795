"""Which files heard one event, which of those are on one clock, and how the clocks of the rest run."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from separator.dsp.threads import thread_map
from separator.sync.clock import Events, Members, Recorder
from separator.sync.cross import Pair
from separator.sync.flight import LATEST_TRACK
from separator.sync.matching import Match, best_match, spectral_flux
from separator.sync.sketch import RATE, Sketch, Spooled, Summed, seconds
from separator.sync.steadiness import steady_pairs
lazy from separator.sync.solving import solve_clocks
lazy from separator.sync.tracking import LagTrack, follow

TOGETHER = 0.25  # seconds within which files on one clock start, unless one is a late track
_SESSION = 6  # so many files never start and stop on one sample unless they share a clock
_LINKS = 3  # of each recorder's matches, the surest are followed
_MOSTLY = 0.5  # of an overlap: a pasted part matches for less
_READ, _MATCHED = 0.4, 0.6  # the share of the work that is done once the files are read, and matched

Link = tuple[Members, Members]


@dataclass(frozen=True, eq=False, kw_only=True)
class File:
    """A file, and what its header and its name say of it."""

    sketch: Sketch
    take: int = 0  # the same for files that would be one take if they were on one clock
    start: float = 0.0  # within that take
    is_slow: bool = False  # to read in any other order than from start to end


def _joined(sets: list[Members], links: Iterable[tuple[int, int]]) -> list[Members]:
    """The sets, with those that hold the two ends of a link made one."""
    for link in links:
        ends = [members for members in sets if set(members) & set(link)]
        sets = [members for members in sets if members not in ends] + [tuple(sorted(sum(ends, ())))]
    return sorted(sets)


def _on_one_clock(files: Sequence[File]) -> list[Members]:
    """The sets of files that their lengths, or a few short passages, show to be on one clock.

    A file that ends within a second of a session's tracks is one of them.
    """
    sets: list[Members] = []
    for take in dict.fromkeys(file.take for file in files):
        spans: dict[tuple[float, int], list[int]] = {}
        for number, file in enumerate(files):
            if file.take == take:
                spans.setdefault((file.start, file.sketch.samples), []).append(number)
        own: list[Members] = [(number,) for alike in spans.values() for number in alike]
        (start, samples), most = max(spans.items(), key=lambda span: len(span[1]))
        if len(most) >= _SESSION:
            tracks = (x for (at, length), x in spans.items() if at == start and abs(length - samples) < RATE)
            own = _joined(own, ((most[0], number) for alike in tracks for number in alike))
        quick = [members for members in own if not any(files[number].is_slow for number in members)]
        if len(quick) > 1:
            sums: list[Sketch] = [Summed([(files[f].sketch, 0) for f in members]) for members in quick]
            steady = steady_pairs(sums, [files[members[0]].start for members in quick])
            own = _joined(own, ((quick[a][0], quick[b][0]) for a, b in steady))
        sets += own
    return sorted(sets)


class _Comparison:
    """Sets of files, each read in full as one signal, and compared in pairs."""

    def __init__(
        self,
        files: Sequence[File],
        are_separate: Callable[[Members, Members], bool],
        progress: Callable[[float], None],
        stack: ExitStack,
    ) -> None:
        self._files, self._are_separate, self._progress, self._stack = files, are_separate, progress, stack
        self._sketches: dict[Members, Sketch] = {}
        self._fluxes: dict[Members, np.ndarray] = {}

    def _map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], first: float, last: float
    ) -> list[Result]:
        """`thread_map`, during which the progress goes from ``first`` to ``last``."""
        steps, lock = iter(np.linspace(first, last, len(items) + 1).tolist()), threading.Lock()

        def step(item: Item) -> Result:
            with lock:
                self._progress(next(steps))
            return function(item)

        return thread_map(step, items)

    def _start(self, members: Members) -> float:
        return min(self._files[file].start for file in members)

    def _starts(self, members: Members) -> tuple[float, ...]:
        return tuple(self._files[file].start - self._start(members) for file in members)

    def _read(self, members: Members) -> None:
        parts = zip((self._files[file].sketch for file in members), self._starts(members), strict=True)
        self._sketches[members] = Spooled(Summed(list(parts)), self._stack)
        self._fluxes[members] = spectral_flux(self._sketches[members])

    def _pair(self, link: Link) -> Pair:
        return Pair(*(self._sketches[members] for members in link))

    def _expected(self, link: Link) -> float | None:
        """Their lag if they are one take on one clock, or None if their headers make them two takes."""
        a, b = link
        return self._start(a) - self._start(b) if self._files[a[0]].take == self._files[b[0]].take else None

    def matches(self, sets: list[Members]) -> dict[Link, Match]:
        """Enough of the surest matches to join all that can be joined, and to close loops."""
        links = [link for link in combinations(sets, 2) if not self._are_separate(*link)]
        linked = {members for link in links for members in link}
        self._map(self._read, sorted(linked - set(self._sketches)), 0, _READ)

        def match(link: Link) -> Match | None:
            fluxes = self._fluxes[link[0]], self._fluxes[link[1]]
            return best_match(self._pair(link), fluxes, self._expected(link), 2 * len(links) / len(linked))

        tried = zip(links, self._map(match, links, _READ, _MATCHED), strict=True)
        found = [(link, best) for link, best in tried if best]
        events, counts, chosen = {members: [members] for members in sets}, dict.fromkeys(sets, 0), {}
        for (a, b), best in sorted(found, key=lambda entry: -entry[1].strength):
            if events[a] is not events[b]:
                if any(self._are_separate(one, other) for one in events[a] for other in events[b]):
                    continue
                events |= dict.fromkeys(both := events[a] + events[b], both)
            elif min(counts[a], counts[b]) >= _LINKS:
                continue
            chosen[a, b], counts[a], counts[b] = best, counts[a] + 1, counts[b] + 1
        return chosen

    def judge(self, matches: dict[Link, Match], *, always: bool) -> tuple[dict[Link, LagTrack], list[Link]]:
        """Follow each match. Gives the links that are on two clocks, and those that are on one."""
        tracks = self._map(lambda link: follow(self._pair(link), matches[link]), list(matches), _MATCHED, 1)
        apart, together = {}, []
        for (link, match), track in zip(matches.items(), tracks, strict=True):
            if track is None:
                continue
            pair, expected = self._pair(link), self._expected(link)
            limit = LATEST_TRACK if pair.first.samples == pair.second.samples else TOGETHER
            moved = abs(np.median(track.lags) - (expected or 0)) > limit
            # With no drift to show two clocks, a loop, a pasted part or a bounce must be ruled out.
            is_sure = match.is_unique and track.heard > _MOSTLY and (expected is not None or not track.wired)
            if always or track.drifts or (is_sure and (moved or track.jumps)):
                apart[link] = track
            elif expected is not None and not moved:
                together.append(link)
        return apart, together

    def recorders(self, sets: list[Members], apart: dict[Link, LagTrack]) -> list[Recorder]:
        """The sets of one event, with their clocks."""
        tracks = {(sets.index(a), sets.index(b)): track for (a, b), track in apart.items() if a in sets}
        clocks = solve_clocks([seconds(self._sketches[members]) for members in sets], tracks)
        return list(map(Recorder, sets, map(self._starts, sets), clocks, strict=True))


def find_events(
    files: Sequence[File],
    are_separate: Callable[[Members, Members], bool] = lambda *_: False,
    *,
    always: bool = False,
    progress: Callable[[float], None] = lambda _: None,
) -> Events:
    """Find the events that separate recorders heard, and each recorder's clock.

    Parameters
    ----------
    files : sequence of File
    are_separate : takes two sets of files, and tells whether they cannot be of one event
    always : whether each file is a recorder of its own, even if it seems to share another's clock
    progress : is told the share of the work that is done, but only if files have to be read in full. The
        share falls back if the comparison has to be repeated. To cancel, let it raise.
    """
    sets: list[Members] = [(number,) for number in range(len(files))] if always else _on_one_clock(files)
    apart: dict[Link, LagTrack] = {}
    with ExitStack() as stack:
        comparison = _Comparison(files, are_separate, progress, stack)
        while matches := comparison.matches(sets):
            found, together = comparison.judge(matches, always=always)
            sets = _joined(sets, ((a[0], b[0]) for a, b in together))
            if not (found and together):  # else the sets that were just joined must be compared as one
                apart = found
                break
        events = _joined(sets, ((a[0], b[0]) for a, b in apart))
        by_event = [[members for members in sets if members[0] in event] for event in events]
        return Events(
            [comparison.recorders(inside, apart) for inside in by_event if len(inside) > 1],
            [inside[0] for inside in by_event if len(inside) == 1],
        )
