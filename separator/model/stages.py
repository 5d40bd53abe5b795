"""The steps that a model is made of. Each is plain data: arrays and numbers that `storage` can save."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from separator.dsp.stft import Framing


@dataclass(frozen=True, eq=False)
class Matrix:
    """Outputs are fixed sums of the inputs, sample by sample."""

    kind: ClassVar[str] = "matrix"
    unmixing: np.ndarray  # W: float32 (outputs, inputs)

    @property
    def inputs(self) -> int:
        return self.unmixing.shape[1]

    @property
    def outputs(self) -> int:
        return self.unmixing.shape[0]

    @property
    def latency(self) -> int:
        return 0


@dataclass(frozen=True, eq=False)
class Spectral(ABC):
    """A filter on STFT frames. It keeps no state, so frames can be filtered in any batches."""

    kind: ClassVar[str]
    past: ClassVar[int] = 0  # frames before and ...
    future: ClassVar[int] = 0  # ... after a frame that its output depends on
    subtractive: ClassVar[bool] = False  # `filter` gives what to take from the inputs; the rest stays exact
    window: int
    hop: int

    @property
    @abstractmethod
    def inputs(self) -> int: ...

    @property
    @abstractmethod
    def outputs(self) -> int: ...

    @abstractmethod
    def filter(self, spectra: np.ndarray) -> np.ndarray:
        """(past + frames + future, inputs, bins) to (frames, outputs, bins). Called from many threads."""

    @property
    def framing(self) -> Framing:
        return Framing(self.window, self.hop)

    @property
    def latency(self) -> int:
        return self.window - 1 + self.future * self.hop


Stage = Matrix | Spectral


def reordered(stages: tuple[Stage, ...], order: np.ndarray) -> tuple[Stage, ...]:
    """The same stages, with output ``order[n]`` as their output n."""
    if (np.diff(order) > 0).all():
        return stages
    if isinstance(last := stages[-1], Matrix):
        return (*stages[:-1], Matrix(last.unmixing[order]))
    return (*stages, Matrix(np.eye(len(order), dtype=np.float32)[order]))
