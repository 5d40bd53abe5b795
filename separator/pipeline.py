"""From a recording to a model: screen an excerpt, watch for changes, plan the steps and fit each in turn.

This module alone keeps the latency budget, puts the stems in order and gathers the diagnostics.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from separator.analysis.channels import check_size
from separator.analysis.choice import Choice
from separator.analysis.excerpt import read_excerpt
from separator.analysis.own_sound import safe_amounts
from separator.analysis.parts import LevelledRecording
from separator.analysis.verdicts import Separated, judge_applied, rate_stems, track_findings
from separator.audio.excerpt import Excerpt
from separator.audio.recording import Recording, channel_count
from separator.diagnostics import Diagnostics
from separator.dsp.threads import single_threaded_blas
from separator.errors import InputError
from separator.model import Model
from separator.model.delay import in_step
from separator.model.stages import Matrix, Spectral, Stage, reordered
from separator.model.stream import run_stages
from separator.model.timeline import timeline_of
from separator.options import Options
from separator.steps.parts import Fit, Part, SteadyFit, cuts_of, fit_parts, parts_of
from separator.steps.plan import Plan, plan_steps
from separator.steps.start import Progress, Start, start_of
from separator.steps.step import Context, Earlier, Solution, Step
from separator.steps.watching import close_move_in, moves_in, moves_shown, turns_in, watch_of

_LEAST_SHARE = 1e-9  # of a channel's power: the floor of the leakage table


@dataclass(frozen=True)
class Fitted:
    model: Model
    diagnostics: Diagnostics


def _followed_by(first: Solution, second: Solution) -> Solution:
    """The two as one. Figures by output come from the step that separates."""
    shares = [step.shares for step in (second, first) if step.shares is not None]
    return Solution(
        stages=first.stages + second.stages,
        mics=tuple(first.mics[mic] for mic in second.mics),
        shares=shares[0] @ shares[1] if len(shares) == 2 else next(iter(shares), None),
        warnings=first.warnings + second.warnings,
        details=first.details | second.details,
        by_output=second.by_output or first.by_output,
        session=second.session or first.session,
        reason=second.reason,
        moved_at=second.moved_at or first.moved_at,
    )


def _run_steps(steps: Sequence[Step], context: Context, progress: Progress) -> tuple[Solution, Context]:
    """Fit each step to the outputs of those before it. Returns them as one, and the last context."""
    whole = Solution(stages=(), mics=tuple(range(len(context.channels))), session=context.session)
    left = context.latency
    for index, step in enumerate(steps):

        def step_progress(done: float, index: int = index) -> None:
            progress((index + done) / (len(steps) + 1))

        step_progress(0)
        reserved = sum(later.reserve(replace(context, latency=left)) for later in steps[index + 1 :])
        context = replace(context, progress=step_progress, latency=left - reserved)
        found = step.fit(context)
        context = replace(context, source=context.excerpt, pending=())
        if found:
            whole, left = _followed_by(whole, found), left - sum(stage.latency for stage in found.stages)
            context = replace(
                context,
                channels=tuple(context.channels[mic] for mic in found.mics),
                source=found.first_output or context.source,
                pending=found.stages[found.first_stages if found.first_output else 0 :],
                session=whole.session,
                earlier=Earlier(context.source, found.mics, len(found.stages)),
            )
            if found.reason:
                break
    progress(len(steps) / (len(steps) + 1))
    return whole, context


def _without_harm(solution: Solution, tracks: Excerpt, stems: Excerpt) -> tuple[Solution, Excerpt]:
    """Check each stem of a session against its track. A harmed one is redone more gently, or handed back."""
    if not solution.session:
        return solution, stems
    amounts, session, warnings = safe_amounts(solution.session, tracks, stems)
    if amounts.min() == 1:
        return solution, stems
    stages = tuple(s.softened(amounts) if isinstance(s, Spectral) else s for s in solution.stages)
    solution = replace(solution, stages=stages, session=session, warnings=solution.warnings + warnings)
    return _without_harm(solution, tracks, run_stages(stages, tracks))


def _in_order(solution: Solution, after: Context) -> tuple[Solution, Excerpt, np.ndarray]:
    """Stems in the order of their mics; of two from one mic, first the one that the mic hears more of."""
    same = np.eye(len(solution.mics), dtype=np.float32)
    shares = same if solution.shares is None else solution.shares
    order = np.lexsort((-shares.max(axis=1), np.array(solution.mics)))
    ordered = replace(
        solution,
        stages=reordered(solution.stages or (Matrix(same),), order),
        mics=tuple(solution.mics[output] for output in order),
        shares=shares[order],
        by_output={name: [values[output] for output in order] for name, values in solution.by_output.items()},
    )
    if after.pending:  # then the stems come out in order, and need no copy
        return ordered, run_stages(reordered(after.pending, order), after.source), order
    return ordered, after.source.select(order.tolist()), order


def _fit_steady(start: Start, plan: Plan, progress: Progress) -> SteadyFit:
    whole, gain = start.whole, start.gain
    used, recording = start.context.channels, start.context.recording
    tracks = plan.context.excerpt
    solution, after = _run_steps(plan.steps, plan.context, progress)
    delays, late = start.delays, start.late
    if any(delays) and not solution.stages:  # then what seemed a late track was a loop or a double
        delays, late = (), None
    solution, stems, order = _in_order(solution, after)
    del after
    solution, stems = _without_harm(solution, tracks, stems)
    session, mismatch = solution.session, plan.choice.mismatch
    quality = rate_stems(Separated(tracks, solution.stages, stems, solution.mics), session, mismatch)
    assert solution.shares is not None
    shares = np.zeros((len(solution.mics), whole.channels))
    shares[:, used] = solution.shares
    stages = in_step(solution.stages, delays, solution.mics)
    if gain != 1:
        scaling = (np.eye(len(signals), dtype=np.float32) for signals in (used, solution.mics))
        stages = (Matrix(next(scaling) * gain), *stages, Matrix(next(scaling) / gain))
    model = Model(
        method=plan.choice.method,
        rate=recording.rate,
        channels=whole.channels,
        used=used,
        mics=tuple(used[mic] for mic in solution.mics),
        stages=stages,
        sdr_db=tuple(np.array([stem.estimated_sdr_db for stem in quality], float).tolist()),
        leakage_db=tuple(map(tuple, (10 * np.log10(shares.clip(_LEAST_SHARE, 1))).round(1).tolist())),
        sharing=session.sharing if session else (),
        roles=tuple(session.by_signal("role").tolist()) if session else (),
    )
    diagnostics = Diagnostics(
        method=model.method,
        reason=solution.reason or plan.choice.reason,
        channels=start.statuses,
        quality=quality,
        leakage_db=model.leakage_db,
        warnings=(*filter(None, [mismatch, late]), *solution.warnings),
        tracks=track_findings(model, recording.tracks, tracks, stems),
        details=solution.details | solution.by_output | (session.details(used) if session else {}),
    )
    moved_at = solution.moved_at or close_move_in(solution, stems, model.sdr_db, start.context)
    return SteadyFit(model, diagnostics, whole, stems, order, moved_at)


def _part_fitter(parts: Sequence[Part], choice: Choice, progress: Progress) -> Callable[[Part, Options], Fit]:
    """Reads one part after another, and counts each for an equal share of the progress."""
    started = count()

    def fit_of(part: Part, options: Options) -> Fit:
        done = next(started) / len(parts)
        start = start_of(part, options, lambda _: progress(done), len(parts))

        def fit(own: tuple[int, ...]) -> SteadyFit:
            context = replace(start.context, own_mics=tuple(map(start.context.channels.index, own)))
            return _fit_steady(start, plan_steps(context, choice), lambda _: progress(done))

        return fit

    return fit_of


def _never_back(progress: Progress) -> Progress:
    """A take that is fitted as one and then part by part must not seem to start again."""
    most = 0.0

    def report(done: float) -> None:
        nonlocal most
        progress(most := max(most, done))

    return report


def fit_recording(recording: Recording, options: Options, progress: Progress = lambda _: None) -> Fitted:
    """Fit a model to a take. Raises `InputError` with the cause; the caller adds the file's name.

    ``progress`` is called with the share of the fit that is done. To cancel the fit, let it raise.
    """
    check_size(recording, options)
    progress = _never_back(progress)
    with single_threaded_blas():
        start = start_of(recording, options, progress)
        watch, statuses, used = watch_of(start.context), start.statuses, start.context.channels
        ramps, changes = turns_in(start, watch)
        levelled = LevelledRecording(recording, ramps, hushed=not watch) if ramps else recording
        if ramps:
            del start
            options = replace(options, channels=used)
            start = start_of(levelled, options, progress)
        plan = plan_steps(start.context)
        moves, noted, choice = moves_in(watch, plan, levelled) if watch else ([], [], plan.choice)
        del watch
        if not (cuts := cuts_of(moves, recording.rate, recording.samples)):
            fitted = _fit_steady(start, plan, progress)
            model, diagnostics, chains = fitted.model, fitted.diagnostics, list[tuple[Stage, ...]]()
            moves += moves_shown(fitted.moved_at, changes)
            cuts = cuts_of(moves, recording.rate, recording.samples)
            del fitted
        del start, plan
        if cuts:
            parts = parts_of(levelled, cuts)
            fit_of = _part_fitter(parts, choice, progress)
            model, diagnostics, chains = fit_parts(parts, moves, used, options, fit_of)
    if changes or cuts:
        model = replace(model, timeline=timeline_of(recording, ramps, cuts, chains[:-1]))
    in_time = tuple(sorted(changes + moves + noted, key=lambda change: change.seconds))
    return Fitted(model, replace(diagnostics, channels=statuses, changes=in_time))


def check_model(model: Model, recording: Recording) -> Diagnostics:
    """Diagnostics of a stored model on another take. Raises `InputError` if rate or channels differ."""
    channels = channel_count(recording)
    if (recording.rate, channels) != (model.rate, model.channels):
        raise InputError(
            f"it has {channels} channels at {recording.rate} Hz, but the model was fitted on "
            f"{model.channels} at {model.rate} Hz. Use `separator separate` to fit a new one."
        )
    with single_threaded_blas():
        return judge_applied(model, recording, read_excerpt(recording))
