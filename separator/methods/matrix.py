"""Instantaneous mixtures, x = A s + noise: count the sources, run FastICA, refine it, suppress the noise."""

from dataclasses import dataclass, replace

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.methods.clicks import without_clicks
from separator.methods.denoise import bartlett, is_clean, linear_error, linear_stage, wiener_stage
from separator.methods.fastica import FastICA, fastica
from separator.methods.noise import is_incoherent, sensor_noise
from separator.methods.refinement import distinct_pairs, refine, untangle
from separator.methods.repairs import Mended, repair_stages
from separator.methods.sketch import Sketch, thinned
from separator.methods.solution import Solution
from separator.methods.subspace import ranked_directions, testable_factors
from separator.methods.tiles import Tiles, floor_samples
from separator.model.stages import Matrix, Stage
from separator.options import Options
from separator.stats.moments import kurtosis, reciprocal

_FINE = 4, 0.08  # narrow tiles find the gaps between a source's partials
_WHOLE_VALUES = 2**23  # what FastICA sees when its answer is final
_QUIET = 1e-3  # with less noise in every output, the sources' own floors are worth separating too
_FAR = 0.03  # allowing for the floor never costs a clean mix this much
_LOUD_CLICKS = 0.01  # of a channel's power
_MIXED = 0.05  # with less crosstalk, a drum looks like a click
_CLICKS = "Some channels click. The clicks did not disturb the fit, but they are still in the stems."
_LEAST_SIGNAL = 0.02  # of an output's power
_LEAST_ERROR = 1e-8


def _textbook(audio: np.ndarray, sources: int, options: Options) -> FastICA:
    audio = thinned(audio, _WHOLE_VALUES // len(audio))
    return fastica(
        audio, sources=sources, contrast=options.contrast or "logcosh", seed=options.seed, warn=False
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixture:
    """x = A s + noise, for sources of unit variance."""

    mixing: np.ndarray  # A: (channels, sources)
    unmixing: np.ndarray  # a left inverse of A
    noise: np.ndarray  # (channels, bins)
    leak: np.ndarray  # (sources,): the power of the other sources that is expected in each
    ica: FastICA
    warnings: tuple[str, ...]
    refinements: int = 0  # iterations; with none, FastICA's matrix is the answer as it stands

    @property
    def crosstalk(self) -> float:
        """The mean share of a channel's power that comes from any source but its strongest."""
        powers = self.mixing**2
        return float(np.mean(1 - powers.max(axis=1) * reciprocal(powers.sum(axis=1))))


def _mixing(unmixing: np.ndarray, lift: np.ndarray) -> np.ndarray:
    return lift @ np.linalg.inv(unmixing @ lift)


def _plain_mixture(sketch: Sketch, sources: int, options: Options, whole: Excerpt) -> Mixture:
    ica = _textbook(whole.audio, sources, options)
    tiles = sketch.tiles
    better = refine(tiles, ica.unmixing, distinct_pairs(tiles, ica.unmixing), tiles.floor, tolerance=1e-3)
    missed = (ica.unmixing @ _mixing(better.unmixing, ica.mixing)) ** 2
    return Mixture(
        mixing=ica.mixing,
        unmixing=ica.unmixing,
        noise=sensor_noise(tiles.spectra, _mixing(better.unmixing, ica.mixing)),
        leak=missed.sum(axis=1) - missed.max(axis=1) + ica.leak,
        ica=ica,
        warnings=ica.problems,
    )


def _misled(tiles: Tiles, unmixing: np.ndarray, mixing: np.ndarray) -> bool:
    """Whether rows moved far from ``mixing`` and still share a floor: noise that was missed pulled them."""
    if np.abs(unmixing @ mixing - np.eye(len(unmixing))).max() < _FAR:
        return False
    samples = floor_samples(len(tiles.spectra), tiles.edges)
    return bool(is_incoherent(unmixing @ tiles.floor @ unmixing.T, samples / 4).mean() < 0.5)


def refined_mixture(sketch: Sketch, sources: int, options: Options, whole: Excerpt | None = None) -> Mixture:
    """FastICA and its refinement. ``whole`` is all the audio, for sources that only FastICA can part."""
    tiles = sketch.tiles
    directions, lift = ranked_directions(tiles, sketch.summary, sources)
    reduction, spare = directions[:sources], directions[sources:]
    ica = fastica(
        sketch.samples_through(reduction),
        contrast=options.contrast or "logcosh",
        tolerance=1e-5,
        max_iterations=30,
        seed=options.seed,
        warn=False,
    )
    start = untangle(tiles, ica.unmixing @ reduction)
    if whole is not None and not (distinct := distinct_pairs(tiles, start)).all():
        mended = without_clicks(whole.audio, whole.rate)
        if np.all(kurtosis(whole.audio) < kurtosis(mended) + 1):  # those were only the sources' own peaks
            mended = whole.audio
        if distinct.sum() == sources and sources > testable_factors(len(directions)):
            return _plain_mixture(
                sketch, sources, options, whole.with_audio(mended)
            )  # no noise can be measured
        ica = _textbook(reduction.astype(np.float32) @ mended, sources, options)
        start = untangle(tiles, ica.unmixing @ reduction)
    # The spare rows are refined too: what they hold of a source corrects that source's column of A.
    free = np.zeros((len(directions),) * 2, bool)
    free[:sources, :sources], free[sources:, :sources] = distinct_pairs(tiles, start), True

    refined = refine(tiles, np.vstack([start, spare]), free, tiles.floor, tolerance=1e-3)
    rounds, mixing = refined.iterations, _mixing(refined.unmixing, lift)[:, :sources]
    noise = sensor_noise(tiles.spectra, mixing)
    quiet = linear_error(mixing, noise.mean(axis=1)).diagonal().max() < _QUIET
    if len(spare) and not quiet:  # once more, now that the quiet microphones are known
        rows = bartlett(refined.unmixing, sources, noise)
        refined = refine(tiles, rows, free, tiles.floor, tolerance=1e-3)
        rounds, mixing = rounds + refined.iterations, _mixing(refined.unmixing, lift)[:, :sources]
        noise = sensor_noise(tiles.spectra, mixing)
    if quiet:
        fine = Tiles(tiles.spectra, *_FINE)
        finer = refine(fine, refined.unmixing, free, fine.as_floor(noise), tolerance=5e-5)
        rounds += finer.iterations
        if not _misled(tiles, finer.unmixing[:sources], mixing):
            refined, mixing = finer, _mixing(finer.unmixing, lift)[:, :sources]

    size = np.sqrt(np.maximum(1 - refined.unmixing[:sources] ** 2 @ noise.mean(axis=1), _LEAST_SIGNAL))
    unrefined = ~free[:sources, :sources].all(axis=1)
    doubts = replace(ica, converged=ica.converged | ~unrefined, gaussian=ica.gaussian & unrefined)
    return Mixture(
        mixing=mixing * size,
        unmixing=refined.unmixing[:sources] / size[:, None],
        noise=noise,
        leak=refined.leak[:sources] / size**2 + doubts.leak * unrefined,
        ica=ica,
        warnings=doubts.problems,
        refinements=rounds,
    )


def _fitted(excerpt: Excerpt, options: Options, *, most: int) -> tuple[Sketch, Mixture]:
    sketch = Sketch.of(excerpt)
    sources = options.sources or min(sketch.count_sources(), most)
    return sketch, (refined_mixture if options.refine else _plain_mixture)(sketch, sources, options, excerpt)


def _repairs(excerpt: Excerpt, sketch: Sketch, found: Mixture, options: Options) -> tuple[Stage, ...]:
    if not (options.refine and options.denoise):
        return ()
    clicks = sketch.click_power * (found.crosstalk > _MIXED)
    return repair_stages(excerpt, found.mixing, found.unmixing, clicks, options.latency_limit(excerpt.rate))


def fit_matrix(excerpt: Excerpt, options: Options) -> Solution:
    """Separate sources that reach every channel at the same instant."""
    sketch, found = _fitted(excerpt, options, most=excerpt.channels)
    click_share, remains = sketch.bridged, np.zeros((excerpt.channels,) * 2)
    if repairs := _repairs(excerpt, sketch, found, options):
        mended = Mended.of(excerpt, repairs)
        after = _fitted(mended.excerpt, options, most=min(mended.directions, len(found.unmixing)))
        repairs = _repairs(excerpt, sketch, after[1], options) or repairs  # by a matrix that nothing misled
        excerpt, remains, (sketch, found) = mended.excerpt, mended.remains, after
    sources = len(found.unmixing)

    shares = found.mixing.T**2 * reciprocal(sketch.summary.matrix.diagonal())
    shares /= np.maximum(shares.sum(axis=0), 1)
    mics = shares.argmax(axis=1)
    gains = found.mixing[mics, np.arange(sources)]
    order = np.lexsort((-shares.max(axis=1), mics))
    mixing, unmixing, gains = found.mixing[:, order], found.unmixing[order], gains[order]

    stage: Stage
    if not found.refinements or is_clean(mixing, found.noise):
        stage = Matrix((gains[:, None] * unmixing).astype(np.float32))
        error = unmixing**2 @ found.noise.mean(axis=1)
    elif options.denoise:
        latency = options.latency_limit(excerpt.rate) - sum(repair.latency for repair in repairs)
        stage, error = wiener_stage(excerpt, mixing, found.noise, gains, latency)
    else:
        stage, error = linear_stage(mixing, found.noise, gains)

    error = error + np.sum(unmixing @ remains * unmixing, axis=1)
    clicks = sketch.clicking and sketch.click_power > _LOUD_CLICKS
    noise_shares = found.noise.mean(axis=1) * reciprocal(sketch.summary.matrix.diagonal())
    return Solution(
        stages=(*repairs, stage),
        mics=tuple(mics[order].tolist()),
        shares=shares[order],
        sdr_db=-10 * np.log10(np.clip(error + found.leak[order], _LEAST_ERROR, 1)),
        warnings=found.warnings + (_CLICKS,) * (clicks and found.crosstalk > _MIXED),
        details={
            "contrast": options.contrast or "logcosh",
            "iterations": found.ica.iterations[order].tolist(),
            "converged": found.ica.converged[order].tolist(),
            "gaussian": found.ica.gaussian[order].tolist(),
            "refinements": found.refinements,
            "click_share": round(click_share, 5),
            "noise_db": (10 * np.log10(np.maximum(noise_shares, _LEAST_ERROR))).round(1).tolist(),
        },
    )
