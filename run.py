"""Run separator from this checkout, with nothing installed but Python.

    python run.py separate audio_fixtures/recordings/band     or any other command of separator
    python run.py test                                        the tests; further arguments go to pytest

The first run makes a virtual environment in .venv and installs the project there.
"""

import hashlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def succeeds(*command: object) -> bool:
    """Run a step of the set-up, clear of stdin and stdout, which may be carrying audio."""
    return not subprocess.call(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=sys.stderr, cwd=ROOT)


def is_stale() -> bool:
    """Whether the environment was made by another release of Python, whose libraries this one cannot use."""
    settings = VENV / "pyvenv.cfg"
    release = rf"(?m)^version\w* = {sys.version_info.major}\.{sys.version_info.minor}\b"
    return settings.exists() and not re.search(release, settings.read_text(errors="replace"))


def set_up(requirement: str, stamp: Path) -> None:
    """Install ``requirement``, unless that was done for this folder and these dependencies."""
    state = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == state:
        return
    print(f"Installing separator and its libraries in {VENV}. This takes a minute, once.", file=sys.stderr)
    if not succeeds(sys.executable, "-m", "venv", *["--clear"] * is_stale(), VENV):
        sys.exit(f"error: could not make {VENV}. On Debian and Ubuntu, install python3-venv first.")
    if not succeeds(PYTHON, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-e", requirement):
        sys.exit("error: pip could not install the libraries; its message is above.")
    stamp.write_text(state)


def main(arguments: list) -> None:
    if sys.version_info < (3, 15):  # noqa: UP036
        sys.exit(f"error: separator needs Python 3.15 or later, and this is {sys.version.split()[0]}.")
    if arguments[:1] == ["test"]:
        set_up(".[test]", VENV / "test.stamp")
        os.chdir(ROOT)
        command = [str(PYTHON), "-m", "pytest", *arguments[1:]]
    else:
        set_up(".", VENV / "separator.stamp")
        command = [str(PYTHON), "-P", "-m", "separator", *arguments]
    if os.name != "nt":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the child, which tidies up
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    main(sys.argv[1:])
