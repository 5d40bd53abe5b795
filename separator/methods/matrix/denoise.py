"""From a mixing matrix and the microphones' noise to the filter of least error."""

import numpy as np

from separator.dsp.stft import Framing, window_near
from separator.model.stages import Matrix, Stage
lazy from separator.model.wiener import Wiener  # loads the compiler

_WINDOW_SECONDS = 0.046  # speech does best a little shorter, and sustained notes longer
_SHORTEST_SECONDS = 0.002  # a shorter window resolves too little to beat a matrix
_HANN_DEVIATION = 0.58  # bins: the root-mean-square width of a Hann window's spectrum
_CLEAN = 1e-5  # noise this far below every source is not worth a delay


def linear_error(mixing: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The error covariance of the best linear estimate of unit-variance sources."""
    return np.linalg.inv(np.eye(mixing.shape[1]) + mixing.T / noise @ mixing)


def bartlett(rows: np.ndarray, sources: int, noise: np.ndarray) -> np.ndarray:
    """Take from the first ``sources`` rows the noise that the spare rows after them predict."""
    weighted = rows * np.sqrt(noise.mean(axis=1))
    predicted = np.linalg.lstsq(weighted[sources:].T, weighted[:sources].T)[0].T
    return np.vstack([rows[:sources] - predicted @ rows[sources:], rows[sources:]])


def is_clean(mixing: np.ndarray, noise: np.ndarray) -> bool:
    """Whether noise (channels, bins) leaves every unit-variance source all but untouched."""
    return bool(linear_error(mixing, noise.mean(axis=1)).diagonal().max() < _CLEAN)


def linear_stage(mixing: np.ndarray, noise: np.ndarray, gains: np.ndarray) -> Stage:
    """The matrix of least error for sources scaled by ``gains``."""
    level = noise.mean(axis=1)
    error = linear_error(mixing, level)
    return Matrix((gains[:, None] * error @ (mixing.T / level)).astype(np.float32))


def _resolved(noise: np.ndarray, bins: int) -> np.ndarray:
    """Noise power as a Hann window with this many bins sees it: a shorter one spreads each peak."""
    width = _HANN_DEVIATION * np.sqrt(max((noise.shape[1] / bins) ** 2 - 1, 0.01))
    reach = int(4 * width) + 1
    spread = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    rows = [np.convolve(np.pad(row, reach, "reflect"), spread / spread.sum(), "valid") for row in noise]
    return np.array([np.interp(np.linspace(0, 1, bins), np.linspace(0, 1, len(row)), row) for row in rows])


def wiener_stage(
    mixing: np.ndarray, noise: np.ndarray, gains: np.ndarray, rate: int, latency: float
) -> Stage:
    """As `linear_stage`, but a Wiener stage if one fits within ``latency`` samples."""
    window = window_near(_WINDOW_SECONDS * rate, limit=latency / (1 + (Wiener.rounds + 1) / 2) - 1)
    framing = Framing(window, window // 2)
    stage = Wiener(framing.window, framing.hop, mixing / gains, _resolved(noise, framing.bins))
    if stage.latency > latency or window < _SHORTEST_SECONDS * rate:
        return linear_stage(mixing, noise, gains)
    return stage
