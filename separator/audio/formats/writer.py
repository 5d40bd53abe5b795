"""Writing audio files. The same samples always give the same bytes."""

import struct
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from zlib_ng.zlib_ng import crc32
lazy import soundfile as sf

from separator.audio.formats import pcm
from separator.audio.formats.broadcast import chunk, write_chunks
from separator.audio.formats.flac import comment_block, open_whole_flac, replace_comments
from separator.audio.formats.metadata import Metadata
from separator.audio.formats.tags import write_tags
from separator.dsp.threads import spans

_RIFF_LIMIT = 2**32 - 1
_PIECE_FRAMES = 2**16  # quantised at a time; they should stay in cache


def _digest(size: int, checksum: int) -> str:
    return f"crc32:{checksum:08x}:{size}"


def file_digest(path: Path) -> str:
    """A file's checksum and size, to tell later whether it has been changed."""
    size = checksum = 0
    with path.open("rb") as file:
        while data := file.read(2**20):
            size, checksum = size + len(data), crc32(data, checksum)
    return _digest(size, checksum)


@dataclass(frozen=True, kw_only=True)
class Form:
    """All about a file but its samples."""

    channels: int
    frames: int
    rate: int
    bits: int = 32  # which are float; 16 and 24 are integers
    metadata: Metadata = field(default_factory=Metadata)
    seed: int = 0  # of the dither


class Writer(Protocol):
    def write(self, block: np.ndarray) -> None:
        """Add float32 (channels, n). For integer formats its peak is within `pcm.headroom`."""

    def finish(self) -> str:
        """Close the file, and return its `file_digest`."""


def wav_header(channels: int, frames: int, rate: int, bits: int, metadata: Metadata) -> bytes:
    """All that goes before the samples of a WAV file, which is RF64 past 4 GiB. 32 bits are float."""
    frame = channels * bits // 8
    size = frames * frame
    form = struct.pack("<HHIIHH", 3 if bits == 32 else 1, channels, rate, rate * frame, frame, bits)
    body = chunk(b"fmt ", form)
    if bits == 32:
        body = chunk(b"fmt ", form + bytes(2)) + chunk(b"fact", struct.pack("<I", min(frames, _RIFF_LIMIT)))
    body += write_chunks(metadata, rate)
    total = 4 + len(body) + 8 + size + size % 2
    if total < _RIFF_LIMIT:
        return struct.pack("<4sI4s", b"RIFF", total, b"WAVE") + body + struct.pack("<4sI", b"data", size)
    sizes = chunk(b"ds64", struct.pack("<QQQI", total + 36, size, frames, 0))
    return b"RF64\xff\xff\xff\xffWAVE" + sizes + body + b"data\xff\xff\xff\xff"


class WavWriter:
    """Writes a WAV of known length from start to end, without seeking."""

    def __init__(self, path: Path, form: Form, stack: ExitStack) -> None:
        self._file, self._bits = stack.enter_context(path.open("wb")), form.bits
        self._dither = None if form.bits == 32 else np.random.default_rng(form.seed)
        self._size = self._checksum = 0
        self._put(memoryview(wav_header(form.channels, form.frames, form.rate, form.bits, form.metadata)))

    def _put(self, data: memoryview) -> None:
        self._file.write(data)
        self._size, self._checksum = self._size + data.nbytes, crc32(data, self._checksum)

    def write(self, block: np.ndarray) -> None:
        for span in spans(block.shape[1], _PIECE_FRAMES):
            frames = block[:, span].T
            if self._dither is None:
                self._put(np.ascontiguousarray(frames, "<f4").data)
            else:
                self._put(pcm.pack(pcm.quantise(frames, self._bits, self._dither), self._bits // 8).data)

    def finish(self) -> str:
        self._put(memoryview(bytes(self._size % 2)))
        self._file.close()
        return _digest(self._size, self._checksum)


class FlacWriter:
    """Writes FLAC, with its metadata as Vorbis comments.

    libsndfile writes only comments that it knows, so one of those holds the place for them.
    """

    def __init__(self, path: Path, form: Form, stack: ExitStack) -> None:
        self._path, self._frames, self._bits = path, form.frames, form.bits
        self._dither = np.random.default_rng(form.seed)
        file = stack.enter_context(path.open("w+b"))
        sound = sf.SoundFile(
            file.fileno(), "w", form.rate, form.channels, f"PCM_{form.bits}", format="FLAC", closefd=False
        )
        self._file, self._sound = file, stack.enter_context(sound)
        self._comments = comment_block(write_tags(form.metadata, form.rate))
        sound.comment = "." * len(self._comments)

    def write(self, block: np.ndarray) -> None:
        for span in spans(block.shape[1], _PIECE_FRAMES):
            steps = pcm.quantise(block[:, span].T, self._bits, self._dither)
            try:
                self._sound.write(steps << 32 - self._bits)
            except (RuntimeError, AssertionError) as error:  # soundfile asserts that nothing was lost
                raise OSError(None, "the FLAC encoder could not write; is the disk full?") from error

    def finish(self) -> str:
        self._sound.close()
        replace_comments(self._file, self._comments)
        self._file.close()
        with ExitStack() as stack:  # libsndfile hides a failure of the last write
            if not open_whole_flac(self._path, self._frames, stack):
                raise OSError(None, "the FLAC encoder could not finish; is the disk full?")
        return file_digest(self._path)
