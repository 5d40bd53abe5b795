"""What counts as faint and steady, and so as an input's own noise and not as a sound."""

import numpy as np

FAINT = 3e-3  # of the loudest channel's power: 25 dB down. Steady sound above this is a signal.
LONGEST_POP = 3  # frames; a switch or a plug makes a pop, but any sound worth a stem lasts longer
_RISE = 7.0  # over the median power; a dozen values of steady noise seldom pass 5


def is_steady(powers: np.ndarray, ignored: np.ndarray | float = 0.0) -> np.ndarray:
    """Whether no band rises above its usual level, and the power ``ignored``, for longer than a pop.

    ``powers`` is (..., frames, bands), and the result has the shape of its leading axes.
    """
    risen = powers > _RISE * np.median(powers, axis=-2, keepdims=True) + ignored
    return np.sum(risen.any(axis=-1), axis=-1) <= LONGEST_POP
