"""The stages that a model is made of. Each is plain data: arrays and numbers that `storage` can save."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from separator.dsp.stft import Framing

Filter = Callable[[np.ndarray], np.ndarray]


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
    """A filter on STFT frames. Frame t of a take ends at its sample (t + 1) * hop."""

    kind: ClassVar[str]
    past: ClassVar[int] = 0  # frames before and ...
    future: ClassVar[int] = 0  # ... after a frame that its output depends on
    subtractive: ClassVar[bool] = False  # `filter` gives what to take from the inputs; the rest stays exact
    stateful: ClassVar[bool] = False  # the filter from `open` remembers, so it must get frames in order
    hides_errors: ClassVar[bool] = False  # it removes the very coherence by which stems are rated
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

    def open(self, frame: int) -> Filter:
        """The filter for one stream whose first frame is this one of the take."""
        return self.filter

    def softened(self, amounts: np.ndarray) -> Spectral:
        """For a stage that removes bleed: the one that removes only these parts (outputs,) of it."""
        return self

    @property
    def altered(self) -> list[int]:
        """For a subtractive stage, the inputs that it may take anything from."""
        return list(range(self.outputs))

    @property
    def framing(self) -> Framing:
        return Framing(self.window, self.hop)

    @property
    def latency(self) -> int:
        return self.window - 1 + self.future * self.hop


@dataclass(frozen=True, eq=False)
class Sidechained(Spectral):
    """A stage whose last inputs are signals that went into an earlier stage, such as the microphones."""

    sidechain: tuple[int, ...]  # which of that stage's inputs
    sidechain_from: int  # how many stages earlier it is; with 0, the stage before hands them on


Stage = Matrix | Spectral


def reordered(stages: tuple[Stage, ...], order: np.ndarray) -> tuple[Stage, ...]:
    """The same stages, with output ``order[n]`` as their output n."""
    if (np.diff(order) > 0).all():
        return stages
    if isinstance(last := stages[-1], Matrix):
        return (*stages[:-1], Matrix(last.unmixing[order]))
    return (*stages, Matrix(np.eye(len(order), dtype=np.float32)[order]))
