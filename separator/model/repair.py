"""What the stages that repair a matrix mix's channels have in common.

A fault is told from the sources in the unmixed outputs. There each source keeps to one output, and is faint
in most bins, while a fault of the microphones shows in all outputs at once.
"""

from dataclasses import dataclass

import numpy as np

from separator.model.stages import Spectral

_DEPTH = 1e-8  # of the loudest bin: the least power that is assumed


def precision(spectra: np.ndarray, reach: int) -> np.ndarray:
    """One over the mean power within ``reach`` bins, for spectra whose last axes are (outputs, bins)."""
    power = spectra.real.astype(float) ** 2 + spectra.imag.astype(float) ** 2
    bins, width = power.shape[-1], 2 * reach + 1
    padded = np.concatenate([power[..., reach:0:-1], power, power[..., -2 : -reach - 2 : -1]], axis=-1)
    mean = np.add.reduce([padded[..., shift : shift + bins] for shift in range(width)]) / width
    return 1 / (mean + _DEPTH * mean.max(axis=(-2, -1), keepdims=True) + np.finfo(np.float32).tiny)


@dataclass(frozen=True, eq=False)
class Repair(Spectral):
    """Channels to the same channels, less a fault."""

    unmixing: np.ndarray  # (inputs, inputs): a row for each source, then rows that hold none

    def __post_init__(self) -> None:
        if self.unmixing.shape != (self.inputs, self.inputs) or self.unmixing.dtype.kind != "f":
            raise ValueError(f"the {self.kind} stage's matrix is not square")

    @property
    def inputs(self) -> int:
        return len(self.unmixing)

    @property
    def outputs(self) -> int:
        return self.inputs
