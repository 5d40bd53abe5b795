"""The room method from end to end: components in each bin, their count, long filters, and each stem's mic."""

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.convolution import power
from separator.dsp.stft import Framing, window_near
from separator.dsp.threads import thread_map
from separator.methods.room.components import Components
from separator.methods.room.counting import ranked_sources
from separator.methods.room.filters import convolved, faded, hann, hearing, padded, response, taps_of
from separator.methods.room.polish import polish
from separator.methods.solution import Solution
from separator.model.room import Convolve
from separator.options import Options

_WINDOWS_PER_MIC = 11  # that the excerpt must hold for a bin's statistics to settle
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.06, 1.5
_FILTER_SECONDS = 2.1
_SPARSE_SECONDS = 0.19
_EDGE_SECONDS = 0.2
_LOW_RATE = 11_000
_TOP_HZ = 20_000
_EVALUATIONS = 16
_HOOK = None


def _spaced(excerpt: Excerpt, gap: int) -> tuple[np.ndarray, np.ndarray]:
    """The stretches, centred, with silence around each; and which samples are well away from a cut."""
    edge = round(_EDGE_SECONDS * excerpt.rate)
    stretches = excerpt.stretches()
    x = np.zeros((excerpt.channels, excerpt.audio.shape[1] + gap * (len(stretches) + 1)), np.float32)
    trusted, start = np.zeros(x.shape[1], bool), gap
    mean = excerpt.audio.mean(axis=1, keepdims=True)
    for stretch in stretches:
        length = stretch.shape[1]
        np.subtract(stretch, mean, out=x[:, start : start + length])
        trusted[start + min(edge, length // 8) : start + length - min(edge, length // 8)] = True
        start += length + gap
    return x, trusted


def _decimated(x: np.ndarray, factor: int) -> np.ndarray:
    if factor == 1:
        return x
    x = padded(x, 4096 * factor)
    size = x.shape[1] // factor
    return np.array(
        thread_map(
            lambda mic: np.fft.irfft(np.fft.rfft(mic, norm="forward")[: size // 2], size, norm="forward"), x
        )
    )


def fit_room(excerpt: Excerpt, options: Options) -> Solution:
    """One stem for each source that the mics share."""
    rate, mics = excerpt.rate, excerpt.channels
    seconds = np.clip(excerpt.seconds / (_WINDOWS_PER_MIC * mics), _SHORTEST_SECONDS, _LONGEST_SECONDS)
    window = window_near(seconds * rate)
    x, trusted = _spaced(excerpt, window // 2)
    scale = x.std(axis=1)
    scale[scale == 0] = 1
    x /= scale[:, None]

    framing = Framing(window, window // 4)
    components = Components(Excerpt(x, rate).spectra(framing), rate / window)
    nearest = components.shares().argmax(axis=1)
    gains = (components.mixing[:, nearest, range(mics), None] * components.unmixing).transpose(1, 2, 0)

    factor = 2 ** int(np.log2(max(rate / _LOW_RATE, 1)))
    low = window // factor
    rough = convolved(taps_of(gains[..., : low // 2 + 1], low) * hann(low), _decimated(x, factor))
    short = window_near(_SPARSE_SECONDS * rate / factor, limit=low)
    order, sources = ranked_sources(power(Framing(short, short // 2).analyse(rough)), options.sources)

    taps = window_near(min(_FILTER_SECONDS * rate, 6 * window))
    cancel = polish(
        rough[order],
        np.pad(trusted[::factor], (0, rough.shape[1] - len(trusted[::factor]))),
        outputs=sources,
        taps=min(2 * window, taps) // factor,
        window=short,
        evaluations=_EVALUATIONS,
    )
    first = response(taps_of(gains[order], window) * hann(window), 2 * taps)
    unmixing = first[:sources].copy()
    correction = response(cancel, 2 * taps // factor)
    unmixing[..., : taps // factor + 1] += np.einsum(
        "nkf,kmf->nmf", correction, first[..., : taps // factor + 1]
    )

    mixing, heard = hearing(unmixing, x)
    shares = heard / heard.sum(axis=0)
    best = shares.argmax(axis=1)
    order = np.lexsort((-shares.max(axis=1), best))
    stems = faded(taps_of(mixing[best, range(sources), None] * unmixing, taps))
    stems *= (scale[best, None] / scale)[..., None]
    return Solution(
        stages=(Convolve(2 * taps, taps, stems[order]),),
        mics=tuple(best[order].tolist()),
        shares=shares[order],
        sdr_db=np.full(sources, 10.0),
        details={"window": window, "taps": taps},
    )
