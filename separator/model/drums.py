"""The stage that cleans drum mics: a Wiener gain from each drum's decay and the bleed that others predict.

A drum is no point source, so a fixed filter cancels little of its spill, and powers are modelled instead. In
each band, a mic's bleed is a non-negative mix of the other tracks' recent power. A hit is a frame that
stands above this prediction and above what is still ringing. The drum's own power is renewed at each hit,
and decays between hits. See docs/methods/drums.md.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from separator.dsp.kernel import kernel
from separator.model.stages import Filter, Spectral

LEAST_POWER = np.float32(1e-24)  # keeps digital silence from dividing 0 by 0


@kernel
def band_powers(spectra: np.ndarray, edges: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """(frames, channels, bins) to (frames, tracks, bands). ``tracks`` gives each channel's track, or -1."""
    count = 0
    for track in tracks:
        count = max(count, track + 1)
    powers = np.full((len(spectra), count, len(edges) - 1), LEAST_POWER, np.float32)
    for t in range(len(spectra)):
        for channel, track in enumerate(tracks):
            if track >= 0:
                for band in range(len(edges) - 1):
                    total = np.float32(0)
                    for f in range(np.uint64(edges[band]), np.uint64(edges[band + 1])):
                        value = spectra[t, channel, f]
                        total += value.real * value.real + value.imag * value.imag
                    powers[t, track, band] += total
    return powers


@kernel
def predictors(powers: np.ndarray, memories: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Each track's power under each exponential memory, and a last row of ones for steady noise.

    ``powers`` is (frames, tracks, bands) and the result (frames, memories * tracks + 1, bands). ``before`` is
    the result for the frame before the first.
    """
    frames, tracks, bands = powers.shape
    result = np.ones((frames, len(memories) * tracks + 1, bands), np.float32)
    for t in range(frames):
        last = result[t - 1] if t else before
        for k, memory in enumerate(memories):
            for track in range(tracks):
                row = k * tracks + track
                for b in range(bands):
                    result[t, row, b] = memory * last[row, b] + (1 - memory) * powers[t, track, b]
    return result


class HitRule(NamedTuple):
    """How `follow_drum` tells a drum's own sound from bleed."""

    threshold: float = 1.3  # the onset strength, a mean log ratio of powers, at which a hit is even odds
    steepness: float = 6.0  # of the logistic curve around that
    ringing_margin: float = 3.0  # times the bleed: power above this renews a band that still rings ...
    silent_margin: float = 60.0  # ... and power above this is the drum's even with no hit
    most_over_heard: float = 4.0  # a decay is cut short where it has this many times the mic's power
    least_ratio: float = 0.5  # a band that is fainter than predicted counts against a hit only this far
    still_ringing: float = 0.25  # a band rings for sure while the drum has this share of its power
    ceiling_knee: float = 2 / 3  # of the ceiling: from here up, a frame is more and more spared
    adaptation: float = 0.1  # the weight of one frame in the running ratio of heard to predicted bleed ...
    most_correction: float = 4.0  # ... by which the prediction is raised, up to this factor


@kernel
def follow_drum(
    heard: np.ndarray,
    bleed: np.ndarray,
    weights: np.ndarray,
    decay: np.ndarray,
    spill: np.ndarray,
    ceiling: float,
    rule: tuple[float, ...],
    state: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One drum's own power and its true bleed, (frames - 1, bands), and each frame's onset strength.

    ``heard`` and ``bleed`` are (frames, bands); the last frame is only looked ahead to. ``state`` (4, bands)
    starts as zeros and is updated. The other arguments are those of `Drums`, and ``rule`` is a `HitRule`.
    """
    threshold, steepness, ringing_margin, silent_margin, most_over_heard = rule[:5]
    least_ratio, still_ringing, ceiling_knee, adaptation, most_correction = rule[5:]
    frames, bands = len(heard) - 1, heard.shape[1]
    own, rest = np.empty((frames, bands), np.float32), np.empty((frames, bands), np.float32)
    onsets = np.empty(frames, np.float32)
    ringing, lately_heard, lately_predicted, last_hit = state[0], state[1], state[2], state[3]
    correction = np.empty(bands)
    for t in range(frames):
        onset = level = 0.0
        for b in range(bands):
            ringing[b] *= decay[b]
            correction[b] = min(
                max(lately_heard[b] / (lately_predicted[b] + LEAST_POWER), 1.0), most_correction
            )
            expected = correction[b] * (bleed[t, b] + bleed[t + 1, b]) + 2 * ringing[b] + LEAST_POWER
            onset += weights[b] * np.log(max((heard[t, b] + heard[t + 1, b]) / expected, least_ratio))
            level += max(heard[t, b], heard[t + 1, b])
        onsets[t], now = onset, 1 / (1 + np.exp(-steepness * (onset - threshold)))
        hit, last_hit[0] = max(now, last_hit[0]) ** 2, now
        spared = min(max((level / ceiling - ceiling_knee) / (1 - ceiling_knee), 0.0), 1.0)
        for b in range(bands):
            power, predicted = float(heard[t, b]), float(bleed[t, b]) + LEAST_POWER
            other = correction[b] * predicted
            other *= (1 - spared) * other / (other + spill[b] * max(ringing[b], hit * power))
            audible = min(ringing[b] / (ringing[b] + other + LEAST_POWER) / still_ringing, 1.0) ** 2
            fresh = max(hit * (power - other), audible * (power - ringing_margin * other))
            fresh = max(fresh, power - silent_margin * other)
            ringing[b] = min(max(ringing[b], fresh), most_over_heard * max(power, heard[t + 1, b]))
            own[t, b], rest[t, b] = ringing[b], other
            weight = adaptation * (predicted / (predicted + ringing[b])) ** 2
            lately_heard[b] += weight * (power - lately_heard[b])
            lately_predicted[b] += weight * (predicted - lately_predicted[b])
    return own, rest, onsets


@kernel
def _scale_bands(spectra: np.ndarray, gains: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(gains)):
        for band in range(len(edges) - 1):
            gain = gains[t, band]
            for f in range(edges[band], edges[band + 1]):
                out[t, f] = complex(spectra[t, f].real * gain, spectra[t, f].imag * gain)


@dataclass(frozen=True, eq=False)
class Drums(Spectral):
    """Takes the bleed from drum tracks and hands on the others. Both sides of a track get one gain."""

    kind: ClassVar[str] = "drums"
    future: ClassVar[int] = 1
    subtractive: ClassVar[bool] = True
    stateful: ClassVar[bool] = True
    edges: np.ndarray  # int64 (bands + 1): the first bin of each band, then the number of bins
    tracks: np.ndarray  # int64 (inputs,): the track that each input is a side of, or -1 if it is ignored
    memories: np.ndarray  # float32: the shares of a frame's predictors that carry into the next
    drums: np.ndarray  # int64 (drums,): the tracks to clean
    mixes: np.ndarray  # float32 (drums, predictors, bands): each one's bleed, from the `predictors`
    weights: np.ndarray  # float32 (drums, bands): each band's part in the onset strength
    decays: np.ndarray  # float32 (drums, bands): the share of its power that a drum keeps over a hop
    spills: np.ndarray  # float32 (drums, bands): how much of the predicted bleed is the drum's own echo
    ceilings: np.ndarray  # float32 (drums,): a frame with this much power is kept whole
    strengths: np.ndarray  # float32 (drums,): to 1, the part of the bleed taken; beyond, the bleed's weight
    rule: HitRule = HitRule()  # noqa: RUF009
    sharpness: float = 1.3  # the gain is 1 / (1 + (bleed / own) ** sharpness); Wiener's has 1

    def __post_init__(self) -> None:
        indices = (self.edges, self.tracks, self.drums)
        if any(a.ndim != 1 or a.dtype != np.int64 or not a.size for a in indices) or self.tracks.max() > 1024:
            raise ValueError("the drum stage's bands or tracks are not lists of numbers")
        if self.edges[0] or self.edges[-1] != self.framing.bins or (np.diff(self.edges) <= 0).any():
            raise ValueError("the drum stage's bands do not fit its window")
        count, bands = len(self.drums), len(self.edges) - 1
        shapes = [
            (self.memories, (self.memories.size,)),
            (self.mixes, (count, self.memories.size * (self.tracks.max() + 1) + 1, bands)),
            *((array, (count, bands)) for array in (self.weights, self.decays, self.spills)),
            *((array, (count,)) for array in (self.ceilings, self.strengths)),
        ]
        if any(a.shape != shape or a.dtype != np.float32 or (a < 0).any() for a, shape in shapes):
            raise ValueError("the drum stage's arrays do not fit each other")
        if not set(self.drums) <= set(self.tracks) - {-1} or not self.ceilings.all():
            raise ValueError("the drum stage cleans tracks that it does not have")

    @property
    def inputs(self) -> int:
        return len(self.tracks)

    @property
    def outputs(self) -> int:
        return len(self.tracks)

    @property
    def altered(self) -> list[int]:
        return np.flatnonzero(np.isin(self.tracks, self.drums)).tolist()

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        return self.open(0)(spectra)

    def open(self, frame: int) -> Filter:
        bands = len(self.edges) - 1
        before = np.zeros(self.mixes.shape[1:], np.float32)
        states = np.zeros((len(self.drums), 4, bands))

        def bleed_of(spectra: np.ndarray) -> np.ndarray:
            powers = band_powers(spectra, self.edges, self.tracks)
            recent = predictors(powers, self.memories, before)
            before[:] = recent[-2]
            taken = np.zeros_like(spectra[:-1])
            for n, drum in enumerate(self.drums):
                own, bleed, _ = follow_drum(
                    np.ascontiguousarray(powers[:, drum]),
                    np.einsum("tpb,pb->tb", recent, self.mixes[n]),
                    self.weights[n],
                    self.decays[n],
                    self.spills[n],
                    float(self.ceilings[n]),
                    tuple(self.rule),
                    states[n],
                )
                bleed *= max(self.strengths[n], 1)
                odds = (bleed / (own + 1e-6 * bleed + LEAST_POWER)) ** np.float32(self.sharpness)
                shares = min(self.strengths[n], 1) * odds / (1 + odds)
                for side in np.flatnonzero(self.tracks == drum):
                    _scale_bands(spectra[:, side], shares, self.edges, taken[:, side])
            return taken

        return bleed_of

    def softened(self, amounts: np.ndarray) -> Drums:
        """The stage that takes only these parts (inputs,) of what it takes now."""
        parts = np.array([amounts[self.tracks == drum].min() for drum in self.drums], np.float32)
        return replace(
            self, strengths=np.where(parts < 1, parts * self.strengths.clip(max=1), self.strengths)
        )
