"""What has become of the files in a take's folder: which are whole, which damaged, and which the user's."""

import os
import struct
from collections.abc import Hashable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from separator.audio.formats.flac import HEADER_BYTES, open_whole_flac, read_flac_header
from separator.audio.formats.writer import file_digest
from separator.audio.takes.finding import is_audio
from separator.audio.takes.names import fold
from separator.errors import InputError, OutputError
from separator.model.storage import load_model
from separator.report.project import project_name
from separator.report.record import ASSETS_NAME, MODEL_NAME, PAGE_NAME, RECORD_NAME, TakeRecord, read_record
from separator.service.provenance import STATE_NAME, FileState

Fault = Literal["missing", "damaged", "changed"]  # a changed file is the user's work; a damaged one is not

_HEAD_BYTES = 28  # as far as the size of an RF64 file


def identity(path: Path) -> Hashable:
    """Equal for all spellings of one file or folder, as on a file system that ignores case."""
    status = path.lstat()
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else fold(str(path.resolve()))


def earlier_record(folder: Path) -> TakeRecord | None:
    """The record of the take in a folder, if it holds one that can be read."""
    try:
        return read_record(folder)
    except InputError:
        return None


def own_files(folder: Path, record: TakeRecord) -> list[Path]:
    """The files that a record lists, however the file system spells them. None lies outside the folder."""
    listed = {(fold(name), identity(folder / name)) for name in record.files if (folder / name).exists()}
    found = [Path(root, name) for root, _, names in os.walk(folder) for name in names]
    return [path for path in found if (fold(path.relative_to(folder).as_posix()), identity(path)) in listed]


def lies_in(folder: Path, name: str) -> bool:
    """Whether a name from a record is a file in its folder, with no link or ``..`` that leads elsewhere."""
    path = (folder / name).resolve()
    return path.is_relative_to(folder.resolve()) and path.is_file()


def has_users_project(folder: Path) -> bool:
    """Whether the folder's Reaper project holds the user's work, as it does once they have saved it."""
    path, state = folder / project_name(folder.name), FileState.read(folder)
    return os.path.lexists(path) and not (state and path.is_file() and file_digest(path) == state.project)


def faults(folder: Path, record: TakeRecord, *, thorough: bool) -> dict[str, Fault]:
    """The files that are not as they were written.

    Unless it is ``thorough``, a file that has kept its size and is older than the record is not read through.
    """
    found: dict[str, Fault] = {}
    recorded_at = (folder / RECORD_NAME).stat().st_mtime_ns
    for name, digest in record.files.items():
        path = folder / name
        if not path.is_file():
            found[name] = "missing"
            continue
        status = path.stat()
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        blank = not any(head)  # as a power cut leaves a file that had not reached the disk
        touched = max(status.st_mtime_ns, status.st_ctime_ns) >= recorded_at
        suspect = blank or touched or name == MODEL_NAME or not digest.endswith(f":{status.st_size}")
        if (thorough or suspect) and file_digest(path) != digest:
            found[name] = "damaged" if blank or _is_damaged(path, name, head, digest) else "changed"
    return found


def _is_damaged(path: Path, name: str, head: bytes, digest: str) -> bool:
    """Whether a file that differs from its digest is broken, and so cannot be an edit that the user saved."""
    if name == MODEL_NAME:
        try:
            load_model(path)
        except InputError:
            return True
        return False
    if name == PAGE_NAME:
        return b"</html>" not in path.read_bytes()
    if head.startswith(b"fLaC"):
        return not _flac_is_whole(path)
    if len(head) < _HEAD_BYTES:
        return head[:4] in (b"RIFF"[: len(head)], b"RF64", b"fLaC"[: len(head)])
    if head.startswith((b"RIFF", b"RF64")):
        (stated,) = struct.unpack_from(*(("<4xI", head) if head.startswith(b"RIFF") else ("<20xQ", head)))
        return digest.endswith(f":{stated + 8}") and path.stat().st_size < stated + 8
    return name.startswith(f"{ASSETS_NAME}/")


def _flac_is_whole(path: Path) -> bool:
    with path.open("rb") as file, ExitStack() as stack:
        if header := read_flac_header(file):
            return open_whole_flac(path, header.frames, stack) is not None
        return path.stat().st_size > HEADER_BYTES  # one saved from a pipe states no length


def _record_to_replace(folder: Path) -> TakeRecord | None:
    """As `earlier_record`, but raises `OutputError` if the folder is a take's and its record is unusable."""
    try:
        return read_record(folder)
    except InputError as error:
        if not (folder / STATE_NAME).exists():
            return None
        raise OutputError(
            f"{str(error).rstrip('.')}. Without it, stems that you have changed cannot be told from the "
            "rest. Move the folder away, or use --force to replace its stems."
        ) from error


def check_no_recording_is_lost(target: Path, new_names: Iterable[str]) -> None:
    """Even ``--force`` replaces no audio in a folder that was never a take's: it may be a recording."""
    if not (target / STATE_NAME).exists() and not earlier_record(target):
        for path in (target / name for name in new_names):
            if is_audio(path) and os.path.lexists(path):
                raise OutputError(
                    f"{path} is in the way of a stem, and may be a recording; move it, or change -o"
                )


def check_replaceable(target: Path, new_paths: Iterable[tuple[str, bool]] = ((RECORD_NAME, False),)) -> None:
    """Raise `OutputError` if replacing ``target`` would lose a file that the user made or changed.

    ``new_paths`` has the name of each thing in the new folder, and whether it is a folder itself.
    """
    ours: list[Path] = []
    if record := _record_to_replace(target):
        for name, fault in faults(target, record, thorough=True).items():
            if fault == "changed":
                raise OutputError(
                    f"{target / name} was changed after it was written; move it, or use --force"
                )
        ours = [*own_files(target, record), target / RECORD_NAME, target / STATE_NAME]
    if not has_users_project(target):
        ours.append(target / project_name(target.name))
    replaceable = {identity(path) for path in ours if path.exists()}
    for name, is_folder in new_paths:
        path = target / name
        merges = is_folder and path.is_dir() and not path.is_symlink()
        if os.path.lexists(path) and not merges and identity(path) not in replaceable:
            raise OutputError(f"{path} is in the way of a new file; move it, or use --force")
