"""Where each part lies in compressed files that were put end to end, as by ``cat a.mp3 b.mp3``.

A decoder that is given the whole either stops after the first part, or takes the later headers for audio and
leaves in the later parts' encoder delay. Each part is therefore decoded as a file of its own.
"""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

_SCAN_BYTES = 2**22
_LONGEST_MARK = 64
_LONGEST_OGG_PAGE = 65_307

# Each pattern starts with a literal, which makes the search fast, and is too long to occur by chance.
_FLAC = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_OGG_FIRST_PAGE = re.compile(rb"OggS\0\x02\0{8}")
_OGG_LAST_PAGE = re.compile(rb"OggS\0[\x04-\x07].{21}", re.DOTALL)
_ID3V2 = re.compile(rb"ID3[\x02-\x04]\0[\0\x10\x40\x80\xc0][\0-\x0f][\0-\x7f]{3}")
_XING = re.compile(
    rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb].{4}\0{7,32}(?:Xing|Info)\0\0\0([\0-\x0f])(.{8})", re.DOTALL
)
_TAG = re.compile(rb"TAG|ID3|APETAGEX|LYRICSBEGIN")
_MPEG_FRAME = re.compile(rb"\xff[\xe0-\xff]")


def _read(file: BinaryIO, at: int, size: int) -> bytes:
    file.seek(at)
    return file.read(size)


def _find(file: BinaryIO, pattern: re.Pattern[bytes]) -> Iterator[tuple[int, re.Match[bytes]]]:
    for start in range(0, file.seek(0, os.SEEK_END), _SCAN_BYTES):
        for match in pattern.finditer(_read(file, start, _SCAN_BYTES + _LONGEST_MARK)):
            if match.start() < _SCAN_BYTES:
                yield start + match.start(), match


def _ogg_cuts(file: BinaryIO) -> Iterator[int]:
    """The links of a chain (RFC 3533). Streams that play together have their first pages side by side."""
    for (before, _), (at, _) in pairwise(_find(file, _OGG_FIRST_PAGE)):
        if b"OggS" in _read(file, before + 4, min(at - before - 4, _LONGEST_OGG_PAGE)):
            yield at


def _mpeg_cuts(file: BinaryIO) -> Iterator[int]:
    """Before each ID3v2 tag and each Xing header, and after the bytes that a Xing header counts."""
    yield from (at for at, _ in _find(file, _ID3V2))
    for at, header in _find(file, _XING):
        yield at
        if header[1][0] & 3 == 3:  # it counts frames, and then bytes
            end = at + int.from_bytes(header[2][4:])
            if _TAG.match(after := _read(file, end, 16)) or _MPEG_FRAME.match(after):
                yield end


def find_parts(file: BinaryIO, container: str) -> list[range]:
    """The bytes of each part of a file whose container has this name in FFmpeg."""
    cuts = {
        "ogg": _ogg_cuts(file),
        "mp3": _mpeg_cuts(file),
        "flac": (at for at, _ in _find(file, _FLAC)),
    }.get(container, ())
    ends = sorted({0, *cuts, file.seek(0, os.SEEK_END)})
    return [range(start, stop) for start, stop in pairwise(ends)]


def is_tag(file: BinaryIO, part: range) -> bool:
    """Whether a part starts as a tag does, so that it need hold no audio."""
    return bool(_TAG.match(_read(file, part.start, 16)))


def has_xing_header(file: BinaryIO, part: range) -> bool:
    """Whether this part of an MP3 states its length."""
    return bool(_XING.match(_read(file, part.start, _LONGEST_MARK)))


def is_cut_short(file: BinaryIO, part: range) -> bool:
    """Whether this link of an Ogg lacks the page that ends it. Ogg states no length that would show it."""
    size = min(len(part), 2 * _LONGEST_OGG_PAGE)
    tail = _read(file, part.stop - size, size)
    for page in _OGG_LAST_PAGE.finditer(tail):
        body = page.end() + page[0][-1]  # after a table of the segments' sizes
        if body + sum(tail[page.end() : body]) <= len(tail):
            return False
    return True
