"""From what a user asked for to the right study: built-in signals, their dry sources, or a recording."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from separator.analysis.excerpt import read_excerpt
from separator.audio.takes.reader import open_take
from separator.errors import UsageError
from separator.evaluation.design import DEFAULT, LEVELS, Progress, Spread
from separator.evaluation.inputs import open_noises, study_take
from separator.evaluation.material import SECONDS, built_in, passages, share_sound
from separator.evaluation.noise import NOISE_KINDS
from separator.evaluation.results import Comparison
from separator.evaluation.stability import run_blind_study
from separator.evaluation.study import run_study
from separator.methods.contrasts import CONTRASTS

LINES = (*CONTRASTS, DEFAULT)


@dataclass(frozen=True, kw_only=True)
class StudyRequest:
    """The options of ``separator compare``; None where the user said nothing."""

    paths: tuple[Path, ...] = ()
    dry: bool | None = None
    signals: str | None = None
    sources: int | None = None
    seconds: float | None = None
    lines: Sequence[str] | None = None  # some of `LINES`
    noises: Sequence[str | Path] | None = None  # built-in kinds, and files
    levels: Sequence[float] | None = None
    trials: int | None = None
    seed: int = 0


def _shared_arguments(
    request: StudyRequest, lines: Sequence[str], stack: ExitStack, notify: Callable[[str], None]
) -> dict[str, Any]:
    """What `run_study` and `run_blind_study` both take. Without ``noises``, each has its own default."""
    if unknown := [line for line in lines if line not in LINES]:
        raise UsageError(
            f"there is no contrast {unknown[0]}; choose among logcosh, kurtosis (y^4, or cube), "
            f"gauss (exp) and {DEFAULT}"
        )
    arguments: dict[str, Any] = {
        "contrasts": [line for line in dict.fromkeys(lines) if line != DEFAULT],
        "levels": LEVELS if request.levels is None else request.levels,
        "seed": request.seed,
    }
    if request.trials is not None:
        arguments["trials"] = request.trials
    if request.noises is not None:
        arguments["noises"] = open_noises(request.noises, request.seconds or SECONDS, stack, notify)
    elif request.levels is not None:
        arguments["noises"] = NOISE_KINDS
    elif request.signals not in (None, "audio"):  # theory speaks of random samples without noise
        arguments["noises"] = ()
    return arguments


def run_comparison(
    request: StudyRequest, progress: Progress, spread: Spread, notify: Callable[[str], None]
) -> Comparison:
    """``notify`` is told how the files were read, in sentences."""
    if request.paths and request.signals:
        raise UsageError("--signals chooses built-in sources, so it cannot go with a PATH")
    if not request.paths and request.dry is not None:
        raise UsageError("--dry and --recording say what a PATH is, and none was given")
    lines = LINES if request.lines is None else request.lines
    seconds = SECONDS if request.seconds is None else request.seconds
    with ExitStack() as stack:
        shared = _shared_arguments(request, lines, stack, notify)
        shared |= {"progress": progress, "spread": spread}
        if not request.paths:
            material = built_in(request.signals or "audio", sources=request.sources or 3, seconds=seconds)
            return run_study(material, pipeline=DEFAULT in lines, **shared)

        take, dry = study_take(request.paths, dry=request.dry)
        recording = stack.enter_context(open_take(take))
        excerpt = None if dry else read_excerpt(recording)
        if excerpt and (dry is False or share_sound(excerpt, recording.tracks)):
            if request.seconds is not None or DEFAULT in (request.lines or ()):
                raise UsageError(
                    f"{take.label} is taken as a recording, which has no truth; "
                    f"leave out --seconds and the contrast {DEFAULT}, or say --dry"
                )
            for warning in recording.warnings:
                notify(warning)
            if request.dry is None:
                notify("Taking this as one recording. If its channels are dry sources to mix, say --dry.")
            return run_blind_study(
                excerpt, take.name, sources=request.sources, tracks=recording.tracks, **shared
            )

        if request.sources:
            raise UsageError("every dry source is used, so --sources cannot go with them")
        material = passages(recording, seconds=seconds)
        if request.dry is None:
            notify("Taking these as dry sources to mix. If they are the mics of one take, say --recording.")
        return run_study(material, pipeline=DEFAULT in lines, **shared)
