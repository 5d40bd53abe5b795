"""The context of a take's first step: its excerpt at a safe level, and the channels to use."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from separator.analysis.channels import channels_to_use, live_channels, live_tracks
from separator.analysis.excerpt import read_excerpt
from separator.analysis.lateness import delays_into_step
from separator.audio.excerpt import Excerpt
from separator.audio.recording import (
    CroppedRecording,
    DelayedRecording,
    Recording,
    ScaledRecording,
    channel_count,
    common_span,
)
from separator.audio.takes.names import listed
from separator.diagnostics import ChannelStatus
from separator.dsp.levels import peaks, safe_gain
from separator.model.delay import in_step
from separator.options import Options
from separator.steps.step import Context

Progress = Callable[[float], None]

# Seconds by which echoes may mislead the alignment of recorders, and that of a late track
_RECORDER_SLACK, _LATE_SLACK = 0.01, 0.014
_LEAST_GAIN = 2.0**-120  # its inverse must fit single precision too


def _at_safe_level(recording: Recording, parts: int) -> tuple[Recording, Excerpt, float]:
    """The take at its `safe_gain`, its excerpt at that gain, and the gain."""
    excerpt = read_excerpt(recording, parts)
    gain = safe_gain(float(peaks(excerpt.audio).max()))
    if gain == 1:
        return recording, excerpt, gain
    recording = ScaledRecording(recording, gain := max(gain, _LEAST_GAIN))
    return recording, read_excerpt(recording, parts), gain


def _with_tracks_in_step(context: Context) -> tuple[Context, tuple[int, ...], str | None]:
    """The context with the others delayed to meet any late track, those delays, and what to tell of it."""
    recording, used = context.recording, context.channels
    tracks = live_tracks(recording.tracks, used)
    delays = (
        (0,) * len(used)
        if context.options.forced_method == "fastica"
        else delays_into_step(context.source, tracks)
    )
    if not any(delays):
        return context, delays, None
    lags = (
        (track.name, 1000 * (max(delays) - delays[track.channels[0]]) / recording.rate) for track in tracks
    )
    told = listed([f"{name} is {milliseconds:.0f} ms late" for name, milliseconds in lags if milliseconds])
    latency = sum(stage.latency for stage in in_step((), delays, range(len(used))))
    if latency > context.latency / 2:
        return context, (0,) * len(used), f"{told}, which the max latency leaves no room for, so bleed stays."
    by_channel = dict(zip(used, delays, strict=True))
    delayed = DelayedRecording(
        recording, tuple(by_channel.get(c, 0) for c in range(channel_count(recording)))
    )
    context = replace(
        context,
        recording=delayed,
        source=read_excerpt(delayed).select(used),
        latency=context.latency - latency,
        slack=_LATE_SLACK,
    )
    return context, delays, f"{told}. That was allowed for, and each stem stays where its track was."


@dataclass(frozen=True, eq=False)
class Start:
    """What is known of a take before any step is planned."""

    whole: Excerpt  # of every channel
    gain: float
    statuses: tuple[ChannelStatus, ...]
    context: Context
    delays: tuple[int, ...]  # of each signal, which bring any late track into step
    late: str | None  # what to tell of that


def start_of(recording: Recording, options: Options, progress: Progress, parts: int = 1) -> Start:
    """Read and screen the excerpt of a take, or of one of so many ``parts`` of it."""
    scaled, whole, gain = _at_safe_level(recording, parts)
    screened = channels_to_use(whole, options)
    kept = options.singled_out
    statuses = tuple(ChannelStatus("live") if c in kept else found for c, found in enumerate(screened))
    used = live_channels(statuses, options)
    take = recording.original if isinstance(recording, CroppedRecording) else recording
    context = Context(
        recording=scaled,
        options=options,
        channels=used,
        latency=options.latency_limit(recording.rate),
        progress=lambda _: progress(0),
        source=whole.select(used),
        slack=_RECORDER_SLACK * (common_span(take) != slice(0, take.samples)),
        mixdowns=frozenset(row for row, channel in enumerate(used) if screened[channel].of),
    )
    return Start(whole, gain, statuses, *_with_tracks_in_step(context))
