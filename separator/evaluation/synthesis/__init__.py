"""Dry sources made from a seed: talkers, and a band that plays one song.

Every source is float32 with a root mean square of 0.1, and the same arguments give the same samples.
"""

from collections.abc import Callable, Sequence

import numpy as np

from separator.errors import UsageError
from separator.evaluation.synthesis.drums import drums
from separator.evaluation.synthesis.song import Song
from separator.evaluation.synthesis.strings import bass, guitar, piano, violin
from separator.evaluation.synthesis.voices import singer, talker

LEVEL = 0.1
PLAYERS: dict[str, Callable[[Song, np.random.Generator], np.ndarray]] = {
    "vocal": singer,
    "guitar": guitar,
    "bass": bass,
    "drums": drums,
    "piano": piano,
    "violin": violin,
}


def _levelled(parts: list[np.ndarray]) -> np.ndarray:
    return np.array([part * (LEVEL / (part.std() or 1.0)) for part in parts], dtype=np.float32)


def talkers(count: int, seconds: float, rate: int, *, seed: int = 0) -> np.ndarray:
    """People saying English sentences at the same time, low and high voices in turn; (count, samples).

    Examples
    --------
    >>> talkers(2, 1.5, 16_000).shape
    (2, 24000)
    """
    samples = round(seconds * rate)
    return _levelled(
        [talker(samples, rate, np.random.default_rng([seed, i]), high=i % 2 == 1) for i in range(count)]
    )


def band(players: int | Sequence[str], seconds: float, rate: int, *, seed: int = 0) -> np.ndarray:
    """Parts of one song, in time and in tune with each other; (players, samples).

    ``players`` are names out of vocal, guitar, bass, drums, piano and violin, or a count that takes them in
    that order. A name may come again: that player has their own instrument, timing and notes.

    Examples
    --------
    >>> band(["bass", "drums"], 2, 16_000).shape
    (2, 32000)
    """
    names = [list(PLAYERS)[i % len(PLAYERS)] for i in range(players)] if isinstance(players, int) else players
    if unknown := set(names) - set(PLAYERS):
        raise UsageError(f"there is no {min(unknown)}; the players are {', '.join(PLAYERS)}")
    song = Song.compose(round(seconds * rate), rate, np.random.default_rng(seed))
    return _levelled(
        [PLAYERS[name](song, np.random.default_rng([seed, 1, i])) for i, name in enumerate(names)]
    )
