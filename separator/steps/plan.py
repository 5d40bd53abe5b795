"""Choosing a method from the audio, and the steps that carry it out."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from separator.analysis.mixture import mixture_kind
from separator.audio.excerpt import Excerpt
from separator.model.stages import Matrix
from separator.steps.step import Context, Solution, Step

_DELAYS = 0.002  # imaginary coherence between channels that no matrix gives
_SURE_DB, _MOST_TRIED = 14.0, 6
_CLOSE_DB = 13.0
_CROWDED = "It looks like a finished mix, with more instruments than channels, which cannot be separated."


# The modules in `separator.steps` whose `fit` runs for each method, in order.
_REPAIRS = ("declick", "dehum")
_STEPS = {
    "fastica": (*_REPAIRS, "matrix"),
    "room": (*_REPAIRS, "room"),
    "bleed": (*_REPAIRS, "bleed"),
}


@dataclass(frozen=True)
class Plan:
    method: str
    reason: str
    mismatch: str | None
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Choice:
    method: str
    reason: str  # one plain sentence
    mismatch: str | None = None  # why the method cannot work on this audio
    untouched: bool = False  # no method can help, so the tracks are handed back as they are
    solution: Solution | None = None  # if choosing took a fit


def _load(name: str) -> Any:
    """Imported on use: a matrix mix should not wait for the compiler that the other methods load."""
    return resolve_name(f"separator.{name}")


def _forced_fastica(excerpt: Excerpt) -> str | None:
    found = mixture_kind(excerpt)
    if found.kind == "acoustic" and found.imaginary > _DELAYS:
        return (
            "These microphones hear delays and echoes, which FastICA cannot undo. Leave the method on auto."
        )
    return _CROWDED if found.kind == "crowded" else None


def _loop_db(solution: Solution) -> float:
    """The usual loss from one source's mic to another's and back, in which preamp gains cancel."""
    assert solution.shares is not None
    shares = np.log10(solution.shares[:, solution.mics] + 1e-9)
    loss = 10 * (shares.diagonal() - shares)
    return float(np.median((loss + loss.T)[np.triu_indices(len(loss), 1)]))


def _acoustic(context: Context) -> Choice:
    """Close mics or shared ones. A hall's resonances can pass for closeness, so a trial fit settles doubt."""
    excerpt, options = context.excerpt, context.options
    room = Choice("room", "The microphones share their sources, and hear them with delays and echoes.")
    if options.sources not in (None, excerpt.channels):
        return room
    margin_db = _load("methods.bleed.closeness:close_miked")(excerpt).margin_db
    if margin_db <= 0:
        return room
    if margin_db < _SURE_DB and excerpt.channels <= _MOST_TRIED:
        trial = _load("steps.room:fit")(context)
        if len(trial.mics) > 1 and _loop_db(trial) < _CLOSE_DB:
            return replace(room, solution=trial)
    return Choice("bleed", "The microphones are close to players of their own, and hear the others as bleed.")


def choose(context: Context) -> Choice:
    """The method for this excerpt, and why."""
    excerpt, options = context.excerpt, context.options
    if method := options.forced_method:
        mismatch = _forced_fastica(excerpt) if method == "fastica" else None
        return Choice(method, f"The options ask for the {method} method.", mismatch)
    kind = mixture_kind(excerpt).kind
    if kind == "crowded" and not options.sources:
        return Choice(
            "bleed",
            "No method can separate more instruments than there are channels, so the tracks are unchanged.",
            f"{_CROWDED} Give the microphones' own tracks, or try --method fastica to hear how far it gets.",
            untouched=True,
        )
    if kind != "acoustic":
        return Choice(
            "fastica",
            "Every source reaches all channels at the same instant, as in a mix made on a desk.",
            _CROWDED if kind == "crowded" else None,
        )
    return _acoustic(context)


def plan_steps(context: Context) -> Plan:
    """The method for a take, and its steps."""
    choice = choose(context)
    steps = tuple(_load(f"steps.{name}:fit") for name in _STEPS[choice.method])
    if choice.untouched:
        same = np.eye(len(context.channels), dtype=np.float32)
        solution = Solution(stages=(Matrix(same),), mics=tuple(range(len(same))), shares=same, sdr_db=same[0])
        steps = (lambda _: solution,)
    elif choice.solution:  # the trial stands unless a repair changes the audio
        refit = steps[-1]
        steps = (*steps[:-1], lambda now: choice.solution if now.excerpt is context.excerpt else refit(now))
    return Plan(choice.method, choice.reason, choice.mismatch, steps)
