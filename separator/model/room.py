"""The stage that unmixes a room: a bank of long filters."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from separator.dsp.convolution import CentredBlocks
from separator.dsp.pairs import mixed
from separator.dsp.stft import Framing
from separator.model.stages import Spectral


@dataclass(frozen=True, eq=False)
class Convolve(Spectral):
    """Each output is the sum of the inputs through long filters."""

    kind: ClassVar[str] = "convolve"
    taps: np.ndarray  # float32 (outputs, inputs, hop), with time zero at hop / 2
    through: np.ndarray  # integers: inputs that are handed on unfiltered, after the outputs

    def __post_init__(self) -> None:
        if self.window != 2 * self.hop or self.taps.ndim != 3 or self.taps.shape[2] != self.hop:
            raise ValueError("the filters do not fit their blocks")
        if (
            self.through.ndim != 1
            or self.through.dtype.kind != "i"
            or not set(self.through) <= set(range(self.inputs))
        ):
            raise ValueError("the filters hand on inputs that they do not have")

    @property
    def inputs(self) -> int:
        return self.taps.shape[1]

    @property
    def outputs(self) -> int:
        return len(self.taps) + len(self.through)

    @property
    def framing(self) -> Framing:
        return CentredBlocks(self.hop).framing

    @cached_property
    def _response(self) -> np.ndarray:
        return CentredBlocks(self.hop).response(self.taps, self.hop // 2)

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        """Takes and gives frames of samples."""
        frames, blocks = spectra, CentredBlocks(self.hop)
        filtered = blocks.synthesise(mixed(self._response, blocks.analyse(frames)))
        return np.concatenate([filtered, frames[:, self.through, blocks.valid]], axis=1)
