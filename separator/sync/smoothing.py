"""Fitting clocks to measured lags: a line, steps at given times, and as much curvature as the data support.

The curve is a penalised linear spline. Its stiffness is chosen by cross-validation on
whole stretches of time, since a swaying talker makes the errors of neighbouring blocks alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from separator.stats.moments import MAD_TO_DEVIATION

_KNOT_SECONDS, _MOST_KNOTS = 4.0, 512
# How far drift may wander in a minute, as a fraction. The first is a clock that does not.
_WANDERS = (1e-11, 3e-8, 3e-7, 3e-6, 3e-5)
_FOLDS, _FOLD_SECONDS = 4, 8.0
_CLEARLY_BETTER = 0.7  # of a stiffer curve's error
_STIFFEST = 1e9  # that double precision can solve for
_ROBUST_ROUNDS = 3
_LEAST_ERROR = 2e-7  # seconds; residuals below this are all as good as exact


@dataclass(frozen=True, eq=False)
class Curve:
    """A function of one recorder's time, whose coefficients are its values at knots, and then steps."""

    knots: np.ndarray
    steps: np.ndarray  # the times at which it may jump

    @classmethod
    def over(cls, start: float, stop: float, steps: Sequence[float] | np.ndarray) -> Curve:
        count = int(np.clip((stop - start) / _KNOT_SECONDS, 1, _MOST_KNOTS))
        return cls(np.linspace(start, stop, count + 1), np.array(steps, float))

    @property
    def size(self) -> int:
        return len(self.knots) + len(self.steps)

    def basis(self, times: np.ndarray) -> sparse.csr_array:
        """(times, size). Beyond the knots, the curve goes straight on."""
        place = (times - self.knots[0]) / (self.knots[1] - self.knots[0])
        left, rows = place.astype(int).clip(0, len(self.knots) - 2), np.arange(len(times))
        entries = np.r_[left + 1 - place, place - left], (np.r_[rows, rows], np.r_[left, left + 1])
        spline = sparse.csr_array(entries, (len(times), len(self.knots)))
        return sparse.hstack([spline, sparse.csr_array(1.0 * (times[:, None] >= self.steps))], "csr")

    def roughness(self) -> sparse.csr_array:
        """Rows whose product with the coefficients is the change of drift, as over a minute."""
        spacing, shape = self.knots[1] - self.knots[0], (len(self.knots) - 2, self.size)
        if not shape[0]:
            return sparse.csr_array(shape)
        return sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=shape) * (60 / spacing**3) ** 0.5


@dataclass(frozen=True, eq=False)
class Fit:
    coefficients: np.ndarray
    residuals: np.ndarray
    weights: np.ndarray  # those given, lowered for outliers


def robust_deviation(errors: np.ndarray, weights: np.ndarray) -> float:
    """The standard deviation of ``errors``, from their weighted median size."""
    return MAD_TO_DEVIATION * float(np.quantile(np.abs(errors), 0.5, weights=weights, method="inverted_cdf"))


def fit_smooth(
    design: sparse.csr_array,
    roughness: sparse.csr_array,
    values: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray,
) -> Fit:
    """Robust least squares of ``design`` for ``values``, which were measured at ``times``."""
    penalty, given = roughness.T @ roughness, weights / weights.mean()

    def solve(weights: np.ndarray, stiffness: float, start: np.ndarray) -> np.ndarray:
        weighted, stiffness = design.T * weights, min(stiffness, _STIFFEST)
        ridge = sparse.eye_array(len(start)) * (1e-7 + 1e-12 * stiffness)  # on the step, so it adds no bias
        normal = weighted @ design + stiffness * penalty + ridge
        gradient = weighted @ (values - design @ start) - stiffness * (penalty @ start)
        return start + spsolve(normal.tocsc(), gradient)

    def robust(stiffness: float, found: np.ndarray) -> Fit:
        for _ in range(_ROBUST_ROUNDS):
            residuals = values - design @ found
            trusted = given / (1 + (residuals / (3 * robust_deviation(residuals, given) + _LEAST_ERROR)) ** 2)
            found = solve(trusted, stiffness, found)
        return Fit(found, values - design @ found, trusted)

    loose = robust(1.0, solve(given, 1.0, np.zeros(design.shape[1])))
    noise = max(robust_deviation(loose.residuals, given), _LEAST_ERROR)
    folds = (times // min(_FOLD_SECONDS, np.ptp(times) / (2 * _FOLDS) + 1e-9)) % _FOLDS
    chosen, least = 0.0, np.inf
    for stiffness in ((noise / wander) ** 2 for wander in _WANDERS):
        misses = np.zeros(len(values))
        for held_out in (folds == fold for fold in range(_FOLDS)):
            found = solve(loose.weights * ~held_out, stiffness, loose.coefficients)
            misses[held_out] = (values - design @ found)[held_out]
        error = np.average(np.abs(misses).clip(max=30 * noise), weights=loose.weights) + _LEAST_ERROR
        if error < _CLEARLY_BETTER * least:
            chosen, least = stiffness, error
    return robust(chosen, solve(loose.weights, chosen, loose.coefficients))
