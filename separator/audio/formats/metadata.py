"""Broadcast Wave metadata: the bext chunk (EBU Tech 3285) and iXML."""

import html
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass

# Description, originator, its reference, date and time, time reference, version; then UMID and reserve
_BEXT = struct.Struct("<256s32s32s18sQH254x")
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """What a file says of itself."""

    time_reference: int | None = None  # of its first sample, in samples since midnight
    date: bytes = b""  # bext's date and time of origination, as stored
    family: str = ""  # shared by the files of one take
    names: tuple[str, ...] = ()  # one for each channel, empty where there is none


def _field(xml: str, tag: str) -> str:
    """An element's text. Recorders write XML that is padded, cut short or unescaped, so no parser is used."""
    match = re.search(f"<{tag}>([^<]*)</", xml)
    return html.unescape(match[1][:1024]).strip() if match else ""


def _number(xml: str, tag: str) -> int | None:
    text = _field(xml, tag)
    return int(text) if text.isdecimal() and int(text) < 2**32 else None


def read_metadata(chunks: Mapping[bytes, bytes], channels: int) -> Metadata:
    """The metadata in a file's chunks. What is missing or damaged is left empty."""
    bext, xml = chunks.get(b"bext", b""), chunks.get(b"iXML", b"").decode(errors="replace")
    high, low = (_number(xml, f"TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_{half}") for half in ("HI", "LO"))
    reference = None if low is None else ((high or 0) << 32) + low
    if len(bext) >= 346:
        reference = int.from_bytes(bext[338:346], "little")
    names = {
        _number(track, "INTERLEAVE_INDEX") or position: _field(track, "NAME")
        for position, track in enumerate(xml.split("<TRACK>")[1:], 1)
    }
    return Metadata(
        time_reference=reference,
        date=bext[320:338].rstrip(b"\0"),
        family=_field(xml, "FAMILY_UID"),
        names=tuple(names.get(channel + 1, "") for channel in range(channels)),
    )


def read_vorbis_comments(head: bytes, channels: int) -> Metadata:
    """The time reference that a FLAC or Ogg file has kept from the Broadcast Wave that it was made of."""
    reference = None
    if match := re.search(rb"(?i)([\x10-\x22])\0\0\0(time_reference=\d+)", head):  # its length, then its text
        reference = int(match[2][: ord(match[1])].partition(b"=")[2])
    return Metadata(time_reference=reference, names=("",) * channels)


def metadata_chunks(metadata: Metadata) -> dict[bytes, bytes]:
    """The bodies of the chunks that hold ``metadata``. Without a time reference there is no bext."""
    names = [_NOT_TEXT.sub(" ", name) for name in metadata.names]
    chunks = {}
    if metadata.time_reference is not None:
        title = "".join(names[:1]).encode("ascii", "replace")
        chunks[b"bext"] = _BEXT.pack(title, b"separator", b"", metadata.date, metadata.time_reference, 1)
    if names:
        tracks = "".join(
            f"<TRACK><CHANNEL_INDEX>{i}</CHANNEL_INDEX><INTERLEAVE_INDEX>{i}</INTERLEAVE_INDEX>"
            f"<NAME>{html.escape(name, quote=False)}</NAME></TRACK>"
            for i, name in enumerate(names, 1)
        )
        chunks[b"iXML"] = (
            '<?xml version="1.0" encoding="UTF-8"?>\n<BWFXML><IXML_VERSION>1.5</IXML_VERSION>'
            f"<TRACK_LIST><TRACK_COUNT>{len(names)}</TRACK_COUNT>{tracks}</TRACK_LIST></BWFXML>\n"
        ).encode()
        chunks[b"iXML"] += b" " * (len(chunks[b"iXML"]) % 2)  # libsndfile cannot skip an odd chunk of RF64
    return chunks
