"""Long cancelling filters, fitted to make the outputs sparse in a short window.

A window as long as the room's echo blurs away the pauses that tell sources apart. So here the filters are
long and the window is not: y = (I + V) * z, where V holds a filter from each input to every other output,
minimises  mean(log(|STFT y|^2 + floor)) - 2 mean(log |det(I + V)|) + ridge |V|^2,  the penalised likelihood
of sources with a free variance in every cell. The search is L-BFGS, scaled by the curvature in each bin.
"""

from collections.abc import Callable

import numpy as np

from separator.dsp.convolution import CentredBlocks
from separator.dsp.pairs import mixed, products
from separator.dsp.stft import Framing, hann, power
from separator.dsp.threads import spans, thread_map
from separator.methods.room.filters import padded, response, taps_of

_FLOOR = 1e-4  # of the mean power in a bin
_JOB_SAMPLES = 2**16
_MEMORY = 6
_RIDGE = 0.5  # without it, filters this long learn to cancel the notes that two instruments share
_STEP_BACK, _TRIES = 0.3, 3


class Cost:
    """The cost of V and its gradient. The first ``outputs`` of the inputs are the ones to clean."""

    def __init__(self, inputs: np.ndarray, trusted: np.ndarray, outputs: int, taps: int, window: int) -> None:
        self._blocks, self._framing = CentredBlocks(taps), Framing(window, window // 2)
        self._spectra = self._blocks.split(padded(inputs, taps))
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
        curvature = products(1 / (cells[:, :outputs] + self._floor), cells) / self._frames / mean + 1e-3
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
            variance = power(cells) + self._floor
            cells *= counted / variance
            pull = np.zeros_like(y)
            framing.overlap_add(framing.adjoint(cells), pull)
            return float(np.log(variance).sum(axis=(1, 2)) @ counted.ravel().astype(float)), products(
                blocks.embed(pull), spectra
            )

        def volume(bins: slice) -> tuple[float, np.ndarray]:
            square = gains[:, :outputs, bins].transpose(2, 0, 1)
            return np.linalg.slogdet(square)[1].sum(dtype=float), np.linalg.inv(square).conj().transpose(
                2, 1, 0
            )

        costs, pulls = zip(*thread_map(run, range(len(self._jobs))), strict=True)
        volumes, pushes = zip(*thread_map(volume, spans(blocks.hop + 1, 4096)), strict=True)
        gradient = np.sum(pulls, axis=0) * np.float32(2 * blocks.hop / (self._frames * framing.window))
        gradient[:, :outputs] -= np.concatenate(pushes, axis=2)
        cost = sum(costs) / (self._frames * framing.bins) - 2 * sum(volumes) / (blocks.hop + 1)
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


def polish(
    inputs: np.ndarray, trusted: np.ndarray, *, outputs: int, taps: int, window: int, evaluations: int
) -> np.ndarray:
    """V: (outputs, inputs, taps). Only samples where ``trusted`` is true are judged."""
    cost = Cost(inputs, trusted, outputs, taps, window)
    return _descend(cost, cost.scaled, np.zeros((outputs, len(inputs), taps), np.float32), evaluations)
