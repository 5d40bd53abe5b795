"""Files through libsndfile: FLAC, and the codecs of WAV, AIFF, CAF and AU files, such as ADPCM and ALAC."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy import soundfile as sf
lazy from soundfile import SoundFile


@contextmanager
def open_sndfile(path: Path) -> Iterator[SoundFile]:
    """A decoder that seeks only when told to. Its errors are `RuntimeError`."""

    class Sequential(sf.SoundFile):
        def seekable(self) -> bool:
            return False  # or soundfile would seek after each read, which is slow and not always exact

    # libsndfile closes the descriptor of a file that it refuses, whatever it is told.
    with path.open("rb", buffering=0) as file, Sequential(os.dup(file.fileno())) as sound:
        yield sound
