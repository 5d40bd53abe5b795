"""Permutation alignment: which component of each bin belongs to which source.

Each bin is first matched to the bins just below it. That chain is cut at its weakest links into a few
hundred bands, and the bands are then ordered all at once, so that one bad link cannot swap all that follows.
"""

from itertools import pairwise

import numpy as np

from separator.dsp.bands import band_edges
from separator.dsp.stft import power
from separator.dsp.threads import spans, thread_map, thread_starmap
from separator.methods.room.assignment import exchange_runs, match_neighbours
from separator.methods.room.features import band_envelopes, direction_features, power_ratios, standardised

_NARROWEST_HZ, _GROWTH = 5.0, 1 / 80  # a band is under a quarter tone wide, and so holds one note
_MOST_NODES = 2000  # bands times components; the affinity has the square of this
_MEMORY = 0.7  # what is left of a bin's features at the next bin of the chain
_CHAIN_DIRECTION, _CHAIN_LOUDNESS = 0.2, 1.3  # the sizes of those features, beside 1 for the power ratio
_FINE_SECONDS = 0.067  # the step of the fine envelopes
_COARSE_FLOOR, _FINE_FLOOR = 1e-3, 1e-2  # of an envelope's mean; below, a component holds mostly leakage
_DIRECTION_HZ = 500  # how far a source's direction stays alike
# The weights of the cues between bands. They follow a logistic regression that told right orders from wrong
# ones, in mixtures of speech and of music in measured rooms.
_LOG_ENVELOPE, _ENVELOPE, _FINE_ENVELOPE, _LOUDNESS, _DIRECTION, _LINK = 2.6, 4.7, 7.4, 0.34, 0.1, 0.45
_JOB_BINS, _JOB_BANDS = 2048, 16  # that one thread works on
_TINY = np.float32(1e-20)


def reordered(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """(bins, components, ...) with each bin's components in its own order."""
    bins, count = values.shape[:2]
    return values.reshape(bins * count, *values.shape[2:]).take(
        order + count * np.arange(bins)[:, None], axis=0
    )


def _chain(outputs: np.ndarray, gains: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, ...]:
    """`match_neighbours` on every bin's features: its order and matches, and the `direction_features`."""
    bins, count, frames = outputs.shape
    bearings = np.empty((bins, count, directions.shape[1] ** 2), np.float32)
    features = np.empty((bins, count, frames + bearings.shape[2] + 1), np.float32)

    def describe(some: slice) -> None:
        bearings[some] = direction_features(directions[some])
        energy = power_ratios(outputs[some], gains[some], features[some])
        features[some, :, frames:-1] = _CHAIN_DIRECTION * bearings[some]
        features[some, :, -1] = _CHAIN_LOUDNESS * np.sqrt(
            energy / (energy.sum(axis=1, keepdims=True) + _TINY)
        )

    thread_map(describe, spans(bins, _JOB_BINS))
    return *match_neighbours(features, _MEMORY), bearings


def _bands_between_weak_links(links: np.ndarray, bin_hz: float) -> np.ndarray:
    """Band edges where an exchange would cost the chain least. ``links`` is (bins, sources, sources)."""
    bins, count, _ = links.shape
    coarser = 1.0
    while True:
        edges = band_edges(bins, max(1, round(coarser * _NARROWEST_HZ / bin_hz)), coarser * _GROWTH)
        if len(edges) * count <= _MOST_NODES:
            break
        coarser *= 1.2
    loss = np.einsum("fnn->fn", links)[..., None] - links
    margin = (loss + loss.mT)[:, *np.triu_indices(count, 1)].min(axis=1, initial=np.inf)
    weakest = [low + margin[low:high].argmin() for low, high in pairwise(edges[1:])]
    return np.array([0, *weakest, bins])


def _products(features: np.ndarray) -> np.ndarray:
    """The products of all rows of (bands, components, features), as (bands, components, all rows)."""
    flat = features.reshape(-1, features.shape[2])
    return (flat @ flat.T).reshape(len(features), features.shape[1], -1)


def _like_envelopes(features: np.ndarray, squarings: int) -> np.ndarray:
    """`_products` in which only very like envelopes count, and the less the more of them a component has.

    These are the other partials of a note, or the other bands of a drum or a syllable.
    """
    bands, count, _ = features.shape
    pairs = _products(features)
    np.maximum(pairs, 1e-4, out=pairs)  # the powers of smaller values would be subnormal, and slow
    for _ in range(squarings):
        pairs *= pairs
    pairs.reshape(bands, count, bands, count)[range(bands), :, range(bands)] = 0
    rarity = (pairs.sum(axis=2, keepdims=True) + 0.1) ** -0.5
    pairs *= rarity
    pairs *= rarity.ravel()
    return pairs


def _affinity(coarse: np.ndarray, fine: np.ndarray, bearings: np.ndarray, hertz: np.ndarray) -> np.ndarray:
    """How much any two components of different bands look like one source, as (bands, components) twice.

    The first three are (bands, components, ...): the two envelopes, and the features of the direction.
    """
    bands, count, _ = coarse.shape
    apart = np.abs(np.subtract.outer(*[np.arange(bands, dtype=np.float32)] * 2))
    near = np.divide(1, apart, out=np.zeros_like(apart), where=apart > 0)
    close = near * np.exp(-np.abs(np.subtract.outer(hertz, hertz)) / _DIRECTION_HZ)
    level = coarse.mean(axis=2, keepdims=True) + _TINY
    coarse, loudness = coarse / level, np.sqrt(level / level.mean(axis=1, keepdims=True))
    fine = fine / (fine.mean(axis=2, keepdims=True) + _TINY)

    affinity = np.zeros((bands, count, bands * count), np.float32)

    def add(pairs: np.ndarray, weights: np.ndarray) -> None:
        pairs *= weights.repeat(count, axis=1)[:, None]
        np.add(affinity, pairs, out=affinity)

    far = np.sqrt(near)
    envelopes = (
        standardised(np.log(fine + _FINE_FLOOR)),
        standardised(np.log(coarse + _COARSE_FLOOR)),
        standardised(np.sqrt(coarse)) * loudness ** (1 / 8),
    )
    alike = thread_starmap(_like_envelopes, envelopes, (2, 3, 3))
    for weight in (_FINE_ENVELOPE, _LOG_ENVELOPE, _ENVELOPE):
        add(alike.pop(0), weight * far)
    add(_products(bearings), _DIRECTION * close)
    add(loudness * loudness.ravel(), _LOUDNESS * near * near)
    return affinity.reshape(bands, count, bands, count)


def align_permutations(
    outputs: np.ndarray, mixing: np.ndarray, bin_hz: float, directions: np.ndarray | None = None
) -> np.ndarray:
    """Give the components of every bin one order of sources.

    Parameters
    ----------
    outputs : complex64 (bins, components, frames), from frames that overlap by three quarters
    mixing : complex64 (bins, mics, components), how the mics hear each output
    bin_hz : the width of a bin
    directions : the columns of ``mixing`` in a basis in which their angles are telling; by default ``mixing``

    Returns
    -------
    order : int (bins, sources), the component that belongs to each source. See `reordered`.

    References
    ----------
    H. Sawada, S. Araki and S. Makino, "Measuring dependence of bin-wise separated signals for permutation
    alignment in frequency-domain BSS", ISCAS 2007, for the power ratio by which neighbours are matched.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sources = (rng.normal(size=(200, 2, 80)) * rng.exponential(size=(2, 80))).astype("complex64")
    >>> shuffle = rng.permuted(np.tile([0, 1], (200, 1)), axis=1)
    >>> mixing = np.eye(2, dtype="complex64")[shuffle]
    >>> order = align_permutations(reordered(sources, shuffle), mixing, 4.0)
    >>> len(np.unique(reordered(shuffle, order), axis=0))
    1
    """
    count = outputs.shape[1]
    gains = power(mixing).sum(axis=1)
    order, matches, bearings = _chain(outputs, gains, mixing if directions is None else directions)
    links = reordered(matches, order)
    edges = _bands_between_weak_links(links, bin_hz)
    columns, widths = reordered(mixing.mT, order), np.diff(edges)
    nearest = np.add.reduceat(power(columns), edges[:-1]).argmax(axis=2).repeat(widths, axis=0)
    phases = np.take_along_axis(columns, nearest[..., None], axis=2)[..., 0]
    scales = phases * np.sqrt(reordered(gains, order) / (power(phases) + _TINY))
    steps = max(1, round(1 / (4 * bin_hz * _FINE_SECONDS)))
    bands = len(widths)
    runs = [edges[some.start : some.stop + 1] for some in spans(bands, _JOB_BANDS)]
    parts = thread_map(lambda run: band_envelopes(outputs, scales, order, run, steps), runs)
    envelopes, fine = map(np.concatenate, zip(*parts, strict=True))
    affinity = _affinity(
        envelopes,
        fine.reshape(bands, count, -1),
        np.add.reduceat(reordered(bearings, order), edges[:-1]) / widths[:, None, None].astype(np.float32),
        np.float32(bin_hz) * edges[:-1].astype(np.float32),
    )
    affinity[range(1, bands), :, range(bands - 1)] += _LINK * links[edges[1:-1]]
    affinity[range(bands - 1), :, range(1, bands)] += _LINK * links[edges[1:-1]].mT
    by_band = np.tile(np.arange(count), (bands, 1))
    exchange_runs(affinity, by_band)
    return reordered(order, by_band.repeat(widths, axis=0))
