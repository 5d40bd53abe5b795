"""The post-filter of models of format version 1. New models get `separator.model.postfilter` instead."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separator.model.postfilter import split_power
from separator.model.stages import Spectral


@dataclass(frozen=True, eq=False)
class RatioWiener(Spectral):
    """A Wiener filter between each stem and the rest of its mic. The inputs are the stems, then their mics.

    The ratio of their variances comes from the cell itself and from who leads the frames around it.
    """

    kind: ClassVar[str] = "ratio_wiener"
    past: ClassVar[int] = 3
    future: ClassVar[int] = 3
    errors: np.ndarray  # float32 (stems, bins): the error's power over that of stem and rest together
    bin_hz: float
    knee_hz: float  # above this, every octave has the same weight in who leads
    share_floor: float  # the least share of a cell that either side is taken to have
    dominance_floor: float  # the same for its eighth power, by which frames are compared

    def __post_init__(self) -> None:
        if self.errors.shape[1:] != (self.framing.bins,) or (self.errors < 0).any():
            raise ValueError("the post-filter's errors do not fit its window")
        if min(self.bin_hz, self.knee_hz, self.share_floor, self.dominance_floor) <= 0:
            raise ValueError("the post-filter's numbers are out of range")

    @property
    def inputs(self) -> int:
        return 2 * len(self.errors)

    @property
    def outputs(self) -> int:
        return len(self.errors)

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        share, total = split_power(spectra, np.arange(self.outputs, self.inputs))
        hertz = np.arange(share.shape[2], dtype=np.float32) * self.bin_hz
        weights = np.sqrt(np.sqrt(total)) / (hertz + self.knee_hz)
        leads, trails = (
            sliding_window_view(
                np.vecdot(weights, np.square(np.square(np.square(side))) + self.dominance_floor),
                self.past + 1 + self.future,
                axis=0,
            ).sum(axis=2)
            for side in (share, 1 - share)
        )
        now = slice(self.past, -self.future)
        share = share[now]
        ratio = np.sqrt((share + self.share_floor) / (1 - share + self.share_floor))
        ratio *= (leads / trails)[..., None]
        lose, regain = self.errors * (1 + 1 / ratio), self.errors * (1 + ratio)
        whole = 1 + lose + regain
        y, x = spectra[now, : self.outputs], spectra[now, self.outputs :]
        return y * (1 / whole) + x * (regain / whole)
