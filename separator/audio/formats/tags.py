"""Metadata as tags: the Vorbis comments of FLAC and Ogg, and their like in ID3 and MP4.

The names of Broadcast Wave's fields are those that ffmpeg gives them when it converts a file.
"""

import re
from collections.abc import Iterator, Mapping

from separator.audio.formats.broadcast import stem_description
from separator.audio.formats.metadata import SLATE, SPEED, Marker, Metadata

_CLOCK = re.compile(r"(\d{1,3}):(\d\d):(\d\d(?:\.\d{1,9})?)")


def source_rate(tags: Mapping[str, str]) -> int | None:
    """The rate of the Broadcast Wave that a file was made of, by the last line of its coding history."""
    rates = re.findall(r"\bF=([1-9]\d{3,5})\b", tags.get("CODING_HISTORY", ""))
    return int(rates[-1]) if rates else None


def _chapters(tags: Mapping[str, str], rate: int) -> Iterator[Marker]:
    for key, text in tags.items():
        if re.fullmatch(r"CHAPTER\d+", key) and (clock := _CLOCK.fullmatch(text)):
            seconds = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
            yield Marker(round(seconds * rate), label=tags.get(f"{key}NAME", ""))


def read_tags(tags: Mapping[str, str], channels: int, rate: int, stamp_rate: int) -> Metadata:
    """The metadata in tags whose keys are in capitals. Their time reference counts at ``stamp_rate``."""
    count = tags.get("TIME_REFERENCE", "")
    stamped = bool(re.fullmatch(r"\d{1,19}", count))
    date = tags.get("DATE", "")[:10].ljust(10, "\0") + tags.get("CREATION_TIME", "")[:8]
    description = tags.get("DESCRIPTION") or tags.get("COMMENT", "")
    return Metadata(
        time_reference=(int(count) * rate + stamp_rate // 2) // stamp_rate if stamped else None,
        date=date.encode("ascii", "replace").rstrip(b"\0") if stamped else b"",
        description=description.encode(errors="replace") if stamped else b"",
        names=("",) * channels,
        slate=tuple((tag, tags[tag]) for tag in SLATE + SPEED if tags.get(tag)),
        markers=tuple(_chapters(tags, rate)),
    )


def write_tags(metadata: Metadata, rate: int) -> dict[str, str]:
    """The tags that hold ``metadata``, with markers as the chapters of Xiph's chapter extension."""
    tags = {
        "TITLE": "".join(metadata.names[:1]),
        "TIME_REFERENCE": "" if metadata.time_reference is None else str(metadata.time_reference),
        "DATE": metadata.date[:10].strip(b"\0").decode(errors="replace"),
        "CREATION_TIME": metadata.date[10:].decode(errors="replace"),
        "DESCRIPTION": stem_description(metadata).decode(errors="replace"),
        **dict(metadata.slate),
    }
    for number, marker in enumerate(metadata.markers, 1):
        minutes, milliseconds = divmod(round(1000 * marker.position / rate), 60_000)
        tags[f"CHAPTER{number:03}"] = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
        tags[f"CHAPTER{number:03}NAME"] = marker.label
    return {key: text for key, text in tags.items() if text}
