"""One take, from its files to its folder."""

import math
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from separator import __version__, pipeline
from separator.audio.formats.writer import file_digest
from separator.audio.takes.clock_facts import recorder_facts
from separator.audio.takes.names import numbered
from separator.audio.takes.reader import TakeRecording, open_take
from separator.audio.takes.timeline import Take
from separator.diagnostics import Diagnostics
from separator.dsp.kernel import noticing_compilation
from separator.errors import Cancelled, InputError, OutputError, SeparatorError, UsageError
from separator.model.storage import save_model
from separator.options import Options
from separator.report.markers import markers
from separator.report.project import project_name, project_text, project_warnings
from separator.report.record import MODEL_NAME, PAGE_NAME, StemFile, TakeRecord, write_record
from separator.service.contents import check_replaceable, earlier_record, faults, has_users_project
from separator.service.folders import Folders, renamed
from separator.service.provenance import FileState, Provenance, fingerprint
from separator.service.publishing import locked, settle, staged, unlimited
from separator.service.relinking import named
from separator.service.rendering import Rendering
from separator.service.settings import Output, SavedModel
from separator.service.stems import plan_stems
lazy from separator.report.overview import Overview
lazy from separator.report.take import write_take_page

# What a job says of itself: the share of it that is done, or why it is held up. Whoever is told a share
# may raise `Cancelled`.
Status = float | Literal["compiling", "waiting"]
Tell = Callable[[Status], None]

_FIT_SHARE = 0.3  # of a take's progress


@dataclass(frozen=True)
class Outcome:
    """How a take ended."""

    name: str
    status: Literal["done", "unchanged", "failed"]
    record: TakeRecord | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()  # on what had become of its earlier output


def basis_of(take: Take, state: FileState, options: Options) -> str:
    """All that a fit depends on, so that two fits on one basis are the same."""
    return fingerprint(state, take.tracks, recorder_facts(take), options)


@dataclass(frozen=True)
class Job:
    """All that a worker needs to do one take."""

    take: Take  # named after the folder that was planned for it
    wanted: str  # the folder that it has unless something else does
    provenance: Provenance
    recipe: Options | SavedModel
    output: Output
    out: Path
    version: str
    fits: Mapping[str, pipeline.Fitted] = field(default_factory=dict)  # made already, by their `basis_of`

    @property
    def folder(self) -> Path:
        return unlimited(self.out) / self.take.name

    @property
    def fingerprint(self) -> str:
        recipe = self.recipe if isinstance(self.recipe, Options) else self.recipe.digest
        output = replace(self.output, report=True, force=False)  # these two do not alter the stems
        inputs = self.provenance.state.content, self.take.tracks, recorder_facts(self.take)
        return fingerprint(*inputs, recipe, output, self.version)

    @property
    def options(self) -> dict[str, Any]:
        """As the record holds them: those of the fit, with any choice of names."""
        if not isinstance(self.recipe, Options):
            return {}
        return asdict(self.recipe) | ({"names": "original"} if self.output.names == "original" else {})

    @property
    def size(self) -> float:
        """In proportion to the time that it takes."""
        return (self.take.seconds + 10) * self.take.rate * self.take.channels

    def failure(self, cause: str) -> Outcome:
        return Outcome(self.take.name, "failed", error=f"{self.take.label}: {cause}")

    def skipped(self) -> Outcome | None:
        """Its outcome, if its folder already holds all that it would write."""
        record, earlier = earlier_record(self.folder), FileState.read(self.folder)
        if self.output.force or not record or not earlier or record.fingerprint != self.fingerprint:
            return None
        lacks_page = self.output.report and not (self.folder / PAGE_NAME).exists()
        lacks_project = not (self.folder / project_name(self.take.name)).exists()
        if lacks_page or lacks_project or earlier.modified != self.provenance.state.modified:
            return None
        found = faults(self.folder, record, thorough=False)
        if set(found.values()) - {"changed"}:
            return None
        notes = tuple(f"{name} was changed after it was written, and is left as it is." for name in found)
        return Outcome(self.take.name, "unchanged", record, notes=notes)


def run_job(job: Job, tell: Tell) -> Outcome:
    """Do a take. Whatever goes wrong becomes its outcome, so that the other takes go on."""
    if job.version != __version__:
        return job.failure(f"the worker has separator {__version__}; install {job.version} there")
    try:
        with noticing_compilation(lambda: tell("compiling")), _claimed(job, tell) as (job, check_owner):
            return job.skipped() or _redo(job, tell, check_owner)
    except Cancelled:
        raise
    except UsageError as error:
        return job.failure(str(error))
    except SeparatorError as error:
        notes = job.take.notes if isinstance(error, InputError) else ()
        return Outcome(job.take.name, "failed", error=". ".join([str(error), " ".join(notes)]).rstrip(". "))
    except OSError as error:
        return job.failure(f"cannot write {job.out / job.take.name}: {error.strerror or error}")
    except Exception as error:
        return job.failure(explained(error))


def explained(error: Exception) -> str:
    """Any error in words for the user. One that nobody foresaw names the line at which it arose."""
    if isinstance(error, SeparatorError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory; close other programs, or lower --jobs"
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
    place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}"
    return f"a fault in separator, at {place}: {type(error).__name__}: {error}"


@contextmanager
def _claimed(job: Job, tell: Tell) -> Iterator[tuple[Job, Callable[[], None]]]:
    """Lock the job's folder or, if another run has filled that since the plan was made, the next free one.

    Gives the job for that folder, and a check that the folder is still its own.
    """
    out = unlimited(job.out)
    folders = Folders([job.take], out, lambda: tell(0.0))

    def waiting() -> None:
        tell("waiting")
        tell(0.0)

    def is_free() -> bool:
        # Only the planned folder is known to hold no input of the run's other takes.
        return folders.is_free(name, job.provenance, force=job.output.force and name == job.take.name)

    def check_owner() -> None:
        if not is_free():
            raise OutputError(f"{job.out / name} was taken over by another run; run this one again")

    for name in chain([job.take.name], numbered(job.wanted)):
        with locked(out, name, waiting):
            settle(out, name)
            if is_free():
                yield replace(job, take=renamed(job.take, job.wanted, name)), check_owner
                return


def _redo(job: Job, tell: Tell, check_owner: Callable[[], None]) -> Outcome:
    if not job.output.force:
        check_replaceable(job.folder)
    earlier = earlier_record(job.folder)
    found = faults(job.folder, earlier, thorough=False) if earlier else {}
    with staged(unlimited(job.out), job.take.name, force=job.output.force) as folder:
        record = _separate(job, folder, tell)
        tell(1.0)
        check_owner()
        state, project = job.provenance.state, folder / project_name(job.take.name)
        if not (kept := has_users_project(job.folder)):
            project.write_bytes(project_text(record, job.take, job.out / job.take.name))
            state = replace(state, project=file_digest(project))
        state.write(folder)
    notes = [f"{name} was damaged, so the take was redone." for name in found if found[name] == "damaged"]
    notes += [f"{project.name} holds your changes, and is left as it is. Delete it to get a new one."] * kept
    return Outcome(job.take.name, "done", record, notes=tuple(notes))


def take_record(
    take: Take, recording: TakeRecording, diagnostics: Diagnostics, stems: tuple[StemFile, ...]
) -> TakeRecord:
    """What is known of a take before anything is written."""
    return TakeRecord(
        name=take.name,
        inputs=tuple(file.path.name for file in take.files),
        rate=recording.rate,
        samples=recording.samples,
        tracks=recording.tracks,
        recorders=recorder_facts(take),
        options={},
        diagnostics=diagnostics,
        stems=stems,
        output_format=Output.format,
        warnings=recording.warnings,
        fingerprint="",
    )


def _separate(job: Job, folder: Path, progress: Callable[[float], None]) -> TakeRecord:
    """Write a take's stems, model and report into an empty folder."""
    take, recipe, output = job.take, job.recipe, job.output
    progress(0.0)
    with open_take(take) as recording:
        if not isinstance(recipe, Options):
            fitted = pipeline.Fitted(recipe.model, pipeline.check_model(recipe.model, recording))
        elif (basis := basis_of(take, job.provenance.state, recipe)) in job.fits:
            fitted = job.fits[basis]
        else:
            fitted = pipeline.fit_recording(recording, recipe, lambda done: progress(_FIT_SHARE * done))
        progress(_FIT_SHARE)
        files = named(plan_stems(fitted.model, recording, output), take, recording.samples, output)
        overview = None
        if output.report:
            overview = Overview(recording, fitted.model)
        rendered = Rendering(
            recording=recording,
            model=fitted.model,
            stems=files.stems,
            replicas=files.replicas,
            output=output,
            metadata=take.metadata,
            folder=folder,
            progress=lambda done: progress(_FIT_SHARE + (1 - _FIT_SHARE) * done),
        ).write(overview)
        record = replace(
            take_record(take, recording, fitted.diagnostics, files.stems),
            options=job.options,
            applied_model=None if isinstance(recipe, Options) else recipe.name,
            output_format=output.format,
            gain_db=20 * math.log10(rendered.gain),
            warnings=(*recording.warnings, *files.warnings, *project_warnings(take, job.out / take.name)),
            fingerprint=job.fingerprint,
            sound=rendered.sound,
        )
        save_model(fitted.model, folder / MODEL_NAME)
        if overview:
            write_take_page(record, overview, folder, markers(record, take))
    written = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    digests = {name: rendered.digests.get(name) or file_digest(written[name]) for name in sorted(written)}
    record = replace(record, files=digests)
    write_record(record, folder)
    return record
