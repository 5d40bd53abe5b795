"""The study of contrasts under noise: paired trials on matrix mixes whose sources are known."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby

import numpy as np

import separator
from separator.dsp.levels import standardise
from separator.dsp.threads import single_threaded_blas, thread_map
from separator.errors import InputError
from separator.evaluation.answers import Measure
from separator.evaluation.design import (
    CLEAN,
    DEFAULT,
    LEVELS,
    MANY_OUTPUTS,
    TRIALS,
    WIDE_TRIALS,
    Design,
    Noise,
    Progress,
    Setting,
    Spread,
    trial_seeds,
)
from separator.evaluation.material import BUILT_IN_RATE, Material, built_in
from separator.evaluation.metrics import amari, evaluate
from separator.evaluation.noise import NOISE_KINDS, NoiseKind, noise_samples
from separator.evaluation.results import Comparison, Example
from separator.evaluation.scenes import Scene, matrix_scene
from separator.methods.contrasts import CONTRASTS, Contrast
from separator.methods.fastica import FastICA, fastica
from separator.methods.matrix.observations import thinned

# The contrasts differ in how well they unmix, and none of them removes noise, so SDR would blur them.
_SIR = Measure(field="sir_db", unit="dB of SIR", best="unmixes best", least=0.05, digits=1)
_CLEAN_TRIALS = 60  # without noise a trial is short
_PIPELINE_TRIALS, _WIDE_PIPELINE_TRIALS = 5, 2  # it is slow, and tens of decibels ahead
_FEW_MIXES = 30  # done sooner than other processes would start


@dataclass(frozen=True)
class Run:
    """One separation; a row of ``compare.csv``. Ratios are means over sources, and forgive only a gain."""

    condition: str
    level: float | None  # signal over noise at each mic, in dB
    contrast: str
    trial: int
    sdr_db: float
    sir_db: float
    amari: float
    iterations: int  # summed over the rows of W
    converged: bool
    seconds: float  # of processor time
    trace: tuple[float, ...]  # of the first row of W, from the random start; empty for the pipeline


@dataclass(frozen=True, eq=False)
class _Trial:
    number: int
    seed: int
    dry: np.ndarray
    rate: int
    noises: Mapping[str, NoiseKind | np.ndarray]

    def scenes(self, settings: Iterable[Setting]) -> Iterator[Scene]:
        clean = matrix_scene(standardise(self.dry), self.rate, seed=self.seed)
        for condition, same in groupby(settings, key=lambda setting: setting[0]):
            if condition == CLEAN:
                yield clean
                continue
            added = noise_samples(
                self.noises[condition], len(self.dry), self.dry.shape[1], self.rate, self.seed
            )
            yield from (clean.with_noise(added, level) for _, level in same if level is not None)


@dataclass(frozen=True, eq=False)
class _Attempt:
    stems: np.ndarray
    amari: float
    iterations: int
    converged: bool
    trace: tuple[float, ...] = ()


def _at_study_rate(scene: Scene) -> Scene:
    """The scene thinned to about as many samples a second as the built-in sources have.

    FastICA ignores the order of samples, and neighbours at a high rate tell it much the same. Nothing is
    filtered out, so the samples keep their distribution.
    """
    step = max(round(scene.rate / BUILT_IN_RATE), 1)
    mixture, dry = (np.ascontiguousarray(thinned(x, x.shape[1] // step)) for x in (scene.mixture, scene.dry))
    return replace(scene, mixture=mixture, dry=dry, rate=scene.rate // step)


def _fit(scene: Scene, contrast: Contrast, seed: int) -> FastICA:
    return fastica(scene.mixture, sources=len(scene.dry), contrast=contrast, seed=seed, warn=False)


def _textbook(scene: Scene, contrast: Contrast, seed: int) -> _Attempt:
    ica = _fit(scene, contrast, seed)
    effort = int(ica.iterations.sum()), bool(ica.converged.all()), tuple(ica.traces[0].tolist())
    return _Attempt(ica.unmixing @ scene.mixture, amari(ica.unmixing, scene.mixing), *effort)


def _pipeline(scene: Scene, seed: int) -> _Attempt:
    """`separator.separate`, told nothing. A source that it gives no stem is scored on a raw mic."""
    try:
        result = separator.separate(scene.mixture, scene.rate, seed=seed)
        found, details = result.stems, result.diagnostics.details
    except InputError:
        found, details = scene.mixture[:0], {}
    stems, dry = np.vstack([found, scene.mixture])[: len(scene.dry)], scene.dry.astype(float)
    index = amari(standardise(stems) @ dry.T, np.linalg.pinv(dry @ dry.T))
    converged = len(found) == len(dry) and np.all(details.get("converged", True))
    return _Attempt(stems, index, int(np.sum(details.get("iterations", 0))), bool(converged))


def _run(trial: _Trial, scene: Scene, setting: Setting, contrast: Contrast | None) -> Run:
    clock = time.thread_time if contrast else time.process_time
    started = clock()
    found = _textbook(scene, contrast, trial.seed) if contrast else _pipeline(scene, trial.seed)
    seconds = clock() - started
    scores = evaluate(found.stems, scene.dry, taps=1)
    quality = float(scores.sdr_db.mean()), float(scores.sir_db.mean()), found.amari
    name = contrast.name if contrast else DEFAULT
    return Run(
        *setting, name, trial.number, *quality, found.iterations, found.converged, seconds, found.trace
    )


def _run_trial(
    trial: _Trial, *, settings: Sequence[Setting], contrasts: Sequence[Contrast], pipeline_trials: int
) -> list[Run]:
    """Every line at every setting."""
    runs = []
    with single_threaded_blas():
        for setting, scene in zip(settings, trial.scenes(settings), strict=True):
            runs += thread_map(partial(_run, trial, _at_study_rate(scene), setting), contrasts)
            if trial.number < pipeline_trials:  # on its own, since it has threads of its own
                runs.append(_run(trial, scene, setting, None))
    return runs


@dataclass(frozen=True, eq=False, kw_only=True)
class Study(Comparison):
    """The result of `run_study`."""

    runs: tuple[Run, ...]
    first: _Trial

    def measure(self, condition: str | None) -> Measure:
        return _SIR

    def example(self, setting: Setting, line: str) -> Example:
        contrast = {contrast.name: contrast for contrast in self.contrasts}.get(line)
        with single_threaded_blas():
            (scene,) = self.first.scenes([setting])
            if contrast:
                stems = _fit(_at_study_rate(scene), contrast, self.first.seed).unmixing @ scene.mixture
            else:
                stems = _pipeline(scene, self.first.seed).stems
            return Example.of(scene.mixture, stems, scene.dry, scene.rate, is_truth=True)

    def first_scores(self, setting: Setting, line: str) -> str:
        run = self.runs_of(setting, line)[0]
        return f"SIR {run.sir_db:z.1f} dB, SDR {run.sdr_db:z.1f} dB"


def _usual_trials(sources: int, design: Design) -> tuple[int, int]:
    """How many trials to run unless the user says, and in how many of them the pipeline runs too."""
    if not design.noisy:
        return _CLEAN_TRIALS, _PIPELINE_TRIALS
    return (WIDE_TRIALS, _WIDE_PIPELINE_TRIALS) if sources > MANY_OUTPUTS else (TRIALS, _PIPELINE_TRIALS)


def run_study(
    material: Material | None = None,
    *,
    contrasts: Sequence[str | Contrast] = tuple(CONTRASTS),
    noises: Sequence[Noise] = NOISE_KINDS,
    levels: Sequence[float] = LEVELS,
    trials: int | None = None,
    pipeline: bool = True,
    seed: int = 0,
    progress: Progress = lambda _: None,
    spread: Spread = map,
) -> Study:
    """Compare contrasts as textbook FastICA, clean and under each noise at each level.

    A trial has its own sources, mixing matrix, noise and starting point, and every line gets the same ones.

    Parameters
    ----------
    material : Material, optional
        Default: a built-in talker and two instruments.
    contrasts : sequence of str or Contrast
    noises : sequence of str or RecordedNoise
    levels : sequence of float
        Signal over noise at each mic, in decibels.
    trials : int, optional
        Default: 30, or 60 without noise; the pipeline then runs only the first 5. With noise and more than 8
        sources, 10 and the first 2.
    pipeline : bool
        Whether to run `separator.separate` too, as the line "default".
    seed : int
    progress : callable
        Called with the number of trials as each one ends.
    spread : callable like ``map``
        Runs the trials of a long study; an executor's ``map``, for one.

    Examples
    --------
    >>> run_study(built_in("uniform", seconds=1), noises=(), pipeline=False).ranking().winner
    'kurtosis'
    """
    design, source = Design.of(contrasts, noises, levels), material or built_in()
    settings: list[Setting] = [(CLEAN, None), *design.noisy]

    def draw(number: int, own: int) -> _Trial:
        with single_threaded_blas():
            dry = source.draw(own)
            noises = design.trial_noises(len(dry), dry.shape[1], source.rate, own)
        return _Trial(number, own, dry, source.rate, noises)

    first = draw(0, trial_seeds(TRIALS if trials is None else trials, seed)[0])
    trials, pipeline_trials = _usual_trials(len(first.dry), design) if trials is None else (trials, trials)
    later = (draw(number, own) for number, own in enumerate(trial_seeds(trials, seed)[1:], 1))
    run_trial = partial(
        _run_trial, settings=settings, contrasts=design.contrasts, pipeline_trials=pipeline_trials * pipeline
    )
    runs: list[Run] = []
    for done in (spread if trials * len(settings) > _FEW_MIXES else map)(run_trial, chain([first], later)):
        runs += done
        progress(trials)
    return Study(
        description=source.description, contrasts=design.contrasts, runs=tuple(runs), seed=seed, first=first
    )
