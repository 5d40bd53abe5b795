"""Cuts the excerpt into bands, fits the paths in each at its own low rate, and joins the results."""

from dataclasses import dataclass

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.convolution import Blocks
from separator.dsp.stft import window_near
from separator.dsp.threads import thread_map
from separator.methods.bleed.paths import PathFit

_WINDOW_SECONDS = 0.186  # bands are measured in the bins of this window, 5.4 Hz each
_FINE = 6  # blocks are this many windows long
_OVERLAP = 16  # bins that neighbouring bands share
_EMPTY = 1e-6  # a band with less than this share of every mic's power is not fitted
_NEGLIGIBLE = 3e-5  # nor is a band fitted further once no stem changes by this share of its mic's power
_FEWEST_ROUNDS = 3


@dataclass(frozen=True)
class _Plan:
    bins: int
    rounds: int
    shortening: int  # of the window and the paths: high notes die sooner, and their partials wander


_PLANS = (_Plan(256, 16, 1), _Plan(256, 12, 1), _Plan(512, 8, 2), _Plan(1024, 4, 2), _Plan(2048, 3, 4))


@dataclass(frozen=True)
class Paths:
    """How each source reaches each mic. Arrays are (mics, sources, bins), up to the top of the last band."""

    blocks: Blocks
    response: np.ndarray  # A - I, in the bins of the blocks
    gains: np.ndarray  # the power gain to expect, in the bins of `window`
    doubt: np.ndarray  # the part of it that the fit could not settle
    window: int
    rounds: list[int]  # spent on each band


def fit_paths(excerpt: Excerpt, leakage: np.ndarray) -> Paths:
    """Fit the paths that ``leakage`` (mics, sources), a first guess of their power gains, does not forbid."""
    mics, samples = excerpt.audio.shape
    window = window_near(_WINDOW_SECONDS * excerpt.rate)
    blocks = Blocks(_FINE * window // 2)
    pairs = -(-(samples + blocks.hop // 2) // (2 * blocks.hop))
    padded = np.pad(excerpt.audio, ((0, 0), (0, 2 * pairs * blocks.hop - samples)))
    spectrum, per_bin = np.fft.rfft(padded, norm="ortho"), _FINE * pairs
    total = np.vecdot(spectrum, spectrum).real

    bands, start = [], 0
    for plan in _PLANS:
        bins = min(plan.bins, window_near(max(window // 2 - start, 64)))
        part = spectrum[:, start * per_bin : (start + bins) * per_bin + 1]
        if start and (
            start + 4 * _OVERLAP > window // 2 or (np.vecdot(part, part).real < _EMPTY * total).all()
        ):
            break
        bands.append((start, bins, plan, part))
        start += bins - _OVERLAP

    def fit(band: tuple[int, int, _Plan, np.ndarray]) -> tuple[np.ndarray, np.ndarray, int]:
        _, bins, plan, part = band
        paths = PathFit(
            np.fft.irfft(part, 2 * bins * per_bin, norm="ortho"),
            2 * bins * excerpt.rate / window,
            leakage,
            blocks=Blocks(_FINE * bins),
            window=2 * bins // plan.shortening,
            taps=4 * bins // min(plan.shortening, 2),
        )
        while paths.rounds < plan.rounds:
            change = paths.improve()
            if paths.rounds >= _FEWEST_ROUNDS and (change < _NEGLIGIBLE * total / (bins * per_bin)).all():
                break
        powers = np.array([paths.gains(), paths.doubt()])[..., np.arange(bins + 1) // plan.shortening]
        return paths.response(), powers, paths.rounds

    fits = thread_map(fit, bands[::-1])[::-1]
    response = np.zeros((mics, mics, _FINE * (start + _OVERLAP) + 1), np.complex64)
    powers = np.zeros((2, mics, mics, start + _OVERLAP + 1), np.float32)
    for (start, bins, _, _), (band_response, band_powers, _) in zip(bands, fits, strict=True):
        at = np.arange(_FINE * bins + 1) / _FINE
        inside = np.minimum(at + (0 if start else bins), bins - at + (start + bins >= window // 2) * bins)
        fade = np.clip(2 * inside / _OVERLAP - 0.5, 0, 1).astype(np.float32)
        response[..., _FINE * start : _FINE * (start + bins) + 1] += band_response * fade
        powers[..., start : start + bins + 1] += band_powers * fade[::_FINE]
    gains, doubt = powers[..., : window // 2 + 1]
    return Paths(blocks, response[..., : blocks.hop + 1], gains, doubt, window, [fit[2] for fit in fits])
