"""``--names original``: files that a DAW can link in place of the recordings.

A DAW finds a file by its name, and expects the same channels from the same moment on. Where a stem is just
that, it takes the file's name. Any other file gets a replica, and the stems of its tracks go in ``tracks/``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from separator.audio.formats.metadata import Metadata
from separator.audio.takes.names import fold
from separator.audio.takes.placement import Placement, placements
from separator.audio.takes.timeline import Take
from separator.errors import UsageError
from separator.report.project import can_hold
from separator.report.record import StemFile
from separator.service.settings import Output
from separator.service.stems import distinct, portable

_MOST_FLAC_CHANNELS = 8
_NOT_TRACKS = "The stems are sources that share their mics, so none can take the name of a mic's file."


@dataclass(frozen=True)
class Replica:
    """A file with the layout of an input, which holds stems. A channel that has no stem is as recorded."""

    file: str
    channels: tuple[int, ...]
    span: slice
    metadata: Metadata


@dataclass(frozen=True)
class Named:
    stems: tuple[StemFile, ...]
    replicas: tuple[Replica, ...] = ()
    warnings: tuple[str, ...] = ()


def _file_names(paths: Sequence[Path], suffix: str) -> list[str]:
    """An extension keeps its spelling if it is the format's."""
    bases = distinct([path.stem if can_hold(path.name) else portable(path.stem) for path in paths], key=fold)
    suffixes = [path.suffix if fold(path.suffix) == suffix else suffix for path in paths]
    return [base + end for base, end in zip(bases, suffixes, strict=True)]


def _replica(place: Placement, name: str, take: Take, samples: int, output: Output) -> Replica:
    file, metadata = place.file, place.file.metadata
    if output.suffix == ".flac" and file.channels > _MOST_FLAC_CHANNELS:
        raise UsageError(
            f"FLAC holds {_MOST_FLAC_CHANNELS} channels at most, so it cannot stand in for {file.path.name}; "
            "use a WAV format with --names original"
        )
    if file.rate != take.rate:
        reference = metadata.time_reference and round(metadata.time_reference * take.rate / file.rate)
        metadata = replace(metadata, time_reference=reference, markers=())
    return Replica(
        name, place.channels, slice(place.start, samples if place.is_last else place.stop), metadata
    )


def named(stems: tuple[StemFile, ...], take: Take, samples: int, output: Output) -> Named:
    """The files of a take, under the names that ``output`` asks for. ``stems`` have their numbered ones."""
    if output.names == "numbered":
        return Named(stems)
    cleaned = [channel for stem in stems for channel in stem.channels]
    if len(set(cleaned)) < len(cleaned) or all(stem.name == f"Source {n}" for n, stem in enumerate(stems, 1)):
        return Named(stems, warnings=(_NOT_TRACKS,))
    places = [place for place in placements(take) if set(place.channels) & set(cleaned)]
    whole, replicas = {}, []
    for place, name in zip(places, _file_names([p.file.path for p in places], output.suffix), strict=True):
        if place.is_last and not place.start and any(stem.channels == place.channels for stem in stems):
            whole[place.channels] = name
        else:
            replicas.append(_replica(place, name, take, samples, output))
    renamed = (replace(stem, file=whole.get(stem.channels, f"tracks/{stem.file}")) for stem in stems)
    return Named(tuple(renamed), tuple(replicas))
