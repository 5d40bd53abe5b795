"""The two stages for a room: `Convolve` unmixes, and `Resolve` settles what fixed filters leave in doubt."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separator.dsp.convolution import CentredBlocks
from separator.dsp.kernel import kernel
from separator.dsp.pairs import mixed
from separator.dsp.stft import Framing
from separator.model.stages import Spectral

_TINY = np.float32(1e-30)
_SUREST = np.float32(1e-9)
_KNEE_HZ = 150  # above this, every octave has the same say in who is playing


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


@kernel
def split_power(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each stem's share of the power of itself and the rest of its mic, and that power, over three bins.

    ``spectra`` is (frames, stems then their mics, bins).
    """
    frames, stems, bins = len(spectra), spectra.shape[1] // 2, spectra.shape[2]
    share, total = np.empty((frames, stems, bins), np.float32), np.empty((frames, stems, bins), np.float32)
    own, rest = np.zeros(bins + 2, np.float32), np.zeros(bins + 2, np.float32)
    for t in range(frames):
        for n in range(stems):
            y, x = spectra[t, n], spectra[t, stems + n]
            for f in range(bins):
                own[f + 1] = y[f].real ** 2 + y[f].imag ** 2 + _TINY
                rest[f + 1] = (x[f].real - y[f].real) ** 2 + (x[f].imag - y[f].imag) ** 2 + _TINY
            for f in range(bins):
                mine = own[f] + own[f + 1] + own[f + 2]
                total[t, n, f] = mine + rest[f] + rest[f + 1] + rest[f + 2]
                share[t, n, f] = mine / total[t, n, f]
    return share, total


@dataclass(frozen=True, eq=False)
class Resolve(Spectral):
    """A Wiener filter between each stem y and the rest r of its mic, which hold opposite errors.

    The stem loses what is likely another source's and regains what is likely its own. The odds come from
    the cell itself and from who leads across the whole spectrum around that moment, so a talker who has
    moved off their usual place is still kept whole, and kept out of the others' stems.
    """

    kind: ClassVar[str] = "resolve"
    past: ClassVar[int] = 3
    future: ClassVar[int] = 3
    doubt: np.ndarray  # float32 (stems, bins): the error's power over that of y and r together
    hertz: float  # the width of a bin

    def __post_init__(self) -> None:
        if self.doubt.shape[1:] != (self.framing.bins,) or (self.doubt < 0).any() or self.hertz <= 0:
            raise ValueError("the resolving stage's doubt does not fit its window")

    @property
    def inputs(self) -> int:
        return 2 * len(self.doubt)

    @property
    def outputs(self) -> int:
        return len(self.doubt)

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        share, total = split_power(spectra)
        hertz = np.arange(share.shape[2], dtype=np.float32) * self.hertz
        say = np.sqrt(np.sqrt(total)) / (hertz + _KNEE_HZ)
        span = self.past + 1 + self.future
        leads, trails = (
            sliding_window_view(
                np.vecdot(say, np.square(np.square(np.square(side))) + 1e-7), span, axis=0
            ).sum(axis=2)
            for side in (share, 1 - share)
        )
        now = slice(self.past, -self.future)
        share = share[now]
        odds = np.sqrt((share + _SUREST) / (1 - share + _SUREST)) * (leads / trails)[..., None]
        lose, regain = self.doubt * (1 + 1 / odds), self.doubt * (1 + odds)
        whole = 1 + lose + regain
        y, x = spectra[now, : self.outputs], spectra[now, self.outputs :]
        return y * (1 / whole) + x * (regain / whole)
