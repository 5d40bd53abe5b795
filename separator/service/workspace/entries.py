"""The takes that the app lists: those in what the user has opened, and the results in the output folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from separator.audio.takes.alignments import Alignments
from separator.audio.takes.clock_facts import recorder_facts
from separator.audio.takes.finding import Grouping, find_takes
from separator.audio.takes.names import fold
from separator.audio.takes.timeline import Take
from separator.errors import SeparatorError
from separator.options import Options, Sync
from separator.report import attention
from separator.report.record import TakeRecord
from separator.service.planning import place
from separator.service.provenance import fingerprint
from separator.service.publishing import unlimited
from separator.service.workspace.choices import Choices


class NotFound(SeparatorError):
    """A take or a file that is not among those that are open."""


@dataclass(frozen=True)
class Source:
    """What the user has opened: a folder or files, as a command would name them."""

    paths: tuple[str, ...]
    grouping: Grouping = "auto"
    sync: Sync = "auto"

    @property
    def id(self) -> str:
        return fingerprint(self.paths)

    def holds(self, other: Source) -> bool:
        return all(any(Path(path).is_relative_to(own) for own in self.paths) for path in other.paths)

    def takes(self, out: Path, alignments: Alignments) -> list[Take]:
        """Under the names of their folders. There are none while its drive is unplugged."""
        paths = list(map(Path, self.paths))
        if not any(path.exists() for path in paths):
            return []
        return place(find_takes(paths, self.grouping, self.sync, alignments), out)


@dataclass(frozen=True)
class Draft:
    """Choices that are not yet written."""

    choices: Choices
    base: str  # the fingerprint of the stems at that time; a later run from anywhere supersedes the draft


@dataclass
class Entry:
    """One line of the list. It has a take, a record or both, unless it has an error."""

    name: str  # its folder below the output folder
    take: Take | None = None
    source: Source | None = None
    only: str | None = None  # its name among the other takes of its source, if there are any
    record: TakeRecord | None = None  # of its stems on disk
    error: str | None = None  # why it cannot be read, or why its last run failed
    notes: tuple[str, ...] = ()  # from that run
    draft: Draft | None = None
    found: tuple[Options, TakeRecord | str] | None = None  # what its latest unwritten fit gave, or the error

    @property
    def id(self) -> str:
        return fingerprint(self.name)

    @property
    def key(self) -> str:
        """Tells its recording from others, wherever that lies."""
        if not self.take:
            return fingerprint(self.name)
        files = [(file.path.name, file.size, file.modified) for file in self.take.files]
        return fingerprint(files, recorder_facts(self.take))

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(file.path for file in self.take.files) if self.take else ()

    def folder(self, out: Path) -> Path:
        return unlimited(out) / self.name

    @property
    def readable(self) -> Take | None:
        return self.take if self.take and not self.take.error else None

    @property
    def written(self) -> TakeRecord | None:
        """Its record, unless the take has since gained a track or been aligned in another way."""
        take, record = self.readable, self.record
        if take and record and (record.tracks, record.recorders) != (take.tracks, recorder_facts(take)):
            return None
        return record

    @property
    def base(self) -> str:
        return self.record.fingerprint if self.record else ""

    @property
    def unedited(self) -> Choices:
        return Choices.of(self.written) if self.written else Choices()

    @property
    def choices(self) -> Choices:
        return self.draft.choices if self.draft and self.draft.base == self.base else self.unedited

    @property
    def findings(self) -> TakeRecord | str | None:
        """What its choices give, if that is known."""
        if self.written and self.unedited.options == self.choices.options:
            return self.written
        return self.found[1] if self.found and self.found[0] == self.choices.options else None

    @property
    def failure(self) -> str | None:
        findings = self.findings
        return (
            self.error or (self.take and self.take.error) or (findings if isinstance(findings, str) else None)
        )

    @property
    def status(self) -> str:
        if self.failure:
            return "failed"
        if not self.record:
            return "new"
        if not self.written or self.unedited != self.choices:
            return "changed"
        return "check" if attention.needs_checking(self.record) else "done"


def is_stale(take: Take) -> bool:
    """Whether a file has changed or gone since its header was read."""
    try:
        return any(
            (s.st_size, s.st_mtime_ns) != (f.size, f.modified) for f in take.files for s in [f.path.stat()]
        )
    except OSError:
        return True


def entries_of(found: Sequence[tuple[Source, Sequence[Take]]], out: Path) -> list[Entry]:
    """The takes of all sources. Of two that share a file, that of the later source counts."""
    entries: list[Entry] = []
    for source, takes in found:
        files = {file.path for take in takes for file in take.files}
        entries = [e for e in entries if files.isdisjoint(e.paths)]
        entries += (Entry(take.name, take, source, take.name if len(takes) > 1 else None) for take in takes)
    if len({fold(entry.name) for entry in entries}) < len(entries):
        placed = place([entry.take for entry in entries if entry.take], out)
        entries = [replace(e, name=take.name, take=take) for e, take in zip(entries, placed, strict=True)]
    return entries
