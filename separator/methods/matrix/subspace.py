"""How many sources a matrix mix holds, and the directions among the channels in which they lie.

A direction holds a source if it rises above its own quiet floor, or if it is steady but not Gaussian. What
remains is steady and Gaussian: factor analysis says whether the microphones' own noise explains it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separator.methods.fastica import fastica
from separator.methods.matrix.noise import HUM_BINS, coherence, hum_power, is_incoherent
from separator.methods.matrix.observations import Observations
from separator.methods.matrix.tiles import Tiles, floor_samples
from separator.methods.repair.hum import steady_tones
from separator.stats import Covariance, correlation, factor_analysis, max_factors, negentropy, pca, whitening
from separator.stats.moments import reciprocal
from separator.stats.whitening import level_free_whitener

_RISE = 1.5  # power over the floor, in the tiles where anything sounds, besides chance
_EVENTFUL = 0.01  # the share of a band's tiles that must stand out, besides a few that chance explains
_SLOW, _DRIFT = 4, 40.0  # noise may change its power by this factor, over more than so many frames
_PARTS, _NEGENTROPY = 24, 3e-4  # noise whose level is evened out in so many parts stays below this
_FAINT = 0.003  # of the channels' power: steady sound below this is no source
_LOUD = 0.1  # steady Gaussian sound above this, and common to the channels, is one
_FAINT_CLICKS = 3e-4  # of the channels' power: louder clicks are found in the channels themselves
_TICKING, _FEW_SAMPLES = 0.8, 0.02  # clicks have this share of their power in this share of a frame
_EVERY = 4  # frames, of which one is examined for that
_TONAL = 0.4  # of a direction's power, in the peaks of steady tones; their skirts hold most of the rest
_SHARED = 0.15  # the floors' coherence from which steady sound is common to the channels
_MISFIT = 0.02  # the largest correlation that factors may leave unexplained
_NOISELESS = 1e-7  # the least noise, as a share of a channel's power, by which channels are weighted


def _rises(heard: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stationary ratios of one covariance to another, ascending, and their directions as columns."""
    level_off = np.linalg.inv(np.linalg.cholesky(floor))
    rises, axes = np.linalg.eigh(level_off @ heard @ level_off.T)
    return rises, level_off.T @ axes


def _least_rising(tiles: Tiles, white: np.ndarray) -> np.ndarray:
    """The rows of a whitening, less the directions that rise above the floor in the tiles that stand out."""
    rank, frames = len(white), len(tiles.spectra)
    floor = white @ tiles.floor @ white.T + 1e-9 * np.eye(rank)
    level = np.einsum("bij,ijbt->bt", white.T @ np.linalg.inv(floor) @ white, tiles.covariances) / rank
    samples = floor_samples(frames, tiles.edges)
    sounding = level > (1 + 2 / np.sqrt(rank)) * (1 + 2 * rank / samples[:, None])
    events = sounding.sum(axis=1, keepdims=True)
    events[0] //= 6  # coloured noise has most of the lowest band in a bin or two, so chance does more there
    sounding &= events > _EVENTFUL * frames + 4
    if not sounding.any():
        return white
    weight = sounding * tiles.shares[:, None] / np.einsum("bii->b", floor)[:, None]
    heard = white @ np.tensordot(tiles.covariances, weight, 2) @ white.T
    rises, axes = _rises(heard, np.tensordot(weight.sum(axis=1), floor, 1))

    counts = sounding.sum(axis=1) * np.diff(tiles.edges)
    chance = 3 * np.sqrt(rank * (counts**2 @ (1 / samples) + counts.sum())) / counts.sum()
    return np.linalg.qr(axes[:, rises < _RISE + chance])[0].T @ white


def _steady_directions(tiles: Tiles, white: np.ndarray) -> np.ndarray:
    """Peel off the sources that rise, so that a weak one is judged in its own tiles."""
    while len(white) and len(steady := _least_rising(tiles, white)) < len(white):
        white = steady
    return white


def _drifting(tiles: Tiles, rows: np.ndarray) -> np.ndarray:
    """Whether each row holds only noise, whose level may wander slowly in all bands together."""
    powers = tiles.powers(rows)
    powers *= reciprocal(np.median(powers, axis=2, keepdims=True))
    broad = np.pad(np.median(powers, axis=1), [(0, 0), (_SLOW, _SLOW)], "edge")
    drift = np.median(sliding_window_view(broad, 2 * _SLOW + 1, axis=1), axis=2)
    widths = np.diff(tiles.edges)[:, None]
    events = np.sum(powers > drift[:, None] * (2 + 6 / np.sqrt(widths)), axis=2)[:, 1:]
    quiet, loud = np.quantile(drift, (0.05, 1), axis=1)
    return (events.max(axis=1, initial=0) <= _EVENTFUL * drift.shape[1] + 4) & (loud < _DRIFT * quiet)


def _drifting_directions(tiles: Tiles, white: np.ndarray) -> np.ndarray:
    """The `_drifting` rows of a whitening. They are sought among its own, and those nearest the floor."""
    floor = white @ tiles.floor @ white.T + 1e-9 * np.eye(len(white))
    weight = tiles.shares / np.einsum("bii->b", floor)
    heard = white @ (tiles.covariances.mean(axis=3) @ weight) @ white.T
    axes = _rises(heard, np.tensordot(weight, floor, 1))[1]
    nearest = np.linalg.qr(axes[:, _drifting(tiles, axes.T @ white)])[0].T @ white
    return max(nearest, white[_drifting(tiles, white)], key=len)


def _humming(tiles: Tiles, rows: np.ndarray) -> np.ndarray:
    """Whether each row, of unit variance, holds little but steady tones."""
    tones = steady_tones(rows @ tiles.spectra[:, :, :HUM_BINS])
    return tones.sum(axis=1) / tiles.spectra.shape[2] > _TONAL


def _ticking(tiles: Tiles, rows: np.ndarray) -> np.ndarray:
    """Whether each row has most of its power in a few samples of each frame."""
    powers = np.sort(np.fft.irfft(rows @ tiles.spectra[::_EVERY]) ** 2)
    return powers[..., -int(_FEW_SAMPLES * powers.shape[2]) - 1 :].sum(axis=(0, 2)) > _TICKING * powers.sum(
        axis=(0, 2)
    )


def _gaussian_but_for_drift(signals: np.ndarray) -> np.ndarray:
    """Whether each signal owes nearly all its distance from a Gaussian to slow changes of level."""
    parts = np.array_split(signals, min(_PARTS, signals.shape[1]), axis=1)
    level = np.hstack([part * reciprocal(part.std(axis=1, keepdims=True)) for part in parts])
    return negentropy(level) < np.maximum(negentropy(signals) / 10, _NEGENTROPY)


def _shares(summary: Covariance, rows: np.ndarray) -> np.ndarray:
    """(rows, channels): the part of a channel's power that goes with each row's unit-variance output."""
    return (rows @ summary.matrix * reciprocal(summary.deviation)) ** 2


def testable_factors(channels: int) -> int:
    """The most factors that still leave something by which to test their fit."""
    most = max_factors(channels)
    return most - ((channels - most) ** 2 == channels + most)


def _factors_fit(summary: Covariance, count: int) -> bool:
    found = factor_analysis(summary, count, rotation=None, floor=_NOISELESS)
    model = found.loadings @ found.loadings.T + np.diag(found.uniquenesses)
    return bool(np.abs(model - correlation(summary)).max() < _MISFIT)


def count_sources(seen: Observations, remains: np.ndarray) -> int:
    """The number of sources."""
    tiles, summary, samples = seen.tiles, seen.summary, seen.samples
    white = level_free_whitener(summary)
    white = white[: max(np.sum(white**2 @ remains < 1), 1)]
    shares = _shares(summary, white).mean(axis=1)
    faulty = np.zeros(len(white), bool)
    for holds_a_fault, faint in ((_humming, shares < _FAINT), (_ticking, shares < _FAINT_CLICKS)):
        faulty[faint] |= holds_a_fault(tiles, white[faint])
    white = white[~faulty]
    rank = len(white)
    steady = _steady_directions(tiles, white)
    if len(steady) < len(drifting := _drifting_directions(tiles, white)) < rank:
        steady = drifting
    count = rank - len(steady)
    steady_part = _shares(summary, steady).sum(axis=0)
    if steady_part.mean() < _FAINT:
        return count
    hissing = is_incoherent(tiles.floor, floor_samples(len(tiles.spectra), tiles.edges)).mean() > 0.5
    if count and steady_part.max() < 1 - _LOUD and (hissing or hum_power(tiles.spectra).any()):
        return count

    found = fastica(steady @ samples, algorithm="symmetric", max_iterations=20, tolerance=1e-4, warn=False)
    shares = _shares(summary, found.unmixing @ steady).mean(axis=1)
    gaussian = found.gaussian | (count > 0) & _gaussian_but_for_drift(found.transform(steady @ samples))
    count += int(np.sum(~gaussian & (shares > _FAINT)))
    if count == 0:
        return int(np.sum(shares > _FAINT * _FAINT))
    if shares[gaussian].sum() < _FAINT:
        return count
    if rank == len(summary.matrix):
        for factors in range(count, testable_factors(rank) + 1):
            if _factors_fit(summary, factors):
                return factors
    images = found.unmixing[gaussian] @ steady @ summary.matrix * reciprocal(summary.deviation)
    _, sizes, axes = np.linalg.svd(images, full_matrices=False)
    powers = (sizes[:, None] * axes) ** 2
    elsewhere = powers.sum(axis=1) - powers.max(axis=1)  # a channel's own noise lies mostly in that channel
    shared = (
        (elsewhere > _LOUD)
        & (powers.mean(axis=1) > _LOUD / 2)
        & (np.median(coherence(tiles.floor)) > _SHARED)
    )
    return count + int(np.sum(shared | (powers.max(axis=1) > 1 - _LOUD)))


def _noise_shares(tiles: Tiles, summary: Covariance, sources: int) -> np.ndarray:
    """Roughly, the part of each channel's power that is its own noise."""
    channels = len(summary.matrix)
    correlations = correlation(summary)
    if pca(Covariance(correlations, summary.samples)).rank(_NOISELESS) < channels or sources == channels:
        return np.ones(channels)
    if sources <= testable_factors(channels):
        return factor_analysis(summary, sources, rotation=None, floor=_NOISELESS).uniquenesses
    quiet = np.einsum("b,bmm->m", tiles.shares, tiles.floor) / summary.matrix.diagonal()
    return np.clip(quiet, _NOISELESS, 1 / np.linalg.inv(correlations).diagonal())


def ranked_directions(tiles: Tiles, summary: Covariance, sources: int) -> tuple[np.ndarray, np.ndarray]:
    """A (rank, channels) whitening that trusts quiet mics most, with the sources first; and its inverse."""
    size = summary.deviation * np.sqrt(_noise_shares(tiles, summary, sources))
    scale = reciprocal(size)
    weighted = Covariance(summary.matrix * scale * scale[:, None], summary.samples)
    white = whitening(weighted, max(sources, pca(weighted).rank(_NOISELESS**1.5)))
    return white.matrix * scale, white.inverse * size[:, None]
