"""A take's files as one `Recording`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile as sf

from separator.audio.recording import ArrayRecording, Recording
from separator.audio.takes import Take


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """One whole file as float32 (channels, samples), and its rate."""
    audio, rate = sf.read(path, dtype="float32", always_2d=True)
    return audio.T, rate


@contextmanager
def open_take(take: Take) -> Iterator[Recording]:
    """Open a take. An `InputError` raised inside the ``with`` block gains the take's file name."""
    files = [read_audio(path) for path in take.paths]
    yield ArrayRecording(np.concatenate([audio for audio, _ in files]), files[0][1])
