"""A take's diagnostics in plain words: what was done, what was skipped, and which stems to check."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from separator.audio.recording import channel_names
from separator.diagnostics import StemQuality, Verdict
from separator.report.record import StemFile, TakeRecord

LEAKAGE_FLOOR_DB = -40

METHOD_NAMES = {"fastica": "Matrix unmixing", "room": "Room separation", "bleed": "Bleed removal"}
_ADVICE = {
    "fair": "other sources may still be heard. Solo and listen",
    "poor": "not separated cleanly. Compare before and after, and keep the better one",
}
_SKIPPED = {
    "dead": "it holds no signal",
    "copy": "it is a copy of {of}",
    "mix": "it is a mix of {of}",
    "excluded": "it is not among the channels chosen",
}


@dataclass(frozen=True)
class Leak:
    """How much of one mic's sound comes from one stem's source."""

    share_db: float
    own: bool  # the stem was taken from this mic

    @property
    def strength(self) -> float:
        """From 0 at the floor to 1 for all of the mic's sound."""
        return min(1, max(0, 1 - self.share_db / LEAKAGE_FLOOR_DB))


def quality(record: TakeRecord, stem: StemFile) -> StemQuality:
    """A stereo stem is as good as its worse side."""
    sides = [record.diagnostics.quality[row] for row in stem.rows]
    return min(sides, key=lambda side: (-get_args(Verdict).index(side.verdict), side.estimated_sdr_db))


def rating(judged: StemQuality) -> str:
    figure = f" · {round(judged.estimated_sdr_db)} dB" if np.isfinite(judged.estimated_sdr_db) else ""
    return judged.verdict.capitalize() + figure


def to_check(record: TakeRecord) -> list[tuple[StemFile, str]]:
    """The stems that were not judged good, each with what to listen for."""
    verdicts = [(stem, quality(record, stem).verdict) for stem in record.stems]
    return [(stem, _ADVICE[verdict]) for stem, verdict in verdicts if verdict != "good"]


def warnings(record: TakeRecord) -> tuple[str, ...]:
    return record.warnings + record.diagnostics.warnings


def skipped(record: TakeRecord) -> list[tuple[str, str]]:
    """The name of each channel that was left out, and why."""
    names = channel_names(record.tracks)
    return [
        (names[index], _SKIPPED[channel.status].format(of=", ".join(names[i] for i in channel.of)))
        for index, channel in enumerate(record.diagnostics.channels)
        if channel.status != "live"
    ]


def leakage(record: TakeRecord) -> list[tuple[str, list[Leak]]]:
    """For each mic that was used, its name and what it hears of each stem's source."""
    names, shares = channel_names(record.tracks), np.nan_to_num(record.diagnostics.leakage_db, nan=-np.inf)
    return [
        (names[mic], [Leak(float(shares[list(s.rows), mic].max()), mic in s.mics) for s in record.stems])
        for mic, channel in enumerate(record.diagnostics.channels)
        if channel.status == "live"
    ]
