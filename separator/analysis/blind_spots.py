"""Sound that an excerpt missed, where the fit would otherwise throw it away.

A blind spot is a channel, or a weighted sum of channels, in which the excerpt has only faint and steady
noise. The fit takes it for a dead input, a copy, a mixdown or a spare direction, and gives it no stem. Probes
can miss a sound of a few seconds there, so a take with blind spots is read once in full.
"""

import numpy as np

from separator.analysis.steadiness import FAINT, LONGEST_POP, is_steady
from separator.audio.recording import BLOCK_VALUES, Recording
from separator.dsp.bands import running_sum
from separator.dsp.threads import spans, thread_map
from separator.stats import Covariance, correlation, covariance, pca
from separator.stats.moments import reciprocal

_FRAME_SECONDS, _SHORTEST_FRAME = 0.025, 64  # a word or a note fills several; samples, at low rates
_SAMPLED_FRAMES = 200  # of the excerpt: enough for the quantile below
_LOUD_FRAMES = 0.98  # the quantile of a blind spot's frames in the excerpt ...
_RISE = 3.0  # ... and the factor over it from which a frame of the take holds a sound
_ROUNDING = 1e-9  # of the channels' power: what single precision leaves in an exact sum


def _powers(frames: np.ndarray) -> np.ndarray:
    """(..., samples) to (2, ...): the variance, and the power of the slope, in which hum hides nothing."""
    centred, slope = frames - frames.mean(axis=-1, keepdims=True), np.diff(frames)
    return np.array([np.vecdot(x, x) for x in (centred, slope)]) / frames.shape[-1]


def _blind_spots(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights (spots, channels), and the `_powers` (2, spots, 1) above which each holds a sound."""
    summary = covariance(frames.reshape(len(frames), -1))
    relative = summary.deviation * reciprocal(summary.deviation.max())
    faint = relative**2 <= FAINT
    components = pca(Covariance(correlation(summary) * np.outer(~faint, ~faint) + np.diag(faint), 2))
    sums = components.axes[components.variances < FAINT] * reciprocal(summary.deviation)
    alone = np.eye(len(frames))[faint] / (summary.deviation.max() or 1)
    weights = np.vstack([alone, sums]).astype(np.float32)
    powers = _powers(np.tensordot(weights, frames, 1)) + _ROUNDING
    steady = is_steady(powers[1, :, :, None])
    return weights[steady], _RISE * np.quantile(powers[:, steady], _LOUD_FRAMES, axis=2, keepdims=True)


def missed_passages(recording: Recording, audio: np.ndarray, longest: int) -> list[slice]:
    """For each blind spot of the excerpt ``audio``, the passage of the take in which it sounds most, if any.

    No passage has more than ``longest`` samples, nor all of them together more than the excerpt.
    """
    channels, samples = audio.shape
    frame = max(round(_FRAME_SECONDS * recording.rate), _SHORTEST_FRAME)
    frames = audio[:, : samples // frame * frame].reshape(channels, -1, frame)
    weights, limits = _blind_spots(frames[:, :: frames.shape[1] // _SAMPLED_FRAMES or 1])
    if not len(weights):
        return []
    watched = weights.any(axis=0)

    def sounding(span: slice) -> np.ndarray:
        signals = weights[:, watched] @ recording.read(span.start * frame, span.stop * frame)[watched]
        return np.logical_or(*(_powers(signals.reshape(len(weights), -1, frame)) > limits))

    heard = np.hstack(
        thread_map(sounding, spans(recording.samples // frame, BLOCK_VALUES // channels // frame))
    )
    heard = heard[heard.sum(axis=1) > LONGEST_POP]
    width = min(longest, samples // max(len(heard), 1)) // frame
    passages = []
    for spot in heard:
        counts = running_sum(spot, width)
        if counts.max() > LONGEST_POP:
            best = np.flatnonzero(counts == counts.max())
            start = int(best[len(best) // 2])
            passages.append(slice(start * frame, (start + width) * frame))
            heard[:, start : start + width] = False  # the other spots need not show it again
    return passages
