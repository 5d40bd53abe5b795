"""A take's folder appears whole or not at all, and nothing of the user's in it is lost.

A take is built in ``DIR/.partial-TAKE-RANDOM/new``. An earlier folder is renamed to ``old`` beside that, the
new one is renamed into its place, and the user's own files are moved across. `_settle` finishes or undoes
those steps from any point, so a run that was killed is tidied by the next.
"""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from separator.audio.formats.writer import file_digest
from separator.errors import InputError, OutputError
from separator.report.record import RECORD_NAME, TakeRecord, read_record
from separator.service.provenance import SOURCE_NAME, fingerprint

_PARTIAL = ".partial"


def earlier_record(folder: Path) -> TakeRecord | None:
    """The record of the take in a folder, if it holds one that can be read."""
    try:
        return read_record(folder)
    except InputError:
        return None


def _files(folder: Path) -> list[str]:
    return [
        Path(root, name).relative_to(folder).as_posix()
        for root, _, names in os.walk(folder)
        for name in names
    ]


def check_replaceable(target: Path, new_files: Iterable[str] = (RECORD_NAME,)) -> None:
    """Raise `OutputError` if replacing ``target`` would lose a file that the user made or changed."""
    record = earlier_record(target)
    digests = record.files if record else {}
    for name in _files(target):
        if name in digests and file_digest(target / name) != digests[name]:
            raise OutputError(f"{target / name} was changed after it was written; move it, or use --force")
    ours = {*digests, SOURCE_NAME, *([RECORD_NAME] if record else [])}
    for name in new_files:
        if name not in ours and os.path.lexists(target / name):
            raise OutputError(f"{target / name} is in the way of a new file; move it, or use --force")


def _workshop(out: Path, name: str) -> Path:
    return out / f"{_PARTIAL}-{fingerprint(name)}-{secrets.token_hex(6)}"


@contextmanager
def staged(out: Path, name: str, *, force: bool) -> Iterator[Path]:
    """An empty folder that becomes ``out / name`` if the ``with`` block ends well."""
    workshop, target = _workshop(out, name), out / name
    new = workshop / "new"
    try:
        workshop.mkdir()
        new.mkdir()
        (workshop / "claimed").touch()
        yield new
        if not (workshop / "claimed").exists():
            raise OutputError(f"{target} was taken over by another run")
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            if not force:
                check_replaceable(target, _files(new))
            target.rename(workshop / "old")
        new.rename(target)
    finally:
        _settle(workshop, target)


def _settle(workshop: Path, target: Path) -> None:
    old = workshop / "old"
    if old.exists() and not target.exists():
        old.rename(target)
    elif old.exists():
        if record := earlier_record(old):
            for name in [*(name for name in _files(old) if name in record.files), RECORD_NAME]:
                (old / name).unlink()
                if "/" in name:
                    with suppress(OSError):
                        (old / name).parent.rmdir()
        _move_across(old, target)
    shutil.rmtree(workshop, ignore_errors=True)


def _move_across(old: Path, new: Path) -> None:
    for path in old.iterdir():
        if not os.path.lexists(new / path.name):
            path.rename(new / path.name)
        elif path.is_dir() and not path.is_symlink():
            _move_across(path, new / path.name)


def tidy(out: Path, names: Iterable[str]) -> bool:
    """Clear up after stopped attempts at these takes, and tell whether there were any."""
    found = False
    by_print = {fingerprint(name): name for name in names}
    for workshop in list(out.glob(f"{_PARTIAL}-*-*")):
        if name := by_print.get(workshop.name.split("-")[1]):
            found = True
            with suppress(FileNotFoundError):
                # Renamed first, so that a process that is still writing there can never publish it
                _settle(workshop.rename(_workshop(out, name)), out / name)
    return found
