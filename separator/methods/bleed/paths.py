"""The paths by which each player reaches the other mics, fitted in one band.

The model is x_m = s_m + sum over j of a_mj * s_j, with filters a_mj as long as a room's reverberation. The
stems s = A^-1 x should be sparse and independent in time and frequency, so each is weighed by the inverse of
its local power, and the filters move until no weighted stem correlates with another at any lag. Taps have a
Gaussian prior that decays with lag; its size for each path follows the evidence (MacKay, 1992), so a path
that does not exist shrinks to nothing.
"""

from collections.abc import Sequence

import numpy as np

from separator.dsp.bands import blur, pooled
from separator.dsp.convolution import Blocks, SineFraming
from separator.dsp.kernel import kernel
from separator.dsp.pairs import inner_products, invert, mixed, products
from separator.dsp.stft import power

_DECAY_SECONDS = 0.05  # of a path's power, to 1/e
_RINGING = 0.3  # the share of a frame's power that its bleed carries into the next
_FLOOR = 1e-5  # of a mic's mean power in the band
_FIRST_MISFIT, _LAST_MISFIT, _COOLING = 1.5, 0.1, 0.6  # the part of the bleed taken to remain, by round
_BLIND_ROUNDS = 2  # before the prior starts to follow the evidence
# The part of each best step that is taken. Two mics that share notes both remove the same correlation,
# and whole steps would overshoot it back and forth for ever.
_RELAXATION = 0.9
_LOOSEST = 100  # times its first guess, the most that a path's prior may grow
_POOL = 64  # bins on either side that share a path's prior


@kernel
def _ring_on(level: np.ndarray, share: np.float32) -> None:
    """Add to each frame of (frames, mics, bins), in place, a share of the frame before."""
    frames, mics, bins = level.shape
    for t in range(1, frames):
        for m in range(mics):
            for f in range(bins):
                level[t, m, f] += share * level[t - 1, m, f]


@kernel
def _blend(change: np.ndarray, old: np.ndarray, effect: np.ndarray, new: np.ndarray) -> None:
    """``change * old + effect * new`` in place of ``change``, for real gains (mics, bins)."""
    frames, mics, bins = change.shape
    for t in range(frames):
        for m in range(mics):
            c, a, e, b = change[t, m], old[m], effect[t, m], new[m]
            for f in range(bins):
                c[f] = complex(a[f] * c[f].real + b[f] * e[f].real, a[f] * c[f].imag + b[f] * e[f].imag)


def _best_mix(sums: np.ndarray) -> np.ndarray:
    """How much of u and of v comes closest to the target, for each mic and smoothly over frequency."""
    tu, tv, uu, uv, vv = blur(sums.astype(float), 2)
    uu, vv = 1.01 * uu, np.where(vv > 0, 1.01 * vv, 1)
    determinant = uu * vv - uv**2
    amounts = np.array([tu * vv - tv * uv, tv * uu - tu * uv])
    return blur(amounts / np.where(determinant > 0, determinant, np.inf)).astype(np.float32)


def unmixing(paths: np.ndarray) -> np.ndarray:
    """W, the inverse of the identity plus ``paths`` (mics, sources, bins), in their place."""
    paths[range(len(paths)), range(len(paths))] = 1
    invert(paths)
    return paths


class PathFit:
    """Conjugate-gradient descent on the paths of one band.

    Filters are held as taps, and also as *segments*: their short-time spectra (lags, mics, sources, bins), in
    which both the prior and the curvature of the cost are nearly diagonal.

    Parameters
    ----------
    x : (mics, samples), a whole number of the blocks' hops
    leakage : (mics, sources), a first guess of each path's power gain; 0 forbids the path
    heard : (cells, mics), false where a mic is gated; a whole number of cells to each hop of the window
    taps, early : the filters' length, and how much of it comes before time zero
    """

    def __init__(
        self,
        x: np.ndarray,
        rate: float,
        leakage: np.ndarray,
        heard: np.ndarray,
        *,
        blocks: Blocks,
        window: int,
        taps: int,
        early: int,
    ) -> None:
        self._blocks, self._framing = blocks, SineFraming(window, window // 2)
        self._heard = blocks.split(x)
        self._tracks = self._framing.forward(x)  # the stems of the first round, which has no paths
        level = power(self._tracks)
        self._floor = _FLOOR * level.mean(axis=(0, 2))[:, None] + np.float32(1e-12)
        hops = np.pad(heard.reshape(len(level) - 1, -1, len(x)).all(axis=1), ((1, 1), (0, 0)), mode="edge")
        self._audible = (hops[1:] & hops[:-1]).astype(np.float32)[..., None]

        lags = np.arange(taps // self._framing.hop + 1, dtype=np.float32)
        decay = np.exp(-lags * self._framing.hop / rate / _DECAY_SECONDS, dtype=np.float32)
        self._decay = (decay / (decay.sum() - 0.5) / self._framing.hop)[:, None, None, None]
        self._early = early
        self._onset = np.exp(np.minimum(2 * np.arange(taps) / self._early - 2, 0), dtype=np.float32)
        self._allowed = (leakage > 0).astype(np.float32)[..., None]
        self._guess = np.where(leakage > 0, leakage / 2, 1).astype(np.float32)[..., None]
        self._prior = np.repeat(self._guess, self._framing.bins, axis=2)

        self._taps = np.zeros((*leakage.shape, taps), np.float32)
        self._segments = np.zeros((len(lags), *self._prior.shape), np.complex64)
        self._settled = np.zeros(self._segments.shape, np.float32)  # by the data, rather than by the prior
        self._step, self._change = np.zeros_like(self._segments), np.zeros(level.shape, np.complex64)
        self.rounds = 0

    def response(self) -> np.ndarray:
        """A - I: (mics, sources, the blocks' bins)."""
        return self._blocks.response(self._taps, self._early)

    def gains(self) -> np.ndarray:
        """The power gain to expect of each path, (mics, sources, bins)."""
        return self._prior * self._allowed

    def statistics(self) -> np.ndarray:
        """For each path: its taps' chi-square, their degrees of freedom, and its gain over the guess."""
        curvature = self._settled / (1 + 1e-6 - self._settled) / (self._prior * self._decay)
        return np.array(
            [
                (power(self._segments) * curvature).sum(axis=(0, 3)),
                np.square(self._settled).sum(axis=(0, 3)),
                np.vecdot(self._taps, self._taps) / (2 * self._guess[..., 0]),
            ]
        )

    def _to_segments(self, taps: np.ndarray) -> np.ndarray:
        return self._framing.forward(taps.reshape(-1, taps.shape[2])).reshape(self._segments.shape)

    def _to_taps(self, segments: np.ndarray) -> np.ndarray:
        return self._framing.backward(_by_pair(segments)).reshape(self._taps.shape)

    def _spectra(self, blocks: np.ndarray) -> np.ndarray:
        return self._framing.forward(self._blocks.join(blocks))

    def _weights(self, level: np.ndarray) -> np.ndarray:
        """The inverse of each stem's variance: its own power, and the bleed that the paths may be missing."""
        ringing = level * np.float32(1 - _RINGING)
        _ring_on(ringing, np.float32(_RINGING))
        variance = mixed(self.gains() * max(_LAST_MISFIT, _FIRST_MISFIT * _COOLING**self.rounds), ringing)
        variance += level
        variance += self._floor
        return np.divide(self._audible, variance, out=variance)

    def run(self, fewest: int, most: int, negligible: np.ndarray) -> None:
        """Descend until no stem changes by more than its ``negligible`` power in a round."""
        while self.rounds < most:
            if (self._improve() <= negligible).all() and self.rounds >= fewest:
                break
        del self._heard, self._change, self._step  # fits are kept until all bands are done

    def _improve(self) -> np.ndarray:
        """One round. Returns the power by which each stem changed."""
        blocks, framing = self._blocks, self._framing
        if self.rounds:
            stem_blocks = mixed(unmixing(self.response()), self._heard)
            stems = self._spectra(stem_blocks)
        else:
            stem_blocks, stems = self._heard, self._tracks
            del self._tracks
        level = power(stems)
        weights = self._weights(level)

        correlation = products(blocks.embed(framing.backward(stems * weights)), stem_blocks)
        gradient = blocks.taps(correlation, self._early, len(self._onset)) * (2 * blocks.hop * self._onset)
        del correlation
        lagged = [products(weights[lag:], level) for lag in range(len(self._segments))]
        curvature, precision = blur(np.array(lagged)) * framing.hop, 1 / (self._prior * self._decay)
        del level, lagged
        scale = self._allowed / (curvature + precision)
        self._settled = curvature * scale
        taps = self._to_taps((self._to_segments(gradient) - self._segments * precision) * scale) * self._onset

        # The best mix of this direction and the last step, from their effects on the stems and on the prior.
        direction = self._to_segments(taps)
        effect = self._spectra(mixed(blocks.response(taps, self._early), stem_blocks))
        on_prior = inner_products(*map(_by_pair, (precision, -self._segments, direction, self._step)))
        on_stems = inner_products(weights, stems, effect, self._change)
        new, old = _RELAXATION * _best_mix(on_stems + on_prior.reshape(5, *self._prior.shape).sum(axis=2))
        self._step = new[:, None] * direction + old[:, None] * self._step
        _blend(self._change, old, effect, new)
        self._taps += self._to_taps(self._step)
        self._segments = self._to_segments(self._taps)

        self.rounds += 1
        if self.rounds > _BLIND_ROUNDS:
            self._follow_evidence()
        return np.vecdot(self._change, self._change).real.mean(axis=0) / framing.bins

    def _follow_evidence(self) -> None:
        """Size each path's prior to its settled taps: locally where there are many, else over the band."""
        found = (power(self._segments) / self._decay * self._settled).sum(axis=0)
        count = np.square(self._settled).sum(axis=0)
        overall = (found.sum(axis=2, keepdims=True) + 1e-3 * self._guess) / (
            count.sum(axis=2, keepdims=True) + 1e-3
        )
        local = (pooled(found, _POOL) + 10 * overall) / (pooled(count, _POOL) + 10)
        self._prior = np.clip(local, 1e-8 * self._guess, _LOOSEST * self._guess).astype(np.float32)


def path_evidence(fits: Sequence[PathFit]) -> np.ndarray:
    """That each path exists in these bands: its taps' power over their noise, times that over the guess.

    Parts in time and in tune pass the first test by chance, but explain little of the other's level.
    """
    chi_square, freedom, gain = np.sum([fit.statistics() for fit in fits], axis=0)
    return chi_square / (freedom + 1) * gain / len(fits)


def _by_pair(segments: np.ndarray) -> np.ndarray:
    return segments.reshape(len(segments), -1, segments.shape[3])
