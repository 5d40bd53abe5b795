"""Bringing audio of any level into the range where its powers fit single precision."""

import math

import numpy as np

_SAFE_OCTAVES = 12  # either side of full scale; audio within them is not worth a copy


def safe_gain(peak: float) -> float:
    """A power of two, and so exact, that brings ``peak`` near 1. It is 1 for any ordinary level."""
    octaves = math.frexp(peak)[1]
    return 1.0 if abs(octaves) <= _SAFE_OCTAVES else 2.0 ** -max(octaves, np.finfo(np.float32).minexp)


def at_safe_level(x: np.ndarray) -> tuple[np.ndarray, float]:
    """``x`` times the `safe_gain` of its peak, in single precision; and that gain."""
    gain = safe_gain(max(float(x.max()), -float(x.min())))
    return np.asarray(x if gain == 1 else x * gain, np.float32), gain
