"""Which channels share a sound: through the air, which delays it, or through a desk, which does not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from separator.audio.excerpt import Excerpt, once_per_excerpt
from separator.audio.recording import Track
from separator.dsp.stft import Framing, window_near
from separator.dsp.threads import spans, thread_map
from separator.methods.delays import arrival_times

_WINDOW_SECONDS = 0.046  # shows delays of up to 8 m of air
_TOP_HZ = 8000
_MOST_VALUES = 2**25  # windowed samples over all channels
_CLEAR_DB = 16.0  # a correlation peak that chance seldom gives
_WIRED_DB = 20.0  # the same for a peak at no delay, which parts that a sequencer plays together also raise
_AIR_SECONDS = 0.0003  # 10 cm of air; a shorter delay may as well come from an equaliser
_WIRING_FRAMES = 96  # enough to show that a matrix joins two channels
_SILENT = 0.05  # of the usual amplitude
_NEAR_SECONDS = 0.005  # sound crosses a drum kit within this time


@dataclass(frozen=True, eq=False)
class Links:
    """How the channels of an excerpt relate. Each array is (channels, channels).

    Attributes
    ----------
    clarity_db, delay : see `arrival_times`; the delay is in seconds
    likeness : the correlation of the channels' amplitude envelopes
    """

    clarity_db: np.ndarray
    delay: np.ndarray
    likeness: np.ndarray

    @classmethod
    def of(cls, excerpt: Excerpt, frames: int = 1400) -> Links:
        """Measured on at most so many ``frames``, spread evenly."""
        window = window_near(_WINDOW_SECONDS * excerpt.rate, limit=excerpt.audio.shape[1] / 4)
        framing, bins = Framing(window, window), min(_TOP_HZ * window // excerpt.rate, window // 2)
        count = min(frames, 2 * excerpt.audio.shape[1] // window, _MOST_VALUES // window // excerpt.channels)
        starts = np.linspace(0, excerpt.audio.shape[1] - window, count).astype(int)

        def analyse(some: slice) -> np.ndarray:
            drawn = np.hstack([excerpt.audio[:, start : start + window] for start in starts[some]])
            return framing.analyse(drawn)[..., :bins].copy()

        spectra = np.concatenate(thread_map(analyse, spans(count, 32)))
        clarity_db, delay = arrival_times(spectra, window)
        envelopes = np.sqrt(np.vecdot(spectra[..., 2:], spectra[..., 2:]).real, dtype=float).T
        # A silence that all share, as before the count-in, would make any two channels alike.
        relative = (envelopes / (envelopes.mean(axis=1, keepdims=True) + 1e-30)).max(axis=0)
        envelopes = envelopes[:, relative >= _SILENT * relative.mean()]
        envelopes -= envelopes.mean(axis=1, keepdims=True)
        envelopes /= np.linalg.norm(envelopes, axis=1, keepdims=True) + 1e-30
        return cls(clarity_db, delay / excerpt.rate, envelopes @ envelopes.T)

    @property
    def wired(self) -> np.ndarray:
        """Whether the row holds the column's sound at the same instant."""
        return (self.clarity_db > _WIRED_DB) & (self.delay == 0)

    @property
    def layered(self) -> np.ndarray:
        """Whether each holds the other's sound too soon for the air, as after an equaliser."""
        prompt = (self.clarity_db > _WIRED_DB) & (np.abs(self.delay) < _AIR_SECONDS)
        return prompt & prompt.T

    @property
    def heard(self) -> np.ndarray:
        """Whether the row hears the column's sound through the air."""
        return (self.clarity_db > _CLEAR_DB) & (np.abs(self.delay) >= _AIR_SECONDS)

    @property
    def near(self) -> np.ndarray:
        """`heard`, from no further than the mics of a drum kit stand apart."""
        return self.heard & (np.abs(self.delay) <= _NEAR_SECONDS)


@once_per_excerpt
def is_one_matrix(excerpt: Excerpt) -> bool:
    """Whether sound that they share at no delay joins all channels."""
    return not connected_sets(Links.of(excerpt, _WIRING_FRAMES).wired).any()


def by_track(values: np.ndarray, tracks: Sequence[Track]) -> np.ndarray:
    """The greatest of (channels, channels) between each two different tracks."""
    starts = [track.channels[0] for track in tracks]
    between = np.maximum.reduceat(np.maximum.reduceat(values, starts, axis=0), starts, axis=1)
    np.fill_diagonal(between, 0)
    return between


def connected_sets(linked: np.ndarray) -> np.ndarray:
    """For each node of a graph (nodes, nodes), the lowest node that a chain of links joins it to."""
    reach = linked | linked.T | np.eye(len(linked), dtype=bool)
    for _ in range(len(linked).bit_length()):
        reach = reach @ reach
    return reach.argmax(axis=1)
