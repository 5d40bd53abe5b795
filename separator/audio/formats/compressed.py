"""FLAC, Ogg, MP3 and other compressed audio through libsndfile, clear of the ways it loses samples."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import soundfile as sf

from separator.errors import InputError

_UNKNOWN_LENGTH = 2**62
_BITRATE_RANGE = 20  # an MP3's highest bit rate over its lowest
_LONGEST_OGG_PAGE = 65_307
_CONVERT = "convert it with: ffmpeg -i FILE -c:a pcm_f32le -rf64 auto FILE.wav"
_FOREIGN = {
    rb"....ftyp": "an MP4 or M4A file (AAC or ALAC)",
    rb"\xff[\xf0\xf1\xf8\xf9]": "AAC",
    rb"\x30\x26\xb2\x75": "Windows Media",
    rb"\x1a\x45\xdf\xa3": "Matroska or WebM",
    rb"wvpk": "WavPack",
    rb"MAC ": "Monkey's Audio",
    rb"DSD |FRM8": "DSD",
    rb"#!AMR": "AMR",
    rb"\x0b\x77": "AC-3",
}


class _Sequential(sf.SoundFile):
    """Stops soundfile from seeking after each read, which garbles MP3 and fails at an unknown length."""

    def seekable(self) -> bool:
        return False


class _Overstated(io.FileIO):
    """A file that claims to be longer than it is.

    libsndfile guesses the length of an MP3 with no Xing header from its size and its first frame, and reads
    no further than the guess.
    """

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_END:
            return super().seek(_BITRATE_RANGE * os.fstat(self.fileno()).st_size + offset)
        return super().seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int | None:
        if self.tell() > os.fstat(self.fileno()).st_size:  # where the decoder looks for an ID3v1 tag
            buffer[:] = bytes(len(buffer))
            return len(buffer)
        return super().readinto(buffer)


def _first_bytes(file: io.FileIO) -> bytes:
    """The start of the stream, past any ID3v2 tag."""
    head = file.read(64)
    if head.startswith(b"ID3"):
        file.seek(10 + sum(byte << 7 * i for i, byte in enumerate(reversed(head[6:10]))))
        head = file.read(64)
    file.seek(0)
    return head


def _refusal(head: bytes, suffix: str) -> str:
    for pattern, name in _FOREIGN.items():
        if re.match(pattern, head, re.DOTALL):
            return f"is {name}, which cannot be read; {_CONVERT}"
    if head.startswith(b"fLaC") and (bits := (int.from_bytes(head[20:22]) >> 4 & 31) + 1) not in (8, 16, 24):
        return f"is {bits}-bit FLAC, which cannot be read; {_CONVERT}"
    if head.startswith(b"\x00\x05\x16\x07"):
        return "is a macOS resource file, not audio"
    if head.startswith((b"RIFF", b"FORM", b"caff", b"fLaC", b"OggS")):
        return f"is damaged, or its {suffix} encoding cannot be read; try to {_CONVERT}"
    return "is not audio in a known format (WAV, W64, AIFF, CAF, FLAC, Ogg or MP3)"


@contextmanager
def open_compressed(path: Path) -> Iterator[tuple[sf.SoundFile, int | None]]:
    """A decoder that seeks only when told to, and the length that the file states, if it states one."""
    with io.FileIO(path) as file:
        head = _first_bytes(file)
        guessed = bool(re.match(rb"\xff[\xe0-\xff]", head)) and not re.search(b"Xing|Info", head)
    with _Overstated(path) if guessed else io.FileIO(path) as file:
        try:
            sound = _Sequential(file if guessed else os.dup(file.fileno()))
        except sf.LibsndfileError as error:
            raise InputError(_refusal(head, path.suffix.lstrip(".").upper())) from error
        with sound:
            yield sound, None if guessed or sound.frames >= _UNKNOWN_LENGTH else sound.frames


def seeks_exactly(sound: sf.SoundFile, frames: int | None) -> bool:
    """Whether this is a whole FLAC file. In the lossy formats, samples depend on where decoding began."""
    if sound.format != "FLAC" or not frames:
        return False
    try:
        sound.seek(frames - 1)
        return len(sound.read(1)) == 1
    except sf.LibsndfileError:
        return False


def is_cut_short(path: Path) -> bool:
    """Whether this is an Ogg file without the whole of the page that ends its stream (RFC 3533).

    Ogg states no length, so the decoder takes wherever the file stops for the end.
    """
    with path.open("rb") as file:
        if file.read(4) != b"OggS":
            return False
        file.seek(max(file.seek(0, os.SEEK_END) - 2 * _LONGEST_OGG_PAGE, 0))
        tail = file.read()
    for page in re.finditer(rb"OggS\0[\x04-\x07].{21}", tail, re.DOTALL):
        body = page.end() + page[0][-1]  # after a table of the segments' sizes
        if body + sum(tail[page.end() : body]) <= len(tail):
            return False
    return True
