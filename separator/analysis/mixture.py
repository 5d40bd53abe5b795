"""Whether a matrix explains a take.

A source that reaches every channel at the same instant gives real cross-spectra. Delays and echoes give
imaginary parts as large as the real ones, and sensor noise gives neither. If the best matrix leaves its
outputs in phase with each other, there are more sources than channels.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from separator.audio.excerpt import Excerpt, once_per_excerpt
from separator.dsp.threads import thread_map, thread_starmap
from separator.errors import InputError
from separator.methods.matrix.denoise import is_clean
from separator.methods.matrix.tiles import Tiles, draw_frames
from separator.methods.matrix.unmixing import Mixture, fit_mixture
from separator.methods.repair.faults import Faults, find_faults
from separator.stats.moments import reciprocal

_FRAMES = 96  # enough to measure the coherence to within `_CHANCE`
_TOP_HZ = 8000  # above this, many sources have too little to stand out of the noise
_GROUPS = 9  # of bins; their median ignores hum
_DELAYED = 0.15  # the imaginary share of the coherence: about 0.5 among spaced microphones, 0 in a mix
_CHANCE = 0.002  # coherence that so many frames can show by luck
_FEW = 4  # channels; with more there are more pairs, and so less luck
_APART = 0.05  # crosstalk below which channels with so little coherence are separate tracks
_ECHO = 0.008  # imaginary coherence among the outputs: under 0.001 in a mix, over 0.014 in a room ...
_ECHO_SHARE = 0.03  # ... or this share of the real coherence
_SHARED_STEREO, _SHARED = 0.008, 0.025  # a finished mix is nearly always stereo, so there less will do
_MISSED_CLICKS = 0.2  # the share of a crackling take's frames, those that share most, put down to clicks
_OVERDRIVEN = 0.01  # of a channel's samples; with more clipped, hardly a frame is free of it
_PRIOR_TILES = 0.1  # of a band's tiles, added as sharing nothing, so that a few tiles cannot decide
_ABOVE_NOISE = 4.0  # an output counts in a tile where it is this far above its noise
_FAINT = 1e-3  # of an output's mean power; fainter noise can escape measurement
_COMPARABLE = 300.0  # beyond this ratio of powers, the least error in W looks like a shared source


@once_per_excerpt
def faults_in(excerpt: Excerpt) -> Faults:
    """The excerpt's clicks and clipping."""
    return find_faults(excerpt.audio, excerpt.rate, excerpt.joins)


@once_per_excerpt
def matrix_fit(excerpt: Excerpt) -> Mixture:
    """The best matrix, on default options. Screening, the choice of method and the steps share this fit."""
    return fit_mixture(
        excerpt.audio, excerpt.rate, joins=excerpt.joins, faults=faults_in(excerpt), removed=excerpt.removed
    )


@dataclass(frozen=True)
class Coherence:
    """The lasting coherence between channels, from 0 to 1."""

    real: float  # in phase
    imaginary: float  # out of phase
    chance: float  # what luck alone can give either
    channels: int

    @property
    def delayed(self) -> bool:
        """Whether as much is out of phase as delays would give."""
        return self.imaginary > _DELAYED * (self.real + self.imaginary)

    @property
    def rules_out_a_matrix(self) -> bool:
        """Whether there are delays beyond doubt, or many channels that share nothing."""
        # Among many mics, most pairs are far apart and thin the mean out, but there is less luck in it too.
        if self.delayed and self.imaginary > self.chance * min(1, _FEW / self.channels):
            return True
        return self.channels > 2 * _FEW and self.real < self.chance


@dataclass(frozen=True)
class MixtureKind:
    """What kind of take this is, and the evidence. Coherences run from 0 to 1.

    Attributes
    ----------
    kind : "matrix" (instantaneous), "crowded" (so, but with more sources than channels) or "acoustic"
    real, imaginary : the lasting coherence between channels, in phase and out of phase
    echo, shared : what the best matrix leaves between its outputs, out of phase and in phase
    mixture : that matrix, if it took one to decide
    """

    kind: Literal["matrix", "crowded", "acoustic"]
    real: float
    imaginary: float
    echo: float | None = None
    shared: float | None = None
    mixture: Mixture | None = field(default=None, repr=False, compare=False)


def _coherence(spectra: np.ndarray, rate: int) -> tuple[float, float]:
    """The squared real and imaginary parts of the mean phase difference in a bin, over all pairs.

    Each square is the product of two halves of the frames, so chance adds nothing to it on average.
    """
    spectra = spectra[:, :, 1 : int(spectra.shape[2] * min(1, 2 * _TOP_HZ / rate)) + 1]
    frames, channels, bins = spectra.shape

    def mean_phases(some: np.ndarray) -> np.ndarray:
        x = np.ascontiguousarray(spectra[some].T)
        x *= 1 / (np.abs(x) + np.finfo(np.float32).tiny)
        return (x @ x.conj().mT)[:, ~np.eye(channels, dtype=bool)] / x.shape[2]

    half = np.arange(frames) // 2 % 2 == 0
    first, second = thread_map(mean_phases, (half, ~half))
    real, imaginary = (
        np.median([group.mean() for group in np.array_split(part, min(_GROUPS, bins))])
        for part in (first.real * second.real, first.imag * second.imag)
    )
    return float(real), float(imaginary)


def _shared(mixture: Mixture, *, crackling: bool) -> float:
    """The outputs' in-phase coherence within a tile, less the out-of-phase, which measures chance."""
    outputs, tiles = mixture.outputs, Tiles(mixture.outputs)
    floors = mixture.unmixing @ tiles.as_floor(mixture.noise) @ mixture.unmixing.T
    apart = ~np.eye(outputs.shape[1], dtype=bool)

    def of_band(floor: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
        tile = outputs[:, :, low:high].astype(complex)
        cross = tile @ tile.conj().transpose(0, 2, 1) / (high - low)
        power = np.einsum("tnn->tn", cross.real)
        heard = power > _ABOVE_NOISE * floor.diagonal() + _FAINT
        counted = heard[:, None] & apart & (power[:, :, None] < _COMPARABLE * power[:, None])
        counted &= counted.transpose(0, 2, 1)
        excess = ((cross.real - floor) ** 2 - cross.imag**2) * reciprocal(power[:, :, None] * power[:, None])
        return excess.sum(axis=(1, 2), where=counted), counted.sum(axis=(1, 2)) + _PRIOR_TILES * apart.sum()

    sums, counts = np.stack(thread_starmap(of_band, floors, tiles.edges[:-1], tiles.edges[1:]), axis=1)
    kept = np.argsort(sums.sum(axis=0))[: round(len(outputs) * (1 - crackling * _MISSED_CLICKS))]
    return float(np.median(sums[:, kept].sum(axis=1) / counts[:, kept].sum(axis=1)))


@once_per_excerpt
def channel_coherence(excerpt: Excerpt) -> Coherence:
    """What the channels have in common. This takes no fit, and settles most takes of real microphones."""
    frames = draw_frames(excerpt, _FRAMES)
    spectra = frames.spectra(frames.mean())
    return Coherence(*_coherence(spectra, excerpt.rate), _CHANCE * _FRAMES / len(spectra), excerpt.channels)


@once_per_excerpt
def mixture_kind(excerpt: Excerpt) -> MixtureKind:
    """Tell an instantaneous mixture, noisy or not, from real microphones and from a finished mix.

    Tracks that have nothing in common are "acoustic": no matrix has anything to take out of them.
    """
    coherence = channel_coherence(excerpt)
    real, imaginary, chance = coherence.real, coherence.imaginary, coherence.chance
    if coherence.rules_out_a_matrix:
        return MixtureKind("acoustic", real, imaginary)

    mixture = matrix_fit(excerpt)
    channels, sources = mixture.mixing.shape
    if sources == 1:
        return MixtureKind("matrix" if real > chance else "acoustic", real, imaginary, mixture=mixture)
    if (coherence.delayed or real < chance) and mixture.crosstalk < _APART:
        return MixtureKind("acoustic", real, imaginary, mixture=mixture)

    echo, shared = (
        _coherence(mixture.outputs, excerpt.rate)[1],
        _shared(mixture, crackling=faults_in(excerpt).crackling),
    )
    chance = _CHANCE * _FRAMES / len(mixture.outputs)
    echoing = echo > max(min(_ECHO, _ECHO_SHARE * real), chance)
    limit = max(_SHARED_STEREO if channels == 2 else _SHARED, 4 * chance)
    # Bridges look like shared sources. A finished mix clips on both sides alike, and its bridges may count.
    bridged = [len(at) / excerpt.audio.shape[1] for at in faults_in(excerpt).clipped]
    if max(bridged) > _OVERDRIVEN and not min(bridged):
        limit = np.inf
    if sources == channels and shared > max(limit, echo):
        return MixtureKind("crowded", real, imaginary, echo, shared, mixture)
    return MixtureKind("acoustic" if echoing else "matrix", real, imaginary, echo, shared, mixture)


def is_clean_mix(excerpt: Excerpt) -> bool:
    """Whether it is an instantaneous mixture with no noise to speak of. A mere moment of audio is not."""
    try:
        found = mixture_kind(excerpt)
    except InputError:
        return False
    fit = found.mixture
    return found.kind == "matrix" and fit is not None and is_clean(fit.mixing, fit.noise)
