"""Moments at which a source or a mic moved: paths are never heard again, and new ones take their place."""

from dataclasses import dataclass

import numpy as np

from separator.methods.changes.probes import Probes, compared_in_all, fingerprints

OWN_PAIR = [(0, 1)]
_REACH_FRAMES, _REACH_SECONDS = 60, 30.0  # either side of a moment is the longer of these
_LOST = 0.5  # of a path's agreement on its own side: with less on the other, it is not heard there
_FEWEST_FRAMES = 8  # of lost paths, and of new ones
_KNOWN = 0.3  # the agreement from which one frame's path is known from another frame
_ANY_SHARE = 0.12  # of shared mics' known frames: what one talker of several has
_STRIDE = 3  # frames between the moments that are tried for those
_LEAD_DB = 6.0  # by which a close mic leads all others in a cell that is its player's
_HEARD = 0.18  # the mean agreement from which a player's path to the other mics is known
_FEWEST_CELLS = 8000  # pairs of cells that a mean agreement must rest on; sustained notes repeat their errors
_NEARLY = 0.9  # of a move's best score, down to which another moment may be the right one


@dataclass(frozen=True, eq=False)
class Move:
    """Paths that end, and others that begin, at about one time.

    Attributes
    ----------
    lost, new : the frames of those paths
    between : two times around it
    share : the part of the known frames that they make up, on the side where that is less
    """

    lost: Probes
    new: Probes
    between: tuple[float, float]
    share: float = 1.0


def loud_levels(probes: Probes) -> np.ndarray:
    """(mics,): the level of each mic's louder frames."""
    return np.quantile(probes.levels.max(axis=2), 0.9, axis=0).astype(np.float32)


def owners_of(probes: Probes, usual_db: np.ndarray) -> np.ndarray:
    """(frames, bins): the close mic whose player has each cell, or -1. ``usual_db`` is from `loud_levels`."""
    levels = probes.levels - usual_db[:, None]
    alone = (levels > levels.max(axis=1, keepdims=True) - _LEAD_DB).sum(axis=1) == 1
    return np.where(alone, levels.argmax(axis=1), -1)


def own_cells(probes: Probes, owners: np.ndarray, mic: int, other: int) -> Probes:
    """Two mics, as the pair `OWN_PAIR`, in only the cells where the first hears its own player."""
    phases = probes.phases[:, [mic, other]]
    sizes = np.abs(phases) + np.float32(1e-9)
    weights = (owners == mic)[:, None] * np.sqrt(sizes[:, :1])
    return Probes(probes.seconds, phases * (weights / sizes), probes.levels[:, [mic, other]])


def _moments(seconds: np.ndarray, shortest: float) -> tuple[np.ndarray, int]:
    """The frames at least ``shortest`` seconds from the ends, and how many make up either side of one."""
    inside = np.flatnonzero((seconds > seconds[0] + shortest) & (seconds < seconds[-1] - shortest))
    return inside, max(_REACH_FRAMES, int(_REACH_SECONDS * len(seconds) / np.ptp(seconds)))


def _peaks(frames: np.ndarray, scores: np.ndarray, reach: int) -> list[int]:
    """The places of the positive scores that are the best within ``reach`` frames."""
    peaks = list[int]()
    for place in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)].tolist():
        if (np.abs(frames[peaks] - frames[place]) > reach).all():
            peaks.append(place)
    return peaks


def player_moves(own: Probes, shortest: float) -> list[Move]:
    """When the path of one player to another mic changed, from their `own_cells`."""
    if np.square(np.abs(fingerprints(own, *OWN_PAIR)).sum(axis=0)).sum() < 4 * _FEWEST_CELLS:
        return []
    found, count = compared_in_all(own, own, OWN_PAIR), len(own.seconds)
    at, reach = _moments(own.seconds, shortest)
    before, after = ((at - reach).clip(0), at), (at, (at + reach).clip(max=count))

    def sums(values: np.ndarray) -> np.ndarray:
        """Within the frames before each moment, within those after it, and between the two."""
        table = np.pad(values.cumsum(axis=0, dtype=float).cumsum(axis=1), (1, 0))
        blocks = ((before, before), (after, after), (before, after))
        return np.array([table[b, d] - table[a, d] - table[b, c] + table[a, c] for (a, b), (c, d) in blocks])

    cells = sums(found.common)
    *sides, across = sums(found.agreeing) / (cells + 1)
    within = np.minimum(*sides)
    moved = (within > _HEARD) & (across < _LOST * within) & (cells.min(axis=0) > _FEWEST_CELLS)
    scores = moved * (np.sqrt(np.abs(sides[0] * sides[1])) - across) * cells[2].clip(0) ** 0.25
    moves = []
    for peak in _peaks(at, scores, reach * 3 // 4):
        near = at[(scores > _NEARLY * scores[peak]) & (np.abs(at - at[peak]) < reach / 2)]
        lost, new = own[before[0][peak] : near[0]], own[near[-1] : after[1][peak]]
        moves.append(Move(lost, new, (own.seconds[near[0] - 1], own.seconds[near[-1]])))
    return moves


def any_moves(probes: Probes, pairs: list[tuple[int, int]], shortest: float) -> list[Move]:
    """When some of the paths to shared mics changed, the plainest first.

    One source that stops while another starts looks the same, so the caller must rule that out.
    """
    agreement = compared_in_all(probes, probes, pairs).agreement
    at, reach = _moments(probes.seconds, shortest)
    at = at[::_STRIDE]

    def orphans(frame: int) -> tuple[list[np.ndarray], float]:
        """On either side, the known frames whose path the other side lacks; and their share."""
        sides = slice(max(frame - reach, 0), frame), slice(frame, frame + reach)
        frames, share = [], 1.0
        for side, other in (sides, sides[::-1]):
            own = agreement[side, side].max(axis=1)
            alone = (own > _KNOWN) & (agreement[side, other].max(axis=1) < _LOST * own)
            frames.append(np.flatnonzero(alone) + side.start)
            share = min(share, float(alone.sum() / max(np.count_nonzero(own > _KNOWN), 1)))
        return frames, share * (min(map(len, frames)) >= _FEWEST_FRAMES)

    found = [orphans(frame) for frame in at.tolist()]
    scores = np.array([len(lost) * len(new) * (share >= _ANY_SHARE) for (lost, new), share in found])
    moves = []
    for (lost, new), share in (found[peak] for peak in _peaks(at, scores, reach // 2)):
        between = probes.seconds[lost[-2]], probes.seconds[new[1]]  # the very nearest may be strays
        moves.append(Move(probes[lost], probes[new], between, share))
    return moves


def evidence_before(move: Move, close: Probes, pairs: list[tuple[int, int]]) -> np.ndarray:
    """(frames,): by how much each of the ``close`` frames is more like the lost paths than like the new."""
    lost, new = (compared_in_all(close, paths, pairs) for paths in (move.lost, move.new))
    before, after = (
        found.agreeing.sum(axis=1) / np.sqrt(found.common.sum(axis=1) * found.common.shape[1] + 1)
        for found in (lost, new)
    )
    return np.square(before.clip(0)) - np.square(after.clip(0))


def moment_of(seconds: np.ndarray, before: np.ndarray) -> float:
    """The time that best parts frames by their `evidence_before`; the middle, if many do about as well."""
    lead = np.cumsum(before)
    return float(np.median(seconds[lead >= lead.max() - np.abs(before).mean()]))
