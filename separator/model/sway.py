"""The stage that follows close-miked players who move, by cancelling the bleed that their movement leaves.

Fixed filters cancel the path from player j to mic m as it is on average. In frame t they leave d(t, f) s_j,
and the stage models that as  d(t, f) = sum_k a_k(t) B_k(f).  The modes B are stored. The player's pose a(t)
is a few real numbers, which all bins and all mics share, so one frame is enough to estimate it. See
docs/methods/sway.md.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from separator.dsp.bands import blur
from separator.dsp.convolution import SineFraming
from separator.dsp.stft import Framing, power
from separator.model.stages import Spectral

_TINY = np.float32(1e-30)

# From a player, and the `cross` and `weight` (frames, paths * bins) of their paths, to d of the same shape.
# The log likelihood of d is  2 Re(cross conj(d)) - weight |d|^2.
Estimator = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


def rows_by_player(paths: Sequence[tuple[int, int]]) -> dict[int, list[int]]:
    """For each player, the places of their paths among these (mic, player) pairs."""
    return {player: [row for row, path in enumerate(paths) if path[1] == player] for _, player in paths}


def leftovers(
    stems: np.ndarray,
    paths: Sequence[tuple[int, int]],
    residue: np.ndarray,
    estimate: Estimator,
    *,
    rounds: int,
    floor: float,
    resting: float,
) -> np.ndarray:
    """What each stem of (frames, stems, bins) holds of the other players, by reweighted least squares.

    A cell counts by the inverse of the stem's power there. See `Sway` for the other arguments.
    """
    cleaned, held = stems.copy(), dict[int, np.ndarray]()
    for _ in range(rounds):
        level = power(cleaned)
        own, others = blur(level) + _TINY, np.zeros_like(level)
        for (mic, player), part in zip(paths, residue, strict=True):
            others[:, mic] += part * level[:, player]
        # A resting player's stem holds only the others' leftovers, which would cancel their own sound.
        playing, precision = np.square(own / (own + resting * others)), 1 / (own + floor * others)
        for player, rows in rows_by_player(paths).items():
            mics, source = [paths[row][0] for row in rows], cleaned[:, [player]]
            heard, weights = cleaned[:, mics] + held.get(player, 0), playing[:, [player]] * precision[:, mics]
            cross, weight = heard * weights * source.conj(), weights * power(source)
            change = estimate(player, *(np.ascontiguousarray(x).reshape(len(x), -1) for x in (cross, weight)))
            held[player] = change.reshape(heard.shape) * source
            cleaned[:, mics] = heard - held[player]
    return stems - cleaned


def mode_products(modes: np.ndarray) -> np.ndarray:
    """(modes, modes, cells): Re(B B^H) in each cell of (modes, cells)."""
    return np.ascontiguousarray((modes[:, None] * modes.conj()).real)


def poses(
    modes: np.ndarray, products: np.ndarray, cross: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean (frames, modes) and covariance of each frame's pose, under a standard prior."""
    # Dot products, since a matrix product would start BLAS's threads inside the stream's own.
    precision = np.empty((len(weight), len(modes), len(modes)))
    for k, row in enumerate(products):
        precision[:, k, k:] = precision[:, k:, k] = 2 * np.vecdot(weight[:, None], row[k:])
    covariance = np.linalg.inv(precision + np.eye(len(modes))).astype(np.float32)
    evidence = 2 * np.vecdot(cross.view(np.float32)[:, None], modes.view(np.float32))
    return np.vecdot(covariance, evidence[:, None]), covariance


def posed(pose: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """(frames, cells): d for each frame's pose."""
    return np.einsum("tk,kc->tc", pose, modes.view(np.float32)).view(np.complex64)


@dataclass(frozen=True, eq=False)
class Sway(Spectral):
    """Takes from each stem what the other players' poses, frame by frame, leave in it."""

    kind: ClassVar[str] = "sway"
    subtractive: ClassVar[bool] = True
    hides_errors: ClassVar[bool] = True
    paths: tuple[tuple[int, int], ...]  # each a mic, and a player whose bleed in it is followed
    dimensions: int  # of a pose
    modes: np.ndarray  # complex64 (paths, dimensions, lowest bins)
    residue: (
        np.ndarray
    )  # float32 (paths, lowest bins): the part of the player's power that is left in the mic
    amounts: tuple[float, ...]  # for each stem, the part of its leftovers that is taken
    rounds: int = 2  # of reweighting
    floor: float = 0.03  # of the residue in a cell: the least that its stem's own power is taken to be
    resting: float = 50.0  # times that residue: a cell with less says little of its player's pose

    def __post_init__(self) -> None:
        if (
            (self.modes.dtype, self.residue.dtype, self.modes.ndim) != (np.complex64, np.float32, 3)
            or not self.modes.shape[::2] == self.residue.shape == (len(self.paths), self.modes.shape[2])
            or not (self.window == 2 * self.hop and 1 < self.modes.shape[2] <= self.hop + 1)
            or not 0 < self.dimensions == self.modes.shape[1] <= 64
        ):
            raise ValueError("the sway stage's arrays do not fit each other")
        stems = {stem for path in self.paths for stem in path}
        numbers = (self.rounds, self.floor, self.resting, self.residue.min())
        if not (stems <= set(range(self.inputs)) and min(numbers) > 0 and self.rounds <= 64):
            raise ValueError("the sway stage's numbers are out of range")

    @property
    def inputs(self) -> int:
        return len(self.amounts)

    @property
    def outputs(self) -> int:
        return len(self.amounts)

    @property
    def altered(self) -> list[int]:
        return sorted({mic for mic, _ in self.paths if self.amounts[mic]})

    @property
    def framing(self) -> Framing:
        return SineFraming(self.window, self.hop)

    @cached_property
    def _by_player(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """The modes (modes, paths * bins) of each player, and their `mode_products`."""
        joined = {
            player: np.hstack(list(self.modes[rows])) for player, rows in rows_by_player(self.paths).items()
        }
        return {player: (modes, mode_products(modes)) for player, modes in joined.items()}

    def _estimate(self, player: int, cross: np.ndarray, weight: np.ndarray) -> np.ndarray:
        modes, products = self._by_player[player]
        return posed(poses(modes, products, cross, weight)[0], modes)

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        low, taken = spectra[..., : self.modes.shape[2]], np.zeros_like(spectra)
        found = leftovers(
            low,
            self.paths,
            self.residue,
            self._estimate,
            rounds=self.rounds,
            floor=self.floor,
            resting=self.resting,
        )
        # A gated or muted track holds less than its neighbours' poses predict, and must stay silent.
        heard, predicted = (np.vecdot(x, x).real for x in (low, found))
        shares = heard / np.maximum(heard, predicted + _TINY) * np.array(self.amounts, np.float32)
        taken[..., : low.shape[2]] = found * shares[..., None]
        return taken

    def softened(self, amounts: np.ndarray) -> Sway:
        """The stage that takes only these parts (stems,) of each stem's leftovers."""
        return replace(self, amounts=tuple(np.multiply(self.amounts, amounts).tolist()))
