"""Which of a take's channels a fit uses, and whether they are enough."""

from collections.abc import Sequence

from separator.analysis.screening import screen
from separator.audio.excerpt import Excerpt
from separator.audio.recording import Recording, Track, channel_count
from separator.diagnostics import ChannelStatus
from separator.errors import InputError
from separator.options import Options

_LEAST_SECONDS = 0.25
_LEAST_SAMPLES = 1000
_LEFT_OUT = {"dead": "silent", "copy": "a copy", "mix": "a mixdown", "excluded": "not selected"}


def check_size(recording: Recording, options: Options) -> None:
    """Refuse what the header alone rules out."""
    channels = channel_count(recording)
    if channels < 2:
        raise InputError("it is mono, and separating needs two or more microphones that recorded together")
    needed = max(_LEAST_SECONDS * recording.rate, _LEAST_SAMPLES)
    if recording.samples < needed:
        raise InputError(
            f"it is too short: {recording.samples / recording.rate:.3f} s, "
            f"where a fit needs at least {needed / recording.rate:.3f} s"
        )
    grouped = (channel for group in options.groups for channel in group)
    named = [*(options.channels or ()), *grouped, *options.singled_out]
    if not all(0 <= channel < channels for channel in named):
        raise InputError(f"the options name a channel that it does not have: it has {channels}")


def channels_to_use(excerpt: Excerpt, options: Options) -> tuple[ChannelStatus, ...]:
    """The user's choice if there is one, else what the signal says."""
    if excerpt.is_silent:
        raise InputError("it is silent: no channel holds any sound")
    if options.channels is None:
        return screen(excerpt)
    return tuple(
        ChannelStatus("live" if channel in options.channels else "excluded")
        for channel in range(excerpt.channels)
    )


def live_channels(statuses: tuple[ChannelStatus, ...], options: Options) -> tuple[int, ...]:
    """The channels to fit on. Raises `InputError` if there are too few."""
    live = tuple(channel for channel, found in enumerate(statuses) if found.status == "live")
    others = " or ".join(sorted({_LEFT_OUT[found.status] for found in statuses if found.status != "live"}))
    held = f"{len(live)} usable channel{'s' * (len(live) != 1)}" + f" (the rest: {others})" * bool(others)
    if len(live) < 2:
        raise InputError(f"it has {held}, and separating needs two or more microphones")
    if (options.sources or 0) > len(live) and options.forced_method == "fastica":
        raise InputError(
            f"{options.sources} sources were asked for, but it has {held}; FastICA needs a microphone for "
            "each source, so leave the method on auto"
        )
    return live


def live_tracks(tracks: Sequence[Track], used: tuple[int, ...]) -> tuple[Track, ...]:
    """The tracks that have a channel in use, with their channels as positions in ``used``."""
    rows = ((t.name, tuple(used.index(c) for c in t.channels if c in used)) for t in tracks)
    return tuple(Track(name, channels) for name, channels in rows if channels)
