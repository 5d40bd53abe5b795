"""Samples moved from a recorder's own clock to a take's, by interpolation with a windowed sinc."""

import math
from functools import cache

import numpy as np

from separator.audio.formats.samples import Joined
from separator.dsp.kernel import kernel
from separator.dsp.threads import spans, thread_map
from separator.sync.clock import Clock

_TAPS = 64  # flat to 20 kHz at 44.1 kHz, with errors 85 dB down
_KAISER = 8.6
_PHASES = 4096  # the nearest of these is 3 ns off at 44.1 kHz
_PIECE = 2**16


@cache
def _filters() -> np.ndarray:
    """(phases, taps). The first phase hands a sample on as it is."""
    at = np.arange(_TAPS) - (_TAPS // 2 - 1) - np.arange(_PHASES)[:, None] / _PHASES
    filters = np.sinc(at) * np.i0(_KAISER * np.sqrt(1 - (2 * at / _TAPS) ** 2))
    filters[0] = at[0] == 0
    return (filters / filters.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _interpolate(audio: np.ndarray, places: np.ndarray, filters: np.ndarray, out: np.ndarray) -> None:
    """``places`` count phases from the first sample of ``audio`` that has half a filter before it."""
    phases, taps = filters.shape
    for n in range(len(places)):
        first = places[n] // phases
        samples, weights, total = (
            audio[first : first + taps],
            filters[places[n] - first * phases],
            np.float32(0),
        )
        for tap in range(taps):
            total += samples[tap] * weights[tap]
        out[n] = total


class Warped:
    """A recorder's samples on the take's timeline, with silence where it did not run."""

    def __init__(self, samples: Joined, clock: Clock, rate: int) -> None:
        self._samples, self._sign = samples, np.float32(-1 if clock.inverted else 1)
        self._own, self._take = rate * np.array(clock.own), rate * np.array(clock.take)
        self._edges = np.ceil(self._take - 1e-3).astype(np.int64)  # the first sample after each point
        self.frames = math.ceil(np.interp(samples.frames, self._own, self._take) - 1e-3)

    def fill(self, out: np.ndarray, start: int) -> None:
        out[:] = 0
        edges = (self._edges - start).clip(0, out.shape[1])
        pieces = [
            (line, slice(edges[line] + span.start, edges[line] + span.stop))
            for line in np.flatnonzero((np.diff(edges) > 0) & (np.diff(self._own) > 0)).tolist()
            for span in spans(edges[line + 1] - edges[line], _PIECE)
        ]
        thread_map(lambda piece: self._line(piece[0], out[:, piece[1]], start + piece[1].start), pieces)

    def _line(self, line: int, out: np.ndarray, start: int) -> None:
        """Fill ``out`` from the straight line that begins at this point of the clock."""
        own, take = self._own[line : line + 2], self._take[line : line + 2]
        slope = _PHASES * (own[1] - own[0]) / (take[1] - take[0])
        places = (np.arange(start, start + out.shape[1]) - take[0]) * slope + (_PHASES * own[0] + 0.5)
        places = places.astype(np.int64)
        first = int(places[0] // _PHASES)
        audio = np.empty((len(out), int(places[-1] // _PHASES) - first + _TAPS), np.float32)
        self._samples.fill(audio, first - (_TAPS // 2 - 1))
        places -= first * _PHASES
        row = np.empty(out.shape[1], np.float32)
        for channel, samples in enumerate(audio):
            _interpolate(samples, places, _filters(), row)
            np.multiply(row, self._sign, out=out[channel])
