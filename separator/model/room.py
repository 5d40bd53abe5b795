"""The stages that separate sources in a room."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from separator.dsp.convolution import CentredBlocks
from separator.dsp.pairs import mixed
from separator.dsp.stft import Framing
from separator.model.stages import Spectral


class _OverlapSave(Framing):
    """Unwindowed frames, of which only the middle half is kept."""

    @cached_property
    def _analysis(self) -> np.ndarray:
        return np.ones(self.window, np.float32)

    @cached_property
    def _synthesis(self) -> np.ndarray:
        kept = np.zeros(self.window, np.float32)
        kept[CentredBlocks(self.hop).valid] = 1
        return kept


@dataclass(frozen=True, eq=False)
class Convolve(Spectral):
    """Each output is the sum of the inputs through long filters."""

    kind: ClassVar[str] = "convolve"
    taps: np.ndarray  # float32 (outputs, inputs, hop), with time zero at hop / 2

    def __post_init__(self) -> None:
        if self.window != 2 * self.hop or self.taps.ndim != 3 or self.taps.shape[2] != self.hop:
            raise ValueError("the filters do not fit their blocks")

    @property
    def inputs(self) -> int:
        return self.taps.shape[1]

    @property
    def outputs(self) -> int:
        return self.taps.shape[0]

    @property
    def framing(self) -> Framing:
        return _OverlapSave(self.window, self.hop)

    @cached_property
    def _response(self) -> np.ndarray:
        return CentredBlocks(self.hop).response(self.taps, self.hop // 2)

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        return mixed(self._response, spectra)
