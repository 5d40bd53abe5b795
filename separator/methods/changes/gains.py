"""Turned knobs and flipped polarities.

Two frames that came by the same path have the same ratio of levels between any two mics, unless a gain
changed in between. So a change of gain is a moment at which nearly all such links across it differ by one
amount.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from separator.dsp.bands import running_mean
from separator.dsp.threads import thread_map
from separator.methods.changes.probes import Comparison, Pair, Probes, compared, fingerprints

_SAME_PATH = 0.3  # of `Comparison.agreement`
_NEARLY_BEST = 0.5  # of a frame's best agreement: other talkers near the same mics reach less
_REACHES = 0.7 * 3.0 ** np.arange(7)  # seconds; a frame is linked to its best match between each two of these
_LEAST_DB, _MOST_DB = 2.75, 40  # less is within what a swaying player or a drummer's aim gives
_TOLERANCE_DB = 3.0  # a link that is further off than this is simply wrong
_FEWEST_FRAMES = 8  # that must show a change on either side
_CONSENSUS = 0.8  # the share of the links across a change that must show it
_ORDER = 12  # of the linear prediction that finds a flip's sample
_BREAK, _BREAK_REACH = 10.0, 256  # times its mean error, within so many samples; a voice's pulses give less
_SIDE_FRAMES = 160  # whose levels show which of two mics was turned
MOST_CHANGES = 64
_RAMPS = (0.02, 0.25, 0.5, 1.0, 2.0, 4.0)  # seconds that a hand may take


@dataclass(frozen=True)
class Turn:
    """A mic's gain changes by ``decibels``, or its polarity flips, between two times."""

    mic: int
    start: float
    stop: float
    decibels: float = 0.0
    flipped: bool = False


@dataclass(frozen=True, eq=False)
class _Links:
    """Frames that came by one path, as one pair of mics heard them. All are (links,)."""

    earlier: np.ndarray
    later: np.ndarray
    plus: np.ndarray  # the pair's mics
    minus: np.ndarray
    decibels: np.ndarray  # by how much the first gained on the second
    flipped: np.ndarray
    weight: np.ndarray

    def side(self, mic: int) -> np.ndarray:
        """1 or -1 where a link's ``decibels`` rise or fall with this mic's gain, and else 0."""
        return (self.plus == mic).astype(int) - (self.minus == mic)


def _links(probes: Probes, pairs: list[Pair]) -> _Links:
    band = np.searchsorted(_REACHES, np.subtract.outer(probes.seconds, probes.seconds))
    bands = [band == reach for reach in range(1, band.max() + 1)]

    def of_pair(pair: Pair) -> tuple[np.ndarray, ...]:
        i, j = pair
        prints, ratio = fingerprints(probes, pair), probes.levels[:, i] - probes.levels[:, j]
        agreement = Comparison.of(prints, prints).agreement
        size = np.abs(agreement)
        best = size.max(axis=1)
        size *= size > np.maximum(_NEARLY_BEST * np.minimum.outer(best, best), _SAME_PATH)
        linked = np.zeros(size.shape, bool)
        for within in bands:
            candidates, frames = size * within, np.arange(len(size))
            linked[frames, candidates.argmax(axis=1)] |= candidates.any(axis=1)
            linked[candidates.argmax(axis=0), frames] |= candidates.any(axis=0)
        later, earlier = np.nonzero(linked)
        signs = np.sign(agreement[linked])
        shared = np.square(((prints[later] * prints[earlier].conj()).real * signs[:, None]).clip(0))
        decibels = np.vecdot(shared, ratio[later] - ratio[earlier]) / shared.sum(axis=1)
        mics = np.full(len(later), i), np.full(len(later), j)
        return earlier, later, *mics, decibels, signs < 0, np.square(size[linked])

    parts = thread_map(of_pair, pairs)
    return _Links(*map(np.concatenate, zip(*parts, strict=True)))


def _across(links: _Links, chosen: np.ndarray, values: np.ndarray, frames: int) -> np.ndarray:
    """(..., frames): the sums of ``values`` (..., chosen links) over the links that cross into each frame."""
    steps = [
        np.bincount(links.earlier[chosen] + 1, row, frames + 1)
        - np.bincount(links.later[chosen] + 1, row, frames + 1)
        for row in np.atleast_2d(values)
    ]
    return np.cumsum(steps, axis=1)[:, :frames]


def _best_turn(links: _Links, mic: int, probes: Probes) -> tuple[float, Turn] | None:
    """The change of this mic that explains most links, and how much it explains, if it is beyond doubt."""
    chosen, seconds = np.flatnonzero(side := links.side(mic)), probes.seconds
    rise, flipped, weight = (side * links.decibels)[chosen], links.flipped[chosen], links.weight[chosen]
    sizes = np.arange(round(_LEAST_DB), _MOST_DB + 1)
    steps = np.r_[sizes, -sizes][:, None]
    gains = np.abs(rise).clip(max=_TOLERANCE_DB) - np.abs(rise - steps).clip(max=_TOLERANCE_DB)
    gains = np.vstack([gains / _TOLERANCE_DB, 2 * flipped - 1])
    scores = _across(links, chosen, gains * weight, len(seconds))
    kind, frame = np.unravel_index(scores.argmax(), scores.shape)
    crossing = (links.earlier[chosen] < frame) & (links.later[chosen] >= frame)
    showing = crossing & (flipped if kind == len(steps) else np.abs(rise - steps[kind]) < np.abs(rise))
    witnesses = min(len(np.unique(ends[chosen][showing])) for ends in (links.earlier, links.later))
    if (
        witnesses < _FEWEST_FRAMES * probes.density
        or weight[showing].sum() < _CONSENSUS * weight[crossing].sum()
    ):
        return None
    turn = Turn(
        mic, seconds[links.earlier[chosen][showing].max()], seconds[links.later[chosen][showing].min()]
    )
    if kind == len(steps):
        return scores[kind, frame], replace(turn, flipped=True)
    decibels = float(np.quantile(rise[showing], 0.5, weights=weight[showing], method="inverted_cdf"))
    return (scores[kind, frame], replace(turn, decibels=decibels)) if abs(decibels) >= _LEAST_DB else None


def done_by(turn: Turn, seconds: np.ndarray) -> np.ndarray:
    """The part of a turn that has happened by each time."""
    return np.interp(seconds, (turn.start, turn.stop), (0, 1))


def ramps_like(turn: Turn, seconds: np.ndarray, lengths: Sequence[float]) -> list[Turn]:
    """The turn between each two frames, with each of these lengths. A flip has only the first."""
    return [
        replace(turn, start=middle - length / 2, stop=middle + length / 2)
        for length in lengths[: 1 if turn.flipped else None]
        for middle in (seconds[1:] + seconds[:-1]) / 2
    ]


def find_turns(probes: Probes, pairs: list[Pair]) -> list[Turn]:
    """Every change of gain or polarity, the plainest first. Each lies between two frames; see `timed`."""
    links, turns, seconds = _links(probes, pairs), list[Turn](), probes.seconds
    while len(turns) < MOST_CHANGES:
        found = [best for mic in range(probes.levels.shape[1]) if (best := _best_turn(links, mic, probes))]
        if not found:
            break
        turns.append(turn := max(found, key=lambda best: best[0])[1])
        after = seconds >= turn.stop
        crossed = links.side(turn.mic) * (after[links.later] & ~after[links.earlier])
        links = replace(
            links,
            decibels=links.decibels - crossed * turn.decibels,
            flipped=links.flipped ^ (turn.flipped & (crossed != 0)),
        )
    return turns


def undone(probes: Probes, turns: list[Turn]) -> Probes:
    """The frames as they would have been without these turns."""
    phases, levels = probes.phases.copy(), probes.levels.copy()
    for turn in turns:
        done = done_by(turn, probes.seconds)
        levels[:, turn.mic] -= (turn.decibels * done)[:, None]
        phases[turn.flipped & (done > 0.5), turn.mic] *= -1
    return replace(probes, phases=phases, levels=levels)


def timed(turn: Turn, close: Probes, steady: Probes, pairs: list[Pair]) -> Turn:
    """The turn with the ramp that best fits the ``close`` frames, against ``steady`` ones elsewhere.

    The turn must have been `undone` in the steady frames only.
    """
    pairs = [pair for pair in pairs if turn.mic in pair]
    done, weights = [], []
    for (i, j), found in zip(pairs, compared(close, steady, pairs), strict=True):
        best = np.abs(found.agreement).argmax(axis=1)
        agreement = found.agreement[range(len(best)), best]
        shared = np.square((fingerprints(close, (i, j)) * fingerprints(steady[best], (i, j)).conj()).real)
        now, then = (p.levels[:, i] - p.levels[:, j] for p in (close, steady[best]))
        rise = np.vecdot(shared, now - then) / (shared.sum(axis=1) + 1e-9) * (1 if turn.mic == i else -1)
        done.append(agreement < 0 if turn.flipped else rise / turn.decibels)
        weights.append(np.square(agreement))
    ramps = ramps_like(turn, close.seconds, _RAMPS)
    misses = np.abs(np.array([done_by(ramp, close.seconds) for ramp in ramps])[:, None] - done).clip(max=1)
    costs = (misses * weights).sum(axis=(1, 2))
    equal = np.flatnonzero(costs <= costs.min() + 1e-6)
    return ramps[equal[len(equal) // 2]]


def on_its_own_mic(turn: Turn, seconds: np.ndarray, levels: np.ndarray) -> Turn:
    """Of two mics, either could have changed its gain. It was the one that leaves the quieter frames level.

    ``levels`` (frames, 2) are in dB, with the turn undone on the mic that it names.
    """
    before, after = np.array_split(levels, [np.searchsorted(seconds, turn.start)])
    shift = np.quantile(after[:_SIDE_FRAMES], 0.25) - np.quantile(before[-_SIDE_FRAMES:], 0.25)
    wrong = abs(shift + turn.decibels) < abs(shift)
    return replace(turn, mic=1 - turn.mic, decibels=-turn.decibels) if wrong else turn


def sharpest_flip(signals: np.ndarray) -> tuple[int, int] | None:
    """The signal and the sample at which linear prediction fails most suddenly, if it plainly does."""
    lagged = np.lib.stride_tricks.sliding_window_view(signals.astype(float), _ORDER + 1, axis=1)
    errors = np.abs([x[:, -1] - x[:, :-1] @ np.linalg.lstsq(x[:, :-1], x[:, -1])[0] for x in lagged])
    breaks = errors / (running_mean(errors, _BREAK_REACH) + 1e-30)
    signal, sample = np.unravel_index(breaks.argmax(), breaks.shape)
    return (int(signal), int(sample) + _ORDER) if breaks[signal, sample] > _BREAK else None
