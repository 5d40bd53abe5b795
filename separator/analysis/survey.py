"""Choosing the stretches of a long take that show every source, from short probes across the whole of it.

First come stretches in which a channel has unusually much that the other channels do not explain: there a
rare source plays, whether a matrix mixed it, a room carried it or it has a microphone of its own. The rest
complete a greedy D-optimal design (Fedorov, 1972): each adds most to the log determinant of the covariance
chosen so far, bin by bin, which favours loud and varied passages and shuns silence.
"""

import numpy as np

from separator.audio.recording import Recording, channel_count
from separator.dsp.stft import Framing, power, window_near
from separator.dsp.threads import spans, thread_map
from separator.stats.moments import MAD_TO_DEVIATION

_PROBE_SECONDS = 0.09  # long enough that a room's early echoes stay within a frame
_LOWEST_HZ, _HIGHEST_HZ = 40, 12_000  # where sources have their power
_PROBES = 400  # shared among the stretches, though each gets 2 or 3
_GOLDEN = (5**0.5 - 1) / 2  # offsets in this ratio keep the probes off the same beat of every bar
_MOST_BINS, _MOST_VALUES = 256, 2**22  # kept of each probe and of all, which bounds the memory
_BATCH = 4  # stretches that one thread probes at a time
_CELLS = 2**15  # of the probes, that one thread works on
_BANDS = 4  # judged apart, so that a bass is not lost among cymbals
_UNUSUAL = 2.0  # robust standard deviations at which a stretch starts to stand out ...
_STRIKING = 20.0  # ... and at which its score levels off, so that one knock does not take every place
_LEAST_SPREAD = 0.01  # for each bin, so that a perfectly even take has no surprises
_QUIET_PROBE = 0.1  # of the mean power: fainter probes are not raised to the level of the others
_AUDIBLE = 0.003  # of a channel's mean power; a stretch below this in every channel is a pause
_RARE_PLACES = 0.6  # the share of the stretches that unusual ones may take
_DEPTH = 1e-6  # directions weaker than this, against the channels' own levels, are rounding error


def _probe(recording: Recording, starts: np.ndarray, length: int) -> np.ndarray:
    """Some bins of a few short frames in each stretch: (bins, channels, stretches, probes)."""
    channels, rate = channel_count(recording), recording.rate
    window = window_near(_PROBE_SECONDS * rate, limit=length / 2)
    framing, probes = Framing(window, window), int(np.clip(_PROBES // len(starts), 2, 3))
    count = int(np.clip(_MOST_VALUES // (len(starts) * probes * channels), 4 * _BANDS, _MOST_BINS))
    hertz = np.geomspace(min(_LOWEST_HZ, rate / 20), min(_HIGHEST_HZ, 0.45 * rate), count)
    bins = np.unique(np.ceil(hertz * window / rate).astype(int))
    offsets = (np.arange(len(starts) * probes) * _GOLDEN % 1).reshape(-1, probes) / 2 + 0.25
    places = starts[:, None] + ((np.arange(probes) + offsets) / probes * (length - window)).astype(int)
    snapshots = np.empty((len(bins), channels, *places.shape), np.complex64)

    def look(some: slice) -> None:
        frames = [recording.read(start, start + window) for start in places[some].ravel().tolist()]
        spectra = framing.analyse(np.hstack(frames))[..., bins]
        snapshots[:, :, some] = spectra.T.reshape(len(bins), channels, -1, probes)

    thread_map(look, spans(len(starts), _BATCH))
    return snapshots


def _gram(x: np.ndarray) -> np.ndarray:
    x = x.astype(complex, copy=False)
    return x @ x.conj().swapaxes(-1, -2)


def _whitener(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(covariance + _DEPTH * np.eye(covariance.shape[-1])))


def _standardised(values: np.ndarray) -> np.ndarray:
    """(bins, channels, probes) at unit power in each channel that is not silent."""
    values = values.astype(complex)
    size = np.sqrt(power(values).mean(axis=2, keepdims=True))
    return values / np.where(size > 0, size, 1)


def _runs(snapshots: np.ndarray) -> list[slice]:
    """The bins, in runs that fit the cache."""
    return spans(len(snapshots), _CELLS // snapshots[0].size)


def _surprises(snapshots: np.ndarray) -> np.ndarray:
    """How far each stretch stands out in what each channel has alone, (bands * channels, stretches)."""
    bins, channels, stretches, _ = snapshots.shape

    def measure(run: slice) -> np.ndarray:
        """Each bin's power, and the part of it that the other channels do not explain."""
        values = snapshots[run].astype(complex)
        x = _standardised(values.reshape(len(values), channels, -1))
        x /= np.sqrt(power(x).mean(axis=1, keepdims=True) + _QUIET_PROBE)  # loudness alone is no surprise
        whitener = _whitener(_gram(x) / x.shape[2])
        unexplained = power(whitener.conj().mT @ whitener @ x) / power(whitener).sum(axis=1)[..., None]
        return np.array([power(values), unexplained.reshape(values.shape)]).mean(axis=4)

    heard, alone = np.concatenate(thread_map(measure, _runs(snapshots)), axis=1)
    level, own = heard.sum(axis=0), np.zeros((_BANDS, channels, stretches))
    np.add.at(own, np.arange(bins) * _BANDS // bins, alone)
    audible = (level > _AUDIBLE * level.mean(axis=1, keepdims=True)).any(axis=0)
    if not audible.any():
        return np.zeros((1, stretches))

    padded = np.pad(own.reshape(-1, stretches), ((0, 0), (1, 1)), "edge")
    level = 3 * padded[:, 1:-1] + padded[:, 2:] + padded[:, :-2]  # a source lasts; a knock does not
    level -= np.median(level[:, audible], axis=1, keepdims=True)
    spread = MAD_TO_DEVIATION * np.median(np.abs(level[:, audible]), axis=1, keepdims=True)
    spread += _LEAST_SPREAD * bins / _BANDS
    excess = np.maximum(level / spread - _UNUSUAL, 0) * audible
    return (excess / (1 + excess / _STRIKING)) ** 2


def _unusual(snapshots: np.ndarray, count: int) -> list[int]:
    surprises, chosen = _surprises(snapshots), list[int]()
    while len(chosen) < count and surprises.any():
        chosen.append(best := int(surprises.sum(axis=0).argmax()))
        surprises = np.maximum(surprises - surprises[:, [best]], 0)
    return chosen


def choose_stretches(recording: Recording, starts: np.ndarray, length: int, count: int) -> np.ndarray:
    """The ``count`` most telling of the stretches of ``length`` samples at ``starts``, in order of time."""
    snapshots = _probe(recording, starts, length)
    bins, channels, stretches, probes = snapshots.shape
    chosen = _unusual(snapshots, int(_RARE_PLACES * count))

    flat = snapshots.reshape(bins, channels, -1)
    for run in _runs(snapshots):
        x = _standardised(flat[run])
        flat[run] = _whitener(_gram(x) / x.shape[2]) @ x
    while len(chosen) < count:
        design = np.eye(channels) + _gram(snapshots[:, :, chosen].reshape(bins, channels, -1))
        leverage = power(_whitener(design).astype(np.complex64) @ flat).sum(axis=1)
        worth = np.log1p(leverage).reshape(bins, stretches, probes).mean(axis=(0, 2))
        worth[chosen] = -1
        chosen.append(int(worth.argmax()))
    return starts[sorted(chosen)]
