"""Watching a whole take for changes of its set-up, from a few hundred frames. See docs/methods/changes.md."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from separator.analysis.parts import SHORTEST_SECONDS
from separator.audio.excerpt import Excerpt
from separator.audio.recording import Recording, channel_names, common_span
from separator.diagnostics import Change, ChangeKind
from separator.dsp.stft import window_near
from separator.dsp.threads import spans
from separator.methods.changes.dropouts import MicWatch
from separator.methods.changes.gains import Turn, find_turns, sharpest_flip, timed, undone
from separator.methods.changes.moves import (
    OWN_PAIR,
    Move,
    any_moves,
    evidence_before,
    loud_levels,
    moment_of,
    own_cells,
    owners_of,
    player_moves,
)
from separator.methods.changes.probes import STEPS, Probes, pairs_of, probes_of
from separator.model.timeline import Ramp

_WINDOW_SECONDS, _TOP_HZ = 0.064, 6000  # a window far longer than the flight from one mic to another
_CLIP_WINDOWS = 3.5  # that are read for each probe
_FEWEST_PROBES, _MOST_PROBES, _PROBE_SECONDS = 320, 900, 4.0  # between those, there is one every so often
_MOST_VALUES = 4_000_000  # in all probes together
_CLOSE_PROBES, _CLOSE_SECONDS = 160, 2.0  # that time a change, and how far they reach beyond where it may be
# Of shared mics' paths: if more change at once, it is not one talker who gives way to another.
_MOST_SHARE = 0.6
_ALL_SHARE = 0.85  # from which none is left, but for strays
# A talker must be heard this long in each seat, in twice as much talk; else two may just take turns.
_SEATED_SECONDS = 10.0
_SIDE_SECONDS = 45.0  # in which the sources are counted on either side of a move
_FLIP_SECONDS = 0.2  # by which the frames can mistime a flip
_SILENCE_DB = -200.0  # far under any dither
_SLACK_PROBES = 15  # in which every player is heard; moves of several players that are so near are one move
_CLEAR_SECONDS = 0.5  # that are left out next to it


class Watch:
    """The changes in some channels of a take. Mics are positions in ``channels``."""

    def __init__(self, recording: Recording, channels: Sequence[int]) -> None:
        self._recording, self._channels = recording, list(channels)
        self._seconds, self._names = recording.samples / recording.rate, channel_names(recording.tracks)
        most = min(_MOST_PROBES, int(_MOST_VALUES / (len(channels) * _TOP_HZ * _WINDOW_SECONDS)))
        count = max(min(int(self._seconds / _PROBE_SECONDS), most), _FEWEST_PROBES)
        span = common_span(recording)
        probes = self._probes(span.start / recording.rate, span.stop / recording.rate, count)
        self._pairs = pairs_of(probes)
        self._turns = find_turns(probes, self._pairs)
        for index, turn in enumerate(self._turns):
            close = self._around(turn.start, turn.stop, but=turn)
            if (
                elsewhere := (probes.seconds < close.seconds[0]) | (probes.seconds > close.seconds[-1])
            ).any():
                self._turns[index] = timed(turn, close, undone(probes[elsewhere], self._turns), self._pairs)
        self._steady = undone(probes, self._turns) if self._turns else probes

    def _probes(self, start: float, stop: float, count: int) -> Probes:
        """At most ``count`` frames, spread evenly between two times."""
        rate, samples = self._recording.rate, self._recording.samples
        window = window_near(_WINDOW_SECONDS * rate)
        first, last = max(round(start * rate) - window, 0), min(round(stop * rate) + window, samples)
        count = min(count, 2 * (last - first) // window - 4)
        slot = (last - first - 3 * window // 2) // count
        length = (
            min(slot + 3 * window // 2, round(_CLIP_WINDOWS * window))
            // (window // STEPS)
            * (window // STEPS)
        )
        starts = first + slot * np.arange(count)
        bins, rows = min(_TOP_HZ * window // rate, window // 2), self._channels
        parts = []
        for some in spans(count, 2**20 // (length * len(rows))):
            clips = np.array([self._recording.read(at, at + length)[rows] for at in starts[some].tolist()])
            parts.append(probes_of(clips, starts[some], rate, window, bins))
        return Probes.joined(parts)

    def _around(self, start: float, stop: float, but: Turn | None = None) -> Probes:
        close = self._probes(
            min(start, stop) - _CLOSE_SECONDS, max(start, stop) + _CLOSE_SECONDS, _CLOSE_PROBES
        )
        return undone(close, [turn for turn in self._turns if turn is not but])

    def _change(self, seconds: float, kind: ChangeKind, text: str, mics: Sequence[int] = ()) -> Change:
        """A change whose ``text`` has the names of these mics in place of any braces."""
        channels = tuple(self._channels[mic] for mic in mics)
        names = " and ".join(self._names[channel] for channel in channels)
        return Change(round(max(float(seconds), 0.0), 2), text.format(names), kind, channels)

    def _at_its_break(self, turn: Turn) -> Turn:
        """A flip at the sample where the waveform breaks, which also shows the mic if there are two."""
        rate, mics = self._recording.rate, [turn.mic] if len(self._channels) > 2 else [0, 1]
        first, last = (round(rate * at) for at in (turn.start - _FLIP_SECONDS, turn.stop + _FLIP_SECONDS))
        audio = self._recording.read(first := max(first, 0), min(last, self._recording.samples))
        if not (found := sharpest_flip(audio[[self._channels[mic] for mic in mics]])):
            return turn
        at = first + found[1]
        return replace(turn, mic=mics[found[0]], start=(at - 1) / rate, stop=at / rate)

    def _on_its_own_mic(self, turn: Turn) -> Turn:
        """Of two mics, either could have changed. It was the one whose quieter frames changed more."""
        if turn.flipped:
            return self._at_its_break(turn)
        if len(self._channels) > 2:
            return turn
        sides = np.array_split(
            self._steady.levels.mean(axis=2), [np.searchsorted(self._steady.seconds, turn.start)]
        )
        shift = np.subtract(
            *(np.quantile(side, 0.25) for side in (sides[1][:_CLOSE_PROBES], sides[0][-_CLOSE_PROBES:]))
        )
        wrong = abs(shift + turn.decibels) < abs(shift)
        return replace(turn, mic=1 - turn.mic, decibels=-turn.decibels) if wrong else turn

    def turns(self, delays: Sequence[int]) -> tuple[list[Ramp], list[Change]]:
        """The changes of gain and polarity, as a model holds them and in words.

        The recording has each mic later than the take does, by its one of the ``delays``.
        """
        ramps, changes = [], []
        for turn in map(self._on_its_own_mic, self._turns):
            first, last = (
                round(seconds * self._recording.rate) - delays[turn.mic]
                for seconds in (turn.start, turn.stop)
            )
            ramps.append(Ramp(self._channels[turn.mic], first, last, turn.decibels, turn.flipped))
            kind: ChangeKind = "polarity" if turn.flipped else "gain"
            text = "The polarity of {} flipped against the other microphones."
            if not turn.flipped:
                way = "rose" if turn.decibels > 0 else "fell"
                text = f"The gain of {{}} {way} by {abs(turn.decibels):.0f} dB."
            changes.append(self._change((turn.start + turn.stop) / 2, kind, text, [turn.mic]))
        return ramps, changes

    def close_moves(self, mics: Sequence[int]) -> list[Change]:
        """When the paths from the players of these close mics to the other mics changed."""
        usual_db, found = loud_levels(self._steady), []
        owners = owners_of(self._steady, usual_db)
        for path in (path for pair in self._pairs for path in (pair, pair[::-1]) if path[0] in mics):
            found += [
                (move, path)
                for move in player_moves(own_cells(self._steady, owners, *path), SHORTEST_SECONDS)
            ]
        slack = max(SHORTEST_SECONDS, _SLACK_PROBES * self._seconds / len(self._steady.seconds))
        events: list[list[tuple[Move, tuple[int, int]]]] = []
        for each in sorted(found, key=lambda each: each[0].between):
            if not events or each[0].between[0] > events[-1][-1][0].between[1] + slack:
                events.append([])
            events[-1].append(each)
        changes = []
        for event in events:
            times = [time for move, _ in event for time in move.between]
            close = self._around(min(times), max(times))
            owners = owners_of(close, usual_db)
            before = [
                evidence_before(move, own_cells(close, owners, *path), OWN_PAIR) for move, path in event
            ]
            text = "A microphone or a player moved."
            involved = sorted({mic for _, path in event for mic in path})
            changes.append(
                self._change(moment_of(close.seconds, np.sum(before, axis=0)), "move", text, involved)
            )
        return changes

    def _is_a_move(self, move: Move) -> bool:
        """Whether the same sources may sound before as after, but from other places."""
        from separator.analysis.census import TURNS, hear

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
        if fewer < 2:
            return False
        if move.share >= _ALL_SHARE and fewer == more:
            return True
        seated = min(np.ptp(move.lost.seconds), np.ptp(move.new.seconds)) >= _SEATED_SECONDS
        seated &= min(max(move.between), self._seconds - min(move.between)) >= 2 * _SEATED_SECONDS
        if not seated and any(census.overlap < TURNS for census in sides):
            return False
        if move.share >= _MOST_SHARE:
            return more - fewer <= 1
        if more > before.channels or any(census.walking.any() for census in sides):
            return False
        together = hear(before.followed_by([after.audio], [stop - first])).census.sources
        return together > (more if fewer == more else before.channels)

    def dropouts(self, mics: Sequence[int], *, hissing: bool = False) -> list[Change]:
        """When each of these mics went dead, and when it came to life.

        With ``hissing``, digital silence does not count: in a session it is a gate or an edit.
        """
        changes = []
        for mic in mics:
            usual = MicWatch.of(self._steady, mic)
            for start, stop in usual.dropouts(self._steady, _SILENCE_DB if hissing else -np.inf):
                if np.isfinite(start).all():
                    seconds, dead = usual.states(self._around(*start))
                    changes.append(
                        self._change(moment_of(seconds, 0.5 - dead), "dead", "{} went dead.", [mic])
                    )
                else:
                    changes.append(self._change(0, "dead", "{} is dead at first.", [mic]))
                if np.isfinite(stop).all():
                    seconds, dead = usual.states(self._around(*stop))
                    changes.append(
                        self._change(moment_of(seconds, dead - 0.5), "live", "{} came to life.", [mic])
                    )
        return changes

    def shared_moves(self, dropouts: Sequence[Change]) -> list[Change]:
        """When a shared mic moved or a source took another seat, other than at the ``dropouts``."""
        changes = list[Change]()
        for move in any_moves(self._steady, self._pairs, SHORTEST_SECONDS):
            close = self._around(*move.between)
            seconds = moment_of(close.seconds, evidence_before(move, close, self._pairs))
            known = any(abs(seconds - change.seconds) < SHORTEST_SECONDS for change in (*dropouts, *changes))
            if not known and self._is_a_move(move):
                changes.append(self._change(seconds, "move", "A microphone or a source moved."))
        return changes
