"""Small simulated takes from real microphones, shared by the tests of the room method and of `auto`."""

from functools import cache

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.signal import butter, sosfilt

from separator.evaluation.metrics import snr
from separator.evaluation.scenes import room_scene
from separator.evaluation.synthesis import band, talkers

RATE, SECONDS = 8000, 12


@cache
def dry(sources, seed=0, rate=RATE):
    """A count of talkers or a tuple of players, without the infrasound that only a simulated room carries."""
    parts = (talkers if isinstance(sources, int) else band)(sources, SECONDS, rate, seed=seed)
    return sosfilt(butter(2, 25, "high", fs=rate, output="sos"), parts).astype(np.float32)


@cache
def room(sources=2, mics=None, seed=0, snr_db=55, rate=RATE):
    return room_scene(dry(sources, seed, rate), rate, mics=mics, rt60=0.2, seed=seed).with_noise(
        "white", snr_db
    )


def sdr(stems, mics, images):
    """Each stem against its source as its own mic heard it; a wrong level, sign or delay is an error."""
    table = np.array(
        [snr(np.tile(stem, (len(images), 1)), images[:, mic]) for stem, mic in zip(stems, mics, strict=True)]
    )
    return table[linear_sum_assignment(table, maximize=True)]


def scored(result, images):
    return sdr(result.stems, result.model.mics, images)
