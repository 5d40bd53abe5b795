"""One take, open for listening, as it sounds with the user's choices. Nothing is written.

Choices that are on disk are heard from the stem files. Any others are heard at once from the nearest fit,
retuned, while a fit to those very choices is made. From then on the model is that which a run would write.
"""

import threading
import weakref
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from separator.audio.formats.files import blaming
from separator.audio.takes.reader import TakeRecording, open_take
from separator.audio.takes.timeline import Take
from separator.errors import Cancelled, InputError
from separator.model.storage import load_model
from separator.options import Options
from separator.pipeline import Fitted, fit_recording
from separator.report.passages import read_stems
from separator.report.record import MODEL_NAME, TakeRecord
from separator.service.contents import faults, lies_in
from separator.service.job import basis_of, explained, take_record
from separator.service.provenance import FileState, Provenance
from separator.service.settings import Output
from separator.service.stems import plan_stems
from separator.service.workspace.choices import Choices
from separator.service.workspace.preview import Preview
from separator.service.workspace.retuning import Fit, retuned
from separator.service.workspace.sound import Read, Sound

_SETTLE_SECONDS = 1.0  # a fit waits this long for the next change, and leaves the cores to the sound
_LATEST_FITS = 2  # that are kept, besides the first, which usually cleans the most tracks


@dataclass(frozen=True)
class Heard:
    """What can be heard now.

    Its ``state`` says how that relates to the user's choices: "written" for their stem files, "exact" for a
    fit to them, "near" for a retuned earlier fit, and "behind" if they cannot be heard before the new fit.
    """

    sound: Sound
    record: TakeRecord
    state: Literal["written", "exact", "near", "behind"]


def _written(record: TakeRecord, folder: Path, start: int, stop: int) -> np.ndarray:
    """Files are opened for each read, so that a run can replace them at any time."""
    with suppress(OSError, RuntimeError, ValueError, IndexError):
        if all(lies_in(folder, stem.file) for stem in record.stems):
            stems = read_stems(record, folder, slice(start, stop))
            if stems.shape[1] == stop - start:
                return stems
    raise InputError(f"{folder}: a stem is missing or damaged; write the stems again")


class Audition:
    """``take`` is None if only the stems are at hand. Any thread may call the methods."""

    heard: Heard | None = None
    found: tuple[Options, TakeRecord | str] | None = None  # by the latest fit, or its error
    progress: float | None = None  # of the work in the background, while there is any
    _files: FileState  # from just before the recording was opened

    def __init__(self, take: Take | None, folder: Path) -> None:
        self._take, self._folder = take, folder
        self._recording: TakeRecording | None = None
        self._options: Options | None = None
        self._record: TakeRecord | None = None  # of the stems on disk
        self._fits: list[Fit] = []
        self._lock, self._changed, self._closed = threading.RLock(), threading.Event(), False

    def want(self, options: Options, written: TakeRecord | None) -> None:
        """Switch to these options at once, as nearly as possible, and fit them in the background."""
        with self._lock:
            if (options, written and written.files) == (self._options, self._record and self._record.files):
                return
            self._options, self._record = options, written
            self._changed.set()
            self._tune()
            if self._take and self.progress is None:
                self.progress = 0
                threading.Thread(target=self._work, args=(self._take,), daemon=True).start()

    @property
    def fits(self) -> dict[str, Fitted]:
        """Those that were made for listening, by their `basis_of`. A run need not make them again."""
        return {fit.basis: Fitted(fit.model, fit.record.diagnostics) for fit in self._fits if fit.basis}

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    def _lines_up(self, record: TakeRecord) -> bool:
        known = self._recording
        return not known or (known.rate, known.samples) == (record.rate, record.samples)

    def _on_disk(self) -> TakeRecord | None:
        """The record of the stem files, if they are what is wanted or all that there is."""
        record = self._record
        if not self._take or not record:
            return record
        if Choices.of(record).options != self._options or not self._lines_up(record):
            return None
        with suppress(OSError):
            if faults(self._folder, record, thorough=False).keys().isdisjoint(s.file for s in record.stems):
                return record
        return None

    def _tune(self) -> None:
        recording, options, earlier = self._recording, self._options, self.heard

        def hear(record: TakeRecord, after: Read) -> Sound:
            before = recording.read if recording else None
            return Sound(
                record.rate, record.samples, record.stems, before, after, earlier.sound if earlier else None
            )

        if record := self._on_disk():
            self.heard = Heard(hear(record, partial(_written, record, self._folder)), record, "written")
        elif recording and options and self._fits:
            exact = next((fit for fit in self._fits if fit.options == options), None)
            near = [
                (tuned, fit) for fit in reversed(self._fits) if not exact and (tuned := retuned(fit, options))
            ]
            if exact:
                self.heard = Heard(
                    hear(exact.record, Preview(recording, exact.model).read), exact.record, "exact"
                )
            elif near:
                tuned, fit = min(near, key=lambda found: (found[0].missed, found[0].moved))
                sound = hear(fit.record, Preview(recording, tuned.model, tuned.spared).read)
                self.heard = Heard(sound, fit.record, "behind" if tuned.missed else "near")
        if earlier and self.heard is earlier:
            self.heard = Heard(earlier.sound, earlier.record, "behind")

    def _keep(self, fit: Fit) -> None:
        with self._lock:
            self._fits = [*self._fits[:1], *[*self._fits[1:], fit][-_LATEST_FITS:]]

    def _work(self, take: Take) -> None:
        while True:
            self._changed.clear()
            options, error = self._options, None
            try:
                with suppress(Cancelled), blaming(take.label):
                    self._catch_up(take)
            except Exception as cause:
                error = explained(cause)
            with self._lock:
                if self._closed or not self._changed.is_set():
                    if options and error:
                        self.found = options, error
                    elif options and self.heard and self.heard.state == "exact":
                        self.found = options, self.heard.record
                    self.progress = None
                    return

    def _report(self, done: float) -> None:
        self.progress = done
        if self._closed or self._changed.is_set():
            raise Cancelled

    def _open(self, take: Take) -> TakeRecording:
        stack, self._files = ExitStack(), Provenance(take).state
        recording = stack.enter_context(open_take(take))
        weakref.finalize(self, stack.close)
        with self._lock:
            self._recording = recording
            self._tune()
        return recording

    def _catch_up(self, take: Take) -> None:
        recording, written = self._recording or self._open(take), self._record
        if written and self._lines_up(written):
            options = Choices.of(written).options
            with suppress(InputError):  # without its model, the take is fitted again
                if all(fit.options != options for fit in self._fits):
                    self._keep(Fit(options, written, load_model(self._folder / MODEL_NAME)))
                    self._retune()
        if self._state == "near":
            self._changed.wait(_SETTLE_SECONDS)
        self._report(0)
        if self._options and self._state not in ("written", "exact"):
            self._keep(self._fit(take, recording, self._options))
            self._retune()

    def _fit(self, take: Take, recording: TakeRecording, options: Options) -> Fit:
        fitted = fit_recording(recording, options, self._report)
        stems = plan_stems(fitted.model, recording, Output())
        record = take_record(take, recording, fitted.diagnostics, stems)
        return Fit(options, record, fitted.model, basis_of(take, self._files, options))

    @property
    def _state(self) -> str | None:
        with self._lock:
            return self.heard.state if self.heard else None

    def _retune(self) -> None:
        with self._lock:
            if self._state != "written":
                self._tune()
