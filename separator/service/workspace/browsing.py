"""The names in a folder, from which the user picks one to open."""

import os
from dataclasses import dataclass
from pathlib import Path

import psutil

from separator.audio.formats.files import reading
from separator.audio.takes.kinds import is_audio
from separator.audio.takes.names import natural
from separator.audio.takes.timeline import absolute

_MOST_NAMES = 2000
_REMOVABLE = ("/media", "/run/media", "/mnt", "/Volumes")


@dataclass(frozen=True)
class Listing:
    path: Path
    folders: list[Path]
    recordings: list[Path]
    more: int  # names that were left off


def listing(text: str) -> Listing:
    """Raises `InputError` if the folder cannot be read. A file stands for its folder."""
    path = absolute(Path(text).expanduser())
    with reading(path):
        path = path.parent if path.is_file() else path
        shown = sorted(path.iterdir(), key=lambda entry: natural(entry.name))
    shown = [entry for entry in shown if not entry.name.startswith(".")]
    folders = [entry for entry in shown if os.path.isdir(entry)]  # noqa: PTH112 (Path's raises if it is locked)
    recordings = [entry for entry in shown if is_audio(entry) and not os.path.isdir(entry)]  # noqa: PTH112
    more = sum(max(0, len(names) - _MOST_NAMES) for names in (folders, recordings))
    return Listing(path, folders[:_MOST_NAMES], recordings[:_MOST_NAMES], more)


def places() -> list[Path]:
    """Where recordings tend to be: the user's own folders, and cards and drives."""
    home = Path.home()
    mounts = [Path(partition.mountpoint) for partition in psutil.disk_partitions()]
    drives = [mount for mount in mounts if mount.drive or any(map(mount.is_relative_to, _REMOVABLE))]
    usual = [
        home,
        *(home / name for name in ("Desktop", "Documents", "Downloads", "Music")),
        Path.cwd(),
        *drives,
    ]
    return [path for path in dict.fromkeys(usual) if os.path.isdir(path)]  # noqa: PTH112
