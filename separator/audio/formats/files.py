"""What is in one audio file, from its header alone."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO

from separator.audio.formats.broadcast import read_chunks
from separator.audio.formats.containers import Container, read_container
from separator.audio.formats.flac import read_flac_header
from separator.audio.formats.metadata import Metadata
from separator.audio.formats.pcm import Encoding
from separator.audio.formats.sndfile import open_sndfile
from separator.audio.formats.tags import read_tags, source_rate
from separator.audio.limits import check_limits
from separator.errors import InputError
lazy from separator.audio.formats.media import Media, read_media

type _Media = Media  # a dataclass evaluates its annotations, and would import PyAV, but not an alias

MIXED_FORMATS = "holds recordings of different formats end to end; use the files it was made of"


class FileError(InputError):
    """An `InputError` that already names its file."""


class SilentVideoError(InputError):
    """A video or picture without sound, which is no loss if it is passed over."""


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Put a file's name before the cause of any `InputError` that lacks one."""
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}") from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """As `blaming`, and for errors of the system too."""
    with blaming(path):
        try:
            yield
        except FileNotFoundError as error:
            raise InputError("no such file or folder; check the path") from error
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}") from error


@dataclass(frozen=True, kw_only=True)
class AudioFile:
    """A file: uncompressed if it has an ``encoding``, for PyAV if it has ``media``, else for libsndfile."""

    path: Path
    size: int  # bytes
    modified: int  # nanoseconds
    rate: int
    channels: int
    frames: int  # of compressed audio, by its headers
    metadata: Metadata
    encoding: Encoding | None = None
    extents: tuple[tuple[int, int], ...] = ()  # the offset in bytes and the frames of each run of samples
    media: _Media | None = None
    is_flac: bool = False
    warnings: tuple[str, ...] = ()  # each follows the file's name


def cut_short(seconds: float) -> str:
    """The warning for compressed audio of which only these many seconds could be decoded."""
    return f"is damaged or cut short; only {seconds:.1f} s could be read"


def _size_warnings(container: Container, seconds: float) -> tuple[str, ...]:
    if container.stray:
        return (f"has {container.stray} bytes after its audio that are not sound, which were left out",)
    if container.stated in (None, container.size):
        return ()
    if container.size < (container.stated or 0):
        return (f"ends sooner than its header says; the {seconds:.1f} s that it holds were read",)
    return (
        f"is longer than its header says, as after a power cut or past 4 GiB; all {seconds:.1f} s were read",
    )


def _uncompressed(file: BinaryIO, first: Container, encoding: Encoding) -> dict[str, Any]:
    """The fields of an uncompressed file, with any others of its format that were joined to its end."""
    parts = [first]
    while (at := parts[-1].following) and (part := read_container(file, at)):
        if (part.rate, part.channels, part.encoding) != (first.rate, first.channels, encoding):
            raise InputError(MIXED_FORMATS)
        parts.append(part)
    extents = tuple((part.offset, part.size // (first.channels * encoding.width)) for part in parts)
    frames = sum(count for _, count in extents)
    check_limits(first.channels, first.rate, frames)
    warnings = list(_size_warnings(parts[-1], frames / first.rate))
    if first.faint:
        warnings.append(
            "says that it is 32-bit, and stays 48 dB below full scale; if `arecord -f S24_LE` made it, "
            "it and its stems are that much too quiet, so record with -f S24_3LE"
        )
    return {
        "rate": first.rate,
        "channels": first.channels,
        "frames": frames,
        "metadata": read_chunks(first.chunks, first.channels, first.rate),
        "encoding": encoding,
        "extents": extents,
        "warnings": tuple(warnings),
    }


def _fields(path: Path, file: BinaryIO) -> dict[str, Any]:
    """All of an `AudioFile` that its contents give."""
    container = read_container(file)
    if container and container.encoding:
        return _uncompressed(file, container, container.encoding)
    if flac := read_flac_header(file):
        check_limits(flac.channels, flac.rate, flac.frames)
        metadata = read_tags(flac.tags, flac.channels, flac.rate, source_rate(flac.tags) or flac.rate)
        return {
            "rate": flac.rate,
            "channels": flac.channels,
            "frames": flac.frames,
            "metadata": metadata,
            "is_flac": True,
        }
    if container and container.stated is not None and container.size > container.stated:
        raise InputError("is compressed and its header understates its length; repair the header")
    file.seek(0)
    # Only FFmpeg heeds a CAF's channel layout.
    if (container and b"chan" not in container.chunks) or file.read(4) == b".snd":
        with suppress(RuntimeError), open_sndfile(path) as sound:
            check_limits(sound.channels, sound.samplerate, sound.frames)
            return {
                "rate": sound.samplerate,
                "channels": sound.channels,
                "frames": sound.frames,
                "metadata": read_chunks(
                    container.chunks if container else {}, sound.channels, sound.samplerate
                ),
                "warnings": _size_warnings(container, sound.frames / sound.samplerate) if container else (),
            }
    if (media := read_media(file)) is None:
        raise SilentVideoError("has no sound track")
    channels = sum(media.streams)
    check_limits(channels, media.rate, media.frames)
    return {
        "rate": media.rate,
        "channels": channels,
        "frames": media.frames,
        "metadata": read_chunks(container.chunks, channels, media.rate) if container else media.metadata,
        "media": media,
        "warnings": media.warnings,
    }


def probe(path: Path) -> AudioFile:
    """Read a file's header. Raises `FileError` with the reason if it cannot be used."""
    with reading(path):
        status = path.stat()
        if not S_ISREG(status.st_mode):
            raise InputError("is not an ordinary file; save the audio to one first")
        if not status.st_size:
            raise InputError("is empty (0 bytes); copy it from the recorder again")
        with path.open("rb") as file:
            return AudioFile(
                path=path, size=status.st_size, modified=status.st_mtime_ns, **_fields(path, file)
            )
