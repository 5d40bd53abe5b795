"""Which recording a take's folder was made from, and whether that has changed since."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from separator.audio.formats.files import AudioFile, reading
from separator.audio.takes.timeline import Take

SOURCE_NAME = ".source.json"  # apart from report.json, which is the same wherever and whenever it is made

_SAMPLES, _SAMPLE_BYTES = 8, 4096


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]


def _glimpse(file: AudioFile) -> bytes:
    """A few stretches of a file: enough to tell two recordings of one name, size and date apart."""
    digest = hashlib.sha256()
    with reading(file.path), file.path.open("rb", buffering=0) as data:
        for i in range(_SAMPLES):
            data.seek(file.size * i // _SAMPLES)
            digest.update(data.read(_SAMPLE_BYTES))
    return digest.digest()


@dataclass(frozen=True)
class Source:
    """Fingerprints of a take's files."""

    places: list[str]  # of each file's path and time reference; a recorder reuses names from card to card
    content: str  # of their names, sizes and glimpses
    modified: str  # of the times at which they were last changed

    @classmethod
    def of(cls, take: Take) -> "Source":
        files = take.files
        return cls(
            [fingerprint(str(file.path.resolve()), file.metadata.time_reference) for file in files],
            fingerprint(len(take.lanes), [(file.path.name, file.size, _glimpse(file)) for file in files]),
            fingerprint([file.modified for file in files]),
        )

    @classmethod
    def read(cls, folder: Path) -> "Source | None":
        try:
            stored = json.loads((folder / SOURCE_NAME).read_bytes())
            return cls([str(place) for place in stored["places"]], stored["content"], stored["modified"])
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        (folder / SOURCE_NAME).write_bytes(json.dumps({"format_version": 1} | asdict(self)).encode())

    def unchanged_from(self, earlier: "Source") -> bool:
        return (self.content, self.modified) == (earlier.content, earlier.modified)

    def same_take_as(self, earlier: "Source") -> bool:
        """Whether this is the same recording, edited in place or moved."""
        return self.unchanged_from(earlier) or not set(self.places).isdisjoint(earlier.places)
