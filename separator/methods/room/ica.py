"""Frequency-domain ICA: independent components in every bin of a long window, put in one order."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from separator.dsp.bands import running_mean
from separator.dsp.stft import power
from separator.dsp.threads import spans, thread_map
from separator.methods.room.permutations import align_permutations, reordered
from separator.methods.room.steering import SILENCE, SourceModel, source_steering

_CHUNK = 256  # bins that are steered together; they should stay in cache
_GROUP = 16  # bins that share one sphering matrix
_THINNING_DB = 12  # bins this far under the mean power get half the passes, twice as far a third, and so on
_HOLE_HZ = 40  # on either side: the reach of the level that a hole in a spectrum is measured against
_SPHERING_FLOOR, _WHITENING_FLOOR = 1e-4, 1e-6  # of the largest eigenvalue

_LAPLACE = SourceModel()
_GAUSSIAN = SourceModel(laplace=False, own=0.1, noise=0.001, prior=0.03)
# For each round, its (passes, reach of the smoothing in Hz, source model). Permutations are aligned after
# each round. Wide smoothing keeps neighbouring bins in one order, and narrow smoothing then sharpens each.
_ROUNDS = (
    ((3, 400, _LAPLACE), (6, 100, _LAPLACE), (3, 20, _LAPLACE), (3, 1.5, _LAPLACE)),
    ((8, 9, _GAUSSIAN),),
    ((6, 6, _GAUSSIAN),),
)


@dataclass(frozen=True, eq=False)
class Components:
    """An unmixing matrix for each bin. Component n is the same source in all of them.

    Attributes
    ----------
    unmixing : complex64 (bins, components, mics)
    mixing : complex64 (bins, mics, components), its inverse
    energy : float32 (bins, components), each component's energy in all mics together
    """

    unmixing: np.ndarray
    mixing: np.ndarray
    energy: np.ndarray

    def reordered(self, order: np.ndarray) -> Components:
        """With each bin's components in its own ``order`` (bins, components)."""
        unmixing, columns, energy = (
            reordered(v, order) for v in (self.unmixing, self.mixing.mT, self.energy)
        )
        return Components(unmixing, columns.mT, energy)

    def projected_back(self, bins: int) -> np.ndarray:
        """(components, mics, bins): the filters that give each component as its best mic hears it.

        In bins above the fitted ones, a component is that mic as it is.
        """
        fitted, mics, _ = self.mixing.shape
        parts = power(self.mixing)
        parts /= parts.sum(axis=1, keepdims=True)
        heard = np.einsum("fmn,fn->nm", parts, self.energy, dtype=float)
        best = (heard / (heard.sum(axis=0) + SILENCE)).argmax(axis=1)
        gains = np.eye(mics, dtype=np.complex64)[best, :, None].repeat(bins, axis=2)
        gains[..., :fitted] = (self.mixing[:, best, range(mics), None] * self.unmixing).transpose(1, 2, 0)
        return gains


def _inverse_root(covariance: np.ndarray, floor: float, *, relative: bool = False) -> np.ndarray:
    """C^(-1/2) of each matrix, loaded by ``floor``. If ``relative``, its strongest direction has gain 1."""
    variances, axes = np.linalg.eigh(covariance)
    variances = variances.clip(0) + floor * variances[:, -1:] + SILENCE
    if relative:
        variances /= variances[:, -1:]
    return axes / np.sqrt(variances)[:, None] @ axes.conj().mT


def _sphering(x: np.ndarray) -> np.ndarray:
    """For each group of bins of (bins, mics, frames), the matrix that spreads its directions evenly.

    Mics that stand close together hear every low note alike. After this, a right angle means the same for
    every array and frequency.
    """
    x = np.ascontiguousarray(x[..., ::2])  # the frames between add little
    weighted = x.conj() * (1 / (power(x).sum(axis=1, keepdims=True) + SILENCE))
    groups = np.add.reduceat(x @ weighted.mT, np.arange(0, len(x), _GROUP))
    around = np.abs(np.subtract.outer(*[np.arange(len(groups))] * 2)) <= 2
    return _inverse_root(np.tensordot(around.astype(np.float32), groups, 1), _SPHERING_FLOOR, relative=True)


def frequency_domain_ica(spectra: np.ndarray, bin_hz: float) -> Components:
    """Unmix a convolutive mixture bin by bin, by `source_steering` and `align_permutations` in turn.

    Parameters
    ----------
    spectra : complex64 (frames, mics, bins) of mics of unit power, from frames that overlap by three quarters
    bin_hz : the width of a bin. The window should outlast the room's echo.

    References
    ----------
    P. Smaragdis, "Blind separation of convolved mixtures in the frequency domain", Neurocomputing 22, 1998.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sources = rng.normal(size=(200, 2, 128, 2)).view(complex)[..., 0] * rng.exponential(size=(200, 2, 1))
    >>> mixing = np.array([[1, 0.5j], [0.4, 1]])
    >>> found = frequency_domain_ica((mixing @ sources).astype("complex64"), 4.0)
    >>> len(np.unique(np.abs(found.unmixing @ mixing).argmax(axis=2), axis=0))  # one order in every bin
    1
    """
    frames, mics, bins = spectra.shape
    outputs, level = np.empty((bins, mics, frames), np.complex64), np.empty((bins, frames), np.float32)
    density = np.empty(bins, np.float32)
    # ``unmixing`` acts on the sphered mics, and ``directions`` is its inverse.
    sphering, unsphering, unmixing, directions = np.empty((4, bins, mics, mics), np.complex64)

    def whiten(chunk: slice) -> None:
        x = np.ascontiguousarray(spectra[:, :, chunk].T)
        density[chunk] = np.vecdot(x, x).real.mean(axis=1) / frames
        groups, group = _sphering(x), np.arange(len(x)) // _GROUP
        sphering[chunk], unsphering[chunk] = groups[group], np.linalg.inv(groups)[group]
        x = sphering[chunk] @ x
        level[chunk] = power(x).mean(axis=1)
        unmixing[chunk] = _inverse_root(x @ x.conj().mT / frames, _WHITENING_FLOOR)
        outputs[chunk] = unmixing[chunk] @ x

    def steer(schedule: tuple[tuple[int, float, SourceModel], ...], order: np.ndarray, chunk: slice) -> None:
        thinning = 1 + max(int(-10 * np.log10(density[chunk].mean() + SILENCE) / _THINNING_DB), 0)
        passes = []
        for count, reach_hz, model in schedule:
            passes += [replace(model, reach=round(reach_hz / bin_hz))] * -(-count // thinning)
        start = (reordered(values[chunk], order[chunk]) for values in (outputs, unmixing))
        outputs[chunk], unmixing[chunk] = source_steering(next(start), next(start), level[chunk], passes)
        directions[chunk] = np.linalg.inv(unmixing[chunk])

    chunks, order = spans(bins, _CHUNK), np.tile(np.arange(mics), (bins, 1))
    thread_map(whiten, chunks)
    for schedule in _ROUNDS:
        thread_map(partial(steer, schedule, order), chunks)
        mixing = unsphering @ directions
        order = align_permutations(outputs, mixing, bin_hz, directions)
    energy = np.vecdot(outputs, outputs).real * power(mixing).sum(axis=1)
    return Components(unmixing @ sphering, mixing, energy).reordered(order)


def reclaim_stray_bins(components: Components, sources: np.ndarray, bin_hz: float) -> Components:
    """Where a spare component is the loudest of its bin, swap it with the source whose spectrum dips most.

    ``sources`` lists the components that are sources. The others are spare.
    """
    level = np.log(components.energy + SILENCE)
    holes = running_mean(level.T, round(_HOLE_HZ / bin_hz)).T - level
    loudest, owner = level.argmax(axis=1), sources[holes[:, sources].argmax(axis=1)]
    stray = np.flatnonzero(~np.isin(loudest, sources))
    order = np.tile(np.arange(level.shape[1]), (len(level), 1))
    order[stray, owner[stray]], order[stray, loudest[stray]] = loudest[stray], owner[stray]
    return components.reordered(order)
