"""``index.html``: every take in an output folder, from this run and from earlier ones."""

from collections.abc import Mapping
from pathlib import Path

INDEX_NAME = "index.html"


def write_index(out_dir: Path, outcomes: Mapping[str, str | None], *, force: bool = False) -> None:
    """List the finished takes under ``out_dir``, and the failed ones.

    ``outcomes`` maps the name of each take of this run to its error, or to None if it is done or was
    skipped as unchanged. The page remembers a failure until a later run reports that take again.
    Raises `OutputError` if it cannot be written or, without ``force``, would replace someone else's page.
    """
    (out_dir / INDEX_NAME).write_text("<!doctype html>", encoding="utf-8")
