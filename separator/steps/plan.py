"""The steps that a take needs, in order."""

from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module

import numpy as np

from separator.analysis.channels import live_tracks
from separator.analysis.choice import Choice, choose_method
from separator.errors import UsageError
from separator.steps.step import Context, Solution, Step
lazy from separator.analysis.loudest import with_loudest_passages
lazy from separator.analysis.roles import find_roles
lazy from separator.steps.crowd import fit_or

# The modules in `separator.steps` that run for each method. Each has `fit`, and may have `reserve`.
_REPAIRS = ("declick", "dehum")
_STEPS = {
    "fastica": (*_REPAIRS, "matrix"),
    "room": (*_REPAIRS, "room", "postfilter"),
    "bleed": (*_REPAIRS, "bleed", "drums"),
}


@dataclass(frozen=True)
class Plan:
    """The method, its steps, and the context of the first."""

    choice: Choice
    steps: tuple[Step, ...]
    context: Context


def _step(name: str) -> Step:
    """Imported on use: a matrix mix should not wait for the compiler that the other methods load."""
    module = import_module(f"separator.steps.{name}")
    return Step(module.fit, getattr(module, "reserve", Step.reserve))


def _with_session(context: Context) -> Context:
    """The context with each track's role, and with the loudest hits of every drum in its excerpt."""
    tracks, excerpt = live_tracks(context.recording.tracks, context.channels), context.excerpt
    session = find_roles(excerpt, tracks, context.channels, context.options, context.mixdowns)
    in_kit = np.flatnonzero(session.by_signal("in_kit")).tolist()
    fuller = with_loudest_passages(excerpt, context.recording, context.channels, in_kit)
    if fuller is not excerpt and not all(track.named for track in session.tracks if track.in_kit):
        session = find_roles(fuller, tracks, context.channels, context.options, context.mixdowns)
    untouchable = (session.by_signal("strength") == 0) | ~session.by_signal("in_room")
    return replace(
        context, source=fuller, session=session, protected=frozenset(np.flatnonzero(untouchable).tolist())
    )


def plan_steps(context: Context, choice: Choice | None = None) -> Plan:
    """Choose the method, unless that is done. Raises `UsageError` if the options are of no use to it."""

    @cache
    def room_trial() -> Solution | None:
        return _step("room").fit(context)

    def room_shares() -> np.ndarray:
        trial = room_trial()
        assert trial is not None and trial.shares is not None
        return trial.shares

    def room_again(now: Context) -> Solution | None:
        tried = room_trial.cache_info().currsize and now.excerpt is context.excerpt
        return room_trial() if tried else _step("room").fit(now)

    def shared_mics(now: Context) -> Solution | None:
        return fit_or(now, room_again)

    rows = [row for row in range(len(context.channels)) if row not in context.mixdowns]
    tracks = live_tracks(context.recording.tracks, tuple(context.channels[row] for row in rows))
    choice = choice or choose_method(context.excerpt.select(rows), tracks, context.options, room_shares)
    if context.options.for_tracks and not choice.keeps_tracks:
        raise UsageError(
            f"{context.options.for_tracks} applies to a session of tracks, and this take is not one. "
            f"{choice.reason} Leave the option out, or add --method bleed"
        )
    if choice.hopeless:
        return Plan(choice, (), context)
    steps = (Step(shared_mics) if name == "room" else _step(name) for name in _STEPS[choice.method])
    return Plan(choice, tuple(steps), _with_session(context) if choice.keeps_tracks else context)
