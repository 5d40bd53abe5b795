"""What the report draws of a stretch of audio, gathered from its blocks as they stream past.

Its size is fixed, so an hour costs no more to keep or to show than a minute.
"""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
lazy import librosa

from separator.audio.recording import Recording
from separator.dsp.stft import Framing, window_near
from separator.dsp.threads import spans, thread_map
from separator.model import Model
from separator.report.importing import lazy_imports_in

COLUMNS = 800
BANDS = 112
_WINDOW_SECONDS = 0.04
_HIGHEST_HZ = 20_000


@cache
def mel_edges(rate: int) -> np.ndarray:
    """The edges of the spectrograms' bands in Hz, evenly spaced on the mel scale."""
    with lazy_imports_in("librosa"):  # else its unit conversions load Numba, which takes 0.3 s
        return librosa.mel_frequencies(BANDS + 1, fmax=min(rate / 2, _HIGHEST_HZ))


class Sketch:
    """Audio cut into columns: the peak of each, and the mel spectrum of one frame at its middle.

    Attributes
    ----------
    peaks : (channels, columns)
    power : (columns, channels, bands), on a scale of its own
    """

    def __init__(self, channels: int, samples: int, rate: int) -> None:
        window = window_near(_WINDOW_SECONDS * rate, limit=samples - 1)
        columns = min(COLUMNS, max(1, 2 * samples // window))
        self._framing = Framing(window, window)
        self._edges = np.arange(columns + 1) * samples // columns
        self._frames = np.maximum(0, np.minimum(self.middles - window // 2, samples - window))
        self._bins = np.rint(mel_edges(rate) * window / rate).astype(int)
        self._recent = np.zeros((channels, 0), np.float32)  # for a frame that began in an earlier block
        self._seen = 0
        self.peaks = np.zeros((channels, columns), np.float32)
        self.power = np.zeros((columns, channels, BANDS))

    @property
    def middles(self) -> np.ndarray:
        """The sample at the middle of each column."""
        return (self._edges[:-1] + self._edges[1:]) // 2

    def add(self, block: np.ndarray) -> None:
        """Take in the next (channels, n) samples."""
        if block.size:
            block = np.ascontiguousarray(block)
            self._add_peaks(block)
            self._add_spectra(block)
            self._seen += block.shape[1]

    def _add_peaks(self, block: np.ndarray) -> None:
        first, last = np.searchsorted(self._edges, [self._seen, self._seen + block.shape[1] - 1], "right")
        cuts = np.maximum(self._edges[first - 1 : last] - self._seen, 0)
        peaks = np.maximum(
            np.maximum.reduceat(block, cuts, axis=1), -np.minimum.reduceat(block, cuts, axis=1)
        )
        held = self.peaks[:, first - 1 : last]
        np.maximum(held, peaks, out=held)

    def _add_spectra(self, block: np.ndarray) -> None:
        window, recent = self._framing.window, self._recent
        first, last = np.searchsorted(
            self._frames + window, [self._seen, self._seen + block.shape[1]], "right"
        )

        def frame(start: int) -> np.ndarray:
            if start >= 0:
                return block[:, start : start + window]
            return np.hstack([recent[:, start:], block[:, : start + window]])

        def analyse(batch: slice) -> None:
            frames = np.hstack([frame(start) for start in self._frames[first:last][batch] - self._seen])
            magnitude = np.abs(self._framing.analyse(frames)[..., : self._bins[-1] + 1])
            power = np.square(magnitude, dtype=np.float64)
            self.power[first:last][batch] = np.add.reduceat(power, self._bins[:-1], axis=-1)

        thread_map(analyse, spans(last - first, self._framing.batch(len(block))))
        self._recent = np.hstack([recent, block[:, -window:]])[:, -window:]


class Overview:
    """Watches one pass of a take through a model. A second pass replaces the first.

    Pass the input blocks through `watch_input`, and what the model makes of them through `watch_stems`.
    """

    before: Sketch
    after: Sketch

    def __init__(self, recording: Recording, model: Model) -> None:
        self.recording, self.model = recording, model

    def watch_input(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass on the recording's (channels, n) blocks unchanged."""
        self.before = Sketch(self.model.channels, self.recording.samples, self.recording.rate)
        return _watch(blocks, self.before)

    def watch_stems(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass on the model's (outputs, n) blocks unchanged. Watch them before any gain."""
        self.after = Sketch(len(self.model.mics), self.recording.samples, self.recording.rate)
        return _watch(blocks, self.after)


def _watch(blocks: Iterable[np.ndarray], sketch: Sketch) -> Iterator[np.ndarray]:
    for block in blocks:
        sketch.add(block)
        yield block
