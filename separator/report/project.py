"""``<take>.rpp``: a Reaper project with the stems in place, and the raw tracks muted beneath them.

A project is UTF-8 text: a keyword and its values on each line, in blocks from ``<`` to ``>``. There are no
escapes. A value is quoted with whichever of three marks it does not hold: see projectcontext.cpp in
Cockos's WDL.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath

from separator.audio.formats.metadata import Marker
from separator.audio.recording import Track
from separator.audio.takes.placement import Stretch, placements
from separator.audio.takes.timeline import Take
from separator.report.markers import markers
from separator.report.record import TakeRecord

_QUOTES = "\"'`"
_BREAKS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_BARE = re.compile(r"[^\s\"'`#;]\S*")  # needs no quotes; a # or ; at its start would begin a comment
_SOURCES = {
    ".flac": "FLAC",
    ".mp3": "MP3",
    ".ogg": "VORBIS",
    ".oga": "VORBIS",
    ".opus": "OPUS",
    ".wv": "WAVPACK",
}
_FIRST_MONO, _FIRST_STEREO = 3, 67  # the channel modes that play a file's first channel, and its first two


@dataclass(frozen=True)
class _Item:
    """A file on a track."""

    path: str
    source: str  # the kind of decoder
    stretch: Stretch
    channel_mode: int = 0  # all its channels
    pan: int = 0
    polarity: int = 1


def project_name(take_name: str) -> str:
    return f"{PurePosixPath(take_name).name}.rpp"


def can_hold(text: str) -> bool:
    """Whether a project can hold this text exactly."""
    return not _BREAKS.search(text) and (not set(_QUOTES) <= set(text) or bool(_BARE.fullmatch(text)))


def _value(text: str) -> str:
    """Text as one value. What cannot be held is altered as Reaper itself alters a name."""
    if not can_hold(text):
        text = _BREAKS.sub(" ", text).replace("`", "'")
    mark = next((mark for mark in _QUOTES if mark not in text), "")
    return f"{mark}{text}{mark}"


def _block(head: str, *parts: Iterable[str]) -> list[str]:
    return [f"<{head}", *(f"  {line}" for part in parts for line in part), ">"]


def _item(item: _Item, rate: int) -> list[str]:
    facts = [
        f"POSITION {item.stretch.start / rate!r}",
        f"LENGTH {(item.stretch.stop - item.stretch.start) / rate!r}",
        "LOOP 0",
        "FADEIN 1 0 0 1 0 0",
        "FADEOUT 1 0 0 1 0 0",
        f"NAME {_value(PurePosixPath(item.path).name)}",
        f"VOLPAN 1 {item.pan} {item.polarity} -1",
        f"SOFFS {item.stretch.offset!r}",
        f"PLAYRATE {item.stretch.speed:.12g} 0 0 -1 0 0.0025",
        f"CHANMODE {item.channel_mode}",
    ]
    file = f"FILE {_value(item.path)}" + " 1" * (item.source == "MP3")  # as Reaper writes an MP3's
    return _block("ITEM", facts, _block(f"SOURCE {item.source}", [file]))


def _track(name: str, items: Sequence[_Item], rate: int, *, volume: float = 1, muted: bool) -> list[str]:
    # With time as its base, an item stays in place when the user sets the tempo.
    facts = [f"NAME {_value(name)}", "BEAT 0", f"VOLPAN {volume:.9g} 0 -1 -1 1", f"MUTESOLO {muted:d} 0 0"]
    return _block("TRACK", facts, *(_item(item, rate) for item in items if can_hold(item.path)))


def _relative(path: Path, folder: Path) -> str:
    """The way from ``folder``, whose links are resolved because the system resolves them before ``..``."""
    target = path.parent.resolve() / path.name
    if target.drive != folder.resolve().drive:  # Windows has no way from one drive to another
        return target.as_posix()
    return PurePath(os.path.relpath(target, folder.resolve())).as_posix()


def _raw_items(track: Track, take: Take, folder: Path, samples: int) -> Iterator[_Item]:
    for place in placements(take):
        if held := [channel for channel in place.channels if channel in track.channels]:
            file, first_mode = place.file, _FIRST_MONO if len(held) == 1 else _FIRST_STEREO
            for stretch in place.stretches if file.frames else [Stretch(place.start, samples)]:
                yield _Item(
                    _relative(file.path, folder),
                    _SOURCES.get(file.path.suffix.lower(), "VIDEO" if file.media else "WAVE"),
                    stretch,
                    0 if len(held) == file.channels else first_mode + place.channels.index(held[0]),
                    0 if len(held) == len(track.channels) else 2 * track.channels.index(held[0]) - 1,
                    -1 if place.inverted else 1,
                )


def _markers(found: Iterable[Marker], rate: int) -> Iterator[str]:
    """A region is two lines with one number."""
    for number, marker in enumerate(found, 1):
        label = _value(marker.label or marker.note)
        yield f"MARKER {number} {marker.position / rate!r} {label} {bool(marker.length):d}"
        if marker.length:
            yield f'MARKER {number} {(marker.position + marker.length) / rate!r} "" 1'


def project_warnings(take: Take, folder: Path) -> tuple[str, ...]:
    """What the project of a take in ``folder`` has to leave out."""
    return tuple(
        f"{file.path.name} is not in the Reaper project, which cannot hold a path with a line break or with "
        "all three kinds of quotation mark."
        for file in take.files
        if not can_hold(_relative(file.path, folder))
    )


def project_text(record: TakeRecord, take: Take, folder: Path) -> bytes:
    """The project of a take whose stems are, or will be, in ``folder``."""
    rate, tracks, unplaced = record.rate, [], list(record.tracks)

    def add_raw(track: Track) -> None:
        items = list(_raw_items(track, take, folder, record.samples))
        tracks.append(_track(f"{track.name} (raw)", items, rate, muted=True))
        unplaced.remove(track)

    for stem in record.stems:
        item = _Item(
            stem.file, _SOURCES.get(Path(stem.file).suffix.lower(), "WAVE"), Stretch(0, record.samples)
        )
        tracks.append(_track(stem.name, [item], rate, volume=1 / record.gain, muted=False))
        mic = next((track for track in unplaced if stem.mics[0] in track.channels), None)
        if mic and stem.name.startswith(mic.name):  # else the stem is a source that several mics share
            add_raw(mic)
    for track in list(unplaced):
        add_raw(track)
    facts = [
        f"PROJOFFS {(take.metadata.time_reference or 0) / rate!r} 0",
        "TIMELOCKMODE 0",
        f"SAMPLERATE {rate} 1 0",
    ]
    lines = _block('REAPER_PROJECT 0.1 "6.0" 0', facts, _markers(markers(record, take), rate), *tracks)
    return "\n".join([*lines, ""]).encode(errors="surrogateescape")
