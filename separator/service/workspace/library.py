"""All that is open in the app. It lives in the server, so a closed tab loses nothing."""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from separator.audio.takes.finding import Grouping
from separator.audio.takes.names import natural
from separator.audio.takes.timeline import Take, absolute
from separator.errors import InputError, UsageError
from separator.options import Sync
from separator.pipeline import Fitted
from separator.report.index import take_folders
from separator.report.record import TakeRecord
from separator.service.alignments import StoredAlignments
from separator.service.job import Outcome
from separator.service.publishing import unlimited
from separator.service.workspace.audition import Audition
from separator.service.workspace.choices import Choices, Edit, edited
from separator.service.workspace.command import request_for
from separator.service.workspace.entries import Draft, Entry, NotFound, Source, entries_of, is_stale
from separator.service.workspace.memory import MEMORY_NAME, Memory
from separator.service.workspace.queue import Queue

_MOST_AUDITIONS = 4  # takes that stay open and fitted


class Library:
    """The takes, with their choices and results. Nothing is written until a choice is made or a run begins.

    Any thread may call the methods. ``entries`` is replaced and never changed, so reading it needs no lock.
    """

    def __init__(self, out: Path, aligning: Callable[[float], None]) -> None:
        """``aligning`` is told how far each search for separate recorders has got."""
        self._aligning = aligning
        self.entries: dict[str, Entry] = {}
        self.queue = Queue(self._ended, self._fits_of)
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

    def move_to(self, out: Path) -> None:
        """Use another output folder. What is open stays open, beside what was open there."""
        if self.queue.tasks:
            raise UsageError("stems are being written; wait for them, or stop them")
        if out.exists() and not out.is_dir():
            raise UsageError(f"{out} is a file; choose a folder for the stems")
        with self._lock:
            memory = Memory.read(out)
            self.out, self._drafts = absolute(out), memory.drafts
            self._alignments = StoredAlignments(self.out, self._aligning)
            self._takes = {
                source: source.takes(self.out, self._alignments) for source in [*memory.sources, *self._takes]
            }
            self._drafts |= {e.key: e.draft for e in self.entries.values() if e.draft and not e.draft.base}
            self._list(afresh=True)

    def open(self, paths: Sequence[Path], grouping: Grouping = "auto", sync: Sync = "auto") -> None:
        """Add a folder or files, in place of any earlier grouping. Raises `InputError` if they hold none."""
        source = Source(tuple(str(absolute(path)) for path in paths), grouping, sync)
        takes = source.takes(self.out, self._alignments)
        if not takes:
            raise InputError(f"{paths[0]}: no such file or folder; check the path")
        if len(takes) == 1 and not takes[0].files:
            raise InputError(takes[0].error)
        with self._lock:
            others = {other: found for other, found in self._takes.items() if not source.holds(other)}
            self._takes = others | {source: takes}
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
        """Make one take of these files, given as a take's id and an index. The rest stay together."""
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
            earlier = {entry.id: entry.base for entry in self.entries.values()}
            self._list()
            # A folder that was written meanwhile may now belong to another recording.
            due = {entry.source for entry in self.entries.values() if entry.base != earlier.get(entry.id)}
            for source, takes in self._takes.items():
                if source in due or not takes or any(map(is_stale, takes)):
                    self._takes[source] = source.takes(self.out, self._alignments)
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
                if old.paths == entry.paths:
                    kept.add(entry.id)
        self._keep_auditions(kept)
        self.entries = {entries[name].id: entries[name] for name in sorted(entries, key=natural)}

    def remember(self) -> None:
        with self._lock:
            Memory(self.sources, self._drafts).write(self.out)
            self._alignments.save()

    def audition(self, take_id: str) -> Audition:
        """The take's sound. The first call begins to read and fit it."""
        with self._lock:
            entry = self.entry(take_id)
            audition = self._auditions.pop(take_id, None) or Audition(entry.readable, entry.folder(self.out))
            self._auditions[take_id] = audition
            self._note_findings()
            self._keep_auditions(list(self._auditions)[-_MOST_AUDITIONS:])
            audition.want(entry.choices.options, entry.written)
            return audition

    def _keep_auditions(self, ids: Collection[str]) -> None:
        for take_id in self._auditions.keys() - ids:
            self._auditions.pop(take_id).close()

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
                self.queue.add(take, request_for(entry, self.out))
            self.audition(take_id)
            self.remember()

    def run(self, take_ids: Sequence[str], *, force: bool = False) -> None:
        """Write these takes' stems, each with its own choices."""
        with self._lock:
            self.refresh()
            entries = list(map(self.entry, take_ids))
            self.remember()
            for entry in entries:
                if take := entry.readable:
                    entry.error, entry.notes = None, ()
                    self.queue.add(take, request_for(entry, self.out, force=force))

    def _fits_of(self, name: str) -> dict[str, Fitted]:
        audition = self._auditions.get(Entry(name).id)
        return audition.fits if audition else {}

    def _ended(self, name: str, outcome: Outcome) -> None:
        with self._lock:
            if outcome.name != name:  # another run had taken its folder
                self._takes = {source: source.takes(self.out, self._alignments) for source in self._takes}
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

    def close(self) -> None:
        self.queue.close()
        self._keep_auditions([])
