"""The one measure of quality: each stem's error, estimated from the stem, its mic and the other stems.

It needs no figure from the method that made the stems. If a stem y were its source exactly, it would have
nothing in common with the rest r of its mic, nor with the other stems. Each term measures one way in which it
does. See docs/methods/quality.md.
"""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise, starmap

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.bands import band_edges, blur, running_mean
from separator.dsp.levels import peaks, variances
from separator.dsp.stft import Framing, power, total_power, window_near
from separator.dsp.threads import spans, thread_map

_WINDOW_SECONDS = 0.093
_TOP_HZ = 8000
_APART = 2  # frames overlap by half, so frames this far apart share no samples
_FEWEST_FRAMES = 16  # the window shrinks until a short take is this many windows long
_PARTS = 8  # stretches whose disagreement shows how much of a correlation is chance
_SIGNIFICANT = 1.5  # standard errors, under which a correlation counts for nothing
_UNMODELLED = 1.5  # a real filter errs half as much again as the ideal one whose error y·r is
_UNSEEN = 0.2  # of that chance is counted in any case, so that what cannot be seen is not called absent
_RIDGE = 1e-4  # keeps stems that are nearly alike from making a regression singular
_QUIET = 0.1  # of the mic's mean power in a bin: cells of a stem under this count alike
_BURST_FRAMES = 4  # on either side of a burst in r, where the stem's own level is read
_FAINT = 0.1  # of the stem's mean power in a band: bursts under this count little
_MOST_BURSTS = 3.0  # times the coherent errors, since players who only keep time burst together too
_SPELL = 4  # frames between two readings of r's share in a stem, which then have no samples in common
_FASTER = 8.0  # times the error that lasts so long, in simulations of automatic gain; most of it is briefer
_DETAIL = 8  # passes of `blur` that leave a spectrum's outline; what they take away is its partials
_ALIKE = (0.18, 0.38)  # correlations from which two stems may hold one sound, and surely do
_NOT_PLAYING = 0.15  # of a stem's loud frames: under this, what it shares is not its own sound
_ECHO = 0.15  # a stem that holds a sound this much more faintly than another holds only an echo of that one
_COVERED = 2.0  # as much again is taken to lie under the stem's own sound
_FLOOR_QUANTILES = (0.05, 0.1, 0.25, 0.9)
_FLAT, _RESTING = 2.0, 0.1  # a floor's frames lie within this ratio, and this far under the loud ones
SMALL_LEAK = 0.02  # of a stem's power: past this, its quiet cells no longer show a leak's gain
_RESOLUTION = 1e-6  # of a stem's power: the least error that sums in single precision can show
_BATCH, _CELLS = 32, 2**13  # frames, or cells of a band, that are worked on at a time
_TINY = 1e-30


@dataclass(frozen=True)
class Errors:
    """Powers of error, relative to the stem's.

    Attributes
    ----------
    masking : sound that was split between the stem and what was removed
    leak : other stems' sound that the stem still holds
    unsteady : further error that comes and goes, as when a gain moves against filters that do not
    unmiked : further sound that it shares with other stems
    floor : steady sound in the stem's rests
    """

    masking: float
    leak: float
    unsteady: float
    unmiked: float
    floor: float

    @property
    def sdr_db(self) -> float:
        return float(-10 * np.log10(min(sum(astuple(self)) + _RESOLUTION, 1)))


def _shared_beyond_other_stems(removed: np.ndarray, stems: np.ndarray) -> np.ndarray:
    """(frames, stems): y·r, once r has lost what least squares predicts of it from the other stems."""

    def residual(bins: slice) -> np.ndarray:
        y, r = (x[..., bins].T.copy() for x in (stems, removed))
        own, transposed = np.eye(y.shape[1], dtype=np.float32), y.conj().mT
        gram = (y @ transposed).astype(complex)
        gram += own * (_RIDGE * gram.real + _TINY)
        gains = np.linalg.solve(gram.mT, (r @ transposed).mT).mT * (1 - own)
        r -= gains.astype(np.complex64) @ y
        parts = np.einsum("fnt,fnt->nt", y.view(np.float32), r.view(np.float32))
        return (parts[:, ::2] + parts[:, 1::2]).T

    return np.sum(thread_map(residual, spans(stems.shape[2], 32)), axis=0, dtype=float)


def _masking(shared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The error that y·r (frames, stems) shows beyond chance, and the error that chance may hide.

    For a Wiener gain, that correlation is the expected error.
    """
    parts = np.array([part.sum(axis=0) for part in np.array_split(shared, _PARTS)])
    total, chance = parts.sum(axis=0), np.sqrt(_PARTS) * parts.std(axis=0)
    least = _SIGNIFICANT * chance
    beyond = np.where(total > least, total - least**2 / np.maximum(total, _TINY), 0)  # Breiman's garrote
    return _UNMODELLED * beyond, _UNSEEN * chance


def _coherent_leaks(stems: np.ndarray, level: np.ndarray, quiet: np.ndarray) -> np.ndarray:
    """(stems, sources): the power of each other stem in a stem, judged from a phase that lasts.

    A leak keeps its phase against its source from one window to the next, and notes in common seldom do.
    """

    def sums(band: slice, frames: slice) -> np.ndarray:
        cells = np.s_[frames.start : frames.stop + _APART, :, band]
        y = np.ascontiguousarray(stems[cells].transpose(1, 0, 2))
        weights = 1 / (blur(level[cells]) + quiet[:, band]).transpose(1, 0, 2)
        turn = (y[:, _APART:] * y[:, :-_APART].conj()).reshape(len(y), -1)
        weights = (weights[:, _APART:] * weights[:, :-_APART]).reshape(len(y), -1)
        return np.array(
            [(turn * weights).view(np.float32) @ turn.view(np.float32).T, weights @ power(turn).T]
        )

    def measure(band: slice) -> np.ndarray:
        runs = spans(len(stems) - _APART, _CELLS // (band.stop - band.start))
        shared, possible = np.sum([sums(band, frames) for frames in runs], axis=0, dtype=float)
        heard = level[..., band].sum(axis=(0, 2), dtype=float)
        return np.clip(shared / (possible + _TINY) * heard, -heard[:, None], heard[:, None])

    edges = band_edges(stems.shape[2], 12, 0.3).tolist()
    return np.sum(thread_map(measure, starmap(slice, pairwise(edges))), axis=0)


def _discount_false_leaks(
    leaks: np.ndarray, energy: np.ndarray, alike: np.ndarray, direct: Collection[int]
) -> None:
    """Take from an amplifier's ``leaks``, in place, the share that its own DI seems to have too.

    Coherence has no direction, so an instrument's residue in another stem also looks like a leak of that
    stem into the instrument. A DI cannot have one, and so shows how much is false.
    """
    shares = leaks.clip(0) / (energy[:, None] + _TINY)
    controls = alike & np.isin(range(len(leaks)), list(direct))
    false = np.max(controls[:, :, None] * shares, axis=1)
    leaks -= np.minimum(false, shares) * energy[:, None]


def _unmiked(level: np.ndarray, compared: np.ndarray) -> np.ndarray:
    """The power of each stem at moments when it is faint, and its partials move just as another stem's do.

    That is one sound in both, such as a talker who has no mic. Two players in unison share their partials,
    but not every flutter of them. ``compared`` (stems, stems) is true of pairs that should share nothing.
    """

    def likeness(frames: slice) -> np.ndarray:
        compressed = np.sqrt(np.sqrt(level[frames.start : frames.stop + _APART]))
        change = compressed[_APART:] - compressed[:-_APART]
        change -= blur(change, _DETAIL)
        change /= np.sqrt(np.vecdot(change, change))[..., None] + np.float32(_TINY)
        witness = loudness[frames, None] > _ECHO * loudness[frames, :, None]
        return np.max(change @ change.mT * (compared & witness), axis=2)

    heard = level[_APART:].sum(axis=2, dtype=float)
    loudness = heard / (np.quantile(heard, 0.95, axis=0) + _TINY)
    alike = blur(np.concatenate(thread_map(likeness, spans(len(heard), _BATCH))).T, 2).T
    return _COVERED * np.sum(heard * (loudness < _NOT_PLAYING) * np.interp(alike, _ALIKE, (0, 1)), axis=0)


def _bursts(own: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """The power by which a stem rises whenever r does, from the powers of both (frames, stems, bands).

    It shows leftovers that have lost their phase.
    """
    k = _BURST_FRAMES
    own_around, rest_around = ((x[: -2 * k] + x[2 * k :]) / 2 for x in (own, rest))
    rise = rest[k:-k] - rest_around
    weights = (rise > rest_around) * rise
    weights /= (own[k:-k] + own_around + rest[k:-k] + _FAINT * own.mean(axis=0) + _TINY) ** 2
    slope = np.sum(weights * (own[k:-k] - own_around), axis=0) / (np.sum(weights * rise, axis=0) + _TINY)
    return np.minimum(slope.clip(0, 1) * rest.sum(axis=0), own.sum(axis=0)).sum(axis=1)


def _unsteady(shared: np.ndarray, own: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """The power of a multiple of r that is in y for a moment, from y·r, y·y and r·r (frames, stems).

    Too much and too little taken away cancel in a sum over the take. Chance cancels in the product of two
    readings a moment apart, and this does not.
    """
    shared, rest = (running_mean(x.T, 1) for x in (shared, rest))
    share = (shared / (rest + _TINY)).clip(-1, 1)
    error = share[:, _SPELL:] * share[:, :-_SPELL] * np.minimum(rest[:, _SPELL:], rest[:, :-_SPELL])
    heard = own.T[:, _SPELL // 2 :][:, : error.shape[1]]
    return _FASTER * np.minimum(error, heard).sum(axis=1).clip(0)


def _floor(own: np.ndarray) -> np.ndarray:
    """The power of steady sound, in stems that have rests to show it; ``own`` is (frames, stems)."""
    lowest, low, quiet, loud = np.quantile(own, _FLOOR_QUANTILES, axis=0)
    return len(own) * low * ((quiet < _FLAT * lowest) & (quiet < _RESTING * loud))


def _spectra(signals: Excerpt, overlap: int = _APART) -> np.ndarray:
    longest = max(stretch.shape[1] for stretch in signals.stretches())
    window = window_near(_WINDOW_SECONDS * signals.rate, limit=longest / _FEWEST_FRAMES)
    bins = max(_TOP_HZ * window // signals.rate, 8)
    return signals.spectra(Framing(window, window // overlap), bins=bins)[..., 2:]


def _scales(signals: Excerpt) -> np.ndarray:
    """(channels, 1): the gains that bring each peak to one, so that powers fit single precision."""
    return 1 / np.maximum(peaks(signals.audio), np.float32(_TINY))[:, None]


def _relative(terms: Sequence[np.ndarray], own: np.ndarray) -> list[Errors]:
    """From the powers (stems,) of all but the floor, and the stems' own powers (frames, stems)."""
    shares = np.array([*terms, _floor(own)]) / (own.sum(axis=0) + _TINY)
    return [Errors(*of_stem) for of_stem in shares.T.tolist()]


def measure_matrix_errors(stems: Excerpt) -> list[Errors]:
    """The errors of stems that are fixed sums of the channels of a noiseless instantaneous mixture.

    Nothing is masked there, and a leak has one real gain. Notes that two players share cannot pass for that.
    The result holds while every leak is under `SMALL_LEAK`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sources = rng.normal(size=(2, 80_000)) * rng.random((2, 40)).repeat(2000, axis=1) ** 4
    >>> stems = Excerpt(np.float32([[1, 0.1], [0, 1]] @ (sources / sources.std(axis=1)[:, None])), 16_000)
    >>> round(measure_matrix_errors(stems)[0].sdr_db, -1)
    20.0
    """
    spectra, scales = _spectra(stems, overlap=1), _scales(stems)
    quiet = _RESOLUTION * (np.square(scales[:, 0], dtype=float) * variances(stems.audio) + _TINY)[:, None]

    def sums(frames: slice) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's power, and the normal equations of each gain, which trust the stem's quiet cells."""
        y = spectra[frames] * scales
        level = power(y)
        weights = 1 / (blur(level, 2) + quiet.astype(np.float32))
        shared, possible = (y * weights).view(np.float32) @ y.view(np.float32).mT, weights @ level.mT
        return level.sum(axis=2, dtype=float), np.stack([shared, possible], axis=1)

    own, equations = map(np.concatenate, zip(*thread_map(sums, spans(len(spectra), _BATCH)), strict=True))
    leak, none = np.zeros((2, stems.channels))
    for frames in np.array_split(np.arange(len(own)), _PARTS):  # apart, in case a gain was turned
        (shared, possible), energy = equations[frames].sum(axis=0, dtype=float), own[frames].sum(axis=0)
        gains = shared / (possible + _TINY) * (1 - np.eye(stems.channels))
        leak += np.minimum(np.square(gains) @ energy, energy)
    return _relative([none, leak, none, none], own)


def measure_errors(
    mics: Excerpt, stems: Excerpt, sharing: Sequence[Sequence[int]] = (), direct: Collection[int] = ()
) -> list[Errors]:
    """The errors of each stem.

    Parameters
    ----------
    mics, stems : Excerpt
        Row for row, the mic that each stem was taken from, and that stem.
    sharing : sets of stems that are meant to hold the same sound
    direct : the stems that no microphone recorded, and so are known to hold no leak

    Examples
    --------
    >>> voice, noise = np.random.default_rng(0).normal(size=(2, 1, 80_000)).astype(np.float32)
    >>> mic, halved = Excerpt(voice + noise, 16_000), Excerpt(voice + noise / 2, 16_000)
    >>> [measure_errors(mic, stem)[0].sdr_db > 20 for stem in (halved, Excerpt(voice, 16_000))]
    [False, True]
    """
    removed, kept, scales = _spectra(mics), _spectra(stems), _scales(mics)
    level, starts = np.empty(kept.shape, np.float32), band_edges(kept.shape[2], 4, 0.25)[:-1]
    own, rest = np.empty((2, *kept.shape[:2], len(starts)))
    shared = np.empty(kept.shape[:2])

    def split(frames: slice) -> np.ndarray:
        """Turn the mics' spectra into those of r, and fill in the powers. Returns the mics' power."""
        y, r = kept[frames], removed[frames]
        y *= scales
        r *= scales
        heard = total_power(r)
        r -= y
        level[frames], shared[frames] = power(y), np.vecdot(y, r).real
        own[frames], rest[frames] = (np.add.reduceat(x, starts, axis=2) for x in (level[frames], power(r)))
        return heard

    heard = np.sum(thread_map(split, spans(len(kept), _BATCH)), axis=0)
    quiet = _QUIET / len(kept) * heard + np.float32(1e-12)

    compared = ~np.eye(stems.channels, dtype=bool)
    for group in sharing:
        compared[np.ix_(group, group)] = False
    leaks = _coherent_leaks(kept, level, quiet) * compared
    _discount_false_leaks(leaks, own.sum(axis=(0, 2)), ~compared, direct)
    # The other sources in r add chance to its correlation with y, but also show what is left of them in y.
    shown, hidden = zip(_masking(shared), _masking(_shared_beyond_other_stems(removed, kept)), strict=True)
    masking, leak = np.maximum(*shown) + np.minimum(*hidden), leaks.sum(axis=1).clip(0)
    leak += np.minimum(_bursts(own, rest), _MOST_BURSTS * (masking + leak))
    unmiked = np.maximum(_unmiked(level, compared) - leak - masking, 0)
    own, rest = own.sum(axis=2), rest.sum(axis=2)
    unsteady = np.maximum(_unsteady(shared, own, rest) - leak - masking, 0)
    return _relative([masking, leak, unsteady, unmiked], own)
