"""Fitting each source's spatial covariance, by expectation maximisation of the local mixture."""

import numpy as np

from separator.dsp.bands import blur, running_mean
from separator.dsp.hermitian import loaded, packed, precisions_of, unpacked
from separator.dsp.pairs import mixed, products
from separator.dsp.stft import power
from separator.dsp.threads import spans, thread_map
from separator.model.local_mixture import BAND, band_counts, band_posteriors, local_prior, shares_of
from separator.model.spatial_mixture import direction_products, likelihoods, posteriors

LOCALITY, ACTIVITY_FLOOR = 0.75, 0.01  # see `local_prior`; the least error on talkers in rooms
_LOADING = 1e-3  # of a covariance's mean eigenvalue: its inverse must keep its meaning in single precision
_ECHOES = 0.3  # the same for a first guess, which knows only the direct sound
_WHITENING_FLOOR = 1e-4  # of the largest eigenvalue, in each of two passes
_WHITENED_FRAMES = 256  # are enough to spread the directions
_TILT = 0.4  # the power of its own level that a bin keeps, so that bins of mere hiss count for little
_CHUNK = 8 * BAND  # bins that are fitted together
_QUIET = 0.05  # the share of a band's frames that show its noise
_NOISE_BINS = 32  # on either side: over fewer, the quietest frames would be quiet by chance
_TINY = 1e-20


def whitening_of(spectra: np.ndarray) -> np.ndarray:
    """(mics, mics, bins): matrices that spread the directions of each bin evenly, and flatten the spectrum.

    Mics that stand close together hear every low note alike, which single precision could not tell apart.
    """
    some = np.ascontiguousarray(spectra[:: -(-len(spectra) // _WHITENED_FRAMES)])
    whitening, whitened = np.eye(spectra.shape[1]), some
    for _ in range(2):
        scatter = unpacked(direction_products(whitened)[0].mean(axis=0, keepdims=True))[0]
        variances, axes = np.linalg.eigh(scatter)
        variances = variances.clip(0) / (variances[:, -1:] + _TINY) + _WHITENING_FLOOR
        whitening = axes / np.sqrt(variances)[:, None] @ axes.conj().mT @ whitening
        whitened = mixed(whitening.transpose(1, 2, 0), some)
    before, after = (power(x).mean(axis=(0, 1), dtype=float) + _TINY for x in (some, whitened))
    gains = np.sqrt((before / before.mean()) ** _TILT / after)
    return np.ascontiguousarray(whitening.transpose(1, 2, 0) * gains, np.complex64)


def direct_covariances(delays: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """A first guess from each source's ``delays`` (sources, mics), in cycles for each bin."""
    steering = np.exp(2j * np.pi * delays[..., None] * np.arange(whitening.shape[2]))
    columns = np.einsum("mjf,njf->nfm", whitening, steering)[..., None]
    return loaded(packed(columns @ columns.conj().mT), _ECHOES)


def spread_activity(whitened: np.ndarray, weights: np.ndarray, presence: np.ndarray) -> np.ndarray:
    """(frames, sources): how much of every frame each source leads, from a few frames that it surely has.

    ``weights`` (frames, bins) is how far each cell is to be trusted.
    """
    outer = direction_products(whitened)[0]
    shares = (presence / (presence.max(axis=0) + np.float32(_TINY)))[..., None]
    activity, forms = np.ones_like(presence), np.ones_like(shares)
    for _ in range(2):
        scatter = products(shares * weights[:, None] / forms, outer)
        likelihood, forms = likelihoods(precisions_of(loaded(scatter, _LOADING)), outer)
        for _ in range(2):
            shares = posteriors(likelihood, activity)
            counts = np.vecdot(shares, weights[:, None])
            activity = np.ascontiguousarray(shares_of(blur(counts.T).T) + np.float32(ACTIVITY_FLOOR))
    return counts


def fit_covariances(
    whitened: np.ndarray, covariances: np.ndarray, activity: np.ndarray, rounds: int = 16
) -> tuple[np.ndarray, np.ndarray]:
    """Find how each source's sound is spread over directions in each bin.

    Parameters
    ----------
    whitened : complex64 (frames, mics, bins), through `whitening_of`
    covariances : float32 (sources, mics squared, bins), a first guess
    activity : float32 (frames, sources), a first guess at the share of each frame that each source leads
    rounds : of expectation maximisation

    Returns
    -------
    covariances : the last estimate
    scatter : of the same shape, the sum of x x^H over the cells that each source leads

    References
    ----------
    N. Ito, S. Araki and T. Nakatani, "Complex angular central Gaussian mixture model for directional
    statistics in mask-based microphone array signal processing", EUSIPCO 2016.
    """
    chunks = spans(whitened.shape[2], _CHUNK)
    cells = thread_map(lambda bins: direction_products(np.ascontiguousarray(whitened[..., bins])), chunks)
    estimates = [np.ascontiguousarray(covariances[..., bins]) for bins in chunks]
    prior = activity[..., None].repeat(-(-whitened.shape[2] // BAND), axis=2)

    def expect(chunk: int) -> tuple[np.ndarray, np.ndarray]:
        likelihood, forms = likelihoods(precisions_of(estimates[chunk]), cells[chunk][0])
        bands = slice(chunk * _CHUNK // BAND, (chunk + 1) * _CHUNK // BAND)
        return band_posteriors(likelihood, np.ascontiguousarray(prior[..., bands])), forms

    def update(chunk: int) -> np.ndarray:
        (outer, weights), (shares, forms) = cells[chunk], expect(chunk)
        estimates[chunk] = loaded(products(np.divide(shares, forms, out=forms), outer), _LOADING)
        return band_counts(shares, weights)

    def scatter(chunk: int) -> np.ndarray:
        outer, weights = cells[chunk]
        return products(expect(chunk)[0] * np.square(np.square(weights))[:, None], outer)

    for _ in range(rounds):
        counts = np.concatenate(thread_map(update, range(len(chunks))), axis=2)
        prior = local_prior(counts, LOCALITY, ACTIVITY_FLOOR)
    return np.concatenate(estimates, axis=2), np.concatenate(thread_map(scatter, range(len(chunks))), axis=2)


def noise_covariance(whitened: np.ndarray) -> np.ndarray:
    """(mics squared, bins): the covariance of the quietest frames around each bin."""
    level = running_mean(power(whitened).sum(axis=1), _NOISE_BINS).astype(np.float32)
    count = max(round(_QUIET * len(level)), 1)
    frames = np.argpartition(blur(level.T), count - 1, axis=1)[:, :count].T
    outer, weights = direction_products(
        np.ascontiguousarray(np.take_along_axis(whitened, frames[:, None], 0))
    )
    return (outer * np.square(np.square(weights))[:, None]).mean(axis=0)
