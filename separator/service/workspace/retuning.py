"""A fitted model at other strengths, with no new fit, so that a change can be heard at once."""

from dataclasses import dataclass, replace

import numpy as np

from separator.model import Model
from separator.model.bleed import Duck
from separator.model.drums import Drums
from separator.model.stages import Spectral, Stage
from separator.report.record import TakeRecord
from separator.service.workspace.choices import Recipe
from separator.steps import bleed, drums


@dataclass(frozen=True)
class Fit:
    recipe: Recipe
    record: TakeRecord
    model: Model


@dataclass(frozen=True)
class Retuned:
    model: Model
    spared: tuple[int, ...]  # outputs to hand back as recorded, since repairs have no strength to lower
    moved: int  # outputs whose treatment differs from that of the fit
    missed: int  # those of them that only a new fit can clean, as this one took nothing from them


def _at_strengths(stage: Stage, fitted: np.ndarray, wanted: np.ndarray) -> Stage:
    """Up to 1, a strength is the part of the bleed that is taken. Beyond, it is the weight of the masks."""
    if not isinstance(stage, Spectral):
        return stage
    parts = np.minimum(wanted, 1) / np.minimum(fitted, 1)
    harder = np.maximum(wanted, 1) - np.maximum(fitted, 1)
    if isinstance(stage, Drums):
        rows = [int(np.argmax(stage.tracks == drum)) for drum in stage.drums]
        strengths = stage.strengths * (parts * drums.HARDEST**harder)[rows]
        return replace(stage, strengths=strengths.astype(np.float32))
    return stage.softened(parts * np.sqrt(bleed.HARDEST**harder) if isinstance(stage, Duck) else parts)


def _apart_from_tracks(recipe: Recipe) -> Recipe:
    return replace(recipe, options=replace(recipe.options, leave=(), clean=(), strengths={}))


def retuned(fit: Fit, recipe: Recipe) -> Retuned | None:
    """What a fit to ``recipe`` would nearly be, or None if it differs in more than how tracks are treated."""
    model = fit.model
    if not model.keeps_tracks or _apart_from_tracks(fit.recipe) != _apart_from_tracks(recipe):
        return None
    fitted, wanted = (
        np.array([one.strength(mic) for mic in model.mics], float) for one in (fit.recipe, recipe)
    )
    moved = (fitted != wanted) | [fit.recipe.treatment(mic) != recipe.treatment(mic) for mic in model.mics]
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
