"""Fitting a take in which the user has corrected the roles of some tracks.

The fit reads roles from names, among other evidence. So it is shown each such track under a name that states
the user's role, and the true names are put back in what it finds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from separator import pipeline
from separator.analysis.track_names import read_names
from separator.audio.recording import Recording, Track, common_span
from separator.options import Options
from separator.service.settings import TrackRole

# Each role has two words, since one that every name holds says nothing. Two tracks that both name a kick or
# a snare would count as mics on one drum; congas and bongos do not.
_WORDS: dict[TrackRole, tuple[str, str]] = {
    "close": ("Lav", "Guest"),
    "drum": ("Conga", "Bongo"),
    "overhead": ("Ovh", "Crash"),
    "room": ("Ambience", "Crowd"),
    "direct": ("Playback", "Sfx"),
}


@dataclass(frozen=True)
class _Renamed:
    original: Recording
    tracks: tuple[Track, ...]
    rate: int
    samples: int
    common: slice

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.original.read(start, stop)


def _shared_words(tracks: Sequence[Track]) -> str:
    """Such as a song's title. A new name keeps them, or they would count as evidence in all the others."""
    names = [track.name for track in tracks]
    return " ".join(sorted(read_names([names[0], ""])[0].words - read_names(names)[0].words))


def fit_with_roles(
    recording: Recording, options: Options, roles: Mapping[int, TrackRole], progress: pipeline.Progress
) -> pipeline.Fitted:
    """`pipeline.fit_recording`, with the role of some channels given."""
    if not roles:
        return pipeline.fit_recording(recording, options, progress)
    title = _shared_words(recording.tracks)
    shown, true_names = list[Track](), dict[str, str]()
    leave, clean = set(options.leave), set(options.clean)
    for number, track in enumerate(recording.tracks, 1):
        role = next((roles[channel] for channel in track.channels if channel in roles), None)
        shown.append(replace(track, name=f"{title} {_WORDS[role][number % 2]} [{number}]") if role else track)
        true_names |= {shown[-1].name: track.name} if role else {}
        if role and role != "overhead" and options.singled_out.isdisjoint(track.channels):
            (clean if role in ("close", "drum") else leave).update(track.channels)

    def restored(text: str) -> str:
        for alias, name in true_names.items():
            text = text.replace(alias, name)
        return text

    options = replace(options, method="bleed", leave=tuple(sorted(leave)), clean=tuple(sorted(clean)))
    renamed = _Renamed(recording, tuple(shown), recording.rate, recording.samples, common_span(recording))
    fitted = pipeline.fit_recording(renamed, options, progress)
    found = fitted.diagnostics
    tracks = tuple(
        replace(track, name=restored(track.name), removed_from=tuple(map(restored, track.removed_from)))
        for track in found.tracks
    )
    return replace(
        fitted, diagnostics=replace(found, tracks=tracks, warnings=tuple(map(restored, found.warnings)))
    )
