"""Which files heard one event, which of those are on one clock, and how the clocks of the rest run."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from separator.dsp.threads import thread_map
from separator.sync.clock import Clock, Recorder
from separator.sync.cross import Pair
from separator.sync.matching import Match, best_match, spectral_flux
from separator.sync.sketch import RATE, Sketch, Spooled, Summed, seconds
from separator.sync.steadiness import steady_pairs

TOGETHER = 0.25  # seconds within which files on one clock start ...
_LATE = 0.55  # ... unless they also end together: then one is late, as a wireless mic is, and stays so
_SESSION = 6  # so many files never start and stop on one sample unless they share a clock
_LINKS = 3  # the surest of each recorder are followed
_MOSTLY = 0.5

Members = tuple[int, ...]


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


class _Listener:
    def __init__(self, files: Sequence[File], rivals: Callable[[Members, Members], bool], stack: ExitStack):
        self._files, self._rivals, self._stack = files, rivals, stack
        self._heard: dict[Members, tuple[Sketch, np.ndarray]] = {}

    def start(self, members: Members) -> float:
        return min(self._files[file].start for file in members)

    def recorder(self, members: Members, clock: Clock) -> Recorder:
        return Recorder(members, tuple(self._files[f].start - self.start(members) for f in members), clock)

    def sketch(self, members: Members) -> Sketch:
        return self._heard[members][0]

    def _hear(self, members: Members) -> tuple[Sketch, np.ndarray]:
        sketch = Summed(
            [(self._files[f].sketch, self._files[f].start - self.start(members)) for f in members]
        )
        spooled = Spooled(sketch, self._stack)
        return spooled, spectral_flux(spooled)

    def expected(self, a: Members, b: Members) -> float | None:
        """Their lag if they are on one clock."""
        return self.start(a) - self.start(b) if self._files[a[0]].take == self._files[b[0]].take else None

    def matches(self, sets: list[Members]) -> dict[tuple[Members, Members], Match]:
        """Enough of the surest matches to join all that can be joined, and to close loops."""
        pairs = [pair for pair in combinations(sets, 2) if not self._rivals(*pair)]
        new = sorted({members for pair in pairs for members in pair} - set(self._heard))
        self._heard |= dict(zip(new, thread_map(self._hear, new), strict=True))

        def match(pair: tuple[Members, Members]) -> Match | None:
            sketches, fluxes = zip(*(self._heard[members] for members in pair), strict=True)
            return best_match(Pair(*sketches), fluxes, self.expected(*pair))

        found = [(pair, match) for pair, match in zip(pairs, thread_map(match, pairs), strict=True) if match]
        events, links, chosen = {members: [members] for members in sets}, dict.fromkeys(sets, 0), {}
        for (a, b), best in sorted(found, key=lambda entry: -entry[1].strength):
            if events[a] is not events[b]:
                if any(self._rivals(one, other) for one in events[a] for other in events[b]):
                    continue
                events |= dict.fromkeys(both := events[a] + events[b], both)
            elif min(links[a], links[b]) >= _LINKS:
                continue
            chosen[a, b], links[a], links[b] = best, links[a] + 1, links[b] + 1
        return chosen


def _on_one_clock(files: Sequence[File]) -> list[Members]:
    """Sets of which a quick look shows that. A file that ends within a second of a session is its track."""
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


def find_events(
    files: Sequence[File],
    rivals: Callable[[Members, Members], bool] = lambda *_: False,
    *,
    always: bool = False,
) -> tuple[list[list[Recorder]], list[Members]]:
    """The events that separate recorders heard, and the sets of files on one clock that are in none.

    Parameters
    ----------
    files : sequence of File
    rivals : takes two sets of files, and tells whether they cannot be of one event
    always : whether each file is a recorder of its own, even if it seems to share another's clock

    Returns
    -------
    events : for each, its recorders in the order of their files. Clocks count from the first's start.
    others : the sets that are left
    """
    sets: list[Members] = [(number,) for number in range(len(files))] if always else _on_one_clock(files)
    with ExitStack() as stack:
        listener = _Listener(files, rivals, stack)
        while matches := listener.matches(sets):
            from separator.sync.solving import solve_clocks
            from separator.sync.tracking import follow

            pairs = [Pair(listener.sketch(a), listener.sketch(b)) for a, b in matches]
            tracks = thread_map(lambda both: follow(*both), zip(pairs, matches.values(), strict=True))
            apart, together = {}, []
            for ((a, b), match), pair, track in zip(matches.items(), pairs, tracks, strict=True):
                if track is None:
                    continue
                expected = listener.expected(a, b)
                limit = _LATE if pair.first.samples == pair.second.samples else TOGETHER
                moved = abs(np.median(track.lags) - (expected or 0)) > limit
                # With no drift to show two clocks, a loop, a pasted part or a bounce must be ruled out.
                plain = (
                    match.is_unique and track.heard > _MOSTLY and (expected is not None or not track.wired)
                )
                if always or track.drifts or (plain and (moved or track.jumps)):
                    apart[a, b] = track
                elif expected is not None and not moved:
                    together.append((a[0], b[0]))
            if together and (sets := _joined(sets, together)) and apart:
                continue
            events = []
            for event in _joined(sets, ((a[0], b[0]) for a, b in apart)):
                if len(inside := [members for members in sets if members[0] in event]) > 1:
                    own = {
                        (inside.index(a), inside.index(b)): x for (a, b), x in apart.items() if a in inside
                    }
                    clocks = solve_clocks([seconds(listener.sketch(members)) for members in inside], own)
                    events.append(list(map(listener.recorder, inside, clocks)))
            placed = {recorder.files for event in events for recorder in event}
            return events, [members for members in sets if members not in placed]
    return [], sets
