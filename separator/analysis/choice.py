"""Choosing a method from the audio. See docs/methods/auto.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from separator.analysis.links import is_one_matrix
from separator.analysis.mixture import mixture_kind
from separator.analysis.track_names import read_names
from separator.audio.excerpt import Excerpt
from separator.audio.recording import Track
from separator.methods.bleed.closeness import closeness_db
from separator.options import TRACK_METHOD, Options
lazy from separator.analysis.census import TURNS, hear

_DELAYS = 0.002  # imaginary coherence between channels that no matrix gives
_SURE_DB = 14.0  # a margin of closeness that a hall's resonances cannot give to shared mics
_MOST_TRIED = 6  # channels; with more, a trial costs too much, and closeness is plain without one
_CLOSE_DB = 13.0  # the least loss from one close mic to another and back
_ROOM_ECHO = 0.014  # imaginary coherence among a matrix's outputs, which even a dry room gives
_CROWDED = "It looks like a finished mix, with more instruments than channels, which cannot be unmixed."
_ECHOES = "These microphones hear delays and echoes, which FastICA cannot undo. Leave the method on auto."


@dataclass(frozen=True)
class Choice:
    """A method, and why."""

    method: str
    reason: str  # one plain sentence
    mismatch: str | None = None  # why the method cannot work on this audio
    hopeless: bool = False  # no method can help, so the tracks are handed back as they are

    @property
    def keeps_tracks(self) -> bool:
        return self.method == TRACK_METHOD


_MATRIX = "Every source reaches all channels at the same instant, as in a mix made on a desk."
ROOM = Choice("room", "The microphones share their sources, and hear them with delays and echoes.")
_CLOSE = Choice("bleed", "The microphones are close to players of their own, and hear the others as bleed.")
_TRACKS = Choice("bleed", "These are the tracks of a session, so each comes back as itself, less any bleed.")
_FINISHED = Choice(
    "bleed",
    "No method can separate more instruments than there are channels, so the tracks are unchanged.",
    f"{_CROWDED} Give the microphones' own tracks, or give --sources to split it by direction.",
    hopeless=True,
)


def _forced(method: str, excerpt: Excerpt) -> Choice:
    mismatch = None
    if method == "fastica":
        found = mixture_kind(excerpt)
        echoing = found.kind == "acoustic" and found.imaginary > _DELAYS
        mismatch = _ECHOES if echoing else _CROWDED if found.kind == "crowded" else None
    return Choice(method, f"The options ask for the {method} method.", mismatch)


def are_separate_tracks(excerpt: Excerpt, tracks: Sequence[Track]) -> bool:
    """Whether channels that share no delayed sound are tracks of a production, and not one matrix mix.

    Layers, doubles and the sides of a stereo track share sound at no delay too, but only in small sets. A
    matrix joins all of its channels.
    """
    if any(len(track.channels) == 2 for track in tracks):
        return True
    return not is_one_matrix(excerpt) and closeness_db(excerpt) > _SURE_DB


def _is_a_conversation(excerpt: Excerpt) -> bool:
    """Whether what looks like a finished mix is talkers who take turns around a coincident pair."""
    if (mixture_kind(excerpt).echo or 0) < _ROOM_ECHO:
        return False
    census = hear(excerpt).census
    return census.sure > excerpt.channels and census.overlap < TURNS and not census.walking.any()


def _loop_db(shares: np.ndarray) -> float:
    """The usual loss from one source's mic to another's and back, in which preamp gains cancel."""
    levels = 10 * np.log10(shares[:, shares.argmax(axis=1)] + 1e-9)
    loss = levels.diagonal() - levels
    return float(np.median((loss + loss.T)[np.triu_indices(len(loss), 1)]))


def choose_method(
    excerpt: Excerpt, tracks: Sequence[Track], options: Options, room_trial: Callable[[], np.ndarray]
) -> Choice:
    """The method for an excerpt whose rows are these ``tracks``.

    A hall's resonances can make shared mics look close. In doubt ``room_trial`` is called, which fits the
    room method and gives each source's share of each channel's power.
    """
    if method := options.forced_method:
        return _forced(method, excerpt)
    if (options.sources or 0) > excerpt.channels:
        return ROOM
    one_stem_per_channel = options.sources in (None, excerpt.channels)
    kind = mixture_kind(excerpt).kind
    if kind != "acoustic":
        if not options.sources and are_separate_tracks(excerpt, tracks):
            return _TRACKS
        if kind == "crowded" and not options.sources:
            return ROOM if _is_a_conversation(excerpt) else _FINISHED
        return Choice("fastica", _MATRIX, _CROWDED if kind == "crowded" else None)
    if not one_stem_per_channel:
        return ROOM
    margin_db = closeness_db(excerpt)
    if margin_db >= _SURE_DB:
        return _CLOSE
    if any(name.hint in ("drum", "direct") for name in read_names([track.name for track in tracks])):
        return _TRACKS
    if margin_db <= 0:
        return ROOM
    if excerpt.channels > _MOST_TRIED:
        return _CLOSE
    shares = room_trial()
    return ROOM if len(shares) > 1 and _loop_db(shares) < _CLOSE_DB else _CLOSE
