"""Simulated recordings whose truth is known: matrix mixes, shared mics in a room, and close mics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from separator.errors import InputError
from separator.evaluation.acoustics import room_responses
from separator.evaluation.noise import NoiseKind, noise_samples
from separator.stats.moments import as_signals
lazy from separator.dsp.convolution import Blocks  # it loads Numba, which matrix scenes do not need

_PEAK = 0.7
_BEST_CONDITION = 0.25  # a matrix mix's least singular value is at least this share of its largest
_HEIGHT = 1.3  # of players and mics, in metres


def _convolve(dry: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """What the mics hear of ``dry`` (sources, samples) through ``responses`` (sources, mics, taps)."""
    taps = responses.shape[2]
    if taps == 1:
        return responses[..., 0].T @ dry
    return Blocks(2 << taps.bit_length()).convolve(responses.transpose(1, 0, 2), 0, dry)


@dataclass(frozen=True, eq=False)
class Scene:
    """A simulated take. Signals are float32.

    Attributes
    ----------
    mixture : (mics, samples), what was recorded; it peaks at 0.7 before any noise
    rate : samples a second
    dry : (sources, samples)
    responses : (sources, mics, taps), from each source to each mic
    owners : for close mics, the source that each mic is placed on
    """

    mixture: np.ndarray
    rate: int
    dry: np.ndarray
    responses: np.ndarray
    owners: tuple[int, ...] | None = None

    @property
    def mixing(self) -> np.ndarray:
        """The matrix (mics, sources) of a matrix mix; otherwise the gains at 0 Hz."""
        return self.responses.sum(axis=2).T

    def image(self, source: int) -> np.ndarray:
        """One source alone as every mic hears it, (mics, samples)."""
        return _convolve(self.dry[[source]], self.responses[[source]])

    @cached_property
    def images(self) -> np.ndarray:
        """Every `image`, (sources, mics, samples). They add up to the mixture without its noise."""
        return np.array([self.image(source) for source in range(len(self.dry))])

    @cached_property
    def best_mics(self) -> tuple[int, ...]:
        """For each source, the mic in which it has the largest share of the power."""
        power = np.array([self.image(source).var(axis=1) for source in range(len(self.dry))])
        return tuple((power / power.sum(axis=0)).argmax(axis=1).tolist())

    @cached_property
    def truth(self) -> np.ndarray:
        """Perfect stems: each source at its best mic or, for close mics, each mic's own source."""
        if self.owners is None:
            pairs = list(enumerate(self.best_mics))
        else:
            pairs = [(source, mic) for mic, source in enumerate(self.owners)]
        return np.vstack([_convolve(self.dry[[s]], self.responses[s, m][None, None]) for s, m in pairs])

    def with_noise(
        self, kind: NoiseKind | np.ndarray, snr_db: float, *, spread_db: float = 0, seed: int = 0
    ) -> Scene:
        """The scene with noise ``snr_db`` under each mic's signal; the mics differ by up to ``spread_db``.

        ``kind`` is a built-in kind, or noise of unit power that is shaped like the mixture.
        """
        mics, samples = self.mixture.shape
        offsets = np.random.default_rng(seed).permutation(np.linspace(-0.5, 0.5, mics)) * spread_db
        gains = (self.mixture.std(axis=1) * 10 ** ((offsets - snr_db) / 20)).astype(np.float32)
        added = gains[:, None] * noise_samples(kind, mics, samples, self.rate, seed)
        return replace(self, mixture=self.mixture + added)


def _record(
    dry: np.ndarray, responses: np.ndarray, rate: int, owners: tuple[int, ...] | None = None
) -> Scene:
    dry, responses = dry.astype(np.float32, copy=False), responses.astype(np.float32)
    mixture = _convolve(dry, responses)
    if not mixture.any():
        raise InputError("the dry sources are silent")
    gain = _PEAK / np.abs(mixture).max()
    return Scene(mixture * gain, rate, dry, responses * gain, owners)


def _circle(centre: np.ndarray, radius: ArrayLike, angles: np.ndarray) -> np.ndarray:
    directions = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(len(angles))])
    return centre + np.reshape(radius, (-1, 1)) * directions


def _stage(count: int, radius: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A room's size, a point near its middle, and places spread unevenly around that point."""
    size = np.append(2 * radius + rng.uniform(2, 3.5, 2), rng.uniform(2.7, 3.3))
    centre = np.append(size[:2] / 2 + rng.uniform(-0.3, 0.3, 2), _HEIGHT)
    angles = 2 * np.pi * (rng.random() + (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / max(count, 3))
    places = _circle(centre, radius * rng.uniform(0.85, 1.15, count), angles)
    places[:, 2] += rng.uniform(-0.25, 0.25, count)
    return size, centre, places


def matrix_scene(dry: ArrayLike, rate: int, *, mics: int | None = None, seed: int = 0) -> Scene:
    """A random, well-conditioned mix without delays, as a mixing desk makes.

    Parameters
    ----------
    dry : (sources, samples)
    mics : int, optional
        Default: as many as sources.

    Examples
    --------
    >>> dry = np.random.default_rng(0).laplace(size=(2, 1000))
    >>> matrix_scene(dry, 16_000, mics=3).with_noise("pink", 20).images.shape
    (2, 3, 1000)
    """
    signals, rng = as_signals(dry), np.random.default_rng([seed, 3])
    shape = len(signals), mics or len(signals)
    gains = rng.uniform(0.3, 1, shape) * rng.choice((-1, 1), shape)
    left, values, right = np.linalg.svd(gains, full_matrices=False)
    gains = (left * np.maximum(values, _BEST_CONDITION * values[0])) @ right
    return _record(signals, gains[..., None], rate)


def room_scene(
    dry: ArrayLike,
    rate: int,
    *,
    mics: int | None = None,
    rt60: float = 0.25,
    distance: float = 1.2,
    aperture: float = 0.2,
    seed: int = 0,
) -> Scene:
    """Sources around a ring of shared mics in a room.

    Parameters
    ----------
    dry : (sources, samples)
    mics : int, optional
        Default: as many as sources.
    rt60 : float
        Reverberation time in seconds.
    distance, aperture : float
        From the ring's centre to the sources, and across the ring, in metres.
    """
    signals, rng = as_signals(dry), np.random.default_rng([seed, 4])
    size, centre, places = _stage(len(signals), distance, rng)
    count = mics or len(signals)
    # The first mic faces the first source, so that a pair never has two sources in mirror image.
    facing = np.arctan2(*(places[0] - centre)[1::-1])
    ring = _circle(centre, aperture / 2, facing + 2 * np.pi * np.arange(count) / count)
    return _record(signals, room_responses(size, places, ring, rt60, rate, rng), rate)


def close_mic_scene(
    dry: ArrayLike,
    rate: int,
    *,
    owners: Sequence[int] | None = None,
    rt60: float = 0.35,
    distance: float = 0.25,
    gain_spread_db: float = 12,
    seed: int = 0,
) -> Scene:
    """Players in a circle, about two metres apart, each with a mic of their own that hears the others too.

    Parameters
    ----------
    dry : (sources, samples)
    owners : sequence of int, optional
        The source that each mic is placed on: ``(0, 1, 1)`` gives the second a pair. Default: one mic each.
    rt60 : float
        Reverberation time in seconds.
    distance : float
        From a player to their mic, in metres. More distance gives more bleed.
    gain_spread_db : float
        The range of the preamps' gains.
    """
    signals, rng = as_signals(dry), np.random.default_rng([seed, 5])
    placed = tuple(range(len(signals)) if owners is None else owners)
    size, _, places = _stage(len(signals), max(1.1, len(signals) / np.pi), rng)
    reach, angles = distance * rng.uniform(0.8, 1.2, len(placed)), rng.uniform(0, 2 * np.pi, len(placed))
    responses = room_responses(size, places, _circle(places[list(placed)], reach, angles), rt60, rate, rng)
    preamps = 10 ** (rng.uniform(-0.5, 0.5, (len(placed), 1)) * gain_spread_db / 20)
    return _record(signals, responses * preamps, rate, placed)
