"""Finding takes under the paths that a user gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Take:
    """Files that were recorded together."""

    name: str
    paths: tuple[Path, ...]
    warnings: tuple[str, ...] = ()


def find_takes(paths: Sequence[Path]) -> list[Take]:
    """Every take in these files and folders."""
    return [Take(p.stem, tuple(sorted(p.iterdir())) if p.is_dir() else (p,)) for p in paths]
