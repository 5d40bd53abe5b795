"""What the stages that take clicks and hum out of channels have in common.

Each estimates its fault, and the stream subtracts that. A channel or a passage with no fault is not changed
by a single bit.

In a matrix mix, a fault is told from the sources in the unmixed outputs. There each source keeps to one
output, and is faint in most bins, while a fault of the microphones shows in all outputs at once. Among real
microphones the matrix is diagonal, and only brings each channel to unit variance.
"""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from separator.dsp.stft import Framing, Unwindowed, power
from separator.model.stages import Spectral

_MOST_ROUNDS = 64  # far more than any fit asks for, so that a damaged file cannot stall a run


@dataclass(frozen=True, eq=False)
class Repair(Spectral):
    """Channels to the same channels, less a fault. `filter` takes and gives frames of samples."""

    subtractive: ClassVar[bool] = True
    unmixing: np.ndarray  # (inputs, inputs): a row for each source, then rows that hold none
    _: KW_ONLY
    rounds: int = 4  # times that the fault, and the spectrum of the sound under it, are estimated in turn
    smoothing: int = 2  # bins on either side over which that spectrum is averaged
    depth: float = 1e-8  # the least power that it is taken to have, as a share of its loudest bin

    def __post_init__(self) -> None:
        if self.unmixing.shape != (self.inputs, self.inputs) or self.unmixing.dtype.kind != "f":
            raise ValueError(f"the {self.kind} stage's matrix is not square")
        if not (
            1 <= self.rounds <= _MOST_ROUNDS and 0 <= self.smoothing < self.window / 4 and self.depth > 0
        ):
            raise ValueError(f"the {self.kind} stage's settings are impossible")

    @property
    def inputs(self) -> int:
        return len(self.unmixing)

    @property
    def outputs(self) -> int:
        return self.inputs

    @property
    def framing(self) -> Framing:
        """Samples, not spectra, so that only the channels and frames with a fault are transformed."""
        return Unwindowed(self.window, self.hop, 0)

    def spectra(self, frames: np.ndarray) -> np.ndarray:
        """(frames, channels, window) to (frames, channels, bins)."""
        end_to_end = frames.transpose(1, 0, 2).reshape(frames.shape[1], -1)
        return Framing(self.window, self.window).analyse(end_to_end)

    def samples(self, spectra: np.ndarray) -> np.ndarray:
        """(frames, channels, bins) to (frames, channels, window), ready to be overlapped."""
        return Framing(self.window, self.hop).synthesise(spectra)

    def precision(self, spectra: np.ndarray) -> np.ndarray:
        """One over the smoothed power of spectra whose last axes are (outputs, bins)."""
        reach, bins = self.smoothing, spectra.shape[-1]
        level = power(spectra.astype(complex, copy=False))
        padded = np.concatenate([level[..., reach:0:-1], level, level[..., -2 : -reach - 2 : -1]], axis=-1)
        mean = padded[..., :bins].copy()
        for shift in range(1, 2 * reach + 1):  # a cumulative sum would lose the faint bins beside a loud one
            mean += padded[..., shift : shift + bins]
        mean /= 2 * reach + 1
        return 1 / (mean + self.depth * mean.max(axis=(-2, -1), keepdims=True) + np.finfo(np.float32).tiny)
