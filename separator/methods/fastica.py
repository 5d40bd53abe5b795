"""FastICA (Hyvärinen, 1999): the fixed-point rule w <- E[z g(w'z)] - E[g'(w'z)] w on whitened signals.

Deflation passes each row's error to the rows after it, so rows are extracted best determined first
(Nordhausen and others, 2011).
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np

from separator.dsp.stft import power
from separator.errors import InputError, UsageError
from separator.methods.contrasts import Contrast, find_contrast
from separator.stats.moments import as_signals
from separator.stats.whitening import whitening

_RESTARTS = 2  # from random rows, for a row that does not converge
_PATIENCE = 25  # iterations after which the step is halved, to break a cycle
_HALVINGS = 3  # a shorter step would only look like convergence
_QUADRATURE_NODES = 48  # exact for polynomial contrasts, and ample for the smooth ones
_COLOUR_SAMPLES = 2**14  # from which an output's autocorrelation is taken
_SIGNIFICANT = 4.5  # standard errors, and more for each dimension in which the search could find a fluke
_EVIDENT = 0.06  # non-Gaussianity that counts however correlated the samples are; Laplace has about 0.4


class FastICAWarning(UserWarning):
    """Rows that did not converge, or sources that cannot be told apart."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FastICA:
    """The result of `fastica`.

    Attributes
    ----------
    unmixing : ndarray (sources, channels)
        W, whitening included. Its outputs have unit variance, and arbitrary sign and order.
    mixing : ndarray (channels, sources)
        A, with ``unmixing @ mixing`` the identity.
    mean : ndarray (channels,)
    iterations, converged : ndarray (sources,)
        For each row, restarts and reordering included.
    gaussian : ndarray (sources,)
        Outputs that the contrast cannot tell from Gaussian noise. One is harmless; more are still mixed.
    leak : ndarray (sources,)
        The power of the other sources to expect in each output, were the samples independent.
    """

    unmixing: np.ndarray
    mixing: np.ndarray
    mean: np.ndarray
    iterations: np.ndarray
    converged: np.ndarray
    gaussian: np.ndarray
    leak: np.ndarray

    @property
    def separable(self) -> bool:
        """False if more than one source is Gaussian."""
        return bool(self.gaussian.sum() < 2)

    @property
    def problems(self) -> tuple[str, ...]:
        """What went wrong, in sentences."""
        total, stalled = len(self.converged), int((~self.converged).sum())
        findings = {
            f"FastICA did not converge for {stalled} of {total} sources.": stalled,
            f"{self.gaussian.sum()} of {total} sources look like Gaussian noise, "
            "so they are not separable from each other.": not self.separable,
        }
        return tuple(text for text, found in findings.items() if found)

    def transform(self, x: np.ndarray) -> np.ndarray:
        """(channels, samples) to centred (sources, samples)."""
        return self.unmixing @ (x - self.mean[:, None])


def fastica(
    x: np.ndarray,
    *,
    sources: int | None = None,
    contrast: str | Contrast = "logcosh",
    algorithm: Literal["deflation", "symmetric"] = "deflation",
    start: np.ndarray | None = None,
    max_iterations: int = 200,
    tolerance: float = 1e-8,
    seed: int = 0,
    warn: bool = True,
) -> FastICA:
    """Find independent sources in an instantaneous mixture.

    Parameters
    ----------
    x : ndarray (channels, samples)
    sources : int, optional
        Principal components to keep. By default the rows of ``start``, or else the numerical rank.
    contrast : "logcosh", "kurtosis", "gauss" or Contrast
    algorithm : "deflation" or "symmetric"
        One row at a time, or all rows together.
    start : ndarray (sources, channels), optional
        A starting W, such as an earlier result's ``unmixing``. Its rows are taken in their order.
    max_iterations : int
        For each attempt at a row.
    tolerance : float
        A row has converged when a full step leaves ``1 - |w_new . w|`` below this.
    seed : int
        For random starts.
    warn : bool
        Whether to issue a `FastICAWarning` for each of the result's ``problems``.

    Examples
    --------
    >>> sources = np.random.default_rng(0).laplace(size=(2, 20_000))
    >>> result = fastica(np.array([[1.0, 0.6], [0.4, 1.0]]) @ sources)
    >>> result.converged.tolist(), result.separable
    ([True, True], True)
    """
    contrast = find_contrast(contrast)
    if algorithm not in ("deflation", "symmetric"):
        raise UsageError("algorithm must be deflation or symmetric")
    if max_iterations < 1:
        raise UsageError("max_iterations must be 1 or more")
    x = as_signals(x)
    if start is not None:
        start = np.asarray(start, dtype=float)
        sources = sources or len(start)
        if start.shape != (sources, len(x)) or not np.isfinite(start).all():
            raise UsageError(f"start must be finite and shaped ({sources} sources, {len(x)} channels)")
    white = whitening(x, sources)
    z = white.transform(x)
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(len(z), len(z))) if start is None else start @ white.inverse
    if np.linalg.matrix_rank(rows) < len(z):
        raise UsageError("the rows of start must be linearly independent")

    solve = partial(_fixed_point, z, contrast, max_iterations, tolerance)
    if algorithm == "symmetric":
        rows, count, converged = solve(rows, _orthonormalise)
        iterations = np.full(len(z), count)
    else:
        rows, iterations, converged = _deflate(solve, rows, rng)
        if start is None and len(z) > 1:
            order = np.argsort(_error_variance(rows.astype(z.dtype) @ z, contrast), kind="stable")
            rows, more, converged = _deflate(solve, rows[order], rng)
            iterations = iterations[order] + more

    outputs = rows.astype(z.dtype) @ z
    error = _error_variance(outputs, contrast) / z.shape[1]
    result = FastICA(
        unmixing=rows @ white.matrix,
        mixing=white.inverse @ rows.T,
        mean=white.mean,
        iterations=iterations,
        converged=converged,
        gaussian=np.array([_looks_gaussian(y, contrast, len(z)) for y in outputs]),
        leak=np.minimum(
            np.minimum.outer(error, error).sum(axis=1) - error + (len(z) - 1) / z.shape[1] / 2, 1
        ),
    )
    for problem in result.problems if warn else ():
        warnings.warn(problem, FastICAWarning, stacklevel=2)
    return result


def _orthonormalise(rows: np.ndarray) -> np.ndarray:
    """(W W')^(-1/2) W: the orthonormal rows nearest to the given ones."""
    left, _, right = np.linalg.svd(rows, full_matrices=False)
    return left @ right


def _gram_schmidt(earlier: np.ndarray, row: np.ndarray) -> np.ndarray:
    row = row - row @ earlier.T @ earlier
    return row / max(float(np.linalg.norm(row)), np.finfo(float).tiny)


def _fixed_point(
    z: np.ndarray,
    contrast: Contrast,
    limit: int,
    tolerance: float,
    rows: np.ndarray,
    constrain: Callable[[np.ndarray], np.ndarray],
) -> tuple[np.ndarray, int, np.ndarray]:
    """Iterate on one row or on all. Returns the rows, the iterations and which rows converged."""
    rows = constrain(rows)
    for iteration in range(1, limit + 1):
        g, slope = contrast.derivatives(rows.astype(z.dtype) @ z)
        target = (z @ g.T).T / z.shape[1] - np.mean(slope, axis=-1, keepdims=True, dtype=float) * rows
        if not np.isfinite(target).all():
            raise InputError(f"the {contrast.name} contrast gave NaN or infinite values")
        target = constrain(target)
        cosine = np.sum(target * rows, axis=1)
        converged = 1 - np.abs(cosine) < tolerance
        target *= np.where(cosine < 0, -1, 1)[:, None]
        if converged.all():
            return target, iteration, converged
        step = 0.5 ** min(iteration // _PATIENCE, _HALVINGS)
        rows = constrain(rows + step * (target - rows))
    return rows, limit, converged


def _deflate(
    solve: Callable[..., tuple[np.ndarray, int, np.ndarray]], starts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = np.zeros_like(starts)
    iterations, converged = np.zeros(len(rows), int), np.zeros(len(rows), bool)
    for n, start in enumerate(starts):
        for _ in range(1 + _RESTARTS):
            (rows[n],), count, (converged[n],) = solve(start[None], partial(_gram_schmidt, rows[:n]))
            iterations[n] += count
            if converged[n]:
                break
            start = rng.normal(size=len(rows))
    return rows, iterations, converged


def _moments(y: np.ndarray, contrast: Contrast, weights: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    """E[y g] - E[g'], which is 0 for a Gaussian, and Var g - E[y g]^2."""
    g, slope = contrast.derivatives(y)
    mean = partial(np.average, axis=-1, weights=weights)
    linear = mean(y * g)
    return linear - mean(slope), mean(g * g) - mean(g) ** 2 - linear**2


def _error_variance(y: np.ndarray, contrast: Contrast) -> np.ndarray:
    """The sample count times the asymptotic variance of each row's error."""
    departure, spread = _moments(y, contrast)
    return spread / np.maximum(departure**2, np.finfo(np.float32).eps ** 2)


@cache
def _gaussian_quadrature() -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)


def _looks_gaussian(y: np.ndarray, contrast: Contrast, dimensions: int) -> bool:
    """Whether E[y g] - E[g'] is within what chance gives a Gaussian signal of this length and colour."""
    nodes, weights = _gaussian_quadrature()
    scatter = 2 * np.sqrt(np.abs(_moments(nodes, contrast, weights)[1]))  # of one Gaussian sample
    head = y[:_COLOUR_SAMPLES]
    correlation = np.fft.irfft(power(np.fft.rfft(head.astype(float), 2 * len(head))))
    redundancy = np.sum((correlation / correlation[0]) ** 4) if correlation[0] else 1.0
    chance = (_SIGNIFICANT + np.sqrt(dimensions) / 2) / np.sqrt(len(y))
    limit = max(chance, min(chance * np.sqrt(redundancy), _EVIDENT))
    return bool(abs(_moments(y, contrast)[0]) <= limit * scatter)
