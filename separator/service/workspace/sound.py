"""Stems before and after, to hear and to draw at any moment. Memory does not depend on their length."""

import secrets
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from separator.dsp.threads import spans
from separator.errors import UsageError
from separator.report import pictures
from separator.report.record import StemFile
from separator.report.stems import clip_names

Read = Callable[[int, int], np.ndarray]

_LONGEST_CLIP_SECONDS = 2
_MOST_COLUMNS = 4000  # in one drawing
_TABLE_COLUMNS, _LEAST_STEP = 2**16, 64  # of the peaks that are kept for the whole take
_TILE_VALUES = 2**21  # samples times stems that are read at a time
_CLOSE_SECONDS = 20  # a view this short is drawn from the audio, if the table is too coarse for it
_WORK_SECONDS = 0.25  # after this long, a drawing is handed over as far as it has got
_GLIMPSES, _UNSEEN_PEAKS = 24, 1.3  # passages that set the gain, and how much louder the rest may be
_MOST_LEVEL = 16.0


@dataclass(frozen=True)
class Drawing:
    waves: list[list[str]]  # for each stem, its `pictures.waveform` before and after
    outline: str  # of the whole take
    complete: bool  # else, ask again


def _reduced(peaks: np.ndarray, start: float, stop: float, columns: int) -> np.ndarray:
    """The greatest along the last axis, in so many equal parts of a range."""
    edges = np.linspace(start, stop, columns, endpoint=False).astype(int)
    return np.maximum.reduceat(peaks[..., : int(np.ceil(stop))], edges, axis=-1)


class Sound:
    """One version of some stems.

    ``before`` reads (channels, n) of the input, and is None if that is not at hand. ``after`` reads
    (outputs, n). The drawing of an ``earlier`` version stands in until this one's is made.
    """

    def __init__(
        self,
        rate: int,
        samples: int,
        stems: Sequence[StemFile],
        before: Read | None,
        after: Read,
        earlier: Sound | None = None,
    ) -> None:
        self.rate, self.samples, self.stems, self.comparable = rate, samples, stems, before is not None
        self.version = secrets.token_hex(4)
        self._before, self._after, self._lock = before, after, threading.Lock()
        self._step = max(_LEAST_STEP, -(-samples // _TABLE_COLUMNS))
        self._tile = self._step * max(1, _TILE_VALUES // (len(stems) * self._step))
        self._table = np.zeros((len(stems), 2, -(-samples // self._step)), np.float32)
        self._current = np.zeros(-(-samples // self._tile), bool)  # tiles that show this version
        self._drawn = self._current.copy()  # tiles that show any
        self._close: tuple[tuple[int, int, int], np.ndarray] | None = None
        self._loudest: float = earlier._loudest if earlier else 0
        if earlier and earlier._table.shape == self._table.shape:
            self._table[:], self._drawn[:] = earlier._table, earlier._drawn

    def clips(self, start: int, stop: int) -> dict[str, np.ndarray]:
        """Each clip's (channels, stop - start), under its `clip_names`."""
        if not 0 <= start < stop <= min(self.samples, start + _LONGEST_CLIP_SECONDS * self.rate):
            raise UsageError(f"a passage must lie in the take, and last {_LONGEST_CLIP_SECONDS} s at most")
        after = self._after(start, stop)
        clips = {clip_names(stem)["after"]: after[list(stem.rows)] for stem in self.stems}
        if self._before:
            before = self._before(start, stop)
            clips |= {clip_names(stem)["before"]: before[list(stem.mics)] for stem in self.stems}
        return clips

    def level(self, clips: dict[str, np.ndarray]) -> float:
        """A gain at which no mix of these clips overloads, nor most likely any other part of the take."""
        if not self._loudest:
            size, read = min(self.samples, self.rate // 10), self._before or self._after
            starts = np.linspace(0, self.samples - size, _GLIMPSES).astype(int).tolist()
            glimpsed = max(float(np.abs(read(start, start + size)).sum(axis=0).max()) for start in starts)
            self._loudest = max(_UNSEEN_PEAKS * glimpsed, 1 / _MOST_LEVEL)
        for side in ("before", "after"):
            names = {clip_names(stem)[side] for stem in self.stems} & clips.keys()
            self._loudest = max(self._loudest, float(np.max(sum(np.abs(clips[name]) for name in names))))
        return 1 / self._loudest

    def _peaks(self, start: int, stop: int, step: int) -> np.ndarray:
        """(stems, 2, columns): the peak of every ``step`` samples, before and after."""

        def of(read: Read) -> np.ndarray:
            return np.maximum.reduceat(np.abs(read(start, stop)), np.arange(0, stop - start, step), axis=1)

        after, before = of(self._after), of(self._before) if self._before else None
        kept = [after[list(stem.rows)].max(axis=0) for stem in self.stems]
        raw = kept if before is None else [before[list(stem.mics)].max(axis=0) for stem in self.stems]
        return np.stack([raw, kept], axis=1)

    def _close_peaks(self, start: int, stop: int, columns: int) -> np.ndarray:
        if not self._close or self._close[0] != (start, stop, columns):
            step = max(1, (stop - start) // columns // 4)
            parts = spans(stop - start, self._tile // step * step)
            peaks = np.concatenate(
                [self._peaks(start + p.start, start + p.stop, step) for p in parts], axis=2
            )
            self._close = (start, stop, columns), _reduced(peaks, 0, (stop - start) / step, columns)
        return self._close[1]

    def draw(self, start: int, stop: int, columns: int) -> Drawing:
        """Work on a view for a moment, and then on the parts of the take that were never drawn."""
        if not (0 <= start < stop <= self.samples and 0 < columns <= _MOST_COLUMNS):
            raise UsageError(f"a view must lie in the take, and have {_MOST_COLUMNS} columns at most")
        step, tile, until = self._step, self._tile, time.monotonic() + _WORK_SECONDS
        is_close = stop - start < min(columns * step, _CLOSE_SECONDS * self.rate)
        with self._lock:
            close = self._close_peaks(start, stop, columns) if is_close else None
            in_view = (
                []
                if is_close
                else [n for n in range(start // tile, -(-stop // tile)) if not self._current[n]]
            )
            due = list(dict.fromkeys([*in_view, *np.flatnonzero(~self._drawn).tolist()]))
            while due and time.monotonic() < until:
                first = (number := due.pop(0)) * tile
                peaks = self._peaks(first, min(first + tile, self.samples), step)
                self._table[..., first // step :][..., : peaks.shape[2]] = peaks
                self._current[number] = self._drawn[number] = True
            view = _reduced(self._table, start / step, stop / step, columns) if close is None else close
            whole = _reduced(self._table, 0, self.samples / step, columns)
        scales = pictures.full_scales(np.maximum(whole, view).max(axis=(1, 2)))
        waves = [
            [pictures.waveform(side, scale) for side in stem]
            for stem, scale in zip(view, scales, strict=True)
        ]
        level = whole[:, 0].sum(axis=0)
        return Drawing(waves, pictures.waveform(level, level.max()), complete=not due)
