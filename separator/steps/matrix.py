"""Instantaneous mixtures, x = A s + noise: count the sources, run FastICA, refine it, suppress the noise."""

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.methods.matrix.denoise import is_clean, linear_stage, wiener_stage
from separator.methods.matrix.sketch import Sketch
from separator.methods.matrix.unmixing import Mixture, plain_mixture, refined_mixture
from separator.model.stages import Matrix, Stage
from separator.options import Options
from separator.stats.moments import reciprocal
from separator.steps.repairs import Mended, repair_stages
from separator.steps.step import Context, Solution

_LOUD_CLICKS = 0.01  # of a channel's power
_MIXED = 0.05  # with less crosstalk, a drum looks like a click
_CLICKS = "Some channels click. The clicks did not disturb the fit, but they are still in the stems."
_LEAST_ERROR = 1e-8


def _fitted(excerpt: Excerpt, options: Options, *, most: int) -> tuple[Sketch, Mixture]:
    sketch = Sketch.of(excerpt)
    sources = options.sources or min(sketch.count_sources(), most)
    return sketch, (refined_mixture if options.refine else plain_mixture)(sketch, sources, options, excerpt)


def _repairs(context: Context, sketch: Sketch, found: Mixture) -> tuple[Stage, ...]:
    excerpt, options = context.excerpt, context.options
    if not (options.refine and options.denoise):
        return ()
    clicks = sketch.click_power * (found.crosstalk > _MIXED)
    return repair_stages(excerpt, found.mixing, found.unmixing, clicks, context.latency)


def fit(context: Context) -> Solution:
    """Separate sources that reach every channel at the same instant."""
    excerpt, options = context.excerpt, context.options
    sketch, found = _fitted(excerpt, options, most=excerpt.channels)
    click_share, remains = sketch.bridged, np.zeros((excerpt.channels,) * 2)
    if repairs := _repairs(context, sketch, found):
        mended = Mended.of(excerpt, repairs)
        after = _fitted(mended.excerpt, options, most=min(mended.directions, len(found.unmixing)))
        repairs = _repairs(context, sketch, after[1]) or repairs  # by a matrix that nothing misled
        excerpt, remains, (sketch, found) = mended.excerpt, mended.remains, after
    sources = len(found.unmixing)

    shares = found.mixing.T**2 * reciprocal(sketch.summary.matrix.diagonal())
    shares /= np.maximum(shares.sum(axis=0), 1)
    mics = shares.argmax(axis=1)
    gains = found.mixing[mics, np.arange(sources)]
    mixing, unmixing = found.mixing, found.unmixing

    stage: Stage
    if not found.refinements or is_clean(mixing, found.noise):
        stage = Matrix((gains[:, None] * unmixing).astype(np.float32))
        error = unmixing**2 @ found.noise.mean(axis=1)
    elif options.denoise:
        latency = context.latency - sum(repair.latency for repair in repairs)
        stage, error = wiener_stage(excerpt, mixing, found.noise, gains, latency)
    else:
        stage, error = linear_stage(mixing, found.noise, gains)

    error = error + np.sum(unmixing @ remains * unmixing, axis=1)
    clicks = sketch.clicking and sketch.click_power > _LOUD_CLICKS
    noise_shares = found.noise.mean(axis=1) * reciprocal(sketch.summary.matrix.diagonal())
    return Solution(
        stages=(*repairs, stage),
        mics=tuple(mics.tolist()),
        shares=shares,
        sdr_db=-10 * np.log10(np.clip(error + found.leak, _LEAST_ERROR, 1)),
        warnings=found.warnings + (_CLICKS,) * (clicks and found.crosstalk > _MIXED),
        by_output={
            "iterations": found.ica.iterations.tolist(),
            "converged": found.ica.converged.tolist(),
            "gaussian": found.ica.gaussian.tolist(),
        },
        details={
            "contrast": options.contrast or "logcosh",
            "refinements": found.refinements,
            "click_share": round(click_share, 5),
            "noise_db": (10 * np.log10(np.maximum(noise_shares, _LEAST_ERROR))).round(1).tolist(),
        },
    )
