"""Cross-spectra of two recorders in blocks, and how far one such spectrum lags another.

The peak of a cross-correlation holds the flight time of whoever is loudest, so it jumps by milliseconds when
another player takes over. But one player's cross-spectrum, with all of the room's echoes, stays the same from
block to block. Matching it against itself gives the change of the clocks alone, to microseconds.

Lags are in seconds: the time of a sound in the second recorder, less its time in the first.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separator.dsp.stft import Framing, hann, power
from separator.dsp.threads import spans
from separator.sync.phat import gcc_phat
from separator.sync.sketch import RATE, Sketch, seconds

FRAMING = Framing(2048, 1024)  # a quarter of a second holds the echoes that stay coherent
FRAME_SECONDS = FRAMING.window / RATE
SURE = 8.0  # standard deviations of a match; the best of all lags reaches about 4.5 by chance

_BINS = slice(16, 896)  # 60 Hz to 3.5 kHz
OMEGA = 2 * np.pi * np.arange(_BINS.start, _BINS.stop) / FRAME_SECONDS
_TINY = np.float32(1e-30)
_BALANCE_BLOCKS = 6
_BATCH = 64  # frames
_WIDE_HZ = 1500  # below this, a drift of 300 ppm leaves a peak over two seconds


def phase_ramp(lags: np.ndarray | float) -> np.ndarray:
    """(..., bins): the factors that remove these ``lags`` (...) from a cross-spectrum."""
    cycles = (np.asarray(lags) % FRAME_SECONDS)[..., None] * (OMEGA / (2 * np.pi))
    phase = (cycles - cycles.round()).astype(np.float32) * np.float32(2 * np.pi)
    return np.cos(phase) + np.complex64(1j) * np.sin(phase)


def _spectra(sketch: Sketch, starts: np.ndarray) -> tuple[np.ndarray, float]:
    """(blocks, frames, bins) for frames that begin at ``starts``, and the peak by which they were divided."""
    within = starts - starts.min(axis=1, keepdims=True)
    length = int(within.max()) + FRAMING.window
    audio = np.array([sketch.read(start, length) for start in starts.min(axis=1).tolist()])
    audio /= (peak := np.abs(audio).max() + _TINY)
    drawn = sliding_window_view(audio, FRAMING.window, axis=1)[np.arange(len(audio))[:, None], within]
    spectra = FRAMING.analyse(drawn.reshape(-1, FRAMING.window))[0, :, _BINS]
    return spectra.reshape(*starts.shape, -1), float(peak)


@dataclass(frozen=True)
class Pair:
    """Two recorders that may have heard one event."""

    first: Sketch
    second: Sketch

    def overlap(self, lag: float) -> tuple[float, float]:
        """From when to when both ran, on the first one's clock."""
        return max(0.0, -lag), min(seconds(self.first), seconds(self.second) - lag)

    def _balance(self, times: np.ndarray, lags: np.ndarray) -> float:
        """The power of the first over that of the second, around some of these times."""
        some = np.unique(np.linspace(0, len(times) - 1, _BALANCE_BLOCKS).astype(int))
        first, second = (
            sum(sketch.read(round(time * RATE) - RATE // 2, RATE).var(dtype=float) for time in at[some])
            for sketch, at in ((self.first, times), (self.second, times + lags))
        )
        return first / second if first and second else 1.0

    def _phases(self, times: np.ndarray, lags: np.ndarray, balance: float) -> np.ndarray:
        """`blocks` for the frames that are centred on ``times`` (blocks, frames)."""
        places = [(at * RATE).round().astype(int) - FRAMING.window // 2 for at in (times, times + lags)]
        (first, first_peak), (second, second_peak) = map(
            _spectra, (self.first, self.second), places, strict=True
        )
        own, other = power(first), power(second)
        phases = second * first.conj() * phase_ramp(lags - (places[1] - places[0]) / RATE)
        size = 1 / np.sqrt(own * other + _TINY)
        other *= np.float32(np.clip(balance * (second_peak / first_peak) ** 2, 1e-12, 1e12))
        share = own / (own + other + _TINY)
        return np.stack([(phases * (size * np.square(x))).sum(axis=1) for x in (share, 1 - share)], axis=1)

    def blocks(
        self, times: np.ndarray, lags: np.ndarray, length: float, drifts: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """(blocks, sides, bins): the phases by which the second lags the first beyond ``lags``.

        They are summed over ``length`` seconds around each time, in which the lag grows by ``drifts``.
        Each has two *sides*. The first holds the cells in which the first recorder is the louder, and so the
        players who are nearer to it. The second holds the rest.
        """
        count = max(round(length * RATE / FRAMING.hop), 1)
        around, balance = (
            (np.arange(count) - (count - 1) / 2) * FRAMING.hop / RATE,
            self._balance(times, lags),
        )
        times, lags = times[:, None] + around, lags[:, None] + np.multiply.outer(drifts, around)
        spectra = np.empty((len(times), 2, len(OMEGA)), np.complex64)
        for span in spans(len(times), _BATCH // count):
            spectra[span] = self._phases(times[span], lags[span], balance)
        return spectra

    def correlation(self, time: float, lag: float, length: float, reach: float) -> tuple[np.ndarray, ...]:
        """The lags within ``reach`` of ``lag``, and the `gcc_phat` at each, around ``time``."""
        count, margin = round(length * RATE), round(reach * RATE)
        size, start = 1 << (count + 2 * margin).bit_length(), round(time * RATE) - count // 2
        first = self.first.read(start, count) * np.sqrt(hann(count))
        second = self.second.read(start + round(lag * RATE) - margin, count + 2 * margin)
        both = np.array([np.pad(x / (np.abs(x).max() + _TINY), (0, size - len(x))) for x in (first, second)])
        own, other = np.fft.rfft(both, norm="ortho")[:, : size * _WIDE_HZ // RATE]
        envelope = gcc_phat(other * own.conj(), size // 4)
        return lag + np.arange(-margin, margin, 4) / RATE, envelope[: -(-margin // 2)]


def z_scores(envelope: np.ndarray) -> np.ndarray:
    """The envelope of a correlation (..., lags), in standard deviations of what chance gives it."""
    rayleigh_median = np.sqrt(2 * np.log(2))
    return envelope * (rayleigh_median / (np.median(envelope, axis=-1, keepdims=True) + _TINY))


def lag_grid(points: int) -> np.ndarray:
    """The lags of `analytic_correlation`."""
    return np.fft.fftfreq(points) * FRAME_SECONDS


def analytic_correlation(spectra: np.ndarray, points: int = 1024) -> np.ndarray:
    """(..., points): the analytic correlation of which ``spectra`` (..., bins) are the bins."""
    padded = np.zeros((*spectra.shape[:-1], points), np.complex64)
    padded[..., _BINS] = spectra
    return np.fft.ifft(padded, norm="ortho")


def relative_spectrum(later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """(..., bins): a spectrum whose lag is the change of lag from one (..., sides, bins) to the other."""
    return (later * earlier.conj()).sum(axis=-2)


def nearest_peak(spectra: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The lag within ``reach`` at which each of (n, bins) peaks, and the peak in standard deviations."""
    step = 1 / (4 * RATE)
    grid = np.arange(-round(reach / step) - 1, round(reach / step) + 2) * step
    values = (spectra @ phase_ramp(grid).T).real
    best = 1 + values[:, 1:-1].argmax(axis=1)
    before, peak, after = (values[np.arange(len(values)), best + side] for side in (-1, 0, 1))
    between = (after - before) / (2 * np.maximum(2 * peak - before - after, _TINY))
    return grid[best] + step * between.clip(-1, 1), peak / np.sqrt(power(spectra).sum(axis=1) / 2 + _TINY)
