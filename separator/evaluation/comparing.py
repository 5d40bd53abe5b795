"""From what a user asked for to the right study: built-in signals, their dry sources, or a recording."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from separator.analysis.excerpt import read_excerpt
from separator.audio.takes.reader import open_take
from separator.errors import UsageError
from separator.evaluation.inputs import study_take
from separator.evaluation.material import SECONDS, built_in, passages, share_sound
from separator.evaluation.stability import BlindStudy, run_blind_study
from separator.evaluation.study import Progress, Spread, Study, run_study


@dataclass(frozen=True, kw_only=True)
class StudyRequest:
    """The options of ``separator compare``; None where the user said nothing."""

    paths: tuple[Path, ...]
    dry: bool | None
    signals: str | None
    sources: int | None
    seconds: float | None
    sweep: Mapping[str, Any]  # the noises and levels that were named
    trials: int | None
    seed: int


def run_comparison(
    request: StudyRequest, progress: Progress, spread: Spread, notify: Callable[[str], None]
) -> Study | BlindStudy:
    common: dict[str, Any] = {"seed": request.seed, "progress": progress}
    if request.trials is not None:
        common["trials"] = request.trials
    seconds = SECONDS if request.seconds is None else request.seconds
    if not request.paths:
        if request.dry is not None:
            raise UsageError("--dry and --recording say what a PATH is, and none was given")
        material = built_in(request.signals or "audio", sources=request.sources or 3, seconds=seconds)
        # Theory speaks of random samples without noise, so they get none unless it is asked for.
        sweep = request.sweep or ({} if request.signals in (None, "audio") else {"noises": ()})
        return run_study(material, spread=spread, **sweep, **common)
    if request.signals:
        raise UsageError("--signals chooses built-in sources, so it cannot go with a PATH")
    take, dry = study_take(request.paths, dry=request.dry)
    with open_take(take) as recording:
        excerpt = None if dry else read_excerpt(recording)
        if excerpt and (dry is False or share_sound(excerpt, recording.tracks)):
            if request.sweep or request.seconds is not None:
                raise UsageError(
                    f"{take.label} is taken as a recording, to which no noise is added; "
                    "leave out --noise, --levels and --seconds, or say --dry"
                )
            for warning in recording.warnings:
                notify(warning)
            if request.dry is None:
                notify("Taking this as one recording. If its channels are dry sources to mix, say --dry.")
            return run_blind_study(excerpt, take.name, sources=request.sources, **common)
        if request.sources:
            raise UsageError("every dry source is used, so --sources cannot go with them")
        material = passages(recording, seconds=seconds)
        if request.dry is None:
            notify("Taking these as dry sources to mix. If they are the mics of one take, say --recording.")
        return run_study(material, spread=spread, **request.sweep, **common)
