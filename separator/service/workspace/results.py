"""The files in an output folder that the app may hand out or open."""

from pathlib import Path
from typing import Literal

from separator.audio.takes.kinds import is_audio
from separator.audio.takes.timeline import absolute
from separator.report.index import INDEX_NAME
from separator.report.project import project_name
from separator.report.record import MODEL_NAME, PAGE_NAME, RECORD_NAME
from separator.service.contents import lies_in
from separator.service.publishing import unlimited
from separator.service.workspace.entries import Entry, NotFound
from separator.service.workspace.memory import MEMORY_NAME

Launchable = Literal["folder", "project", "report"]


def results_folder(path: Path) -> Path | None:
    """The output folder that ``path`` is, or of which it is one take's; None for any other path."""
    if all((path / name).is_file() for name in (RECORD_NAME, MODEL_NAME)):
        return absolute(path).parent
    is_output = any((path / name).is_file() for name in (INDEX_NAME, MEMORY_NAME))
    return path if is_output and any(path.rglob(MODEL_NAME)) else None


def results(entry: Entry, out: Path) -> list[str]:
    """A take's audio files, project and report, if they are there and no link leads elsewhere."""
    if not entry.record:
        return []
    audio = (name for name in entry.record.files if is_audio(Path(name)))
    return [
        name for name in (*audio, project_name(entry.name), PAGE_NAME) if lies_in(entry.folder(out), name)
    ]


def result(entry: Entry, out: Path, name: str) -> Path:
    """One of the `results`. No other file is ever handed out."""
    if name not in results(entry, out):
        raise NotFound(f"{name} is not among this take's results")
    return entry.folder(out) / name


def launchable(entry: Entry, out: Path, what: Launchable) -> Path:
    """The file to open, or by which to show the folder, spelled as other programs expect."""
    names = {"project": project_name(entry.name), "report": PAGE_NAME}
    name = names.get(what) or next(iter(results(entry, out)), what)
    return out / result(entry, out, name).relative_to(unlimited(out))
