"""Contrasts on a recording that has no truth.

What can always be measured is whether FastICA converges, whether its trials agree, how much dependence it
leaves, and how far added noise moves its answer. A matrix mix allows more: the refined fit is so much closer
to the truth than FastICA is that it can stand in for it.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product

import numpy as np

from separator.analysis.channels import channels_to_use, check_size, live_channels, live_tracks
from separator.analysis.choice import are_separate_tracks
from separator.analysis.mixture import mixture_kind
from separator.audio.excerpt import Excerpt
from separator.audio.recording import ArrayRecording, Track
from separator.dsp.threads import single_threaded_blas, spans
from separator.errors import InputError
from separator.evaluation.answers import Measure
from separator.evaluation.design import (
    AS_RECORDED,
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
from separator.evaluation.material import SECONDS
from separator.evaluation.metrics import amari
from separator.evaluation.noise import noise_samples
from separator.evaluation.results import Comparison, Example
from separator.methods.contrasts import CONTRASTS, Contrast
from separator.methods.fastica import FastICA, fastica, sir_against
from separator.methods.matrix.unmixing import Mixture
from separator.options import Options
from separator.stats import whitening
from separator.stats.moments import as_signals

_SAMPLES = 60_000  # that a trial draws
_MOST_VALUES = 2**20  # samples times outputs in a fit: past this, its signals no longer stay in cache
_FEW_ROWS = 60  # in all of a contrast's fits; they are done sooner than other processes would start
_BINS = 16
_HEARD_SECONDS = 10

_DEPENDENCE = Measure(
    field="dependence_bits",
    unit="bits",
    best="leaves the least dependence",
    least=0.001,
    digits=4,
    lower_is_better=True,
)
_AGREEMENT = Measure(
    field="agreement_db", unit="dB of agreement", best="is least disturbed", least=0.05, digits=1
)
_CLOSENESS = replace(_AGREEMENT, best="comes closest to the refined fit")
_NO_TRUTH = (
    "With no truth to score against, these figures are convergence, agreement and leftover dependence, "
    "not quality of separation."
)
_MISFITS = {
    "acoustic": "Instantaneous ICA does not apply to this recording. Its channels are not a matrix mix: real "
    "microphones hear delays and echoes, which no contrast can undo. The separate command can handle them.",
    "crowded": "Instantaneous ICA does not apply to this recording. It has more sources than channels, as a "
    "finished mix does, and no contrast can separate it.",
    "tracks": "Instantaneous ICA does not apply to this recording. Its channels are the separate tracks of a "
    "production, not a matrix mix. To mix them and compare the contrasts on that, say --dry.",
}


@dataclass(frozen=True)
class BlindRun:
    """One trial of one contrast; a row of ``compare.csv``."""

    contrast: str
    trial: int
    instability: float  # mean Amari index against the same contrast's other trials; 0 if all agree
    dependence_bits: float  # mean mutual information between pairs of outputs, on the recording as it is
    iterations: int
    converged: bool
    seconds: float
    condition: str
    level: float | None
    agreement_db: float | None  # mean SIR against the refined fit, or else against the trial without noise
    trace: tuple[float, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class BlindStudy(Comparison):
    """The result of `run_blind_study`."""

    runs: tuple[BlindRun, ...]
    outputs: int
    samples: int  # that each fit saw
    has_refined_fit: bool  # to measure agreement against
    raw_dependence_bits: float  # between the channels as recorded
    passage: Excerpt  # to listen to
    first_fits: Mapping[tuple[Setting, str], FastICA]
    first_noises: Mapping[str, np.ndarray]  # as loud as the recording

    def measure(self, condition: str | None) -> Measure:
        if self.has_refined_fit:
            return _CLOSENESS
        return _DEPENDENCE if condition in (None, AS_RECORDED) else _AGREEMENT

    def example(self, setting: Setting, line: str) -> Example:
        audio, plain = self.passage.audio, self.first_fits[(AS_RECORDED, None), self.lines[0]]
        loudest_first = np.argsort(-np.linalg.norm(plain.mixing, axis=0))
        mixture = _with_noise(audio, self.first_noises, setting)
        outputs = self.first_fits[setting, line].transform(mixture)
        reference = plain.transform(audio)[loudest_first]
        with single_threaded_blas():
            return Example.of(mixture, outputs, reference, self.passage.rate, is_truth=False)

    def first_scores(self, setting: Setting, line: str) -> str:
        run = self.runs_of(setting, line)[0]
        if run.agreement_db is None:
            return f"dependence {run.dependence_bits:.4f} bits"
        return f"agreement {run.agreement_db:z.1f} dB"


def dependence_bits(signals: np.ndarray) -> float:
    """Mean mutual information between pairs of signals, from histograms with equally full bins."""
    signals = as_signals(signals)
    edges = np.sort(signals)[:, np.arange(1, _BINS) * signals.shape[1] // _BINS]
    bins = [(row > own[:, None]).sum(axis=0, dtype=np.uint8) for row, own in zip(signals, edges, strict=True)]

    def entropy(labels: np.ndarray) -> float:
        counts = np.bincount(labels)
        shares = counts[counts > 0] / len(labels)
        return float(-shares @ np.log2(shares))

    alone = [entropy(labels) for labels in bins]
    pairs = combinations(range(len(bins)), 2)
    return float(np.mean([alone[a] + alone[b] - entropy(bins[a] * _BINS + bins[b]) for a, b in pairs]))


def _with_noise(x: np.ndarray, noises: Mapping[str, np.ndarray], setting: Setting) -> np.ndarray:
    condition, level = setting
    if level is None:
        return x
    return x + 10 ** (-level / 20) * noises[condition].take(np.arange(x.shape[1]), axis=1, mode="wrap")


def _loudest_passage(excerpt: Excerpt) -> Excerpt:
    length = min(_HEARD_SECONDS * excerpt.rate, excerpt.audio.shape[1])
    whole = spans(excerpt.audio.shape[1] // length * length, length)
    loudest = max(whole, key=lambda span: excerpt.audio[:, span][:, ::16].var())
    return Excerpt(excerpt.audio[:, loudest].copy(), excerpt.rate)


def _kind(live: Excerpt, tracks: Sequence[Track], sources: int | None) -> str:
    """The `mixture_kind`, or "tracks" where the choice of method would take it for a production's tracks."""
    kind = mixture_kind(live).kind
    return "tracks" if kind != "acoustic" and not sources and are_separate_tracks(live, tracks) else kind


def _outputs(x: np.ndarray, sources: int | None, fit: Mixture | None) -> tuple[int, np.ndarray | None]:
    """How many outputs to ask for, and the refined mixing matrix if there is one for that many.

    ``fit`` is that of a matrix mix. Unless the user says, such a mix gets one output for each source, since
    its spare channels add only noise.
    """
    if (outputs := whitening(x, sources).rank) < 2:
        raise InputError("holds fewer than two distinct signals, so there is nothing to separate")
    if not fit:
        return outputs, None
    outputs = sources or min(outputs, max(len(fit.unmixing), 2))
    return outputs, fit.mixing if outputs == len(fit.unmixing) and fit.refined.all() else None


@dataclass(frozen=True, eq=False)
class _Fit:
    ica: FastICA
    dependence_bits: float
    seconds: float


@dataclass(frozen=True, eq=False)
class _Draw:
    """A trial's samples of the recording, and those of them that are fitted, with any noise added."""

    seed: int
    samples: np.ndarray
    noisy: np.ndarray


def _fit_each(contrasts: Sequence[Contrast], outputs: int, draw: _Draw) -> dict[str, _Fit]:
    fits = {}
    with single_threaded_blas():
        for contrast in contrasts:
            started = time.thread_time()
            ica = fastica(draw.noisy, sources=outputs, contrast=contrast, seed=draw.seed, warn=False)
            seconds = time.thread_time() - started
            fits[contrast.name] = _Fit(ica, dependence_bits(ica.transform(draw.samples)), seconds)
    return fits


def _runs(
    trials: Sequence[Mapping[tuple[Setting, str], _Fit]], refined: np.ndarray | None
) -> tuple[BlindRun, ...]:
    runs = []
    for number, fits in enumerate(trials):
        others = [other for other in trials if other is not fits]
        for ((condition, level), line), fit in fits.items():
            ica, plain = fit.ica, fits[(AS_RECORDED, None), line].ica
            apart = [amari(ica.unmixing, other[(condition, level), line].ica.mixing) for other in others]
            agreement = float(sir_against(ica.unmixing, plain.mixing if refined is None else refined).mean())
            runs.append(
                BlindRun(
                    contrast=line,
                    trial=number,
                    instability=float(np.mean(apart)),
                    dependence_bits=fit.dependence_bits,
                    iterations=int(ica.iterations.sum()),
                    converged=bool(ica.converged.all()),
                    seconds=fit.seconds,
                    condition=condition,
                    level=level,
                    agreement_db=None if ica is plain and refined is None else agreement,
                    trace=tuple(ica.traces[0].tolist()),
                )
            )
    return tuple(runs)


def run_blind_study(
    excerpt: Excerpt,
    description: str,
    *,
    contrasts: Sequence[str | Contrast] = tuple(CONTRASTS),
    noises: Sequence[Noise] = (),
    levels: Sequence[float] = LEVELS,
    sources: int | None = None,
    tracks: Sequence[Track] = (),
    trials: int | None = None,
    seed: int = 0,
    progress: Progress = lambda _: None,
    spread: Spread = map,
) -> BlindStudy:
    """Run textbook FastICA on the live channels, as they are and under each noise at each level.

    Each trial has its own random samples of the recording, its own start and its own noise, and every
    contrast gets the same ones. ``sources`` is the number of outputs. ``tracks`` tell which channels are
    stereo pairs. ``trials`` is 30 by default, or 10 with more than 8 outputs. The rest is as for `run_study`.
    """
    design = Design.of(contrasts, noises, levels)
    settings: list[Setting] = [(AS_RECORDED, None), *design.noisy]
    options = Options(sources=sources)
    check_size(ArrayRecording(excerpt.audio, excerpt.rate), options)
    with single_threaded_blas():
        used = live_channels(channels_to_use(excerpt, options), options)
        live, rate = excerpt.select(used), excerpt.rate
        kind = _kind(live, live_tracks(tracks, used), sources)
        sounding = np.flatnonzero(live.audio.any(axis=0))  # shared digital silence would count as dependence

        def sampled(rng: np.random.Generator) -> np.ndarray:
            chosen = rng.choice(sounding, min(len(sounding), _SAMPLES), replace=False)
            return live.audio.take(chosen, axis=1)

        glimpse = sampled(np.random.default_rng(0))
        outputs, refined = _outputs(
            glimpse, sources, mixture_kind(live).mixture if kind == "matrix" else None
        )
        if trials is None:
            trials = WIDE_TRIALS if outputs > MANY_OUTPUTS else TRIALS
        seeds = trial_seeds(trials, seed)
        mics, samples = len(glimpse), min(glimpse.shape[1], _MOST_VALUES // outputs)
        length, sizes = max(round(SECONDS * rate), samples), glimpse.std(axis=1, keepdims=True, dtype=float)

        def noises_of(own: int) -> dict[str, np.ndarray]:
            drawn = design.trial_noises(mics, length, rate, own).items()
            return {
                name: sizes.astype(np.float32) * noise_samples(each, mics, length, rate, own)
                for name, each in drawn
            }

        def draws() -> Iterator[_Draw]:
            for own in seeds:
                rng = np.random.default_rng([own, 7])
                x, moments = sampled(rng), rng.choice(length, samples, replace=False)
                added = {name: noise.take(moments, axis=1) for name, noise in noises_of(own).items()}
                yield from (_Draw(own, x, _with_noise(x[:, :samples], added, each)) for each in settings)

        fitted: list[dict[tuple[Setting, str], _Fit]] = [{} for _ in seeds]
        mapped = spread if len(seeds) * len(settings) * outputs > _FEW_ROWS else map
        fit_each = partial(_fit_each, design.contrasts, outputs)
        for (fits, setting), found in zip(product(fitted, settings), mapped(fit_each, draws()), strict=True):
            fits |= {(setting, name): fit for name, fit in found.items()}
            progress(len(seeds) * len(settings))
        runs, first_noises = _runs(fitted, refined), noises_of(seeds[0])
    return BlindStudy(
        description=description,
        contrasts=design.contrasts,
        runs=runs,
        seed=seed,
        caveats=(*filter(None, [_MISFITS.get(kind)]), _NO_TRUTH),
        outputs=outputs,
        samples=samples,
        has_refined_fit=refined is not None,
        raw_dependence_bits=dependence_bits(glimpse),
        passage=_loudest_passage(live),
        first_fits={cell: fit.ica for cell, fit in fitted[0].items()},
        first_noises=first_noises,
    )
