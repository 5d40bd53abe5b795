"""A small close-miked session that cleans quickly."""

from functools import cache

import numpy as np
from recorders import RATE

from separator.evaluation.scenes import close_mic_scene
from separator.evaluation.synthesis import talkers


@cache
def close_mics(count=3, seconds=6):
    """(count, samples) on the 16-bit grid: each mic hears its own talker, and the others faintly."""
    audio = close_mic_scene(talkers(count, seconds, RATE), RATE).mixture
    return (np.round(audio * 32768) / 32768).astype(np.float32)
