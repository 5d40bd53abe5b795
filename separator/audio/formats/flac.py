"""The header of a FLAC file (RFC 9639), and exact seeking in it through libsndfile."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

lazy from soundfile import SoundFile

from separator.audio.formats.metadata import writable
from separator.audio.formats.sndfile import open_sndfile

HEADER_BYTES = 42  # the least: the signature and the STREAMINFO block

_STREAMINFO, _PADDING, _COMMENTS = 0, 1, 4
_LIBSNDFILE_BITS = (8, 16, 24)
_VENDOR = b"separator"


@dataclass(frozen=True)
class FlacHeader:
    rate: int
    channels: int
    frames: int
    tags: dict[str, str]  # with keys in capitals


def _blocks(file: BinaryIO) -> Iterator[tuple[int, int]]:
    """The type and size of each metadata block, with the file at the block's body."""
    at, last = 4, False
    while not last and file.seek(at) and len(header := file.read(4)) == 4:
        last, size = header[0] >= 0x80, int.from_bytes(header[1:])
        yield header[0] & 0x7F, size
        at += 4 + size


def _comments(block: bytes) -> Iterator[tuple[str, str]]:
    at = 8 + int.from_bytes(block[:4], "little")  # past the vendor's name and the count
    while at + 4 <= len(block):
        size = int.from_bytes(block[at : at + 4], "little")
        key, _, text = block[at + 4 : at + 4 + size].decode(errors="replace").partition("=")
        yield key.upper(), text
        at += 4 + size


def read_flac_header(file: BinaryIO) -> FlacHeader | None:
    """The header, if this is FLAC that states its length, at a depth that libsndfile reads."""
    file.seek(0)
    if file.read(4) != b"fLaC":
        return None
    blocks = {kind: file.read(size) for kind, size in _blocks(file) if kind in (_STREAMINFO, _COMMENTS)}
    fields = int.from_bytes(blocks.get(_STREAMINFO, b"")[10:18])  # of 20, 3, 5 and 36 bits
    rate, channels, bits, frames = (
        fields >> 44,
        (fields >> 41 & 7) + 1,
        (fields >> 36 & 31) + 1,
        fields % 2**36,
    )
    if bits not in _LIBSNDFILE_BITS or not frames:
        return None
    return FlacHeader(rate, channels, frames, dict(_comments(blocks.get(_COMMENTS, b""))))


def open_whole_flac(path: Path, frames: int, stack: ExitStack) -> SoundFile | None:
    """A decoder, if the file holds all of its ``frames``."""
    with suppress(RuntimeError):
        sound = stack.enter_context(open_sndfile(path))
        sound.seek(frames - 1)
        if sound.frames == frames and len(sound.read(1)) == 1:
            return sound
    return None


def comment_block(tags: Mapping[str, str]) -> bytes:
    """The body of a block of Vorbis comments."""
    vendor, *comments = (
        struct.pack("<I", len(text)) + text
        for text in (_VENDOR, *(f"{key}={writable(text)}".encode() for key, text in tags.items()))
    )
    return vendor + struct.pack("<I", len(comments)) + b"".join(comments)


def replace_comments(file: BinaryIO, block: bytes) -> None:
    """Write ``block`` over a file's comments, which must be 4 or more bytes longer, and pad the rest."""
    room = next(size for kind, size in _blocks(file) if kind == _COMMENTS) - len(block) - 4
    file.seek(-4, 1)
    last = file.read(1)[0] & 0x80
    file.seek(-1, 1)
    file.write(bytes([_COMMENTS]) + len(block).to_bytes(3) + block)
    file.write(bytes([last | _PADDING]) + room.to_bytes(3) + bytes(room))
