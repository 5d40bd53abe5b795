"""The time and peak memory of a whole process.

A child's peak memory starts from its parent's, so commands are started from this small program.
"""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SEPARATOR = (sys.executable, "-m", "separator")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # this and the next are NaN on Windows
    peak_mb: float


def measure(command: Sequence[object], *, stdin: Path | None = None) -> Cost:
    """Run a command. If it fails, stop with its message."""
    with (stdin or Path(os.devnull)).open("rb") as source:
        done = subprocess.run(
            [sys.executable, __file__, *map(str, command)], stdin=source, capture_output=True
        )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr.decode(errors='replace')}")
    return Cost(*json.loads(done.stdout))


def machine() -> str:
    return f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def print_row(*cells: object, heading: bool = False) -> None:
    """One row of a Markdown table, as soon as it is known."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if heading:
        print("|" + "---|" * len(cells))


def main(command: list[str]) -> int:
    started = time.perf_counter()
    code = subprocess.call(command, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - started
    cpu = peak = float("nan")
    if sys.platform != "win32":
        import resource

        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu, peak = (
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        )
    print(json.dumps([seconds, cpu, peak / 1e6]))
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
