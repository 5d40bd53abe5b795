"""Reading and writing Broadcast Wave metadata: bext (EBU Tech 3285), iXML and cue markers."""

import html
import re
import struct
from collections.abc import Iterator, Mapping, Sequence

from separator.audio.formats.metadata import SLATE, SPEED, Marker, Metadata, writable

# Description, originator, its reference, date and time, time reference, version; then UMID and reserve
_BEXT = struct.Struct("<256s32s32s18sQH254x")
_CUE = struct.Struct("<II4sIII")  # identifier, place in a playlist, chunk, its start, block start, sample
_REGION = struct.Struct("<I4s8x")  # length and purpose; then country, language, dialect and code page
_TRACK_LINE = re.compile(rb"^([a-z]?TRK)(\d{1,3})=([^\r\n]*)\r?\n?", re.MULTILINE)  # in a description
_CDATA = re.compile(r"<!\[CDATA\[(.*?)\]\]>", re.DOTALL)
_LONGEST_TEXT = 1024
_MOST_PULL = 0.05  # between 24 and 25 frames a second; a stamp's rate further off is that of an earlier file


def _xml(chunk: bytes) -> str:
    """An iXML chunk as text, in the encoding that its first bytes give (XML 1.0, appendix F)."""
    declared = re.match(rb"<\?xml[^>]*encoding=.((?i:iso-8859-[1-9]|windows-125[0-8]))\b", chunk)
    wide = {b"<\0": "utf-16-le", b"\0<": "utf-16-be", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}
    text = chunk.decode(declared[1].decode() if declared else wide.get(chunk[:2], "utf-8"), "replace")
    return _CDATA.sub(lambda section: html.escape(section[1]), text)


def _field(xml: str, tag: str) -> str:
    """An element's text. Recorders write XML that is padded, cut short or unescaped, so no parser is used."""
    match = re.search(rf"<{tag}(?:\s[^>]*)?>([^<]*)</{tag}", xml)
    return html.unescape(match[1][:_LONGEST_TEXT]).strip() if match else ""


def _number(xml: str, tag: str) -> int | None:
    text = _field(xml, tag)
    return int(text) if text.isdecimal() and int(text) < 2**32 else None


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace").strip()


def _names(xml: str, description: bytes, channels: int) -> tuple[str, ...]:
    """Each channel's name from iXML, else from the description's lines such as ``sTRK1=Boom``."""
    names = {
        _number(track, "INTERLEAVE_INDEX") or position: _field(track, "NAME")
        for position, track in enumerate(re.split(r"<TRACK(?:\s[^>]*)?>", xml)[1:], 1)
    }
    lines = {int(number): _text(name) for _, number, name in _TRACK_LINE.findall(description)}
    if len(lines) == channels:  # they number the recorder's tracks, of which some may not have been armed
        lines = dict(enumerate(lines.values(), 1))
    elif len(lines) > channels:  # the tracks of the whole take, with no word of which this file holds
        lines = {}
    return tuple(names.get(number) or lines.get(number, "") for number in range(1, channels + 1))


def _stamp(xml: str, bext: bytes, rate: int) -> tuple[int | None, float]:
    """The time reference in the file's samples, and its pull."""
    high, low = (_number(xml, f"TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_{half}") for half in ("HI", "LO"))
    in_xml = None if low is None else ((high or 0) << 32) + low
    reference = int.from_bytes(bext[338:346], "little") if len(bext) >= 346 else in_xml
    stamp_rate = _number(xml, "TIMESTAMP_SAMPLE_RATE")
    if reference is None or not stamp_rate or in_xml not in (None, reference):
        return reference, 1.0  # an editor that rewrites bext alone leaves iXML's stamp out of date
    if abs(stamp_rate / rate - 1) < _MOST_PULL:
        return reference, stamp_rate / rate
    return (reference * rate + stamp_rate // 2) // stamp_rate, 1.0


def _wave_markers(cue: bytes, notes: bytes) -> Iterator[Marker]:
    about: dict[tuple[bytes, int], bytes] = {}
    at = 0
    while at + 12 <= len(notes):
        kind, size, identifier = struct.unpack_from("<4sII", notes, at)
        about[kind, identifier] = notes[at + 12 : at + 8 + size]
        at += 8 + size + size % 2
    count = min(int.from_bytes(cue[:4], "little"), max(len(cue) - 4, 0) // _CUE.size)
    for identifier, place, *_, sample in _CUE.iter_unpack(cue[4 : 4 + count * _CUE.size]):
        region, label, note = (about.get((kind, identifier), b"") for kind in (b"ltxt", b"labl", b"note"))
        yield Marker(sample or place, int.from_bytes(region[:4], "little"), _text(label), _text(note))


def _aiff_markers(chunk: bytes) -> Iterator[Marker]:
    at = 2
    while at + 7 <= len(chunk):
        position, size = struct.unpack_from(">2xIB", chunk, at)
        yield Marker(position, label=_text(chunk[at + 7 : at + 7 + size]))
        at += 7 + size + (size + 1) % 2


def read_chunks(chunks: Mapping[bytes, bytes], channels: int, rate: int) -> Metadata:
    """The metadata in a file's chunks. What is missing or damaged is left empty."""
    bext, xml = chunks.get(b"bext", b""), _xml(chunks.get(b"iXML", b""))
    description = bext[:256].partition(b"\0")[0]
    reference, pull = _stamp(xml, bext, rate)
    outside_speed = re.sub("<SPEED>.*?</SPEED>", "", xml, flags=re.DOTALL)  # which has a NOTE of its own
    slate = ((tag, _field(outside_speed if tag in SLATE else xml, tag)) for tag in SLATE + SPEED)
    family = _field(xml, "FAMILY_UID")
    return Metadata(
        time_reference=reference,
        pull=pull,
        date=bext[320:338].rstrip(b"\0"),
        description=description,
        family=family if family.strip("0-") else "",
        names=_names(xml, description, channels),
        slate=tuple((tag, text) for tag, text in slate if text),
        markers=(
            *_wave_markers(chunks.get(b"cue ", b""), chunks.get(b"adtl", b"")),
            *_aiff_markers(chunks.get(b"MARK", b"")),
        ),
    )


def chunk(name: bytes, body: bytes) -> bytes:
    """A RIFF chunk, padded to an even size."""
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def stem_description(metadata: Metadata) -> bytes:
    """The source's description. If that lists the source's tracks, it lists this file's in their place."""
    first = _TRACK_LINE.search(metadata.description)
    if not first:
        return metadata.description
    own = b"".join(
        b"%b%d=%b\r\n" % (first[1], number, " ".join(writable(name).split()).encode())
        for number, name in enumerate(metadata.names, 1)
    )
    before, after = metadata.description[: first.start()], metadata.description[first.start() :]
    return before + own + _TRACK_LINE.sub(b"", after)


def _element(tag: str, text: object) -> str:
    return f"<{tag}>{html.escape(writable(str(text)), quote=False)}</{tag}>"


def _ixml(metadata: Metadata, rate: int) -> bytes:
    slate, speed = (
        "".join(_element(tag, text) for tag, text in metadata.slate if tag in tags) for tags in (SLATE, SPEED)
    )
    if (reference := metadata.time_reference) is not None:
        speed += (
            _element("FILE_SAMPLE_RATE", rate)
            + _element("TIMESTAMP_SAMPLE_RATE", round(rate * metadata.pull))
            + _element("TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_HI", reference >> 32)
            + _element("TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_LO", reference % 2**32)
        )
    tracks = "".join(
        f"<TRACK>{_element('CHANNEL_INDEX', i)}{_element('INTERLEAVE_INDEX', i)}"
        f"{_element('NAME', name)}</TRACK>"
        for i, name in enumerate(metadata.names, 1)
    )
    body = (
        '<?xml version="1.0" encoding="UTF-8"?>\n<BWFXML><IXML_VERSION>1.5</IXML_VERSION>'
        f"{slate}{speed and f'<SPEED>{speed}</SPEED>'}"
        f"<TRACK_LIST>{_element('TRACK_COUNT', len(metadata.names))}{tracks}</TRACK_LIST></BWFXML>\n"
    ).encode()
    return chunk(b"iXML", body + b" " * (len(body) % 2))  # libsndfile cannot skip an odd chunk of RF64


def _cues(markers: Sequence[Marker]) -> bytes:
    points, notes = [], []
    for number, marker in enumerate(markers, 1):
        points.append(_CUE.pack(number, marker.position, b"data", 0, 0, marker.position))
        identifier = struct.pack("<I", number)
        if marker.length:
            notes.append(chunk(b"ltxt", identifier + _REGION.pack(marker.length, b"rgn ")))
        for kind, text in ((b"labl", marker.label), (b"note", marker.note)):
            if text:
                notes.append(chunk(kind, identifier + writable(text).encode() + b"\0"))
    cue = chunk(b"cue ", struct.pack("<I", len(points)) + b"".join(points))
    return cue + (chunk(b"LIST", b"adtl" + b"".join(notes)) if notes else b"")


def write_chunks(metadata: Metadata, rate: int) -> bytes:
    """The chunks that hold ``metadata``, end to end. Without a time reference there is no bext."""
    chunks, reference = b"", metadata.time_reference
    if reference is not None:
        description = stem_description(metadata) or "".join(metadata.names[:1]).encode("ascii", "replace")
        chunks += chunk(b"bext", _BEXT.pack(description, b"separator", b"", metadata.date, reference, 1))
    if metadata.names:
        chunks += _ixml(metadata, rate)
    if markers := [marker for marker in metadata.markers if max(marker.position, marker.length) < 2**32]:
        chunks += _cues(markers)
    return chunks
