"""The room method from end to end: components in each bin, their count, long filters, and each stem's mic."""

from dataclasses import dataclass

import numpy as np

from separator.audio.excerpt import Excerpt, once_per_excerpt
from separator.dsp.levels import deviations
from separator.dsp.stft import Framing, hann, power, window_near
from separator.errors import InputError, UsageError
from separator.methods.room.cancellation import fit_cancelling_filters
from separator.methods.room.counting import ranked_sources
from separator.methods.room.filters import convolved, decimated, faded, project_back, response, taps_of
from separator.methods.room.ica import frequency_domain_ica, reclaim_stray_bins
from separator.model.room import Convolve
from separator.model.stages import Matrix
from separator.steps.step import Context, Solution

_MOST_MICS = 12  # that are unmixed; the work grows with their square
# The windows that the excerpt must hold for each mic, from 4 mics to 8. With fewer a bin's statistics stray,
# and with more a hall's echo is cut.
_MICS, _WINDOWS_PER_MIC = (4, 8), (5, 7)
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.06, 1.5  # of the window; the longest outlasts a hall's echo
_FILTER_SECONDS = 2.1  # the inverse of a room rings for longer than the room does
_FEWEST_TAPS = 64
_SPARSE_SECONDS = 0.19  # the short window, about a syllable or a note
_EDGE_SECONDS = 0.2  # next to a cut, the filters lack the sound from beyond it
_DEAD_AIR, _MARGIN = 1e-3, 2  # of every mic's power; and how many such edges of it are kept around the sound
_LOW_RATE = 11_000  # the count and the cancelling filters work at between this rate and twice it
_TOP_HZ = 20_000  # nothing above it is unmixed
_EVALUATIONS = 8  # of the cancelling filters' cost; thirty would gain 0.2 dB


def _lengths(excerpt: Excerpt, mics: int, limit: float) -> tuple[int, int]:
    """The longest window that the excerpt supports, and the taps of the stems' filters."""
    rate = excerpt.rate
    if limit < 2 * _FEWEST_TAPS:
        raise UsageError(
            f"the room method needs a max latency of at least {2000 * _FEWEST_TAPS / rate:.1f} ms"
        )
    windows = mics * np.interp(mics, _MICS, _WINDOWS_PER_MIC)
    seconds = np.clip(excerpt.seconds / windows, _SHORTEST_SECONDS, _LONGEST_SECONDS)
    taps = window_near(min(_FILTER_SECONDS, 6 * seconds) * rate, limit=limit / 2 - 1)
    return window_near(seconds * rate, limit=taps), taps


def _without_dead_air(excerpt: Excerpt) -> Excerpt:
    """Less the silence before and after the sound of each stretch.

    ICA weighs each frame by the inverse of its power, so seconds of hiss would pull the filters towards it.
    """
    frame = round(_EDGE_SECONDS * excerpt.rate)
    floors, kept, starts = _DEAD_AIR * excerpt.audio.var(axis=1, keepdims=True), [], []
    for start, stretch in zip(excerpt.starts, excerpt.stretches(), strict=True):
        frames = stretch[:, : stretch.shape[1] // frame * frame].reshape(len(stretch), -1, frame)
        if len(sounding := np.flatnonzero((frames.var(axis=2) > floors).any(axis=0))):
            first, last = max(sounding[0] - _MARGIN, 0), sounding[-1] + 1 + _MARGIN
            kept.append(stretch[:, first * frame : last * frame])
            starts.append(start + int(first) * frame)
    if sum(stretch.shape[1] for stretch in kept) in (0, excerpt.audio.shape[1]):
        return excerpt
    return Excerpt(kept[0], excerpt.rate, starts=(starts[0],)).followed_by(kept[1:], starts[1:])


def _spaced(excerpt: Excerpt, gap: int) -> tuple[np.ndarray, np.ndarray]:
    """The stretches, centred, with silence around each; and which samples are well away from a cut."""
    stretches = excerpt.stretches()
    x = np.zeros((excerpt.channels, excerpt.audio.shape[1] + gap * (len(stretches) + 1)), np.float32)
    trusted, start = np.zeros(x.shape[1], bool), gap
    mean = excerpt.audio.mean(axis=1, keepdims=True)
    for stretch in stretches:
        length = stretch.shape[1]
        edge = min(round(_EDGE_SECONDS * excerpt.rate), length // 8)
        np.subtract(stretch, mean, out=x[:, start : start + length])
        trusted[start + edge : start + length - edge] = True
        start += length + gap
    return x, trusted


def _unmixing(x: Excerpt, trusted: np.ndarray, window: int, taps: int, sources: int | None) -> np.ndarray:
    """(sources, mics, taps + 1 bins): filters that each pass one source, in whatever colour."""
    framing = Framing(window, window // 4)
    spectra = x.spectra(framing, bins=_TOP_HZ * window // x.rate)
    components = frequency_domain_ica(spectra, x.rate / window)
    del spectra

    factor = 2 ** int(np.log2(max(min(x.rate / _LOW_RATE, window / _FEWEST_TAPS), 1)))
    low, lowered = window // factor, decimated(x.audio, factor)

    def outputs() -> tuple[np.ndarray, np.ndarray]:
        """The components' filters, and what they give at the low rate."""
        gains = components.projected_back(framing.bins)
        return gains, convolved(taps_of(gains[..., : low // 2 + 1], low) * hann(low), lowered)

    gains, rough = outputs()
    short = window_near(_SPARSE_SECONDS * x.rate / factor, limit=low)
    order, sources = ranked_sources(power(Framing(short, short // 2).analyse(rough)), sources)
    if sources < x.channels:
        components = reclaim_stray_bins(components, order[:sources], x.rate / window)
        gains, rough = outputs()
    cancel = fit_cancelling_filters(
        rough[order],
        trusted[::factor],
        outputs=sources,
        taps=min(2 * window, taps) // factor,
        window=short,
        evaluations=_EVALUATIONS,
    )
    first = response(taps_of(gains[order], window) * hann(window), 2 * taps)
    unmixing, refined = first[:sources].copy(), taps // factor + 1
    unmixing[..., :refined] += np.einsum(
        "nkf,kmf->nmf", response(cancel, 2 * taps // factor), first[..., :refined]
    )
    return unmixing


@dataclass(frozen=True, eq=False)
class _Sources:
    """The sources of an excerpt, before each is given the mic that its stem is taken from."""

    window: int
    scale: np.ndarray  # (mics,): the levels that were divided out
    unmixing: np.ndarray  # (sources, mics, bins)
    mixing: np.ndarray  # (mics, sources, bins)
    shares: np.ndarray  # (sources, mics): each source's part of each mic's power


def _sources_of(excerpt: Excerpt, latency: float, sources: int | None) -> _Sources:
    excerpt, channels = _without_dead_air(excerpt), excerpt.channels
    used = np.linspace(0, channels - 1, min(channels, _MOST_MICS)).round().astype(int)
    window, taps = _lengths(excerpt, len(used), latency)
    x, trusted = _spaced(excerpt, window // 2)
    scale = deviations(x)
    x /= scale[:, None]

    found = _unmixing(Excerpt(x, excerpt.rate).select(used.tolist()), trusted, window, taps, sources)
    unmixing = np.zeros((len(found), channels, taps + 1), np.complex64)
    unmixing[:, used] = found
    mixing, heard = project_back(unmixing, x)
    return _Sources(window, scale, unmixing, mixing, heard / (heard.sum(axis=0) + np.finfo(float).tiny))


@once_per_excerpt
def _fits_of(_: Excerpt) -> dict[tuple[float, int | None], _Sources]:
    """An excerpt's fits by latency and count, so that asking again with other own mics costs no new fit."""
    return {}


def _counted_sources(excerpt: Excerpt, latency: float, sources: int | None) -> _Sources:
    """A window that the latency cuts short separates too little to count by, so there the longest counts."""
    found, mics = _sources_of(excerpt, latency, sources), min(excerpt.channels, _MOST_MICS)
    if (
        sources
        or len(found.shares) == mics
        or _lengths(excerpt, mics, latency) == _lengths(excerpt, mics, np.inf)
    ):
        return found
    count = len(_sources_of(excerpt, np.inf, None).shares)
    return _sources_of(excerpt, latency, count) if count > len(found.shares) else found


def alone(channels: int, mic: int) -> Solution:
    """For a single source there is nothing to take out, and its best ``mic`` holds it already."""
    chosen = Matrix(np.eye(channels, dtype=np.float32)[[mic]])
    return Solution(stages=(chosen,), mics=(mic,), shares=np.ones((1, channels)))


def fit(context: Context) -> Solution:
    """One stem for each source that the mics share."""
    excerpt, options = context.excerpt, context.options
    rate, channels = excerpt.rate, excerpt.channels
    if (options.sources or 0) > _MOST_MICS:
        raise InputError(f"the room method separates at most {_MOST_MICS} sources; for close mics use bleed")
    if (key := (context.latency, options.sources)) not in (fits := _fits_of(excerpt)):
        fits[key] = _counted_sources(excerpt, *key)
    found = fits[key]
    shares, scale, taps = found.shares, found.scale, found.unmixing.shape[2] - 1
    mics = np.array(context.own_mics) if context.own_mics else shares.argmax(axis=1)
    if len(mics) == 1 and not options.sources:
        return alone(channels, int(mics[0]))
    filters = faded(taps_of(found.mixing[mics, range(len(mics)), None] * found.unmixing, taps))
    filters *= (scale[mics, None] / scale)[..., None]
    return Solution(
        stages=(Convolve(2 * taps, taps, filters, mics[:0]),),
        mics=tuple(mics.tolist()),
        shares=shares,
        details={"window_seconds": round(found.window / rate, 3), "filter_seconds": round(taps / rate, 3)},
    )
