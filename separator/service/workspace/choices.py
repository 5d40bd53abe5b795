"""What the user has chosen for one take, and how each control changes that."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast

import msgspec

from separator.audio.recording import Track
from separator.errors import UsageError
from separator.options import TRACK_METHOD, Method, Options, TrackRole
from separator.report.record import TakeRecord
from separator.service.settings import Format, Names, Output

Treatment = Literal["auto", "clean", "leave"]


def treatment_of(options: Options, channel: int) -> Treatment:
    if channel in options.leave:
        return "leave"
    return "clean" if channel in (*options.clean, *options.strengths) else "auto"


def strength_of(options: Options, channel: int) -> float:
    """The strength at which a channel is cleaned, if it is cleaned at all."""
    return 0 if channel in options.leave else options.strengths.get(channel, options.strength)


@dataclass(frozen=True)
class Choices:
    options: Options = field(default_factory=Options)
    output: Output = field(default_factory=Output)

    @classmethod
    def of(cls, record: TakeRecord) -> Choices:
        """Those with which a take was written, by the app or by the command line."""
        output = Output(
            format=cast(Format, record.output_format),
            names=record.options.get("names", "numbered"),
            keep_bleed=any(stem.bleed_file for stem in record.stems),
        )
        try:
            return cls(msgspec.convert(record.options, Options, str_keys=True), output)
        except msgspec.ValidationError:  # options of a later release
            return cls(output=output)


@dataclass(frozen=True, kw_only=True)
class Edit:
    """A use of the controls. What is None stays as it is."""

    track: int | None = None  # the one that the next four apply to, counted from 0
    treatment: Treatment | None = None
    strength: float | None = None
    role: TrackRole | Literal["auto"] | None = None
    partner: int | None = None  # a track on the same instrument; the track itself for none
    method: Method | None = None
    sources: int | None = None  # 0 to have them counted
    format: Format | None = None
    names: Names | None = None
    keep_bleed: bool | None = None


def _channels(tracks: Sequence[Track], index: int) -> set[int]:
    if not 0 <= index < len(tracks):
        raise UsageError(f"there is no track {index + 1}")
    return set(tracks[index].channels)


def _treated(options: Options, own: set[int], edit: Edit) -> Options:
    """A track is in at most one of ``leave``, ``clean`` and ``strengths``."""
    leave, clean = set(options.leave) - own, set(options.clean) - own
    strengths = {channel: x for channel, x in options.strengths.items() if channel not in own}
    if edit.strength is not None:
        strengths |= dict.fromkeys(own, edit.strength)
    elif edit.treatment in ("leave", "clean"):
        (leave if edit.treatment == "leave" else clean).update(own)
    return replace(
        options,
        leave=tuple(sorted(leave)),
        clean=tuple(sorted(clean)),
        strengths=dict(sorted(strengths.items())),
    )


def _grouped(options: Options, own: set[int], partner: set[int], tracks: Sequence[Track]) -> Options:
    groups = [set(group) - own for group in options.groups]
    if partner != own:
        joined = own.union(partner, *(group for group in groups if group & partner))
        groups = [*(group for group in groups if not group & partner), joined]
    several = (group for group in groups if not any(group <= set(track.channels) for track in tracks))
    return replace(options, groups=tuple(sorted(tuple(sorted(group)) for group in several)))


def _track_edited(options: Options, edit: Edit, own: set[int], tracks: Sequence[Track]) -> Options:
    roles = dict(options.roles)
    if edit.role:
        roles = {channel: role for channel, role in roles.items() if channel not in own}
        roles |= {} if edit.role == "auto" else dict.fromkeys(own, edit.role)
    if edit.role or edit.treatment or edit.strength is not None:
        options = _treated(options, own, edit)
    if edit.partner is not None:
        options = _grouped(options, own, _channels(tracks, edit.partner), tracks)
    return replace(options, roles=dict(sorted(roles.items())))


def edited(choices: Choices, edit: Edit, tracks: Sequence[Track]) -> Choices:
    """Raises `UsageError` if the result could not be obeyed."""
    options = choices.options
    if edit.method == TRACK_METHOD and options.forced_method is None and not options.sources:
        options = replace(options, method=edit.method)
    elif edit.method:  # the other options belong to the method that they were chosen for
        kept = {name: getattr(options, name) for name in ("channels", "denoise", "max_latency", "seed")}
        options = Options(method=edit.method, **kept)
    if edit.sources is not None:
        options = replace(options, sources=edit.sources or None)
    if edit.track is not None:
        options = _track_edited(options, edit, _channels(tracks, edit.track), tracks)
    written = {
        name: value
        for name in ("format", "names", "keep_bleed")
        if (value := getattr(edit, name)) is not None
    }
    return Choices(options, replace(choices.output, **written))
