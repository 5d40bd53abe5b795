"""Permutation repair: which component of each bin belongs to which source.

Neighbouring bins are matched first and pooled into narrow bands. Bands are then matched to all other bands
at once, by four cues: when a component leads its bin, where it comes from, how loud it is beside the others,
and the few far bands that rise and fall just as it does, which for an instrument are its other partials.
"""

import numpy as np

from separator.dsp.threads import spans, thread_map
from separator.methods.room.assignment import exchange_runs, follow

_NARROWEST_HZ, _BANDS_PER_NEPER = 8.0, 60
_MOST_NODES = 2000  # bands times components; the affinity has the square of this
_MEMORY = 0.7
_NEAR_DIRECTION, _DIRECTION, _DIRECTION_HZ = 0.2, 0.5, 500.0
_PARTIALS, _NEAR_LEVEL, _LEVEL = 30.0, 1.3, 0.05
_TINY = np.float32(1e-20)


def reordered(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """(bins, components, ...) with each bin's components in its own order."""
    return values[np.arange(len(values))[:, None], order]


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=-1, keepdims=True)


def _unit(values: np.ndarray) -> np.ndarray:
    return values / np.sqrt(np.vecdot(values, values) + _TINY)[..., None]


def _directions(mixing: np.ndarray) -> np.ndarray:
    """Real features of each column of (bins, mics, components) that ignore its scale, and what all share."""
    columns = mixing.transpose(0, 2, 1) / np.linalg.norm(mixing, axis=1)[..., None]
    outer = columns[..., :, None] * columns[..., None, :].conj()
    features = (outer.real + outer.imag).reshape(*columns.shape[:2], -1)
    features -= features.mean(axis=1, keepdims=True)
    return features / np.sqrt(np.vecdot(features, features).mean(axis=1) + _TINY)[:, None, None]


def _band_edges(bins: int, hertz: float, count: int) -> np.ndarray:
    coarser = 1.0
    while True:
        edges = [0]
        while edges[-1] < bins:
            edges.append(
                edges[-1] + max(1, round(coarser * max(_NARROWEST_HZ / hertz, edges[-1] / _BANDS_PER_NEPER)))
            )
        if len(edges) * count <= _MOST_NODES:
            return np.minimum(edges, bins)
        coarser *= 1.2


def _affinity(lead: np.ndarray, direction: np.ndarray, power: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """How much any two components of different bands look like one source."""
    bands, count, _ = lead.shape
    apart = np.abs(np.subtract.outer(*[np.arange(bands, dtype=np.float32)] * 2))
    near = np.divide(1, apart, out=np.zeros_like(apart), where=apart > 0)
    close = near * np.exp(-np.abs(np.subtract.outer(centres, centres)) / _DIRECTION_HZ, dtype=np.float32)

    def similar(features: np.ndarray) -> np.ndarray:
        flat = features.reshape(bands * count, -1)
        return flat @ flat.T

    def by_distance(pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        pairs = pairs.reshape(bands, count, -1)
        pairs *= weights.repeat(count, axis=1)[:, None]
        return pairs.reshape(bands * count, -1)

    def partials(envelope: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Only very like envelopes count, and the less the more of them a component has."""
        pairs = similar(_unit(_centred(envelope)) * weight ** np.float32(1 / 8)).clip(0)
        for _ in range(3):
            pairs *= pairs
        pairs = by_distance(pairs, near > 0)
        rarity = (pairs.sum(axis=1) + 0.1) ** -0.5
        pairs *= rarity
        pairs *= rarity[:, None]
        return pairs

    level = power.mean(axis=2, keepdims=True) + _TINY
    share = level / level.sum(axis=1, keepdims=True)
    clarity = lead.std(axis=2, keepdims=True)
    clarity /= clarity.mean() + _TINY
    neighbours = np.concatenate([_unit(lead) * clarity, np.log(share + 1e-3) * _LEVEL**0.5], axis=2)
    far = partials(np.log(power / level + 1e-3), np.ones_like(share))
    far += partials(np.sqrt(power / level), np.sqrt(share * count))
    affinity = by_distance(far, _PARTIALS * np.sqrt(near))
    affinity += by_distance(similar(neighbours), near)
    affinity += by_distance(similar(direction * clarity), _DIRECTION * close)
    affinity += by_distance(similar(np.sqrt(share * count)), _NEAR_LEVEL * near * near)
    return affinity.reshape(bands, count, bands, count)


def source_order(power: np.ndarray, mixing: np.ndarray, hertz: float) -> np.ndarray:
    """(bins, sources): the component that belongs to each source.

    ``power`` (bins, components, frames) is at the mics, ``mixing`` is (bins, mics, components), and
    ``hertz`` the width of a bin.
    """
    bins, count, _ = power.shape
    edges = _band_edges(bins, hertz, count)

    def pool(bands: slice) -> list[np.ndarray]:
        cuts = edges[bands.start : bands.stop + 1]
        part, direction = power[cuts[0] : cuts[-1]], _directions(mixing[cuts[0] : cuts[-1]])
        lead = _centred(part / (part.sum(axis=1, keepdims=True) + _TINY))
        level = part.sum(axis=2, keepdims=True)
        loudness = np.sqrt(level / (level.sum(axis=1, keepdims=True) + _TINY))
        cues = [_unit(lead), _NEAR_DIRECTION * direction, _NEAR_LEVEL * loudness]
        order = follow(np.concatenate(cues, axis=2), _MEMORY)
        means = [
            np.array([band.mean(axis=0) for band in np.split(reordered(cue, order), cuts[1:-1] - cuts[0])])
            for cue in (lead, direction, part)
        ]
        return [order, *means]

    pieces = thread_map(pool, spans(len(edges) - 1, 24)[::-1])[::-1]
    order, lead, direction, level = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    bands = np.tile(np.arange(count), (len(lead), 1))
    exchange_runs(_affinity(lead, direction, level, (edges[1:] + edges[:-1]) / 2 * hertz), bands)
    return reordered(order, bands.repeat(np.diff(edges), axis=0))
