"""``report.json``: all that is known about a finished take. See docs/formats.md.

It holds no clock time and no absolute path, so the same input and options give the same bytes.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from separator import __version__
from separator.audio.recording import Track
from separator.audio.takes.clock_facts import RecorderFacts
from separator.diagnostics import Diagnostics
from separator.documents import check_version, from_builtins, to_builtins
from separator.errors import InputError

FORMAT_VERSION = 2
RECORD_NAME = "report.json"
PAGE_NAME = "report.html"
ASSETS_NAME = "report_files"
MODEL_NAME = "model.npz"


@dataclass(frozen=True)
class Side:
    """One side of a stereo stem that holds a single output."""

    channel: int  # of the input, which it replaces
    gain: float


@dataclass(frozen=True, kw_only=True)
class StemFile:
    """One written stem: mono, or stereo if it has two rows or two sides."""

    name: str  # as people know it, such as "Vocal"
    file: str  # inside the take's folder
    rows: tuple[int, ...]  # the model's outputs that it holds
    mics: tuple[int, ...]  # for each of those, the input channel whose level and polarity it has
    bleed_file: str | None = None  # what was removed, if that was kept
    sides: tuple[Side, ...] = ()  # if its stereo track is dual mono or half dead

    @property
    def channels(self) -> tuple[int, ...]:
        """The input channel that each channel of the file stands for."""
        return tuple(side.channel for side in self.sides) or self.mics


@dataclass(frozen=True, kw_only=True)
class TakeRecord:
    """The contents of ``report.json``. Channels count from 0; paths are relative, with forward slashes."""

    name: str  # the take's folder below the output folder
    inputs: tuple[str, ...]  # the names of its files
    rate: int
    samples: int
    tracks: tuple[Track, ...]
    recorders: tuple[RecorderFacts, ...] = ()  # if separate recorders were aligned
    options: dict[str, Any]  # those of the fit; empty if a saved model was applied
    applied_model: str | None = None  # that model's file name
    diagnostics: Diagnostics
    stems: tuple[StemFile, ...]
    output_format: str  # as it is named on the command line
    gain_db: float = 0.0  # shared by all stems, so that none clips
    warnings: tuple[str, ...] = ()  # from reading and writing; those of the fit are in `diagnostics`
    fingerprint: str  # of the inputs and options: while it is unchanged, the take need not be redone
    sound: tuple[str, ...] = ()  # a digest of each input channel's samples; not in version 1
    files: dict[str, str] = field(default_factory=dict)  # the digest of every other file in the folder
    separator_version: str = __version__

    def __post_init__(self) -> None:
        channels = sum(len(track.channels) for track in self.tracks)
        outputs = range(len(self.diagnostics.quality))
        if self.rate < 1 or channels != len(self.diagnostics.channels):
            raise ValueError("its rate or its tracks are impossible")
        if not all(stem.rows and all(row in outputs for row in stem.rows) for stem in self.stems):
            raise ValueError("its stems do not match its diagnostics")

    @property
    def gain(self) -> float:
        return 10 ** (self.gain_db / 20)


def write_record(record: TakeRecord, folder: Path) -> None:
    """Write ``report.json`` into a take's folder."""
    text = json.dumps({"format_version": FORMAT_VERSION} | to_builtins(record), indent=2, ensure_ascii=False)
    # A file name that is not Unicode holds lone surrogates, which this turns into JSON's own escapes.
    (folder / RECORD_NAME).write_bytes(f"{text}\n".encode(errors="backslashreplace"))


def read_record(folder: Path) -> TakeRecord:
    """The record in a take's folder. Raises `InputError` if it is missing, damaged or too new."""
    path = folder / RECORD_NAME
    try:
        document = json.loads(path.read_bytes())
        check_version(document, FORMAT_VERSION, path)
        return from_builtins(document, TakeRecord)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: not a report of separator's, or a damaged one ({error})") from error
