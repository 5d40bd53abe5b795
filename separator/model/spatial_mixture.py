"""Which source leads each cell, under a mixture of complex angular Gaussians (Ito, Araki and Nakatani, 2016).

Given that source n leads, the direction z of the M mics' vector has a density proportional to
(z^H P_n z)^-M, where the precision P_n has a determinant of one. A Hermitian matrix H is held as the M^2 real
numbers Re H + Im H, so that a quadratic form is a dot product. `separator.methods.room.mixture` fits P.
"""

import numpy as np

from separator.dsp.bands import blur
from separator.dsp.kernel import kernel
from separator.dsp.pairs import mixed

ACTIVITY_REACH = 2  # frames on either side that each estimate of the activity is smoothed over
_TINY = np.float32(1e-30)


@kernel
def direction_products(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """z z^H for each cell of (frames, mics, bins), as (frames, mics^2, bins); and each cell's weight.

    The weight is the square root of the cell's magnitude, so that no few loud cells decide a frame.
    """
    frames, mics, bins = spectra.shape
    outer, weights = np.empty((frames, mics * mics, bins), np.float32), np.empty((frames, bins), np.float32)
    re, im, total = (
        np.empty((mics, bins), np.float32),
        np.empty((mics, bins), np.float32),
        np.empty(bins, np.float32),
    )
    for t in range(frames):
        total[:] = _TINY
        for m in range(mics):
            x = spectra[t, m]
            for f in range(bins):
                total[f] += x[f].real * x[f].real + x[f].imag * x[f].imag
        for f in range(bins):
            total[f] = np.sqrt(total[f])
            weights[t, f] = np.sqrt(total[f])
        for m in range(mics):
            x = spectra[t, m]
            for f in range(bins):
                re[m, f], im[m, f] = x[f].real / total[f], x[f].imag / total[f]
        for m in range(mics):
            for j in range(mics):
                line, a, b, c, d = outer[t, m * mics + j], re[m], im[m], re[j], im[j]
                for f in range(bins):
                    line[f] = a[f] * (c[f] - d[f]) + b[f] * (c[f] + d[f])
    return outer, weights


@kernel
def _relative_densities(forms: np.ndarray, mics: int) -> np.ndarray:
    frames, sources, bins = forms.shape
    densities, least, ratio = np.ones_like(forms), np.empty(bins, np.float32), np.empty(bins, np.float32)
    for t in range(frames):
        least[:] = forms[t, 0]
        for n in range(1, sources):
            for f in range(bins):
                least[f] = min(least[f], forms[t, n, f])
        for n in range(sources):
            line, form = densities[t, n], forms[t, n]
            for f in range(bins):
                ratio[f] = least[f] / form[f]
            for _ in range(mics):
                for f in range(bins):
                    line[f] *= ratio[f]
    return densities


def likelihoods(precisions: np.ndarray, outer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each source's density in each cell, over that of the likeliest; and the forms z^H P z."""
    forms = mixed(precisions, outer)
    np.maximum(forms, 1e-6, out=forms)  # a silent cell has no direction, and so favours no source
    return _relative_densities(forms, round(outer.shape[1] ** 0.5)), forms


@kernel
def posteriors(likelihood: np.ndarray, activity: np.ndarray) -> np.ndarray:
    """Bayes' rule in each cell of (frames, sources, bins), with the prior ``activity`` (frames, sources)."""
    frames, sources, bins = likelihood.shape
    result, total = np.empty_like(likelihood), np.empty(bins, np.float32)
    for t in range(frames):
        total[:] = _TINY
        for n in range(sources):
            line, prior = likelihood[t, n], activity[t, n]
            for f in range(bins):
                total[f] += line[f] * prior
        for n in range(sources):
            out, line, prior = result[t, n], likelihood[t, n], activity[t, n]
            for f in range(bins):
                out[f] = line[f] * prior / total[f]
    return result


def activity_of(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(frames, sources): the weighted mean of ``shares`` (frames, sources, bins), smoothed in time."""
    means = np.vecdot(shares, weights[:, None]) / weights.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(blur(means.T, ACTIVITY_REACH).T)
