"""Iterative source steering (Scheibler and Ono, 2020): independent components in every STFT bin.

Signals are "planes": float32 (bins, channels, 2, frames), real part then imaginary, so that sums over
frames vectorise.
"""

import numpy as np
from numba import njit

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@kernel
def steer(planes: np.ndarray, unmixing: np.ndarray, weights: np.ndarray) -> None:
    """One sweep over one bin, in place.

    planes (channels, 2, frames); unmixing complex64 (channels, inputs); weights (channels, frames), the
    inverse of each output's modelled variance.
    """
    channels, _, frames = planes.shape
    for k in range(channels):
        kr, ki = planes[k, 0], planes[k, 1]
        for n in range(channels):
            if n == k:
                continue
            nr, ni, weight = planes[n, 0], planes[n, 1], weights[n]
            re = im = power = np.float32(0)
            for t in range(frames):
                wr, wi = weight[t] * kr[t], weight[t] * ki[t]
                re += nr[t] * wr + ni[t] * wi
                im += ni[t] * wr - nr[t] * wi
                power += kr[t] * wr + ki[t] * wi
            if power > 0:
                re, im = re / power, im / power
                for t in range(frames):
                    nr[t] -= re * kr[t] - im * ki[t]
                    ni[t] -= re * ki[t] + im * kr[t]
                for m in range(unmixing.shape[1]):
                    unmixing[n, m] -= complex(re, im) * unmixing[k, m]
