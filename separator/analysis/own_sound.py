"""The last check: whether each stem still holds its track's own sound."""

import numpy as np

from separator.analysis.session import Session
from separator.audio.excerpt import Excerpt

_FRAME_SECONDS = 0.05
_LOUD = 0.1  # the share of a track's frames that count as its loud moments
_LOUDEST = 3  # frames; so few that a tom which is struck twice has them
_MOST_LOSS_DB = 2.0
_AMBIENT_BLEED = 0.125  # of an ambient track's power: what is more than this is part of its sound
_MOST_SHIFT_DB = 0.8  # of one side of a stereo track against the other


def _decibels(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    return 10 * np.log10((after + 1e-30) / (before + 1e-30))


def lost_own_sound(track: np.ndarray, stem: np.ndarray, rate: int) -> bool:
    """Whether a stem lost its player, and not only bleed. Both are (sides, samples).

    A player is loud in their own mic. One who seldom plays has its very loudest moments, and one who is
    buried under a drum's hits has most of its loud ones. A stem that has kept neither has lost its player.
    """
    frame = min(round(_FRAME_SECONDS * rate), track.shape[1])
    before, after = (
        x[:, : x.shape[1] // frame * frame].reshape(len(x), -1, frame).var(axis=2).sum(axis=0, dtype=float)
        for x in (track, stem)
    )
    loud = np.argsort(before)[-max(round(_LOUD * len(before)), _LOUDEST) :]
    loudest_db = _decibels(after[loud[-_LOUDEST:]].sum(), before[loud[-_LOUDEST:]].sum())
    return bool(min(abs(loudest_db), abs(np.median(_decibels(after[loud], before[loud])))) > _MOST_LOSS_DB)


def harm(track: np.ndarray, stem: np.ndarray, rate: int, *, ambient: bool = False) -> str | None:
    """What cleaning did to a track that it should not have, if anything. Both are (sides, samples)."""
    if lost_own_sound(track, stem, rate) or (ambient and (track - stem).var() > _AMBIENT_BLEED * track.var()):
        return "took away its own sound"
    shift_db = np.ptp(_decibels(*(x.var(axis=1, dtype=float) for x in (stem, track))))
    return "moved its stereo image" if shift_db > _MOST_SHIFT_DB else None


def safe_amounts(
    session: Session, tracks: Excerpt, stems: Excerpt
) -> tuple[np.ndarray, Session, tuple[str, ...]]:
    """The part (signals,) of each track's cleaning that may stay, the session with that, and what to tell.

    A harmed track is tried once at half its strength, and handed back if that is no cure. The user's word
    to clean a track is final.
    """
    amounts, gentler = np.ones(tracks.channels), []
    for index, track in enumerate(session.tracks):
        rows, ambient = list(track.signals), track.role == "ambient"
        before, after = tracks.audio[rows], stems.audio[rows]
        if (
            track.insisted
            or not track.strength
            or not (fault := harm(before, after, tracks.rate, ambient=ambient))
        ):
            continue
        cured = not (track.softened or ambient) and not harm(
            before, (before + after) / 2, tracks.rate, ambient=ambient
        )
        amounts[rows] = 0.5 * cured
        gentler += [track.name] * cured
        session = session.with_track(
            index, strength=0.5 * cured * track.strength, softened=True, reason=f"cleaning {fault}"
        )
    warning = f"Cleaned at half strength, since more did harm to the track's own sound: {', '.join(gentler)}."
    return amounts, session, (warning,) * bool(gentler)
