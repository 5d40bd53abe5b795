"""Which recording a take's folder was made from. A recording is known by its sound, never by its path.

``report.json`` holds a digest of each channel's samples. To spare a rerun from reading them all, a hidden
file holds the state of the input files: while that is unchanged, so is the sound.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np
from zlib_ng.zlib_ng import crc32

from separator.audio.formats.files import AudioFile, reading
from separator.audio.recording import blocks, channel_count
from separator.audio.takes.reader import open_take
from separator.audio.takes.timeline import Take
from separator.documents import from_builtins, to_builtins
from separator.errors import InputError
from separator.model.storage import load_model
from separator.report.record import MODEL_NAME, TakeRecord
from separator.service.settings import Format, Output
lazy from separator.report.passages import read_stems

STATE_NAME = ".source.json"  # apart from report.json, which is the same wherever and whenever it is made

# Folders of format version 1 are recognised by these very stretches, so they cannot change.
_STRETCHES, _STRETCH_BYTES = 8, 4096
_DITHER_STEPS = 2  # triangular dither and rounding move a sample by 1.5 steps at most
_ROUNDING = 1e-3  # of the peak: a stem may differ this much between releases and machines


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]


class SoundDigest:
    """A checksum of each channel's samples, whatever their file's format and however they are cut up."""

    def __init__(self, channels: int) -> None:
        self._sums = [0] * channels

    def add(self, block: np.ndarray) -> np.ndarray:
        """Take in the next (channels, n), and hand it on."""
        rows = np.ascontiguousarray(block, "<f4")
        self._sums = [crc32(row.data, so_far) for row, so_far in zip(rows, self._sums, strict=True)]
        return block

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(f"crc32:{checksum:08x}" for checksum in self._sums)


@dataclass(frozen=True)
class FileState:
    """Fingerprints of a take's files, which are quick to take."""

    content: str  # of their names, their sizes and a few stretches of each
    modified: str  # of their times of modification
    changed: str = ""  # of their times of status change, which no program can set back; not in version 1
    project: str = field(default="", compare=False)  # the digest of the Reaper project as it was written

    @classmethod
    def read(cls, folder: Path) -> FileState | None:
        try:
            return from_builtins(json.loads((folder / STATE_NAME).read_bytes()), cls)
        except OSError, ValueError:
            return None

    def write(self, folder: Path) -> None:
        (folder / STATE_NAME).write_bytes(json.dumps({"format_version": 2} | to_builtins(self)).encode())


def _glimpse(file: AudioFile) -> bytes:
    """A digest of a few stretches of a file."""
    digest = hashlib.sha256()
    with reading(file.path), file.path.open("rb", buffering=0) as data:
        for i in range(_STRETCHES):
            data.seek(file.size * i // _STRETCHES)
            digest.update(data.read(_STRETCH_BYTES))
    return digest.digest()


def _change_time(file: AudioFile) -> int:
    with reading(file.path):
        return file.path.stat().st_ctime_ns


class Provenance:
    """Tells the folders that were made from one take from those that were not."""

    def __init__(self, take: Take) -> None:
        self._take = take
        self._samples: int | None = None
        self._sound: set[str] | None = None
        files = [(file.path.name, file.size, _glimpse(file)) for file in take.files]
        self.state = FileState(
            fingerprint(len(take.lanes), files),
            fingerprint([file.modified for file in take.files]),
            fingerprint([_change_time(file) for file in take.files]),
        )

    def made(self, folder: Path, record: TakeRecord | None, check_cancelled: Callable[[], None]) -> bool:
        """Whether the take still has every channel that the folder's stems were made from.

        Only then can they be made again, so only then may they be replaced.
        """
        earlier = FileState.read(folder)
        if earlier == self.state:
            return True
        if record and record.sound:
            return self._holds(record, check_cancelled)
        # A record of version 1 has no digest of the sound, and the file state beside it no time of change.
        if earlier and (earlier.content, earlier.modified) == (self.state.content, self.state.modified):
            return True
        return record is not None and self._gives_stems(folder, record, check_cancelled)

    def _holds(self, record: TakeRecord, check_cancelled: Callable[[], None]) -> bool:
        """Reads the take at most once, and not at all if its length tells."""
        if self._sound is None and self._samples in (None, record.samples):
            with open_take(self._take) as recording:
                self._samples = recording.samples
                if self._samples == record.samples:
                    digest = SoundDigest(channel_count(recording))
                    for block in blocks(recording):
                        check_cancelled()
                        digest.add(block)
                    self._sound = set(digest.channels)
        return self._samples == record.samples and set(record.sound) <= (self._sound or set())

    def _gives_stems(self, folder: Path, record: TakeRecord, check_cancelled: Callable[[], None]) -> bool:
        """Whether the folder's model turns the take into the stems that are there."""
        dither = (
            _DITHER_STEPS * 2.0 ** (1 - Output(format=cast(Format, record.output_format)).bits) / record.gain
        )
        with open_take(self._take) as recording, suppress(InputError, OSError, RuntimeError):
            model, start = load_model(folder / MODEL_NAME), 0
            if (recording.samples, channel_count(recording)) != (record.samples, model.channels):
                return False
            for block in model.transform_blocks(blocks(recording)):
                check_cancelled()
                stems = read_stems(record, folder, slice(start, start := start + block.shape[1]))
                tolerance = dither + _ROUNDING * np.abs(block).max(initial=0)
                if stems.shape != block.shape or not np.allclose(stems, block, rtol=0, atol=tolerance):
                    return False
            return True
        return False  # the model or a stem cannot be read
