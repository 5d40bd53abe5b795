"""Clipping: a waveform that runs into a ceiling, at whatever level it was stored."""

import numpy as np

_FLAT = 1e-3  # of the ceiling: what dither may add to a clipped sample
_CORNER = 4e-3, 0.5  # the step onto the ceiling. A smooth peak that flat has less, and a square wave more.
_FEWEST_RUNS = 5  # of three samples; one or two such overs are not heard


def find_ceiling(signal: np.ndarray) -> float:
    """Find the level at which a signal is clipped.

    Parameters
    ----------
    signal : ndarray (samples,)

    Returns
    -------
    float
        The size from which its samples are clipped, or 0 if none is.

    Examples
    --------
    >>> wave = np.sin(np.arange(2000) / 10)
    >>> find_ceiling(wave), round(find_ceiling(wave.clip(-0.4, 0.4)), 2)
    (0.0, 0.4)
    """
    ceilings = []
    for peak in (float(signal.max()), float(signal.min())):
        level = peak * (1 - _FLAT)
        top = np.flatnonzero(signal > level if peak > 0 else signal < level)
        runs = top[:-2][(top[2:] - top[:-2] == 2) & (top[:-2] > 0)]
        steps = 1 - signal[runs - 1].astype(float) / (peak or 1)
        if np.sum((steps > _CORNER[0]) & (steps < _CORNER[1])) >= _FEWEST_RUNS:
            ceilings.append(abs(level))
    return min(ceilings, default=0.0)
