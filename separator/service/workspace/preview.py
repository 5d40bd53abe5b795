"""Any passage of a take through a model, with nothing written."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from separator.audio.recording import Recording
from separator.model import Model
from separator.model.stream import Stream

_RUN_UP_SECONDS = 1.5  # longer than the filters, and than most of a drum's ring
_MOST_STREAMS = 4
_THREADS = ThreadPoolExecutor(_MOST_STREAMS, "separator-preview")


class Preview:
    """A stream is kept where each read ends, so reading on costs no run-up and leaves no seam."""

    def __init__(self, recording: Recording, model: Model, spared: Sequence[int] = ()) -> None:
        self._recording, self._model, self._spared = recording, model, list(spared)
        self._streams: dict[int, Stream] = {}
        self._lock = threading.Lock()

    def _padded(self, start: int, stop: int) -> np.ndarray:
        samples = self._recording.samples
        audio = self._recording.read(min(start, samples), min(stop, samples))
        return np.pad(audio, [(0, 0), (0, stop - start - audio.shape[1])])

    def _run_up(self, start: int) -> int:
        return max(0, start - round(_RUN_UP_SECONDS * self._recording.rate))

    def _along_timeline(self, start: int, stop: int) -> np.ndarray:
        """A stream does not follow the changes of a take, so each passage is rendered by itself."""
        first = self._run_up(start)
        audio = self._recording.read(first, min(stop + self._model.stream().latency, self._recording.samples))
        return self._model.transform(audio, first)[:, start - first : stop - first]

    def _streamed(self, start: int, stop: int) -> np.ndarray:
        with self._lock:
            stream = self._streams.pop(start, None)
        if stream:
            audio = self._padded(start + stream.latency, stop + stream.latency)
        else:
            first = self._run_up(start)
            stream = self._model.stream(first)
            audio = self._padded(first, stop + stream.latency)
        stems = stream.process(audio)[:, start - stop :].copy()
        with self._lock:
            self._streams = dict([*self._streams.items(), (stop, stream)][-_MOST_STREAMS:])
        return stems

    def read(self, start: int, stop: int) -> np.ndarray:
        """(outputs, stop - start). Any thread may call it."""
        render = self._along_timeline if self._model.timeline else self._streamed
        stems = _THREADS.submit(render, start, stop).result()
        if self._spared:
            stems[self._spared] = self._recording.read(start, stop)[
                [self._model.mics[r] for r in self._spared]
            ]
        return stems
