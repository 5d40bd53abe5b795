"""Whether a matrix explains a take.

A source that reaches every channel at the same instant gives real cross-spectra. Delays and echoes give
imaginary parts as large as the real ones, and sensor noise gives neither. If the best matrix leaves its
outputs in phase with each other, there are more sources than channels.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.methods.matrix.sketch import Sketch
from separator.methods.matrix.tiles import Tiles
from separator.methods.matrix.unmixing import Mixture, refined_mixture
from separator.options import Options

_FRAMES = 96
_TOP_HZ = 8000
_GROUPS = 9  # of bins; their median ignores hum
_DELAYED = 0.15  # the imaginary share of the coherence: about 0.5 among spaced microphones, 0 in a mix
_CHANCE = 0.002  # coherence that a few hundred frames can show by luck
_FEW = 4
_APART = 0.05  # crosstalk below which channels with so little coherence are separate tracks
_ECHO = 0.008  # imaginary coherence among the outputs: under 0.001 in a mix, over 0.014 in a room ...
_ECHO_SHARE = 0.03  # ... or this share of the real coherence
_SHARED_STEREO, _SHARED = 0.008, 0.025  # a finished mix is nearly always stereo, so there less will do
_ABOVE_NOISE = 4.0
_FAINT = 1e-3  # of an output's mean power; fainter noise can escape measurement
_COMPARABLE = 300.0  # beyond this ratio of powers, the least error in W looks like a shared source


@dataclass(frozen=True)
class MixtureKind:
    """What kind of take this is, and the evidence. Coherences run from 0 to 1.

    Attributes
    ----------
    kind : "matrix" (instantaneous), "crowded" (so, but with more sources than channels) or "acoustic"
    real, imaginary : the lasting coherence between channels, in phase and out of phase
    echo, shared : what the best matrix leaves between its outputs, out of phase and in phase
    """

    kind: Literal["matrix", "crowded", "acoustic"]
    real: float
    imaginary: float
    echo: float | None = None
    shared: float | None = None


def _coherence(spectra: np.ndarray) -> tuple[float, float]:
    """The squared real and imaginary parts of the mean phase difference in a bin, over all pairs.

    Each square is the product of two halves of the frames, so chance adds nothing to it on average.
    """
    frames, channels, bins = spectra.shape
    phases = spectra / (np.abs(spectra) + np.finfo(np.float32).tiny)
    half = np.arange(frames) // 2 % 2 == 0
    halves = (np.ascontiguousarray(phases[part].transpose(2, 1, 0)) for part in (half, ~half))
    first, second = (
        (x @ x.conj().transpose(0, 2, 1))[:, ~np.eye(channels, dtype=bool)] / x.shape[2] for x in halves
    )
    real, imaginary = (
        np.median([group.mean() for group in np.array_split(part, min(_GROUPS, bins))])
        for part in (first.real * second.real, first.imag * second.imag)
    )
    return float(real), float(imaginary)


def _shared(tiles: Tiles, mixture: Mixture, outputs: np.ndarray) -> float:
    """The outputs' in-phase coherence within a tile, less the out-of-phase, which measures chance."""
    floors = mixture.unmixing @ tiles.as_floor(mixture.noise) @ mixture.unmixing.T
    apart = ~np.eye(outputs.shape[1], dtype=bool)
    bands = []
    for floor, (low, high) in zip(floors, pairwise(tiles.edges), strict=True):
        tile = outputs[:, :, low:high].astype(complex)
        cross = tile @ tile.conj().transpose(0, 2, 1) / (high - low)
        power = np.einsum("tnn->tn", cross.real)
        heard = power > _ABOVE_NOISE * floor.diagonal() + _FAINT
        counted = heard[:, None] & apart & (power[:, :, None] < _COMPARABLE * power[:, None])
        counted &= counted.transpose(0, 2, 1)
        excess = ((cross.real - floor) ** 2 - cross.imag**2)[counted]
        excess /= (power[:, :, None] * power[:, None])[counted]
        bands.append(excess.sum() / (len(excess) + apart.sum() * len(tile) / 10))
    return float(np.median(bands))


def mixture_kind(excerpt: Excerpt) -> MixtureKind:
    """Tell an instantaneous mixture, noisy or not, from real microphones and from a finished mix.

    Tracks that have nothing in common are "acoustic": no matrix has anything to take out of them.
    """
    sketch = Sketch.of(excerpt, _FRAMES)
    spectra = sketch.tiles.spectra
    audible = slice(1, int(spectra.shape[2] * min(1, 2 * _TOP_HZ / excerpt.rate)) + 1)
    real, imaginary = _coherence(spectra[:, :, audible])
    chance = _CHANCE * _FRAMES / len(spectra)
    delayed = imaginary > _DELAYED * (real + imaginary)
    # Among many mics, most pairs are far apart and thin the mean out, but there is less luck in it too.
    many = excerpt.channels > 2 * _FEW
    if (delayed and imaginary > chance * min(1, _FEW / excerpt.channels)) or (many and real < chance):
        return MixtureKind("acoustic", real, imaginary)

    mixture = refined_mixture(sketch, sketch.count_sources(), Options())
    channels, sources = mixture.mixing.shape
    if sources == 1:
        return MixtureKind("matrix" if real > chance else "acoustic", real, imaginary)
    if (delayed or real < chance) and mixture.crosstalk < _APART:
        return MixtureKind("acoustic", real, imaginary)

    outputs = (mixture.unmixing.astype(np.float32) @ spectra.view(np.float32)).view(np.complex64)
    echo, shared = _coherence(outputs[:, :, audible])[1], _shared(sketch.tiles, mixture, outputs)
    echoing = echo > max(min(_ECHO, _ECHO_SHARE * real), chance)
    limit = max(_SHARED_STEREO if channels == 2 else _SHARED, 4 * chance)
    if sketch.clicking and not echoing:  # the clicks that were missed look like more sources
        limit *= 3
    if sources == channels and shared > max(limit, echo):
        return MixtureKind("crowded", real, imaginary, echo, shared)
    return MixtureKind("acoustic" if echoing else "matrix", real, imaginary, echo, shared)
