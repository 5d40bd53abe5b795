"""Choosing the stretches of a long take that show every source, from short probes across the whole of it.

The choice is a greedy D-optimal design (Fedorov, 1972). In each of some frequency bins, a stretch is worth
what it adds to the log determinant of the covariance chosen so far. A rare source fills a direction that
nothing else does, so it wins a place whether it was mixed by a matrix or heard through a room. Among many
channels one direction counts for little, so a stretch also scores where a channel has more of its own
than in any stretch chosen so far.
"""

import numpy as np

from separator.audio.recording import Recording, channel_count
from separator.dsp.stft import Framing, window_near

_PROBE_SECONDS = 0.043
_LOWEST_HZ, _HIGHEST_HZ = 40, 12_000
_PROBES = 400  # shared among the stretches, though each gets from 2 to 6
_MOST_BINS, _MOST_VALUES = 160, 2**22
_BANDS = 4
_DEPTH = 1e-6  # directions weaker than this, against the channels' own levels, are rounding error


def _probe(recording: Recording, starts: np.ndarray, length: int) -> np.ndarray:
    """Some bins of a few short frames in each stretch: (bins, channels, stretches, probes)."""
    channels, rate = channel_count(recording), recording.rate
    window = window_near(_PROBE_SECONDS * rate, limit=length / 2)
    framing, probes = Framing(window, window), int(np.clip(_PROBES // len(starts), 2, 6))
    count = int(np.clip(_MOST_VALUES // (len(starts) * probes * channels), 4 * _BANDS, _MOST_BINS))
    hertz = np.geomspace(min(_LOWEST_HZ, rate / 20), min(_HIGHEST_HZ, 0.45 * rate), count)
    bins = np.unique(np.ceil(hertz * window / rate).astype(int))
    # Golden-ratio offsets keep the probes from falling on the same beat of every bar.
    offsets = (np.arange(len(starts) * probes) * 0.618034 % 1).reshape(-1, probes) / 2 + 0.25
    places = starts[:, None] + ((np.arange(probes) + offsets) / probes * (length - window)).astype(int)
    snapshots = np.empty((len(bins), channels, *places.shape), np.complex64)
    for (stretch, probe), start in np.ndenumerate(places):
        spectrum = framing.analyse(recording.read(int(start), int(start) + window))[0]
        snapshots[:, :, stretch, probe] = spectrum[:, bins].T
    return snapshots


def _gram(x: np.ndarray) -> np.ndarray:
    x = x.astype(complex)
    return x @ x.conj().swapaxes(-1, -2)


def _power(x: np.ndarray) -> np.ndarray:
    return x.real**2 + x.imag**2


def choose_stretches(recording: Recording, starts: np.ndarray, length: int, count: int) -> np.ndarray:
    """The ``count`` most telling of the stretches of ``length`` samples at ``starts``, in order of time."""
    snapshots = _probe(recording, starts, length)
    bins, channels, stretches, probes = snapshots.shape
    x, identity = snapshots.reshape(bins, channels, -1), np.eye(channels)

    own = np.zeros((_BANDS, channels, stretches))  # what the other channels do not explain, over its mean
    for index, values in enumerate(x):
        size = np.sqrt(_power(values.astype(complex)).mean(axis=1, keepdims=True))
        values /= np.where(size > 0, size, 1)
        whitener = np.linalg.inv(np.linalg.cholesky(_gram(values) / values.shape[1] + _DEPTH * identity))
        values[:] = whitener @ values
        unexplained = _power(whitener.conj().T @ values) / _power(whitener).sum(axis=0)[:, None]
        own[index * _BANDS // bins] += np.log1p(unexplained).reshape(channels, stretches, probes).mean(axis=2)
    own = own.reshape(-1, stretches) / bins

    chosen: list[int] = []
    design, shown = np.tile(identity.astype(complex), (bins, 1, 1)), np.zeros((len(own), 1))
    for _ in range(count):
        whitener = np.linalg.inv(np.linalg.cholesky(design)).astype(np.complex64)
        novelty = (
            np.log1p(_power(whitener @ x).sum(axis=1)).reshape(bins, stretches, probes).mean(axis=(0, 2))
        )
        worth = novelty + np.maximum(own - shown, 0).sum(axis=0)
        worth[chosen] = -1
        chosen.append(best := int(worth.argmax()))
        design += _gram(snapshots[:, :, best])
        shown = np.maximum(shown, own[:, [best]])
    return starts[sorted(chosen)]
