"""Where the audio and metadata lie in WAV (RIFF, RIFX, RF64, BW64), W64, AIFF and CAF files.

A stated size is believed only if the file ends there or more chunks follow, because a recorder that loses
power leaves it at zero or stale, and some programs let it wrap at 4 GiB.
"""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, Literal

from separator.audio.formats.pcm import Encoding
from separator.errors import InputError

_MOST_CHUNKS = 4096
_MOST_METADATA = 2**20  # bytes read of any chunk but the audio
_SLACK = 1024  # stray bytes at a file's end, such as padding or an ID3v1 tag, that are not audio
_KEPT = (b"fmt ", b"ds64", b"COMM", b"desc", b"bext", b"iXML")
_NAME = re.compile(rb"[ -~]{4}")
_AFTER_AUDIO = re.compile(rb"LIST|iXML|bext|cue |JUNK|id3 |ID3[ \x02-\x04]|APET|axml|_PMX|COMM|MARK|ANNO")


@dataclass(frozen=True)
class _Dialect:
    """How one container lays out its chunks."""

    first: int  # offset of the first chunk
    header: str  # struct format of a chunk's name and size
    align: int
    audio: bytes = b"data"
    counted: int = 0  # header bytes that a chunk's size includes


_DIALECTS = {
    rb"(RIFF|RF64|BW64)....WAVE": _Dialect(12, "<4sI", 2),
    rb"RIFX....WAVE": _Dialect(12, ">4sI", 2),
    rb"riff.{20}wave": _Dialect(40, "<4s12xQ", 8, counted=24),
    rb"FORM....AIF[FC]": _Dialect(12, ">4sI", 2, audio=b"SSND"),
    rb"caff": _Dialect(8, ">4sQ", 1),
}
_AIFF_CODECS: dict[bytes, Encoding] = {
    b"fl32": Encoding("f", 4, ">"),
    b"fl64": Encoding("f", 8, ">"),
    b"in24": Encoding("i", 3, ">"),
    b"in32": Encoding("i", 4, ">"),
}


@dataclass(frozen=True)
class Container:
    """What a file's chunks say."""

    rate: int
    channels: int
    encoding: Encoding | None  # None if the audio is compressed
    offset: int  # of the audio, in bytes
    size: int
    damage: Literal["stale", "truncated"] | None
    chunks: dict[bytes, bytes] = field(repr=False)


class _Walker:
    def __init__(self, file: BinaryIO, dialect: _Dialect) -> None:
        self._file, self._dialect = file, dialect
        self._header = struct.Struct(dialect.header)
        self.length = file.seek(0, os.SEEK_END)

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(min(offset, self.length))
        return self._file.read(min(size, _MOST_METADATA))

    def _chunk(self, end: int) -> tuple[bytes, int, int] | None:
        """Name, start and size of the chunk after one that ends here, with its padding or without."""
        for offset in (end + -end % self._dialect.align, end):
            header = self.read(offset, self._header.size)
            if len(header) == self._header.size and _NAME.match(header):
                name, size = self._header.unpack(header)
                return name, offset + self._header.size, max(0, size - self._dialect.counted)
        return None

    def chunks(self, end: int) -> Iterator[tuple[bytes, int, int]]:
        for _ in range(_MOST_CHUNKS):
            if (chunk := self._chunk(end)) is None:
                return
            yield chunk
            end = chunk[1] + chunk[2]

    def chunks_run_out(self, end: int) -> bool:
        """Whether chunks lead from here to the end of the file."""
        ends = [end, *(start + size for _, start, size in self.chunks(end))]
        return any(abs(self.length - stop) < 8 for stop in ends)

    def audio_size(self, start: int, stated: int) -> int:
        """The true size of the audio chunk."""
        available = self.length - start
        for size in range(stated, available + 1, 2**32)[:1024]:
            after = self.read(start + size, 5)
            if (
                (size and available - size < _SLACK)
                or _AFTER_AUDIO.search(after)
                or self.chunks_run_out(start + size)
            ):
                return size
        tail = max(start, self.length - _MOST_METADATA)
        for match, _ in zip(_AFTER_AUDIO.finditer(self.read(tail, available)), range(16), strict=False):
            if self.chunks_run_out(tail + match.start()):
                return tail + match.start() - start
        return available


def read_container(file: BinaryIO) -> Container | None:
    """The layout of a file, or None if it is none of these containers. Damage raises `InputError`."""
    file.seek(0)
    magic = file.read(40)
    dialect = next((d for pattern, d in _DIALECTS.items() if re.match(pattern, magic, re.DOTALL)), None)
    if dialect is None:
        return None
    try:
        return _read(_Walker(file, dialect), dialect)
    except (struct.error, ValueError, OverflowError, KeyError) as error:
        raise InputError("its header is damaged or cut short; copy it from the recorder again") from error


def _read(walker: _Walker, dialect: _Dialect) -> Container:
    chunks: dict[bytes, bytes] = {}

    def keep_until_audio(end: int) -> tuple[int, int] | None:
        for name, start, size in walker.chunks(end):
            if name == dialect.audio:
                return start, size
            name = b"iXML" if name == b"ixml" else name
            if name in _KEPT and name not in chunks:
                chunks[name] = walker.read(start, size)
        return None

    if (audio := keep_until_audio(dialect.first)) is None:
        raise ValueError("no audio chunk")
    start, stated = audio
    if stated == 2**32 - 1 and b"ds64" in chunks:
        (stated,) = struct.unpack_from("<Q", chunks[b"ds64"], 8)
    size = walker.audio_size(start, stated)
    keep_until_audio(start + size)

    if dialect.audio == b"SSND":
        rate, channels, encoding = _aiff_format(chunks[b"COMM"])
        skip = 8 + int.from_bytes(walker.read(start, 4))
    elif dialect.align == 1:
        rate, channels, encoding = _caf_format(chunks[b"desc"])
        skip = 4
    else:
        rate, channels, encoding = _wave_format(chunks[b"fmt "], ">" if dialect.header[0] == ">" else "<")
        skip = 0
    if channels < 1 or (encoding and not encoding.known):
        raise ValueError("no such sample format")
    streamed = stated in (0x7FFFF000, 2**32 - 1) or stated > 2**62  # how writers to a pipe say "unknown"
    damage: Literal["stale", "truncated"] = "stale" if size > stated else "truncated"
    sound = streamed or size == stated
    return Container(
        round(rate), channels, encoding, start + skip, max(0, size - skip), None if sound else damage, chunks
    )


def _wave_format(chunk: bytes, order: Literal["<", ">"]) -> tuple[float, int, Encoding | None]:
    tag, channels, rate, _, frame, bits = struct.unpack_from(f"{order}HHIIHH", chunk)
    if tag == 0xFFFE:
        (tag,) = struct.unpack_from(f"{order}I", chunk, 24)
    width = -(-bits // 8)
    if (bits, frame) == (24, 4 * channels):
        width = 4
    kinds = {1: Encoding("u" if width == 1 else "i", width, order), 3: Encoding("f", width, order)}
    if tag in kinds and frame != width * channels:
        raise ValueError("the frame size contradicts the sample size")
    return rate, channels, kinds.get(tag)


def _aiff_format(chunk: bytes) -> tuple[float, int, Encoding | None]:
    channels, _, bits, exponent, mantissa = struct.unpack_from(">HIHHQ", chunk)
    codec = chunk[18:22].lower() or b"none"
    encoding = _AIFF_CODECS.get(codec)
    if codec in (b"none", b"twos", b"sowt"):
        encoding = Encoding("i", -(-bits // 8), "<" if codec == b"sowt" else ">")
    return mantissa * 2.0 ** (exponent - 16383 - 63), channels, encoding


def _caf_format(chunk: bytes) -> tuple[float, int, Encoding | None]:
    rate, codec, flags, frame, _, channels, _ = struct.unpack_from(">d4sIIIII", chunk)
    encoding = Encoding("f" if flags & 1 else "i", frame // max(channels, 1), "<" if flags & 2 else ">")
    return rate, channels, encoding if codec == b"lpcm" else None
