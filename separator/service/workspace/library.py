"""All that is open in the app. It lives in the server, so a closed tab loses nothing."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from separator.audio.takes.finding import Grouping
from separator.audio.takes.kinds import is_audio
from separator.audio.takes.names import natural
from separator.audio.takes.timeline import Take, absolute
from separator.errors import InputError, SeparatorError, UsageError
from separator.report.index import INDEX_NAME, take_folders
from separator.report.project import project_name
from separator.report.record import MODEL_NAME, PAGE_NAME, RECORD_NAME, TakeRecord
from separator.service.contents import lies_in
from separator.service.job import Outcome
from separator.service.publishing import unlimited
from separator.service.run import Request
from separator.service.workspace.audition import Audition
from separator.service.workspace.choices import Choices, Edit, edited
from separator.service.workspace.command import fit_request, option_words, shell_line
from separator.service.workspace.entries import Draft, Entry, Source, entries_of, is_stale
from separator.service.workspace.memory import MEMORY_NAME, Memory
from separator.service.workspace.queue import Queue

_MOST_AUDITIONS = 4  # takes that stay open and fitted


class NotFound(SeparatorError):
    """A take or a file that is not among those that are open."""


def results_folder(path: Path) -> Path | None:
    """The output folder that ``path`` is, or of which it is one take's; None for a folder of recordings."""
    if all((path / name).is_file() for name in (RECORD_NAME, MODEL_NAME)):
        return absolute(path).parent
    is_output = any((path / name).is_file() for name in (INDEX_NAME, MEMORY_NAME))
    return path if is_output and any(path.glob(f"*/{MODEL_NAME}")) else None


class Library:
    """The takes, with their choices and results. Nothing is written until a choice is made or a run begins.

    Any thread may call the methods. ``entries`` is replaced and never changed, so reading it needs no lock.
    """

    def __init__(self, out: Path) -> None:
        self.entries: dict[str, Entry] = {}
        self.queue = Queue(self._ended)
        self._lock = threading.RLock()
        self._takes: dict[Source, list[Take]] = {}
        self._auditions: dict[str, Audition] = {}
        self.move_to(out)

    @property
    def sources(self) -> list[Source]:
        return list(self._takes)

    def entry(self, take_id: str) -> Entry:
        if take_id not in self.entries:
            raise NotFound("this take is no longer open")
        return self.entries[take_id]

    def folder(self, entry: Entry) -> Path:
        return unlimited(self.out) / entry.name

    def move_to(self, out: Path) -> None:
        """Use another output folder. What is open stays open, beside what was open there."""
        if self.queue.tasks:
            raise UsageError("stems are being written; wait for them, or stop them")
        if out.exists() and not out.is_dir():
            raise UsageError(f"{out} is a file; choose a folder for the stems")
        with self._lock:
            memory = Memory.read(out)
            self.out, self._drafts = absolute(out), memory.drafts
            self._takes = {source: source.takes(self.out) for source in [*memory.sources, *self._takes]}
            self._drafts |= {e.key: e.draft for e in self.entries.values() if e.draft and not e.draft.base}
            self._list(afresh=True)

    def open(self, paths: Sequence[Path], grouping: Grouping = "auto") -> None:
        """Add a folder or files, in place of any earlier grouping. Raises `InputError` if they hold none."""
        source = Source(tuple(str(absolute(path)) for path in paths), grouping)
        takes = source.takes(self.out)
        if not takes:
            raise InputError(f"{paths[0]}: no such file or folder; check the path")
        if len(takes) == 1 and not takes[0].files:
            raise InputError(takes[0].error)
        with self._lock:
            self._takes = {s: found for s, found in self._takes.items() if not source.holds(s)} | {
                source: takes
            }
            self._list()

    def source(self, source_id: str) -> Source:
        for source in self.sources:
            if source.id == source_id:
                return source
        raise NotFound("this folder is no longer open")

    def close_source(self, source: Source) -> None:
        with self._lock:
            self._takes = {other: takes for other, takes in self._takes.items() if not source.holds(other)}
            self._list()
            if (self.out / MEMORY_NAME).exists():
                self.remember()

    def regroup(self, chosen: Iterable[tuple[str, int]]) -> None:
        """Make one take of these files, each a take's id and a number in that. The rest stay together."""
        files: dict[Path, Take] = {}
        for take_id, number in chosen:
            take = self.entry(take_id).take
            if not take or not 0 <= number < len(take.files):
                raise NotFound("this file is no longer open")
            files[take.files[number].path] = take
        if not files:
            raise UsageError("choose the files that were recorded together")
        with self._lock:
            for take in {take.name: take for take in files.values()}.values():
                if rest := [file.path for file in take.files if file.path not in files]:
                    self.open(rest, "folder")
            self.open(list(files), "folder")
            self.remember()

    def refresh(self) -> None:
        """Notice what other programs have done to the recordings and to the output folder."""
        with self._lock:
            self._takes = {
                source: takes if takes and not any(map(is_stale, takes)) else source.takes(self.out)
                for source, takes in self._takes.items()
            }
            self._list()

    def _list(self, *, afresh: bool = False) -> None:
        known = {} if afresh else {(entry.id, entry.key): entry for entry in self.entries.values()}
        entries = {entry.name: entry for entry in entries_of(list(self._takes.items()), self.out)}
        for name, found in take_folders(unlimited(self.out)):
            entry = entries.setdefault(name, Entry(name))
            entry.record, entry.error = (found, None) if isinstance(found, TakeRecord) else (None, str(found))
        kept = set()
        for entry in entries.values():
            entry.draft = self._drafts.get(entry.key)
            if old := known.get((entry.id, entry.key)):
                entry.found = old.found
                if old.base == entry.base:
                    entry.error, entry.notes = entry.error or old.error, old.notes
                if (
                    old.take
                    and entry.take
                    and [f.path for f in old.take.files] == [f.path for f in entry.take.files]
                ):
                    kept.add(entry.id)
        self._keep_auditions([take_id for take_id in self._auditions if take_id in kept])
        self.entries = {entries[name].id: entries[name] for name in sorted(entries, key=natural)}

    def remember(self) -> None:
        with self._lock:
            Memory(self.sources, self._drafts).write(self.out)

    def _keep_auditions(self, ids: Sequence[str]) -> None:
        for take_id in self._auditions.keys() - ids:
            self._auditions[take_id].close()
        self._auditions = {take_id: self._auditions[take_id] for take_id in ids}

    def audition(self, take_id: str) -> Audition:
        """The take's sound. The first call begins to read and fit it."""
        with self._lock:
            entry = self.entry(take_id)
            if take_id not in self._auditions:
                self._auditions[take_id] = Audition(entry.readable, self.folder(entry))
            self._keep_auditions(
                [*(other for other in self._auditions if other != take_id), take_id][-_MOST_AUDITIONS:]
            )
            audition = self._auditions[take_id]
            audition.want(entry.choices.recipe, entry.written)
            self._note_findings()
            return audition

    def _note_findings(self) -> None:
        for take_id, audition in self._auditions.items():
            self.entries[take_id].found = audition.found or self.entries[take_id].found

    def survey(self) -> None:
        """If nothing else is at work, begin to fit the next take of which nothing is known."""
        with self._lock:
            self._note_findings()
            if not self.queue.tasks and all(one.progress is None for one in self._auditions.values()):
                for entry in self.entries.values():
                    if entry.readable and not entry.findings:
                        self.audition(entry.id)
                        break

    def choose(self, take_id: str, edit: Edit | None) -> None:
        """Change a take's choices. With no edit, go back to those that are written, or to the defaults."""
        with self._lock:
            entry = self.entry(take_id)
            if not (take := entry.readable):
                raise UsageError("open this take's recording first")
            if edit:
                entry.draft = self._drafts[entry.key] = Draft(
                    edited(entry.choices, edit, take.tracks), entry.base
                )
            else:
                entry.draft = None
                self._drafts.pop(entry.key, None)
            entry.error = None
            if take.name in self.queue.tasks:
                self.queue.add(take, self._request(entry, take, entry.choices))
            self.audition(take_id)
            self.remember()

    def _request(self, entry: Entry, take: Take, choices: Choices) -> Request:
        assert entry.source
        return Request(
            paths=list(map(Path, entry.source.paths)),
            out=self.out,
            recipe=fit_request(choices.recipe, take.tracks),
            output=choices.output,
            grouping=entry.source.grouping,
            only=[entry.only] if entry.only else [],
        )

    def command(self, entry: Entry) -> str | None:
        """The command that writes the same stems."""
        if not (entry.source and (take := entry.readable)):
            return None
        words = ["separator", "separate", *entry.source.paths, "-o", str(self.out)]
        words += ["--takes", entry.source.grouping] * (entry.source.grouping != "auto")
        words += ["--only", entry.only] if entry.only else []
        choices = entry.choices
        return shell_line([*words, *option_words(fit_request(choices.recipe, take.tracks), choices.output)])

    def run(self, take_ids: Sequence[str], *, force: bool = False) -> None:
        """Write these takes' stems, each with its own choices."""
        with self._lock:
            self.refresh()
            entries = list(map(self.entry, take_ids))
            self.remember()
            for entry in entries:
                if take := entry.readable:
                    choices, entry.error, entry.notes = entry.choices, None, ()
                    choices = replace(choices, output=replace(choices.output, force=force))
                    self.queue.add(take, self._request(entry, take, choices))

    def _ended(self, name: str, outcome: Outcome) -> None:
        with self._lock:
            if outcome.name != name:  # another run had taken its folder
                self._takes = {source: source.takes(self.out) for source in self._takes}
            chosen = {entry.key: entry.choices for entry in self.entries.values() if entry.name == name}
            self._list()
            for entry in (entry for entry in self.entries.values() if entry.key in chosen):
                entry.error, entry.notes = outcome.error, outcome.notes
                if entry.draft and outcome.record:
                    self._settle_draft(entry, chosen[entry.key], outcome.record)

    def _settle_draft(self, entry: Entry, choices: Choices, record: TakeRecord) -> None:
        """A draft that is now written goes. Choices that were made during the run stay."""
        entry.draft = self._drafts[entry.key] = Draft(choices, entry.base)
        if choices == Choices.of(record):
            entry.draft = None
            del self._drafts[entry.key]
        self.remember()

    def results(self, entry: Entry) -> list[str]:
        """The take's audio files, project and report, if they are there and no link leads elsewhere."""
        if not entry.record:
            return []
        audio = (name for name in entry.record.files if is_audio(Path(name)))
        names = [*audio, project_name(entry.name), PAGE_NAME]
        return [name for name in names if lies_in(self.folder(entry), name)]

    def result(self, entry: Entry, name: str) -> Path:
        """One of the `results`. No other file is ever handed out."""
        if name not in self.results(entry):
            raise NotFound(f"{name} is not among this take's results")
        return self.folder(entry) / name

    def launchable(self, entry: Entry, what: str) -> Path:
        """The "project", the "report", or a file by which to show the "folder", in its usual spelling."""
        names = {"project": project_name(entry.name), "report": PAGE_NAME}
        name = names.get(what) or next(iter(self.results(entry)), what)
        self.result(entry, name)
        return self.out / entry.name / name

    def close(self) -> None:
        self.queue.close()
        self._keep_auditions([])
