"""Fitting a mixture of complex angular Gaussians, whose weights all bins of a frame share.

The model is in `separator.model.spatial_mixture`. Sharing the weights ties the bins together, so they need no
permutation alignment, and a source's covariance has full rank, so it also covers a talker who moves about.
"""

import numpy as np

from separator.dsp.pairs import products
from separator.dsp.threads import spans, thread_map
from separator.model.spatial_mixture import activity_of, direction_products, likelihoods, posteriors

ACTIVITY_FLOOR = 1e-3  # the prior of a source that seems to rest, from which it can still be found to sound
_LOADING = 1e-5  # of a covariance's trace: its inverse must keep its meaning in single precision
_CHUNK = 128  # bins that are fitted together


def _precisions(scatter: np.ndarray) -> np.ndarray:
    """The inverses of Hermitian matrices (sources, mics^2, bins), scaled to a determinant of one."""
    sources, size, bins = scatter.shape
    mics = round(size**0.5)
    packed = scatter.transpose(0, 2, 1).reshape(sources, bins, mics, mics).astype(float)
    packed /= np.trace(packed, axis1=2, axis2=3)[..., None, None] + np.finfo(float).tiny
    covariance = (packed + packed.mT) / 2 + 0.5j * (packed - packed.mT) + _LOADING * np.eye(mics)
    inverse = np.linalg.inv(covariance) * np.abs(np.linalg.det(covariance))[..., None, None] ** (1 / mics)
    return np.ascontiguousarray((inverse.real + inverse.imag).reshape(sources, bins, size).mT, np.float32)


def angular_mixture(
    spectra: np.ndarray, activity: np.ndarray, rounds: int = 6
) -> tuple[np.ndarray, np.ndarray]:
    """Find how each source's sound is spread over directions, by expectation maximisation.

    Parameters
    ----------
    spectra : complex64 (frames, mics, bins), from mics of about one level
    activity : float32 (frames, sources), a first guess at the share of each frame that each source leads
    rounds : of expectation maximisation

    Returns
    -------
    precisions : float32 (sources, mics squared, bins)
    activity : the last estimate

    References
    ----------
    N. Ito, S. Araki and T. Nakatani, "Complex angular central Gaussian mixture model for directional
    statistics in mask-based microphone array signal processing", EUSIPCO 2016.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> talker = np.arange(200) // 50 % 2
    >>> sound = rng.normal(size=(200, 3, 64, 2)).view(complex)[..., 0]
    >>> x = np.array([[1, 0.5j], [0.4, 1]])[talker, :, None] * sound[:, :1] + 0.1 * sound[:, 1:]
    >>> guess = np.float32([[0.6, 0.4], [0.4, 0.6]])[talker]
    >>> _, activity = angular_mixture(x.astype("complex64"), guess)
    >>> bool(activity[range(200), talker].mean() > 0.95)
    True
    """
    chunks = spans(spectra.shape[2], _CHUNK)
    outer, weights = zip(
        *thread_map(lambda bins: direction_products(np.ascontiguousarray(spectra[..., bins])), chunks),
        strict=True,
    )
    totals = np.array([part.sum(axis=1, keepdims=True) for part in weights])
    # For each chunk, the likelihoods and the quadratic forms. At first no cell favours any source.
    state = [(np.ones((*activity.shape, part.shape[1]), np.float32),) * 2 for part in weights]

    def update(chunk: int) -> tuple[np.ndarray, np.ndarray]:
        likelihood, forms = state[chunk]
        prior = activity + np.float32(ACTIVITY_FLOOR)
        precisions = _precisions(products(posteriors(likelihood, prior) / forms, outer[chunk]))
        state[chunk] = likelihoods(precisions, outer[chunk])
        return precisions, activity_of(posteriors(state[chunk][0], prior), weights[chunk])

    for _ in range(rounds):
        precisions, activities = zip(*thread_map(update, range(len(chunks))), strict=True)
        activity = (totals * activities).sum(axis=0) / totals.sum(axis=0)
    return np.concatenate(precisions, axis=2), activity
