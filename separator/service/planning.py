"""Turning takes into jobs, and finding those that need none."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from separator import __version__
from separator.audio.formats.files import blaming
from separator.audio.formats.writer import file_digest
from separator.audio.takes.timeline import Take
from separator.errors import InputError, UsageError
from separator.model.storage import load_model
from separator.report.record import MODEL_NAME
from separator.service.folders import Folders, renamed
from separator.service.job import Job, Outcome
from separator.service.provenance import Provenance
from separator.service.publishing import unlimited
from separator.service.settings import FitRequest, Output, SavedModel

# Each take under the name of its folder, with its job or with the outcome that makes one needless
Plan = list[tuple[Take, Job | Outcome]]


def open_model(path: Path) -> SavedModel:
    """The model in a file, or in a take's folder. Raises `InputError` if it cannot be used."""
    path = path / MODEL_NAME if path.is_dir() else path
    return SavedModel(load_model(path), path.name, file_digest(path))


def plan(
    takes: Sequence[Take],
    request: FitRequest | SavedModel,
    output: Output,
    out: Path,
    check_cancelled: Callable[[], None],
) -> Plan:
    """What each take needs. Writes nothing. Raises `UsageError` if the request fits none of the takes."""
    folders = Folders(takes, unlimited(out), check_cancelled)
    steps: dict[int, tuple[Take, Job | Outcome]] = {}
    misfits = []
    for i, take in sorted(enumerate(takes), key=lambda entry: entry[1].error is not None):
        check_cancelled()
        error, wanted = take.error, folders.wanted_by(take)
        try:
            if error is None:
                with blaming(take.label):
                    take.check_limits()
                recipe = request.options_for(take.tracks) if isinstance(request, FitRequest) else request
                provenance = Provenance(take)
                placed = renamed(take, wanted, folders.claim(wanted, provenance, force=output.force))
                job = Job(placed, wanted, provenance, recipe, output, out, __version__)
                steps[i] = placed, job.skipped() or job
                continue
        except UsageError as misfit:
            error = f"{take.label}: {misfit}"
            misfits.append(error)
        except InputError as cause:
            error = str(cause)
        except OSError as cause:
            error = f"{take.label}: cannot read {cause.filename}: {cause.strerror}"
        take = replace(take, name=folders.claim(wanted, None, force=False))
        steps[i] = take, Outcome(take.name, "failed", error=error)
    if misfits and len(misfits) == len(takes):
        raise UsageError(misfits[0])
    return [steps[i] for i in range(len(takes))]


def place(takes: Sequence[Take], out: Path, check_cancelled: Callable[[], None] = lambda: None) -> list[Take]:
    """Each take under the name of its folder, and with its error if it cannot be done. Writes nothing."""
    return [
        replace(take, error=step.error) if isinstance(step, Outcome) else take
        for take, step in plan(takes, FitRequest(), Output(), out, check_cancelled)
    ]
