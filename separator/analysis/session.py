"""A session of tracks: what each is, and what is to be done with it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separator.diagnostics import Role


@dataclass(frozen=True, kw_only=True)
class SessionTrack:
    """One mono or stereo track."""

    name: str
    signals: tuple[int, ...]  # its rows in the excerpt
    role: Role
    instrument: int  # the same for tracks that hold one instrument, and so never cancel each other
    strength: float  # 0 hands it back unchanged
    reason: str  # why it is unchanged, should it end so
    in_kit: bool = False  # a drum or an overhead
    in_room: bool = False  # it hears, or is heard by, another track through the air
    is_mic: bool = False  # known to be a microphone, even if no bleed is found in it
    named: bool = False  # its name tells its role
    struck: bool = False  # its loudest moments are hits
    is_source: bool = True  # its sound is taken from the others; a room mic has none of its own
    settled: bool = False  # its role is known, so the levels between the mics may not change it
    insisted: bool = False  # the user wants it cleaned, whatever it looks like
    grouped: bool = False  # the user wants it to keep another instrument, which a drum mask would remove
    softened: bool = False  # its strength was lowered because cleaning harmed it
    feeds: tuple[int, ...] = ()  # the tracks that hold its sound through an amplifier


@dataclass(frozen=True)
class Session:
    """The tracks of a take. Arrays by signal repeat a stereo track's entry for both of its sides."""

    tracks: tuple[SessionTrack, ...]

    @property
    def track_of(self) -> np.ndarray:
        """(signals,): the index of each one's track."""
        return np.repeat(np.arange(len(self.tracks)), [len(track.signals) for track in self.tracks])

    def by_signal(self, field: str) -> np.ndarray:
        """(signals,): that field of each one's track."""
        return np.array([getattr(track, field) for track in self.tracks])[self.track_of]

    @property
    def stereo(self) -> tuple[tuple[int, int], ...]:
        return tuple((track.signals[0], track.signals[1]) for track in self.tracks if len(track.signals) == 2)

    @property
    def drums(self) -> list[int]:
        """The drum tracks that are to lose the rest of the kit."""
        return [i for i, t in enumerate(self.tracks) if t.role == "drum" and t.strength and not t.grouped]

    @property
    def sharing(self) -> tuple[tuple[int, ...], ...]:
        """Sets of signals that are meant to hold the same sound."""
        instruments, ambient = self.by_signal("instrument"), self.by_signal("role") == "ambient"
        sets = [np.flatnonzero(instruments == instrument).tolist() for instrument in np.unique(instruments)]
        sets += [[a, b] for a in np.flatnonzero(ambient).tolist() for b in range(len(ambient)) if a != b]
        return tuple(tuple(members) for members in sets if len(members) > 1)

    def details(self, channels: tuple[int, ...]) -> dict[str, Any]:
        """The mics that share an instrument, and those with no sound of their own, as ``channels``."""
        instruments, owned = self.by_signal("instrument"), self.by_signal("is_source")
        groups = (np.compress(instruments == one, channels).tolist() for one in np.unique(instruments[owned]))
        return {
            "groups": [group for group in groups if len(group) > 1],
            "unowned": np.compress(~owned, channels).tolist(),
        }

    def with_track(self, index: int, **changes: Any) -> Session:
        tracks = list(self.tracks)
        tracks[index] = replace(tracks[index], **changes)
        return Session(tuple(tracks))
