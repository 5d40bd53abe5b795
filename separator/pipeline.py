"""From a recording to a model: read an excerpt, screen its channels, choose a method, fit."""

from dataclasses import dataclass, replace

from separator.analysis.channels import channels_to_use, check_size, live_channels, live_groups
from separator.analysis.excerpt import read_excerpt
from separator.analysis.quality import judge
from separator.audio.recording import Recording, channel_count
from separator.diagnostics import Diagnostics, StemQuality
from separator.dsp.threads import single_threaded_blas
from separator.errors import InputError
from separator.model import Model
from separator.options import Options
from separator.steps.plan import choose, solve


@dataclass(frozen=True)
class Fitted:
    model: Model
    diagnostics: Diagnostics


def fit_recording(recording: Recording, options: Options) -> Fitted:
    """Fit a model to a take. Raises `InputError` with the cause; the caller adds the file's name."""
    check_size(recording, options)
    with single_threaded_blas():
        whole = read_excerpt(recording)
        statuses = channels_to_use(whole, options)
        used = live_channels(statuses, options)
        excerpt = whole.select(used)
        choice = choose(excerpt, options)
        if choice.method == "bleed":
            options = replace(options, sources=None, groups=live_groups(recording, options, used))
        solution = solve(choice, excerpt, options)
    model = solution.as_model(choice.method, recording.rate, whole.channels, used)
    diagnostics = Diagnostics(
        method=choice.method,
        reason=choice.reason,
        channels=statuses,
        quality=tuple(map(StemQuality.of, model.sdr_db)),
        leakage_db=model.leakage_db,
        warnings=solution.warnings,
        details=solution.details | (solution.layout(used) if choice.method == "bleed" else {}),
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
