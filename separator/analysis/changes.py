"""Watching a whole take for changes of its set-up, from a few hundred frames. See docs/methods/changes.md."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from separator.analysis.seats import SEATED_SECONDS
from separator.audio.excerpt import Excerpt
from separator.audio.recording import Recording, channel_names, common_span
from separator.diagnostics import Change, ChangeKind
from separator.dsp.stft import window_near
from separator.dsp.threads import spans, thread_map
from separator.methods.changes.dropouts import MicWatch
from separator.methods.changes.gains import Turn, find_turns, on_its_own_mic, sharpest_flip, timed, undone
from separator.methods.changes.moves import (
    SHORTEST_SECONDS,
    CloseMove,
    SharedMove,
    close_moves,
    moment_of,
    shared_moves,
)
from separator.methods.changes.probes import STEPS, Pair, Probes, pairs_of, probes_of
from separator.model.timeline import Ramp
lazy from separator.analysis.census import TURNS, hear

_WINDOW_SECONDS, _TOP_HZ = 0.064, 6000  # a window far longer than the flight from one mic to another
_CLIP_WINDOWS = 3.5  # that are read for each probe
_FEWEST_PROBES, _MOST_PROBES, _PROBE_SECONDS = 320, 900, 4.0  # between those, there is one every so often
_GLANCE = 1 / 3  # of those; the rest are read only if these show something
_MOST_VALUES = 4_000_000  # in all probes together
_CLOSE_PROBES, _CLOSE_SECONDS = 160, 2.0  # that time a change, and how far they reach beyond where it may be
# Of shared mics' paths: if more change at once, it is not one talker who gives way to another.
_MOST_SHARE = 0.6
_ALL_SHARE = 0.85  # from which none is left, but for strays
_SIDE_SECONDS = 45.0  # in which the sources are counted on either side of a move
_FLIP_SECONDS = 0.2  # by which the frames can mistime a flip
_SILENCE_DB = -200.0  # far under any dither
_CLEAR_SECONDS = 0.5  # that are left out next to a move


def _change(recording: Recording, seconds: float, kind: ChangeKind, text: str, channels: list[int]) -> Change:
    """A change whose ``text`` has the names of these channels in place of any braces."""
    names = " and ".join(channel_names(recording.tracks)[channel] for channel in channels)
    return Change(round(max(float(seconds), 0.0), 2), text.format(names), kind, tuple(channels))


def ramp_of(turn: Turn, rate: int, channels: Sequence[int], delay: int = 0) -> Ramp:
    """A turn of one of these channels as a model holds it. It was found ``delay`` too late."""
    first, last = (round(seconds * rate) - delay for seconds in (turn.start, turn.stop))
    return Ramp(channels[turn.mic], first, last, turn.decibels, turn.flipped)


def change_of(turn: Turn, recording: Recording, channels: Sequence[int]) -> Change:
    """A turn of one of these channels, in words."""
    kind: ChangeKind = "polarity" if turn.flipped else "gain"
    text = "The polarity of {} flipped against the other microphones."
    if not turn.flipped:
        text = f"The gain of {{}} {'rose' if turn.decibels > 0 else 'fell'} by {abs(turn.decibels):.0f} dB."
    return _change(recording, (turn.start + turn.stop) / 2, kind, text, [channels[turn.mic]])


class Watch:
    """The changes in some channels of a take. Mics are positions in ``channels``."""

    def __init__(self, recording: Recording, channels: Sequence[int]) -> None:
        self._recording, self._channels = recording, list(channels)
        self._seconds = recording.samples / recording.rate
        self._glance = self._over_the_take(_GLANCE)

    def _over_the_take(self, density: float) -> Probes:
        most = min(_MOST_PROBES, int(_MOST_VALUES / (len(self._channels) * _TOP_HZ * _WINDOW_SECONDS)))
        count = max(min(int(self._seconds / _PROBE_SECONDS), most), _FEWEST_PROBES)
        span, rate = common_span(self._recording), self._recording.rate
        return self._probes(span.start / rate, span.stop / rate, round(count * density), density)

    @cached_property
    def _as_recorded(self) -> Probes:
        return self._over_the_take(1)

    @cached_property
    def _pairs(self) -> list[Pair]:
        return pairs_of(self._as_recorded)

    @cached_property
    def _glance_pairs(self) -> list[Pair]:
        return pairs_of(self._glance)

    @cached_property
    def _turns(self) -> list[Turn]:
        if not find_turns(self._glance, self._glance_pairs):
            return []
        probes = self._as_recorded
        turns = find_turns(probes, self._pairs)
        for index, turn in enumerate(turns):
            close = undone(self._around(turn.start, turn.stop), turns[:index] + turns[index + 1 :])
            elsewhere = (probes.seconds < close.seconds[0]) | (probes.seconds > close.seconds[-1])
            if elsewhere.any():
                turns[index] = timed(turn, close, undone(probes[elsewhere], turns), self._pairs)
        return turns

    @cached_property
    def _steady(self) -> Probes:
        """All the frames, with the turns undone."""
        return undone(self._as_recorded, self._turns)

    def _probes(self, start: float, stop: float, count: int, density: float = 1) -> Probes:
        """At most ``count`` frames, spread evenly between two times."""
        rate, samples = self._recording.rate, self._recording.samples
        window = window_near(_WINDOW_SECONDS * rate)
        first, last = max(round(start * rate) - window, 0), min(round(stop * rate) + window, samples)
        count = min(count, 2 * (last - first) // window - 4)
        slot = (last - first - 3 * window // 2) // count
        length = min(slot + 3 * window // 2, round(_CLIP_WINDOWS * window))
        length -= length % (window // STEPS)
        starts = first + slot * np.arange(count)
        bins, rows = min(_TOP_HZ * window // rate, window // 2), self._channels

        def look(some: slice) -> Probes:
            clips = np.array([self._recording.read(at, at + length)[rows] for at in starts[some].tolist()])
            return probes_of(clips, starts[some], rate, window, bins)

        return Probes.joined(thread_map(look, spans(count, 2**20 // (length * len(rows)))), density)

    def _around(self, start: float, stop: float) -> Probes:
        first, last = sorted((start, stop))
        return self._probes(first - _CLOSE_SECONDS, last + _CLOSE_SECONDS, _CLOSE_PROBES)

    def _steady_around(self, start: float, stop: float) -> Probes:
        return undone(self._around(start, stop), self._turns)

    def _change(self, seconds: float, kind: ChangeKind, text: str, mics: Sequence[int] = ()) -> Change:
        return _change(self._recording, seconds, kind, text, [self._channels[mic] for mic in mics])

    def _at_its_break(self, turn: Turn) -> Turn:
        """A flip at the sample where the waveform breaks, which also shows the mic if there are two."""
        rate, mics = self._recording.rate, [turn.mic] if len(self._channels) > 2 else [0, 1]
        first, last = (round(rate * at) for at in (turn.start - _FLIP_SECONDS, turn.stop + _FLIP_SECONDS))
        audio = self._recording.read(first := max(first, 0), min(last, self._recording.samples))
        if not (found := sharpest_flip(audio[[self._channels[mic] for mic in mics]])):
            return turn
        at = first + found[1]
        return replace(turn, mic=mics[found[0]], start=(at - 1) / rate, stop=at / rate)

    def turns(self) -> list[Turn]:
        """The changes of gain and polarity."""
        turns = [self._at_its_break(turn) if turn.flipped else turn for turn in self._turns]
        if len(self._channels) > 2 or not turns:
            return turns
        return [
            on_its_own_mic(turn, self._steady.seconds, self._steady.levels.mean(axis=2)) for turn in turns
        ]

    def _moves[Move: (CloseMove, SharedMove)](
        self,
        search: Callable[[Probes, list[Pair]], Iterator[Move]],
        is_real: Callable[[Move], bool] = lambda _: True,
        known: Sequence[float] = (),
    ) -> list[tuple[float, Move]]:
        """Each move and its time, by binary segmentation of the take between the ``known`` changes.

        No comparison reaches across a change that is found, so one change cannot show twice.
        """
        if not self._turns and next(search(self._glance, self._glance_pairs), None) is None:
            return []
        moves, tried, seconds = list[tuple[float, Move]](), list[float](), self._steady.seconds
        pending = list(pairwise((-np.inf, *sorted(known), np.inf)))
        while pending:
            start, stop = pending.pop()
            frames = slice(*np.searchsorted(seconds, (start, stop)))
            for move in search(self._steady[frames], self._pairs) if frames.stop > frames.start else ():
                close = self._steady_around(*move.between)
                at = moment_of(close.seconds, move.evidence_before(close))
                if any(abs(at - other) < SHORTEST_SECONDS / 2 for other in tried) or not start < at < stop:
                    continue
                tried.append(at)
                if is_real(move):
                    moves.append((at, move))
                    pending += [(start, at), (at, stop)]
                    break
        return moves

    def close_moves(self, mics: Sequence[int]) -> list[Change]:
        """When the paths from the players of these close mics to the other mics changed."""

        def search(probes: Probes, pairs: list[Pair]) -> Iterator[CloseMove]:
            return close_moves(probes, [(i, j) for pair in pairs for i, j in (pair, pair[::-1]) if i in mics])

        return [
            self._change(at, "move", "A microphone or a player moved.", np.unique(move.paths).tolist())
            for at, move in self._moves(search)
        ]

    def _is_a_move(self, move: SharedMove) -> bool:
        """Whether the same sources may sound before as after, but from other places."""
        if move.spares_a_pair:
            return True
        rate, samples = self._recording.rate, self._recording.samples
        start, stop = min(move.between) - _CLEAR_SECONDS, max(move.between) + _CLEAR_SECONDS
        edges = (rate * np.array([start - _SIDE_SECONDS, start, stop, stop + _SIDE_SECONDS])).astype(int)
        first, start, stop, last = edges.clip(0, samples).tolist()
        if min(start - first, last - stop) < rate * SHORTEST_SECONDS / 2:
            return False
        before, after = (
            Excerpt(self._recording.read(*span)[self._channels], rate)
            for span in ((first, start), (stop, last))
        )
        sides = hear(before).census, hear(after).census
        fewer, more = sorted(census.sources for census in sides)
        if fewer < 2:  # a lone source needs no filters, or has only given way to another
            return False
        if move.share >= _ALL_SHARE and fewer == more:
            return True
        seated = min(np.ptp(move.lost.seconds), np.ptp(move.new.seconds)) >= SEATED_SECONDS
        seated &= min(max(move.between), self._seconds - min(move.between)) >= 2 * SEATED_SECONDS
        if not seated and any(census.overlap < TURNS for census in sides):
            return False
        if move.share >= _MOST_SHARE:
            return more - fewer <= 1
        # The filter for crowds and walkers follows one source by itself.
        if more > before.channels or any(census.walking.any() for census in sides):
            return False
        # One source has two places if both sides together show more than either.
        together = hear(before.followed_by([after.audio], [stop - first])).census.sources
        return together > (more if fewer == more else before.channels)

    def dropouts(self, mics: Sequence[int], *, hissing: bool = False) -> list[Change]:
        """When each of these mics went dead, and when it came to life.

        With ``hissing``, digital silence does not count: in a session it is a gate or an edit.
        """
        changes, least_db = [], _SILENCE_DB if hissing else -np.inf
        for mic in mics:
            if not (self._turns or MicWatch.of(self._glance, mic).dropouts(self._glance, least_db)):
                continue
            usual = MicWatch.of(self._steady, mic)
            for start, stop in usual.dropouts(self._steady, least_db):
                if np.isfinite(start).all():
                    seconds, dead = usual.states(self._steady_around(*start))
                    changes.append(
                        self._change(moment_of(seconds, 0.5 - dead), "dead", "{} went dead.", [mic])
                    )
                else:
                    changes.append(self._change(0, "dead", "{} is dead at first.", [mic]))
                if np.isfinite(stop).all():
                    seconds, dead = usual.states(self._steady_around(*stop))
                    changes.append(
                        self._change(moment_of(seconds, dead - 0.5), "live", "{} came to life.", [mic])
                    )
        return changes

    def shared_moves(self, dropouts: Sequence[Change]) -> list[Change]:
        """When a shared mic moved or a source took another seat, other than at the ``dropouts``."""
        moves = self._moves(shared_moves, self._is_a_move, [change.seconds for change in dropouts])
        return [self._change(at, "move", "A microphone or a source moved.") for at, _ in moves]
