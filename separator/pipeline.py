"""From a recording to a model: read an excerpt, screen its channels, plan the steps and fit each in turn.

This module alone keeps the latency budget, puts the stems in order and gathers the diagnostics.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from separator.analysis.channels import channels_to_use, check_size, live_channels
from separator.analysis.excerpt import read_excerpt
from separator.analysis.quality import judge
from separator.audio.recording import Recording, channel_count
from separator.diagnostics import Diagnostics, StemQuality
from separator.dsp.threads import single_threaded_blas
from separator.errors import InputError
from separator.model import Model
from separator.model.stages import reordered
from separator.options import Options
from separator.steps.plan import plan_steps
from separator.steps.step import Context, Solution, Step

Progress = Callable[[float], None]

_LEAST_SHARE = 1e-9  # of a channel's power: the floor of the leakage table


@dataclass(frozen=True)
class Fitted:
    model: Model
    diagnostics: Diagnostics


def _followed_by(first: Solution, second: Solution) -> Solution:
    """The two as one. Shares, and figures by output, come from the step that separates."""
    separating = first if second.shares is None else second
    return replace(
        separating,
        stages=first.stages + second.stages,
        mics=tuple(first.mics[mic] for mic in second.mics),
        warnings=first.warnings + second.warnings,
        details=first.details | second.details,
    )


def _run_steps(steps: Sequence[Step], context: Context, progress: Progress) -> Solution:
    """Fit each step to the outputs of those before it, within the latency that they left."""
    whole = Solution(stages=(), mics=tuple(range(len(context.channels))))
    for index, step in enumerate(steps):

        def step_progress(done: float, index: int = index) -> None:
            progress((index + done) / len(steps))

        step_progress(0)
        context = replace(context, progress=step_progress)
        found = step(context)
        context = replace(context, source=context.excerpt, pending=())
        if found:
            whole = _followed_by(whole, found)
            context = replace(
                context,
                channels=tuple(context.channels[mic] for mic in found.mics),
                latency=context.latency - sum(stage.latency for stage in found.stages),
                pending=found.stages,
            )
    return whole


def _in_order(solution: Solution) -> Solution:
    """Stems in the order of their mics; of two from one mic, first the one that the mic hears more of."""
    assert solution.shares is not None and solution.sdr_db is not None
    order = np.lexsort((-solution.shares.max(axis=1), solution.mics))
    place = order.argsort().tolist()
    return replace(
        solution,
        stages=reordered(solution.stages, order),
        mics=tuple(solution.mics[output] for output in order),
        shares=solution.shares[order],
        sdr_db=solution.sdr_db[order],
        by_output={name: [values[output] for output in order] for name, values in solution.by_output.items()},
        sharing=tuple(tuple(place[output] for output in group) for group in solution.sharing),
    )


def fit_recording(recording: Recording, options: Options, progress: Progress = lambda _: None) -> Fitted:
    """Fit a model to a take. Raises `InputError` with the cause; the caller adds the file's name.

    ``progress`` is called with the share of the fit that is done. To cancel the fit, let it raise.
    """
    check_size(recording, options)
    with single_threaded_blas():
        whole = read_excerpt(recording)
        statuses = channels_to_use(whole, options)
        used = live_channels(statuses, options)
        context = Context(
            recording=recording,
            options=options,
            channels=used,
            latency=options.latency_limit(recording.rate),
            progress=lambda _: progress(0),
            source=whole.select(used),
        )
        plan = plan_steps(context)
        solution = _in_order(_run_steps(plan.steps, context, progress))
    assert solution.sdr_db is not None
    shares = np.zeros((len(solution.mics), whole.channels))
    shares[:, used] = solution.shares
    model = Model(
        method=plan.method,
        rate=recording.rate,
        channels=whole.channels,
        used=used,
        mics=tuple(used[mic] for mic in solution.mics),
        stages=solution.stages,
        sdr_db=tuple((solution.sdr_db.astype(float) * (not plan.mismatch)).round(1).tolist()),
        leakage_db=tuple(map(tuple, (10 * np.log10(shares.clip(_LEAST_SHARE, 1))).round(1).tolist())),
        sharing=solution.sharing,
    )
    diagnostics = Diagnostics(
        method=plan.method,
        reason=plan.reason,
        channels=statuses,
        quality=tuple(map(StemQuality.of, model.sdr_db)),
        leakage_db=model.leakage_db,
        warnings=(*filter(None, [plan.mismatch]), *solution.warnings),
        details=solution.details | solution.by_output,
    )
    return Fitted(model, diagnostics)


def check_model(model: Model, recording: Recording) -> Diagnostics:
    """Diagnostics of a stored model on another take. Raises `InputError` if rate or channels differ."""
    channels = channel_count(recording)
    if (recording.rate, channels) != (model.rate, model.channels):
        raise InputError(
            f"it has {channels} channels at {recording.rate} Hz, but the model was fitted on "
            f"{model.channels} at {model.rate} Hz. Use `separator separate` to fit a new one."
        )
    with single_threaded_blas():
        return judge(model, read_excerpt(recording))
