"""Turned knobs and flipped polarities in a matrix mix, by maximum likelihood.

All sources of a matrix mix reach every channel at once, so they have no paths to tell them by. But a square
matrix W that unmixes one passage unmixes the whole take once each channel's gain is undone. With Gaussian
sources of any power in each tile (Pham and Cardoso, 2001), a frame's cost for a factor c on one channel is

    sum over bands and outputs of log(power of the output) - 2 bands log |c|.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, starmap

import numpy as np

from separator.methods.changes.gains import MOST_CHANGES, Turn, done_by, ramps_like

_SIZES_DB = np.r_[1:12, 12:41:2]
_FACTORS = np.r_[10 ** (np.r_[_SIZES_DB, -_SIZES_DB] / 20), -1]  # that are tried first
_WIDTHS_DB = (1, 0.1, 0.01)  # on either side of a factor, in each pass that refines it
_FEWEST_FRAMES = 5  # that must show a change
_SHORTEST_SECONDS = 2.0  # after which a knob is turned back; a breath or a pause can look like less
_CONSENSUS = 0.8  # the share of a changed stretch's frames that must show it
_LEAST_GAIN = 0.05  # of the cost in a band, which a frame must gain to count as changed
_LEAST_DB = 0.5
_STAGES = 41  # of a ramp, at which the cost is worked out
_RAMPS = tuple(np.geomspace(0.02, 4, 24).tolist())  # seconds that a hand may take
_PRECISION = 1e-9  # of the outputs' mean power in a tile


def unsteadiness(covariances: np.ndarray) -> float:
    """The greatest shift in the coherence of two outputs at any one moment, in standard errors (CUSUM).

    ``covariances`` are those of the tiles, (outputs, outputs, bands, frames).
    """
    sizes = np.sqrt(np.einsum("nnbt->nbt", covariances)) + 1e-30
    coherence = (covariances / sizes / sizes[:, None]).mean(axis=2)[np.triu_indices(len(sizes), 1)]
    frames = coherence.shape[1]
    before, spread = np.arange(1, frames), np.diff(coherence).std(axis=1, keepdims=True) / np.sqrt(2)
    sums = np.cumsum(coherence - coherence.mean(axis=1, keepdims=True), axis=1)[:, :-1]
    return float(np.max(np.abs(sums) / (np.sqrt(before * (1 - before / frames)) * spread + 1e-30), initial=0))


@dataclass(frozen=True, eq=False)
class MixFrames:
    """Frames of a matrix mix, in order of time.

    Attributes
    ----------
    seconds : (frames,)
    covariances : (channels, channels, bands, frames), of their tiles
    """

    seconds: np.ndarray
    covariances: np.ndarray

    @property
    def levels_db(self) -> np.ndarray:
        """(frames, channels): the mean over the bands."""
        return 10 * np.log10(np.einsum("mmbt->tmb", self.covariances) + 1e-300).mean(axis=2)

    def scaled(self, factors: np.ndarray) -> MixFrames:
        """With each channel times its ``factors`` (channels, frames)."""
        return replace(self, covariances=self.covariances * (factors[:, None] * factors)[:, :, None])


def _factors_at(turn: Turn, done: np.ndarray) -> np.ndarray:
    return 10 ** (-turn.decibels * done / 20) * np.where(turn.flipped * done > 0.5, -1, 1)


def undoing(turns: Sequence[Turn], channels: int, seconds: np.ndarray) -> np.ndarray:
    """(channels, times): the factors that undo these turns."""
    factors = np.ones((channels, len(seconds)))
    for turn in turns:
        factors[turn.mic] *= _factors_at(turn, done_by(turn, seconds))
    return factors


class _Costs:
    """What each frame costs if one channel is scaled, less what it costs as it is."""

    def __init__(self, frames: MixFrames, unmixing: np.ndarray) -> None:
        self._covariances, self._unmixing = frames.covariances, unmixing
        self._with_channels = np.tensordot(unmixing, frames.covariances, 1)
        self._powers = np.einsum("nm,nmbt->nbt", unmixing, self._with_channels)
        self._floor = _PRECISION * self._powers.mean(axis=0) + 1e-300

    def of(self, channel: int, factors: np.ndarray) -> np.ndarray:
        """(factors, frames), for each band on average."""
        column, power = self._unmixing[:, channel, None, None], self._powers + self._floor
        slope = 2 * column * self._with_channels[:, channel] / power
        curve = np.square(column) * self._covariances[channel, channel] / power
        ratios = (np.maximum(1 + (c - 1) * (slope + (c - 1) * curve), _PRECISION) for c in factors)
        costs = np.array([np.log(ratio.astype(np.float32)).sum(axis=0).mean(axis=0) for ratio in ratios])
        return costs - 2 * np.log(np.abs(factors))[:, None]


def _best_stretch(costs: _Costs, channel: int, seconds: np.ndarray) -> tuple[float, int, slice, float]:
    """What the best stretch of frames gains by one factor on a channel; that channel, stretch and factor."""
    gains = -costs.of(channel, _FACTORS)
    sums = np.cumsum(np.pad(gains - _LEAST_GAIN, ((0, 0), (1, 0))), axis=1)
    rises = sums - np.minimum.accumulate(sums, axis=1)
    best, stop = np.unravel_index(rises.argmax(), rises.shape)
    stretch = slice(int(sums[best, : stop + 1].argmin()), int(stop))
    shown = gains[best, stretch] > 0
    sure = shown.sum() >= max(_FEWEST_FRAMES, _CONSENSUS * len(shown))
    if sure and stretch.start and stop < len(seconds):
        sure = np.ptp(seconds[stretch]) >= _SHORTEST_SECONDS
    return rises[best, stop] * sure, channel, stretch, _FACTORS[best]


def _refined(costs: _Costs, channel: int, stretch: slice) -> float:
    """The factor near 1 that costs a stretch least."""
    factor = 1.0
    for width in _WIDTHS_DB:
        tried = factor * 10 ** (np.linspace(-width, width, 11) / 20)
        factor = tried[costs.of(channel, tried)[:, stretch].sum(axis=1).argmin()]
    return factor


def find_matrix_turns(frames: MixFrames, unmixing: np.ndarray) -> tuple[list[Turn], np.ndarray]:
    """Every change of gain or polarity against a square ``unmixing`` that holds for some of the frames.

    Each lies between two frames; see `timed_in_matrix`. With them comes the unmixing before the first.
    """
    channels, seconds = len(unmixing), frames.seconds
    factors, edges = np.ones((channels, len(seconds))), [{0, len(seconds)} for _ in range(channels)]
    for _ in range(MOST_CHANGES):
        costs = _Costs(frames.scaled(factors), unmixing)
        stretches = (_best_stretch(costs, channel, seconds) for channel in range(channels))
        gain, channel, stretch, factor = max(stretches, key=lambda found: found[0])
        if not gain > 0:
            break
        factors[channel, stretch] *= factor
        edges[channel] |= {stretch.start, stretch.stop}
        for channel in np.flatnonzero((factors != 1).any(axis=1)).tolist():
            costs = _Costs(frames.scaled(factors), unmixing)
            for run in starmap(slice, pairwise(sorted(edges[channel]))):
                if run.stop - run.start >= _FEWEST_FRAMES:
                    factors[channel, run] *= _refined(costs, channel, run)
    # A few frames with factors of their own lie on a ramp.
    runs = [(a, b) for a, b in pairwise(sorted(set[int]().union(*edges))) if b - a >= _FEWEST_FRAMES]
    turns = []
    for (_, stop), (start, _) in pairwise(runs):
        steps = factors[:, stop - 1] / factors[:, start]
        if channels > 2:  # a gain that all channels share changes nothing
            steps /= np.median(np.abs(steps)) * (np.median(np.sign(steps)) or 1)
        for channel, step in enumerate(steps.tolist()):
            turn = Turn(channel, seconds[stop - 1], seconds[start])
            if step < 0:
                turns.append(replace(turn, flipped=True))
            if abs(decibels := 20 * math.log10(abs(step))) >= _LEAST_DB:
                turns.append(replace(turn, decibels=decibels))
    return turns, unmixing * factors[:, runs[0][0] if runs else 0]


def timed_in_matrix(turn: Turn, close: MixFrames, unmixing: np.ndarray) -> Turn:
    """The turn with the ramp that best fits the ``close`` frames. ``unmixing`` holds before it."""
    costs = _Costs(close, unmixing).of(turn.mic, _factors_at(turn, np.linspace(0, 1, _STAGES)))

    def cost(ramp: Turn) -> float:
        stages = np.round(done_by(ramp, close.seconds) * (_STAGES - 1)).astype(int)
        return costs[stages, np.arange(len(stages))].sum()

    return min(ramps_like(turn, close.seconds, _RAMPS), key=cost)


def flip_sample(audio: np.ndarray, unmixing: np.ndarray, channel: int) -> int:
    """The first sample of (channels, samples) from which a channel is flipped against ``unmixing``."""
    slopes = np.diff(audio.astype(float))
    kept = unmixing @ slopes
    sizes = np.abs([kept, kept - 2 * np.outer(unmixing[:, channel], slopes[channel])])
    costs = np.log(sizes + 1e-3 * sizes.mean() + 1e-300).sum(axis=1)
    return int(np.cumsum(costs[0] - costs[1]).argmin()) + 2
