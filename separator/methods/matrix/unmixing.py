"""Instantaneous mixtures, x = A s + noise: run FastICA, refine it, and measure the noise."""

from dataclasses import dataclass, replace

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.methods.fastica import FastICA, fastica
from separator.methods.matrix.clicks import without_clicks
from separator.methods.matrix.denoise import bartlett, linear_error
from separator.methods.matrix.noise import is_incoherent, sensor_noise
from separator.methods.matrix.refinement import distinct_pairs, refine, untangle
from separator.methods.matrix.sketch import Sketch, thinned
from separator.methods.matrix.subspace import ranked_directions, testable_factors
from separator.methods.matrix.tiles import Tiles, floor_samples
from separator.options import Options
from separator.stats.moments import kurtosis, reciprocal

_FINE = 4, 0.08  # narrow tiles find the gaps between a source's partials
_WHOLE_VALUES = 2**23  # what FastICA sees when its answer is final
_QUIET = 1e-3  # with less noise in every output, the sources' own floors are worth separating too
_FAR = 0.03  # allowing for the floor never costs a clean mix this much
_LEAST_SIGNAL = 0.02  # of an output's power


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


def plain_mixture(sketch: Sketch, sources: int, options: Options, whole: Excerpt) -> Mixture:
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
            return plain_mixture(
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
