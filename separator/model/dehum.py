"""Cancelling mains hum in the channels of a matrix mix.

Each harmonic has a fixed pattern over the channels and its few bins, so a frame needs just one complex gain
for it. Weighted least squares reads that gain from the outputs and bins in which the sources are faint. A
note at the same pitch has another pattern, and stays.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from separator.model.repair import Repair, precision

REACH = 5  # bins on either side of a harmonic
SMOOTHING = 2  # bins on either side that give the sources' power
_ROUNDS = 4
_LOUDEST = 3.0  # times the fitted hum


def around(spectra: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(frames, channels, bins) to the bins near each centre: (frames, harmonics, channels, 2 REACH + 1)."""
    return spectra[:, :, centres[:, None] + np.arange(-REACH, REACH + 1)].swapaxes(1, 2)


def hum_gains(outputs: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pattern's gain in each frame of the unmixed bins `around` it, and the variance of that gain."""
    rest = outputs
    for _ in range(_ROUNDS):
        weighted = precision(rest, SMOOTHING) * patterns.conj()
        evidence = 1 + np.sum(weighted * patterns, axis=(2, 3)).real  # the gain's prior has unit variance
        gains = np.sum(weighted * outputs, axis=(2, 3)) / evidence
        gains /= np.maximum(np.abs(gains) / _LOUDEST, 1)
        rest = outputs - gains[..., None, None] * patterns
    return gains, 1 / evidence


@dataclass(frozen=True, eq=False)
class Dehum(Repair):
    """Only the bins around the harmonics change, and not even those once the hum has stopped."""

    kind: ClassVar[str] = "dehum"
    centres: np.ndarray  # (harmonics,): the nearest bin of each
    patterns: np.ndarray  # complex (harmonics, inputs, 2 REACH + 1): the hum in the bins around those

    def __post_init__(self) -> None:
        super().__post_init__()
        inside = self.centres.dtype.kind == "i" and np.all(
            (self.centres >= REACH) & (self.centres < self.framing.bins - REACH)
        )
        if not inside or self.patterns.shape != (*self.centres.shape, self.inputs, 2 * REACH + 1):
            raise ValueError("the dehum stage's arrays do not fit each other")

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        gains, _ = hum_gains(self.unmixing @ around(spectra, self.centres), self.unmixing @ self.patterns)
        result = spectra.copy()
        for centre, gain, pattern in zip(self.centres, gains.T, self.patterns, strict=True):
            result[:, :, centre - REACH : centre + REACH + 1] -= gain[:, None, None] * pattern
        return result
