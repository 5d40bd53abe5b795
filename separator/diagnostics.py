"""What a fit found, as plain data for summaries, ``report.json`` and the report page."""

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["live", "dead", "copy", "mix", "excluded"]
Verdict = Literal["good", "fair", "poor", "unchanged"]
ChangeKind = Literal["gain", "polarity", "move", "dead", "live"]
Role = Literal["close", "drum", "ambient", "direct"]


@dataclass(frozen=True)
class ChannelStatus:
    """Whether an input channel was used (``live``) and, if not, why."""

    status: Status
    of: tuple[int, ...] = ()  # the channels that it is a copy or a mix of


@dataclass(frozen=True)
class StemQuality:
    """How well one output came out, judged without the truth."""

    estimated_sdr_db: float | None  # None if it is unchanged, or too brief to measure
    verdict: Verdict
    cause: str | None = None  # why it is unchanged, or why it is not good
    remedy: str | None = None


@dataclass(frozen=True)
class TrackFinding:
    """What one track of a session is, and what was taken from it."""

    name: str
    channels: tuple[int, ...]
    role: Role
    removed_db: float | None = None  # the power of what was taken, over the track's; None if it is unchanged
    removed_from: tuple[str, ...] = ()  # the tracks whose sound that was, most first


@dataclass(frozen=True)
class Change:
    """Something about the set-up that changed during the take, and was followed."""

    seconds: float  # from the start of the take
    text: str  # one plain sentence
    kind: ChangeKind
    channels: tuple[int, ...] = ()  # that it concerns, if that is known


@dataclass(frozen=True)
class Diagnostics:
    """The findings of one fit."""

    method: str
    reason: str  # one plain sentence
    channels: tuple[ChannelStatus, ...]  # one for each input channel
    quality: tuple[StemQuality, ...]  # one for each output
    leakage_db: tuple[tuple[float, ...], ...]  # [output][input channel]: its share of that channel's power
    warnings: tuple[str, ...] = ()
    tracks: tuple[TrackFinding, ...] = ()  # of a session of tracks; empty if the stems are sources
    details: dict[str, Any] = field(default_factory=dict)  # the method's own figures, ready for JSON
    changes: tuple[Change, ...] = ()  # in order of time
