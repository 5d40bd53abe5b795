"""A fitted model at other strengths, with no new fit, so that a change can be heard at once."""

from dataclasses import dataclass, replace

import numpy as np

from separator.model import Model
from separator.model.bleed import Duck
from separator.model.drums import Drums
from separator.model.stages import Spectral, Stage
from separator.options import Options
from separator.report.record import TakeRecord
from separator.service.workspace.choices import strength_of, treatment_of
from separator.steps import bleed, drums


@dataclass(frozen=True)
class Fit:
    options: Options
    record: TakeRecord
    model: Model
    basis: str | None = None  # see `job.basis_of`; it is not known of a fit that was read from disk


@dataclass(frozen=True)
class Retuned:
    model: Model
    spared: tuple[int, ...]  # outputs to hand back as recorded, since repairs have no strength to lower
    moved: int  # outputs whose treatment differs from that of the fit
    missed: int  # those of them that only a new fit can clean, since this one left them unchanged


def _at_strengths(stage: Stage, fitted: np.ndarray, wanted: np.ndarray) -> Stage:
    """Up to 1, a strength is the fraction of the bleed that is removed. Beyond 1, it makes masks harder."""
    if not isinstance(stage, Spectral):
        return stage
    parts = np.minimum(wanted, 1) / np.minimum(fitted, 1)
    harder = np.maximum(wanted, 1) - np.maximum(fitted, 1)
    if isinstance(stage, Drums):
        rows = [int(np.argmax(stage.tracks == drum)) for drum in stage.drums]
        strengths = stage.strengths * (parts * drums.HARDEST**harder)[rows]
        return replace(stage, strengths=strengths.astype(np.float32))
    return stage.softened(parts * np.sqrt(bleed.HARDEST**harder) if isinstance(stage, Duck) else parts)


def _apart_from_tracks(options: Options) -> Options:
    return replace(options, leave=(), clean=(), strengths={})


def retuned(fit: Fit, options: Options) -> Retuned | None:
    """What a fit to ``options`` would nearly be, or None if more than the tracks' treatment differs."""
    model = fit.model
    if not model.keeps_tracks or _apart_from_tracks(fit.options) != _apart_from_tracks(options):
        return None
    fitted, wanted = (
        np.array([strength_of(one, mic) for mic in model.mics], float) for one in (fit.options, options)
    )
    moved = (fitted != wanted) | [
        treatment_of(fit.options, mic) != treatment_of(options, mic) for mic in model.mics
    ]
    idle = (fitted == 0) | [quality.verdict == "unchanged" for quality in fit.record.diagnostics.quality]
    scales = np.where(idle, 1, fitted), np.where(idle, 1, wanted)

    def tuned(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
        return tuple(_at_strengths(stage, *scales) for stage in stages)

    timeline = model.timeline and replace(model.timeline, parts=tuple(map(tuned, model.timeline.parts)))
    return Retuned(
        replace(model, stages=tuned(model.stages), timeline=timeline),
        spared=tuple(np.flatnonzero(wanted == 0).tolist()),
        moved=int(moved.sum()),
        missed=int((moved & idle & (wanted > 0)).sum()),
    )
