"""One take, from its files to its folder."""

import math
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from separator import __version__, pipeline
from separator.audio.formats.writer import file_digest
from separator.audio.takes.reader import open_take
from separator.audio.takes.timeline import Take
from separator.errors import InputError, SeparatorError, UsageError
from separator.model.storage import save_model
from separator.options import Options
from separator.report.record import TakeRecord, write_record
from separator.service.provenance import Source, fingerprint
from separator.service.publishing import check_replaceable, staged
from separator.service.rendering import Rendering
from separator.service.settings import Output, SavedModel
from separator.service.stems import plan_stems

_FIT_SHARE = 0.3  # of a take's progress


@dataclass(frozen=True)
class Outcome:
    """How a take ended."""

    name: str
    status: Literal["done", "unchanged", "failed"]
    record: TakeRecord | None = None
    error: str | None = None


@dataclass(frozen=True)
class Job:
    """All that a worker needs to do one take."""

    take: Take
    source: Source
    recipe: Options | SavedModel
    output: Output
    out: Path
    version: str

    @property
    def fingerprint(self) -> str:
        recipe = self.recipe if isinstance(self.recipe, Options) else self.recipe.digest
        return fingerprint(
            self.source.content, recipe, self.output.format, self.output.keep_bleed, self.version
        )

    @property
    def size(self) -> float:
        """In proportion to the time that it takes."""
        return (self.take.seconds + 10) * self.take.rate * self.take.channels

    def failure(self, cause: str) -> Outcome:
        return Outcome(self.take.name, "failed", error=f"{self.take.label}: {cause}")


def run_job(job: Job, progress: Callable[[float], None] = lambda _: None) -> Outcome:
    """Do a take. Whatever goes wrong becomes its outcome, so that the other takes go on."""
    if job.version != __version__:
        return job.failure(f"the worker has separator {__version__}; install {job.version} there")
    try:
        return Outcome(job.take.name, "done", _separate(job, progress))
    except UsageError as error:
        return job.failure(str(error))
    except SeparatorError as error:
        notes = job.take.notes if isinstance(error, InputError) else ()
        return Outcome(job.take.name, "failed", error=". ".join([str(error), " ".join(notes)]).rstrip(". "))
    except OSError as error:
        return job.failure(f"cannot write {job.out / job.take.name}: {error.strerror or error}")
    except MemoryError:
        return job.failure("there is not enough memory; close other programs, or lower --jobs")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
        place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}"
        return job.failure(f"a fault in separator, at {place}: {type(error).__name__}: {error}")


def _separate(job: Job, progress: Callable[[float], None]) -> TakeRecord:
    take, recipe, output = job.take, job.recipe, job.output
    if not output.force:
        check_replaceable(job.out / take.name)
    with open_take(take) as recording, staged(job.out, take.name, force=output.force) as folder:
        if isinstance(recipe, Options):
            fitted = pipeline.fit_recording(recording, recipe)
        else:
            fitted = pipeline.Fitted(recipe.model, pipeline.check_model(recipe.model, recording))
        stems = plan_stems(fitted.model, recording, output)
        overview = None
        if output.report:
            from separator.report.overview import Overview

            overview = Overview(recording, fitted.model)
        digests, gain = Rendering(
            recording=recording,
            model=fitted.model,
            stems=stems,
            output=output,
            metadata=take.metadata,
            folder=folder,
            progress=lambda done: progress(_FIT_SHARE + (1 - _FIT_SHARE) * done),
        ).write(overview)
        record = TakeRecord(
            name=take.name,
            inputs=tuple(file.path.name for file in take.files),
            rate=recording.rate,
            samples=recording.samples,
            tracks=recording.tracks,
            options=asdict(recipe) if isinstance(recipe, Options) else {},
            applied_model=None if isinstance(recipe, Options) else recipe.name,
            diagnostics=fitted.diagnostics,
            stems=stems,
            output_format=output.format,
            gain_db=20 * math.log10(gain),
            warnings=recording.warnings,
            fingerprint=job.fingerprint,
        )
        save_model(fitted.model, folder / "model.npz")
        if overview:
            from separator.report.take import write_take_page

            write_take_page(record, overview, folder)
        written = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
        record = replace(
            record, files={n: digests.get(n) or file_digest(written[n]) for n in sorted(written)}
        )
        write_record(record, folder)
        job.source.write(folder)
    return record
