"""Writing audio files."""

from pathlib import Path

import numpy as np
import soundfile as sf


def write_wav(path: Path, audio: np.ndarray, rate: int) -> None:
    """Write (channels, samples) or (samples,) as a 32-bit float WAV."""
    sf.write(path, audio.T, rate, "FLOAT")
