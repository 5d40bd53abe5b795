"""What is in one audio file, from its header alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG

from separator.audio.formats.containers import read_container
from separator.audio.formats.metadata import Metadata, read_metadata, read_vorbis_comments
from separator.audio.formats.pcm import Encoding
from separator.audio.limits import check_limits
from separator.errors import InputError

_DAMAGE = {
    "stale": "is longer than its header says, as after a power cut or past 4 GiB; all {:.1f} s were read",
    "truncated": "ends sooner than its header says; the {:.1f} s that it holds were read",
    "undecodable": "is damaged or cut short; only {:.1f} s could be read",
}


class FileError(InputError):
    """An `InputError` that already names its file."""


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


def damage_warning(path: Path, damage: str, seconds: float) -> str:
    return f"{path.name} {_DAMAGE[damage].format(seconds)}."


@dataclass(frozen=True, kw_only=True)
class AudioFile:
    """A readable file."""

    path: Path
    size: int  # bytes
    modified: int  # nanoseconds
    rate: int
    channels: int
    frames: int  # of compressed audio, as its header states them, or 0
    metadata: Metadata
    encoding: Encoding | None = None  # None if the audio is compressed
    offset: int = 0  # of the first sample, in bytes
    warnings: tuple[str, ...] = ()


def probe(path: Path) -> AudioFile:
    """Read a file's header. Raises `FileError` with the reason if it cannot be used."""
    with reading(path):
        status = path.stat()
        if not S_ISREG(status.st_mode):
            raise InputError("is not an ordinary file; save the audio to one first")
        if not status.st_size:
            raise InputError("is empty (0 bytes); copy it from the recorder again")
        with path.open("rb") as file:
            head = file.read(2**14)
            container = read_container(file)
        warnings = []
        if container and container.encoding:
            rate, channels = container.rate, container.channels
            frames = container.size // (channels * container.encoding.width)
        else:
            from separator.audio.formats.compressed import open_compressed

            with open_compressed(path) as (sound, stated):
                rate, channels, frames = sound.samplerate, sound.channels, stated or 0
        check_limits(channels, rate, frames)
        if container and container.damage:
            if container.damage == "stale" and not container.encoding:
                raise InputError("is compressed and its header understates its length; repair the header")
            warnings.append(damage_warning(path, container.damage, frames / rate))
        return AudioFile(
            path=path,
            size=status.st_size,
            modified=status.st_mtime_ns,
            rate=rate,
            channels=channels,
            frames=frames,
            metadata=read_metadata(container.chunks, channels)
            if container
            else read_vorbis_comments(head, channels),
            encoding=container.encoding if container else None,
            offset=container.offset if container else 0,
            warnings=tuple(warnings),
        )
