"""The stage that moves each signal in time, so that a late track is in step while it is cleaned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from separator.dsp.stft import Framing, Unwindowed
from separator.model.stages import Spectral, Stage

_HOP = 64
_LONGEST = 2**19  # samples: over a second at the highest rate


@dataclass(frozen=True, eq=False)
class Delay(Spectral):
    """Each output is its input so many samples later, or sooner if the number is negative."""

    kind: ClassVar[str] = "delay"
    samples: tuple[int, ...]

    @classmethod
    def by(cls, samples: Sequence[int]) -> Delay:
        return cls(2 * _HOP, _HOP, tuple(samples))

    def __post_init__(self) -> None:
        if not self.samples or max(map(abs, self.samples)) > _LONGEST or self.window != 2 * self.hop:
            raise ValueError("the delays are impossible")

    @property
    def past(self) -> int:  # type: ignore[override]
        return -(-max(*self.samples, 0) // self.hop)

    @property
    def future(self) -> int:  # type: ignore[override]
        return -(min(*self.samples, 0) // self.hop)

    @property
    def inputs(self) -> int:
        return len(self.samples)

    @property
    def outputs(self) -> int:
        return len(self.samples)

    @property
    def framing(self) -> Framing:
        return Unwindowed(self.window, self.hop, self.hop)

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        """Takes and gives frames of samples."""
        count = len(spectra) - self.past - self.future
        signals = spectra[..., self.hop :].transpose(1, 0, 2).reshape(self.inputs, -1)
        moved = [
            x[self.past * self.hop - by :][: count * self.hop]
            for x, by in zip(signals, self.samples, strict=True)
        ]
        return np.reshape(moved, (self.outputs, count, self.hop)).transpose(1, 0, 2)


def in_step(stages: Sequence[Stage], delays: Sequence[int], mics: Sequence[int]) -> tuple[Stage, ...]:
    """Stages that were fitted to inputs with these ``delays``, for the inputs as they are.

    Each output goes back to the time of its input in ``mics``.
    """
    return (
        (Delay.by(delays), *stages, Delay.by([-delays[mic] for mic in mics]))
        if any(delays)
        else tuple(stages)
    )
