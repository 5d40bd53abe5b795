"""Printing. Results go to stdout and messages to stderr; users' text is never markup or a terminal code."""

import re
import sys
from functools import cache

lazy from rich.console import Console

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """``text`` with control codes, undecodable bytes and what the console cannot show spelled out."""
    encoding = sys.stdout.encoding or "utf-8"
    safe = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))
    return safe.encode(encoding, "backslashreplace").decode(encoding)


def console(*, stderr: bool = False) -> Console:
    """A console that takes strings literally. Pass users' text through `printable` first."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(message: object, *, label: str = "") -> None:
    """One unwrapped line on stderr, after a label such as "error" or "warning"."""
    print(f"{label}: " * bool(label) + printable(message), file=sys.stderr)


@cache
def announce_compiling() -> None:
    """Say, once, why this run is slow."""
    say("Compiling for this machine. This takes a few seconds, on the first run only.")
