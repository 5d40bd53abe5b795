"""Giving each take a folder of its own, and finding those that are already done."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath

from separator import __version__
from separator.audio.formats.files import blaming
from separator.audio.takes.finding import is_audio
from separator.audio.takes.timeline import Take, fold
from separator.errors import InputError, UsageError
from separator.report.record import PAGE_NAME, RECORD_NAME
from separator.service.job import Job, Outcome
from separator.service.provenance import Source
from separator.service.publishing import earlier_record
from separator.service.settings import FitRequest, Output, SavedModel

_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|index\.html", re.IGNORECASE)


def _portable(name: str) -> PurePosixPath:
    """Windows drops a trailing dot or space, and keeps some names for devices. A leading dot hides."""
    parts = [part.lstrip(".").rstrip(". ") or "Take" for part in PurePosixPath(name).parts] or ["Take"]
    return PurePosixPath(*(f"_{part}" if _RESERVED.fullmatch(part) else part for part in parts))


class _Folders:
    """Hands out names that no other take has, from this run or an earlier one, on any file system."""

    def __init__(self, takes: Sequence[Take], out: Path, *, force: bool) -> None:
        self._out, self._force = out, force
        self._taken: set[str] = set()
        self._parents = {fold(str(parent)) for take in takes for parent in _portable(take.name).parents}
        paths = [file.path for take in takes for file in take.files]
        places = {place for path in paths for place in (path.parent.resolve(), path.resolve().parent)}
        self._recordings = {folder for place in places for folder in (place, *place.parents)}

    def claim(self, take: Take, source: Source | None) -> Take:
        wanted = _portable(take.name)
        if fold(str(wanted)) in self._parents:
            wanted /= wanted.name
        names = (str(wanted) if number == 1 else f"{wanted} ({number})" for number in count(1))
        name = next(name for name in names if self._is_free(name, source))
        self._taken.add(fold(name))
        if name == str(wanted) or source is None:
            return replace(take, name=name)
        note = f'The folder "{wanted}" is used for something else, so this take is in "{name}".'
        return replace(take, name=name, notes=(*take.notes, note))

    def _is_free(self, name: str, source: Source | None) -> bool:
        folder = self._out / name
        if fold(name) in self._taken or fold(name) in self._parents:
            return False
        if source is None or not os.path.lexists(folder):
            return True
        if folder.is_symlink() or not folder.is_dir() or folder.resolve() in self._recordings:
            return False
        if earlier := Source.read(folder):
            return source.same_take_as(earlier)
        return self._force or not any(path.is_dir() or is_audio(path) for path in folder.iterdir())


def _unchanged(job: Job) -> Outcome | None:
    folder = job.out / job.take.name
    record, earlier = earlier_record(folder), Source.read(folder)
    if job.output.force or not record or not earlier or not job.source.unchanged_from(earlier):
        return None
    needed = [*record.files, RECORD_NAME, *([PAGE_NAME] if job.output.report else [])]
    if record.fingerprint != job.fingerprint or not all((folder / name).exists() for name in needed):
        return None
    return Outcome(job.take.name, "unchanged", record)


def plan(
    takes: Sequence[Take], request: FitRequest | SavedModel, output: Output, out: Path
) -> list[tuple[Take, Job | Outcome]]:
    """Each take under its final name, with its job or with the outcome that makes one needless.

    Writes nothing. Raises `UsageError` if the request fits none of the takes.
    """
    folders = _Folders(takes, out, force=output.force)
    steps: dict[int, tuple[Take, Job | Outcome]] = {}
    misfits = []
    for i, take in sorted(enumerate(takes), key=lambda entry: entry[1].error is not None):
        error = take.error
        try:
            if error is None:
                with blaming(take.label):
                    take.check_limits()
                recipe = request.options_for(take.tracks) if isinstance(request, FitRequest) else request
                source = Source.of(take)
                job = Job(folders.claim(take, source), source, recipe, output, out, __version__)
                steps[i] = job.take, _unchanged(job) or job
                continue
        except UsageError as misfit:
            error = f"{take.label}: {misfit}"
            misfits.append(error)
        except InputError as cause:
            error = str(cause)
        take = folders.claim(take, None)
        steps[i] = take, Outcome(take.name, "failed", error=error)
    if misfits and len(misfits) == len(takes):
        raise UsageError(misfits[0])
    return [steps[i] for i in range(len(takes))]
