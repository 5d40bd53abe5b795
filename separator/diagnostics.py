"""What a fit found, as plain data for summaries, ``report.json`` and the report page."""

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["live", "dead", "copy", "mix", "excluded"]
Verdict = Literal["good", "fair", "poor"]


@dataclass(frozen=True)
class ChannelStatus:
    """Whether an input channel was used (``live``) and, if not, why."""

    status: Status
    of: tuple[int, ...] = ()  # the channels that it is a copy or a mix of


@dataclass(frozen=True)
class StemQuality:
    """How well one output came out, judged without the truth."""

    estimated_sdr_db: float
    verdict: Verdict

    @classmethod
    def of(cls, sdr_db: float) -> "StemQuality":
        """At 15 dB the other sources are background; under 8 dB they compete with the stem."""
        return cls(round(sdr_db, 1), "good" if sdr_db >= 15 else "fair" if sdr_db >= 8 else "poor")


@dataclass(frozen=True)
class Diagnostics:
    """The findings of one fit."""

    method: str
    reason: str  # one plain sentence
    channels: tuple[ChannelStatus, ...]  # one for each input channel
    quality: tuple[StemQuality, ...]  # one for each output
    leakage_db: tuple[tuple[float, ...], ...]  # [output][input channel]: its share of that channel's power
    warnings: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # the method's own figures, ready for JSON
