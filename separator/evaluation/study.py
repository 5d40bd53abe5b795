"""The study of contrasts under noise: paired trials on matrix mixes whose sources are known."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import separator
from separator.dsp.threads import thread_map
from separator.errors import InputError, UsageError
from separator.evaluation.intervals import Ranking, rank
from separator.evaluation.material import Material, built_in
from separator.evaluation.metrics import amari, evaluate
from separator.evaluation.noise import NOISE_KINDS, NoiseKind
from separator.evaluation.scenes import Scene, matrix_scene
from separator.methods.contrasts import CONTRASTS, Contrast, find_contrast
from separator.methods.fastica import fastica
from separator.stats.moments import reciprocal

DEFAULT = "default"  # the line of the whole pipeline
CLEAN = "clean"
LEVELS = (30.0, 20.0, 10.0)
TRIALS = 10
CLEAN_TRIALS = 60  # without noise a trial is short, and the contrasts are closer
MAX_TRIALS = 10_000
_LEVEL_RANGE = (-40, 120)
_LEAST_LEAD_DB = 0.05
_FEW_MIXES = 30  # done sooner than other processes would start

Setting = tuple[str, float | None]  # condition and level
Progress = Callable[[int], None]  # told the number of steps in all, as each one ends
Spread = Callable[[Any, Any], Iterable[Any]]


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


@dataclass(frozen=True)
class Study:
    """Every run of a study, and what they show."""

    description: str
    contrasts: tuple[Contrast, ...]
    runs: tuple[Run, ...]

    @property
    def settings(self) -> list[Setting]:
        return list(dict.fromkeys((run.condition, run.level) for run in self.runs))

    @property
    def lines(self) -> list[str]:
        return list(dict.fromkeys(run.contrast for run in self.runs))

    def values(self, field: str, line: str, setting: Setting | None = None) -> np.ndarray:
        """A field of `Run` for each trial, at one setting or as the mean over all."""
        runs = [r for r in self.runs if r.contrast == line and setting in (None, (r.condition, r.level))]
        trials = [run.trial for run in runs]
        return np.bincount(trials, [getattr(run, field) for run in runs]) / np.bincount(trials)

    def ranking(self, setting: Setting | None = None) -> Ranking:
        """The contrasts by SIR: they differ in how well they unmix, and none of them removes noise."""
        scores = {contrast.name: self.values("sir_db", contrast.name, setting) for contrast in self.contrasts}
        return rank(scores, least=_LEAST_LEAD_DB)

    @property
    def finding(self) -> str:
        """One sentence, which names a winner only if the paired intervals support one."""
        ranking = self.ranking()
        if not ranking.beaten:
            return "Over all conditions, no contrast unmixes reliably better than the others."
        rival = ranking.beaten[0]
        lead = ranking.leads[rival]
        margin = (
            f"{lead.mean:.1f} dB of SIR ahead of {rival} (95% interval {lead.low:.1f} to {lead.high:.1f})"
        )
        if ranking.winner:
            return f"Over all conditions, {ranking.winner} unmixes best: {margin}."
        tied = " and ".join(ranking.contenders)
        return f"Over all conditions, {tied} cannot be told apart, and {ranking.order[0]} is {margin}."


def checked_contrasts(contrasts: Sequence[str | Contrast], trials: int, seed: int) -> tuple[Contrast, ...]:
    """The contrasts of a study whose size makes sense."""
    found = tuple(find_contrast(contrast) for contrast in contrasts)
    if len(found) < 2 or len({contrast.name for contrast in found} - {DEFAULT}) < len(found):
        raise UsageError(
            f"a study needs two or more contrasts, with different names and none called {DEFAULT}"
        )
    if not 2 <= trials <= MAX_TRIALS or seed < 0:
        raise UsageError(f"a study needs 2 to {MAX_TRIALS} trials, and a seed that is not negative")
    return found


@dataclass(frozen=True)
class _Attempt:
    stems: np.ndarray
    unmixing: np.ndarray | None  # None if the stems are no fixed sums of the mics
    iterations: int
    converged: bool


def _textbook(scene: Scene, contrast: Contrast, seed: int) -> _Attempt:
    ica = fastica(scene.mixture, sources=len(scene.dry), contrast=contrast, seed=seed, warn=False)
    return _Attempt(
        ica.unmixing @ scene.mixture, ica.unmixing, int(ica.iterations.sum()), bool(ica.converged.all())
    )


def _pipeline(scene: Scene, seed: int) -> _Attempt:
    """`separator.separate`, told nothing. A source that it gives no stem is scored on a raw mic."""
    try:
        result = separator.separate(scene.mixture, scene.rate, seed=seed)
    except InputError:
        return _Attempt(scene.mixture, None, 0, False)
    details = result.diagnostics.details
    stems = np.vstack([result.stems, scene.mixture])[: len(scene.dry)]
    converged = len(result.stems) == len(scene.dry) and np.all(details.get("converged", True))
    return _Attempt(stems, None, int(np.sum(details.get("iterations", 0))), bool(converged))


def _run(scene: Scene, setting: Setting, trial: int, seed: int, contrast: Contrast | None) -> Run:
    clock = time.thread_time if contrast else time.process_time
    started = clock()
    attempt = _textbook(scene, contrast, seed) if contrast else _pipeline(scene, seed)
    seconds = clock() - started
    scores = evaluate(attempt.stems, scene.dry, taps=1)
    if attempt.unmixing is None:
        stems, dry = (
            attempt.stems * reciprocal(attempt.stems.std(axis=1, keepdims=True)),
            scene.dry.astype(float),
        )
        index = amari(stems @ dry.T, np.linalg.pinv(dry @ dry.T))
    else:
        index = amari(attempt.unmixing, scene.mixing)
    quality = float(scores.sdr_db.mean()), float(scores.sir_db.mean()), index
    name = contrast.name if contrast else DEFAULT
    return Run(*setting, name, trial, *quality, attempt.iterations, attempt.converged, seconds)


def _trial(
    drawn: tuple[int, np.ndarray],
    *,
    noisy: Sequence[tuple[NoiseKind, float]],
    contrasts: Sequence[Contrast],
    pipeline: bool,
    rate: int,
) -> list[Run]:
    """Every line at every setting, for one seed and its dry sources."""
    seed, dry = drawn
    dry = dry - dry.mean(axis=1, keepdims=True)
    clean = matrix_scene(dry / dry.std(axis=1, keepdims=True), rate, seed=seed)
    runs = []
    for setting in (None, *noisy):
        scene = clean.with_noise(*setting, seed=seed) if setting else clean
        run = partial(_run, scene, setting or (CLEAN, None), seed % MAX_TRIALS, seed)
        runs += thread_map(run, contrasts)
        if pipeline:  # on its own, since it has threads of its own
            runs.append(run(None))
    return runs


def run_study(
    material: Material | None = None,
    *,
    contrasts: Sequence[str | Contrast] = tuple(CONTRASTS),
    noises: Sequence[NoiseKind] = NOISE_KINDS,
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
    levels : sequence of float
        Signal over noise at each mic, in decibels.
    trials : int, optional
        Default: 10, or 60 if there is no noise.
    pipeline : bool
        Whether to run `separator.separate` too, as the line "default".
    spread : callable like ``map``
        Runs the trials of a long study; an executor's ``map``, for one.

    Examples
    --------
    >>> run_study(built_in("uniform", seconds=1), noises=(), pipeline=False).ranking().winner
    'kurtosis'
    """
    if trials is None:
        trials = TRIALS if noises else CLEAN_TRIALS
    found, source = checked_contrasts(contrasts, trials, seed), material or built_in()
    if not set(noises) <= set(NOISE_KINDS):
        raise UsageError(f"noise must be among {', '.join(NOISE_KINDS)}")
    if not all(_LEVEL_RANGE[0] <= level <= _LEVEL_RANGE[1] for level in levels):
        raise UsageError("levels must be between {} and {} dB".format(*_LEVEL_RANGE))
    noisy = list(product(dict.fromkeys(noises), sorted(set(map(float, levels)), reverse=True)))
    run_trial = partial(_trial, noisy=noisy, contrasts=found, pipeline=pipeline, rate=source.rate)
    seeds = range(seed * MAX_TRIALS, seed * MAX_TRIALS + trials)
    runs: list[Run] = []
    worth_spreading = trials * (1 + len(noisy)) > _FEW_MIXES
    for done in (spread if worth_spreading else map)(run_trial, ((own, source.draw(own)) for own in seeds)):
        runs += done
        progress(trials)
    return Study(source.description, found, tuple(runs))
