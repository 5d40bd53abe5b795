"""How many sources there are, whatever the number of mics, from the bearings of the clearest frames.

Frames of one bearing make a place. A place is a source unless it has few frames, or its frames sound like
those of a stronger place, as a wall's reflection does, or the sound walks from it to the next place.
"""

from dataclasses import dataclass

import numpy as np

from separator.dsp.pairs import mixed
from separator.methods.crowd.bearings import Bearings, find_bearings, onset_weights, widened
from separator.methods.crowd.fitting import whitening_of
from separator.model.spatial_mixture import direction_products

_MOST_PLACES = 24  # a walk past mics a metre apart fills this many
_FAINTEST = 5e-4  # of the strongest place's evidence; fainter ones are no use even if more are asked for
_ALIKE = 0.6  # the match under which two frames have nothing in common
_COVER = 3.0  # a place uses up frames that are this many times less like it than its centre is
_APART = 4  # frames; nearer ones share samples, and so agree by chance
_FEW_CELLS = 5  # of a bin, under which a place's mean direction there is mostly chance
_LEAST_SCORE = 0.01  # of the strongest source's: it miscounted fewest talkers in measured and simulated rooms
_STRONG = 0.04  # of the strongest place's evidence: no echo has so much, and a path needs two such
_CLEAR = 0.1  # of a place's clearest frame: the bearings of fainter frames are too rough to follow
_SOON_SECONDS, _LATE_SECONDS = 0.7, 3.0  # between these, a walker has left a place and is still near it
_SYLLABLE_SECONDS = 0.2  # frames of one syllable share a place whether or not its talker moves
_LINGERING = 1.5  # a ratio that is 2 or more for walkers, and about 1 among the echoes of a hall
_STRIDE = 0.18  # of the range of all delays: less than lies between six talkers who sit evenly
_PASSED = 0.15  # the share of a place's frames that lead elsewhere both ways; short turns give less
_STRAYS = 0.04  # the share of frames whose bearing is simply wrong
_TINY = 1e-20


@dataclass(frozen=True, eq=False)
class Census:
    """The sources that the bearings show, strongest first, and then other places that might be sources.

    Attributes
    ----------
    scores : (places,), the evidence for each, over that for the first
    presence : float32 (frames, places), how clearly each has each frame; zero in most
    delays : (places, mics), after the first mic, in cycles for each bin
    walking : bool (places,)
    clarity : (places,), about the number of cells that agree in each one's clearer frames
    overlap : the share of clear frames within a word of each other that are of different places
    """

    scores: np.ndarray
    presence: np.ndarray
    delays: np.ndarray
    walking: np.ndarray
    clarity: np.ndarray
    overlap: float

    @property
    def sources(self) -> int:
        return self.sure if self.walking.any() else int((self.scores >= _LEAST_SCORE).sum())

    @property
    def sure(self) -> int:
        """How many of them no echo, and no stray part of a path, could be."""
        return int((self.scores >= _STRONG).sum())


def _places(bearings: Bearings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By greedy facility location: each place's central frame, its evidence, and its members by frame."""
    nearness = np.square(((bearings.match - _ALIKE) / (1 - _ALIKE)).clip(0))
    witnesses = nearness * (np.abs(np.subtract.outer(bearings.frames, bearings.frames)) >= _APART)
    worth, covered = np.square(bearings.clarity), np.zeros((len(nearness), 1), np.float32)
    centres, evidence = list[int](), list[float]()
    for _ in range(min(_MOST_PLACES, len(nearness))):
        gains = worth @ np.maximum(witnesses - covered, 0)
        best = int(gains.argmax())
        if evidence and gains[best] <= _FAINTEST * evidence[0]:
            break
        centres.append(best)
        evidence.append(gains[best])
        covered = np.maximum(covered, np.minimum(_COVER * nearness[:, [best]], 1))
    nearest = bearings.match[:, centres].argmax(axis=1)
    members = (nearest[:, None] == np.arange(len(centres))) * nearness[:, centres] * bearings.clarity[:, None]
    return np.array(centres), np.array(evidence), members


def _lingers(members: np.ndarray, gaps: np.ndarray) -> bool:
    """Whether frames that are close in time share a place more often than others do, as on a real path."""
    soon, late = (
        members.T @ pairs @ members
        for pairs in ((gaps > _SYLLABLE_SECONDS) & (gaps < _SOON_SECONDS), gaps > _LATE_SECONDS)
    )
    return bool(soon.trace() * late.sum() >= _LINGERING * late.trace() * soon.sum())


def _paths(bearings: Bearings, members: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """For each place, the first place of the path that it lies on.

    Each frame leads on to the frame of the nearest bearing a little later, and back to one a little earlier.
    For a source that stays, one of the two is of its own place. A place that is only passed through is joined
    to those that it leads to or touches, unless the two often sound at once from well apart.
    """
    count, mass = members.shape[1], members.sum(axis=1)
    owners = members / (mass[:, None] + _TINY)
    clear = mass >= _CLEAR * np.maximum(owners @ members.max(axis=0), np.quantile(mass, 0.95))
    members, owners, delays, seconds = (x[clear] for x in (members, owners, bearings.delays, seconds))
    match, later = bearings.match[np.ix_(clear, clear)], np.subtract.outer(seconds, seconds)
    steps = np.abs(delays[:, None] - delays).mean(axis=2)
    worth = np.square(mass[clear], dtype=float) + _TINY
    span = np.quantile(steps, 0.9, weights=np.outer(worth, worth), method="inverted_cdf")
    reachable = (steps < _STRIDE * span) | (match > _ALIKE / 2)
    steps += (1 - match) * 1e-3  # among coincident mics, all delays are alike
    flows = np.zeros((3, count, count))
    for flow, gaps in zip(flows, (later, -later, np.abs(later)), strict=True):
        near = (gaps > _SOON_SECONDS) & (gaps < _LATE_SECONDS) & reachable
        flow += (members.T * near.any(axis=1)) @ owners[np.where(near, steps, np.inf).argmin(axis=1)]
    flows /= flows.sum(axis=2, keepdims=True) + _TINY
    passed = flows[2].sum(axis=1) - flows[2].diagonal() > _PASSED
    touching = owners.T @ (match > _ALIKE) @ owners > 0
    leaving = (flows[:2].mean(axis=0) + _STRAYS * touching) * passed[:, None]
    links = np.triu(np.maximum(leaving, leaving.T), 1)
    together = np.abs(later) <= _SOON_SECONDS
    clashes, meetings = (members.T @ pairs @ members for pairs in (together & ~reachable, together))
    path = np.arange(count)
    for link in np.argsort(-links, axis=None, kind="stable")[: np.count_nonzero(links >= _STRAYS)]:
        one, other = (path == path[place] for place in divmod(link, count))
        own = np.sqrt(meetings[one][:, one].sum() * meetings[other][:, other].sum())
        if clashes[one][:, other].sum() < _STRAYS * own:
            path[one | other] = path[one | other].min()
    for first in np.unique(path):
        if not _lingers(members[:, path == first], np.abs(later)):
            path = np.where(path == first, np.arange(count), path)
    return path


def _likeness(spectra: np.ndarray, onsets: np.ndarray, presence: np.ndarray) -> np.ndarray:
    """(places, places): the correlation of their mean directions over the bins, echoes and all."""
    heard = presence.any(axis=1)
    spectra, onsets, weights = spectra[heard], onsets[heard], np.sqrt(presence[heard]).T
    outer = direction_products(mixed(whitening_of(spectra), spectra))[0]
    outer -= np.einsum("tsf,tf->sf", outer, onsets) / (onsets.sum(axis=0) + _TINY)
    outer *= onsets[:, None]
    mass = weights @ onsets + _TINY
    cells = mass * (mass / (np.square(weights) @ np.square(onsets) + _TINY))
    trust = cells / (cells + _FEW_CELLS)
    means = np.tensordot(weights, outer, 1) / mass[:, None]
    trusted = (means * trust[:, None]).reshape(len(means), -1)
    sizes = (np.square(means).sum(axis=1) * trust) @ trust.T
    return trusted @ trusted.T / np.sqrt(sizes * sizes.T + _TINY)


def take_census(spectra: np.ndarray, seconds: np.ndarray, *, coincident: bool = False) -> Census:
    """Find the sources that shared mics hear.

    Parameters
    ----------
    spectra : complex64 (frames, mics, bins) of mics of one level, up to 8 kHz, from a window of about 32 ms
    seconds : the time of each frame
    coincident : whether the mics stand at one point, or are the sides of a mix

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> talker, loud = np.arange(900) // 300, rng.random((900, 1, 1)) < 0.2
    >>> delays = np.array([[0, -0.02], [0, 0], [0, 0.03]])[talker, :, None]
    >>> turns = np.exp(2j * np.pi * delays * np.arange(257))
    >>> sound = rng.normal(size=(900, 3, 257, 2)).view(complex)[..., 0]
    >>> x = turns * loud * sound[:, :1] + 0.01 * sound[:, 1:]
    >>> take_census(x.astype("complex64"), np.arange(900) * 0.016).sources
    3
    """
    onsets = onset_weights(spectra, float(np.median(np.diff(seconds))))
    bearings = find_bearings(widened(spectra, onsets) if coincident else spectra, onsets)
    centres, evidence, members = _places(bearings)
    alone, heard = np.arange(len(centres)), np.count_nonzero(evidence >= _LEAST_SCORE / 2 * evidence[0])
    path = np.r_[_paths(bearings, members[:, :heard], seconds[bearings.frames]), alone[heard:]]
    path = np.where(np.bincount(path, evidence >= _STRONG * evidence[0])[path] > 1, path, alone)
    firsts = np.unique(path)
    joined = (path[:, None] == firsts).astype(np.float32)
    presence = np.zeros((len(spectra), len(firsts)), np.float32)
    for shift in (-1, 0, 1):  # the frames that each bearing was taken from
        presence[bearings.frames + shift] += members @ joined
    likeness = np.tril(_likeness(spectra, onsets, presence), -1).max(axis=1)
    scores = (evidence @ joined) * np.square(1 - likeness)
    order = np.argsort(-scores, kind="stable")
    together = np.abs(np.subtract.outer(*[seconds[bearings.frames]] * 2)) <= _SOON_SECONDS
    meetings = joined.T @ members.T @ together @ members @ joined
    return Census(
        scores=scores[order] / (scores.max() + _TINY),
        presence=presence[:, order],
        delays=np.insert(bearings.delays[centres[firsts][order], : spectra.shape[1] - 1], 0, 0, axis=1),
        walking=joined.sum(axis=0)[order] > 1,
        clarity=(bearings.clarity @ members @ joined / (members.sum(axis=0) @ joined + _TINY))[order],
        overlap=float(1 - meetings.trace() / (meetings.sum() + _TINY)),
    )
