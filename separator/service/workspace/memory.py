"""``.app.json`` in the output folder: what was open, and the choices that are not yet written."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from separator.documents import check_version, to_builtins
from separator.errors import InputError
from separator.report.replacing import replacing
from separator.service.publishing import prepare_folder
from separator.service.workspace.entries import Draft, Source

MEMORY_NAME = ".app.json"
_FORMAT_VERSION = 1


@dataclass
class Memory:
    sources: list[Source] = field(default_factory=list)
    drafts: dict[str, Draft] = field(default_factory=dict)  # by the key of each one's entry

    @classmethod
    def read(cls, out: Path) -> Memory:
        """A damaged file counts as none. Raises `InputError` for a later release's, so that it is kept."""
        try:
            document = json.loads((out / MEMORY_NAME).read_bytes())
            check_version(document, _FORMAT_VERSION, out / MEMORY_NAME)
            return msgspec.convert(document, cls, str_keys=True)
        except InputError:
            raise
        except OSError, ValueError:
            return cls()

    def write(self, out: Path) -> None:
        prepare_folder(out)
        with replacing(out / MEMORY_NAME) as draft:
            draft.write_text(json.dumps({"format_version": _FORMAT_VERSION} | to_builtins(self), indent=2))
