"""Long cancelling filters, fitted to make the outputs sparse in a short window.

A window as long as the room's echo blurs away the pauses that tell sources apart. So here the filters are
long and the window is not: y = (I + V) * z, where V holds a filter from each input to every other output,
minimises  mean(log(v + floor)) - 2 mean(log |det(I + V)|) + ridge |V|^2,  where v is |STFT y|^2 smoothed over
three bins. That is the penalised likelihood of Gaussian sources whose variance is free to change from cell to
cell. The search is L-BFGS, preconditioned by the curvature in each bin.
"""

from collections.abc import Callable
from functools import reduce
from operator import iadd

import numpy as np

from separator.dsp.bands import blur
from separator.dsp.convolution import CentredBlocks
from separator.dsp.pairs import invert, mixed, products
from separator.dsp.stft import Framing, hann, power
from separator.dsp.threads import spans, thread_map
from separator.methods.room.filters import padded, response, taps_of

_FLOOR = 1e-4  # of the mean power in a bin
_JOB_SAMPLES = 2**16  # that one thread works on
_MEMORY = 6  # steps that L-BFGS remembers
_RIDGE = 0.5  # without it, filters this long learn to cancel the notes that two instruments share
_STEP_BACK, _TRIES = 0.3, 3  # of the line search


class Cost:
    """The cost of V and its gradient. The first ``outputs`` of the inputs are the ones to clean."""

    def __init__(self, inputs: np.ndarray, trusted: np.ndarray, outputs: int, taps: int, window: int) -> None:
        self._blocks, self._framing = CentredBlocks(taps), Framing(window, window // 2)
        self._spectra = self._blocks.split(inputs)
        self._identity = np.eye(outputs, len(inputs), dtype=np.float32)[..., None]
        self._jobs = spans(len(self._spectra), max(_JOB_SAMPLES // taps, 2))
        inputs, trusted = padded(inputs, taps), padded(trusted[None], taps)[0]
        pieces = [slice(job.start * taps, job.stop * taps) for job in self._jobs]
        self._counted = [
            trusted[piece][window // 2 :: window // 2][
                : self._framing.count(piece.stop - piece.start), None, None
            ]
            for piece in pieces
        ]
        cells = np.concatenate(
            thread_map(lambda piece: power(self._framing.analyse(inputs[:, piece])), pieces)
        )
        cells = cells[np.concatenate(self._counted).ravel()]
        self._frames, mean = len(cells), cells.mean(axis=0)
        mean += 1e-8 * mean.mean() + np.float32(1e-20)
        self._floor = _FLOOR * mean[:outputs]
        curvature = products(1 / (blur(cells[:, :outputs]) + self._floor), cells) / self._frames / mean + 1e-3
        nearest = np.round(np.arange(taps // 2 + 1) * window / taps).astype(int)
        detail = power(Framing(taps, taps // 2).analyse(inputs)).mean(axis=0)
        self._curvature = 2 * curvature[..., nearest] * (detail + 0.1 * mean[:, nearest]) + 2 * _RIDGE
        self._fade = np.sqrt(hann(taps)) * (1 - self._identity)

    def scaled(self, gradient: np.ndarray) -> np.ndarray:
        """Roughly Newton's step for a gradient. Far taps move less."""
        taps = gradient.shape[-1]
        return taps_of(response(gradient * self._fade, taps) / self._curvature, taps) * self._fade

    def __call__(self, filters: np.ndarray) -> tuple[float, np.ndarray]:
        blocks, framing, outputs = self._blocks, self._framing, len(filters)
        gains = response(filters, 2 * blocks.hop) + self._identity

        def run(job: int) -> tuple[float, np.ndarray]:
            spectra, counted = self._spectra[self._jobs[job]], self._counted[job]
            y = blocks.join(mixed(gains, spectra))
            cells = framing.analyse(y)
            variance = blur(power(cells)) + self._floor
            cells *= blur(counted / variance)
            back = np.zeros_like(y)
            framing.overlap_add(framing.adjoint(cells), back)
            cost = np.log(variance).sum(axis=(1, 2)) @ counted.ravel().astype(float)
            return float(cost), products(blocks.embed(back), spectra)

        costs, slopes = zip(*thread_map(run, range(len(self._jobs))), strict=True)
        inverses = gains[:, :outputs].copy()
        volume = float(np.log(invert(inverses) + np.finfo(np.float32).tiny).mean(dtype=float))
        gradient = reduce(iadd, slopes) * np.float32(2 * blocks.hop / (self._frames * framing.window))
        gradient[:, :outputs] -= inverses.conj().transpose(1, 0, 2)
        cost = sum(costs) / (self._frames * framing.bins) - volume
        cost += _RIDGE * float(np.vdot(filters, filters))
        return cost, 2 * (taps_of(gradient, blocks.hop) * (1 - self._identity) + _RIDGE * filters)


def _descend(
    cost: Callable[[np.ndarray], tuple[float, np.ndarray]],
    scaled: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    evaluations: int,
) -> np.ndarray:
    """L-BFGS with a preconditioner, which SciPy's does not take."""
    point, (value, gradient) = start, cost(start)
    history: list[tuple[np.ndarray, np.ndarray, float]] = []
    size = 0.5
    while evaluations > 0:
        step, parts = -gradient, []
        for moved, turned, product in reversed(history):
            parts.append(float(np.vdot(moved, step)) / product)
            step -= parts[-1] * turned
        step = size * scaled(step)
        for (moved, turned, product), part in zip(history, reversed(parts), strict=True):
            step += (part - np.vdot(turned, step) / product) * moved
        for _ in range(_TRIES):
            evaluations -= 1
            new_value, new_gradient = cost(point + step)
            if new_value < value:
                break
            step *= _STEP_BACK
        else:
            break
        turned = new_gradient - gradient
        if (product := float(np.vdot(step, turned))) > 0:
            history = [*history[1 - _MEMORY :], (step, turned, product)]
            size = product / float(np.vdot(turned, scaled(turned)))
        point, value, gradient = point + step, new_value, new_gradient
    return point


def fit_cancelling_filters(
    inputs: np.ndarray, trusted: np.ndarray, *, outputs: int, taps: int, window: int, evaluations: int
) -> np.ndarray:
    """Find the filters V that take what is left of the other sources out of each of the first inputs.

    Parameters
    ----------
    inputs : float32 (inputs, samples), roughly separated signals; those past ``outputs`` are only drawn on
    trusted : bool (samples,), the samples that are judged
    outputs : how many of the inputs to clean
    taps : the length of the filters, with time zero in the middle
    window : the length of the window in which the outputs are to be sparse
    evaluations : about how often to evaluate the cost

    Returns
    -------
    float32 (outputs, inputs, taps). The cleaned signals are ``inputs[:outputs] + convolved(V, inputs)``.

    References
    ----------
    N. Ono, "Auxiliary-function-based independent vector analysis with power of vector-norm type weighting
    functions", APSIPA 2012, for the time-varying Gaussian model of a source.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> s = (rng.normal(size=(2, 16384)) * (rng.random((2, 64)) < 0.5).repeat(256, axis=1)).astype("float32")
    >>> z = s + 0.1 * np.roll(s[::-1], 5, axis=1)
    >>> v = fit_cancelling_filters(z, np.ones(16384, bool), outputs=2, taps=128, window=64, evaluations=8)
    >>> round(float(v[0, 1, 64 + 5]), 1)
    -0.1
    """
    cost = Cost(inputs, trusted, outputs, taps, window)
    return _descend(cost, cost.scaled, np.zeros((outputs, len(inputs), taps), np.float32), evaluations)
