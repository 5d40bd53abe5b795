"""A take's choices as the command line states them. The app runs this very request."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

from separator.audio.recording import Track
from separator.audio.selection import selected_channels
from separator.errors import UsageError
from separator.options import Options
from separator.service.run import Request
from separator.service.settings import FitRequest, Output
from separator.service.workspace.entries import Entry

_PLAIN_NAME = re.compile(r"\w[\w .-]*")


def _listed(channels: Iterable[int], tracks: Sequence[Track]) -> str:
    """Names if they choose just these channels, and otherwise numbers."""
    wanted = tuple(sorted(channels))
    names = [track.name for track in tracks if set(track.channels) & set(wanted)]
    with suppress(UsageError):
        if all(map(_PLAIN_NAME.fullmatch, names)) and selected_channels(",".join(names), tracks) == wanted:
            return ",".join(names)
    return ",".join(str(channel + 1) for channel in wanted)


def _by_value[Value](values: Mapping[int, Value], tracks: Sequence[Track]) -> list[tuple[str, Value]]:
    return [
        (_listed((channel for channel in values if values[channel] == value), tracks), value)
        for value in dict.fromkeys(values.values())
    ]


def fit_request(options: Options, tracks: Sequence[Track]) -> FitRequest:
    return FitRequest(
        replace(options, channels=None, groups=(), leave=(), clean=(), strengths={}, roles={}),
        channels=_listed(options.channels, tracks) if options.channels else None,
        groups=[_listed(group, tracks) for group in options.groups],
        leave=[_listed(options.leave, tracks)] if options.leave else [],
        clean=[_listed(options.clean, tracks)] if options.clean else [],
        strengths=_by_value(options.strengths, tracks),
        roles=_by_value(options.roles, tracks),
    )


def _flags(settings: Options | Output) -> Iterator[str]:
    """Each field that is not at its default is the option of the same name."""
    for field in fields(settings):
        value, name = getattr(settings, field.name), field.name.replace("_", "-")
        if value != getattr(type(settings)(), field.name):
            yield from (
                [f"--{'' if value else 'no-'}{name}"]
                if isinstance(value, bool)
                else [f"--{name}", str(value)]
            )


def option_words(request: FitRequest, output: Output) -> list[str]:
    lists = {
        "--channels": [request.channels] if request.channels else [],
        "--role": [f"{tracks}={role}" for tracks, role in request.roles],
        "--group": request.groups,
        "--leave": request.leave,
        "--clean": request.clean,
        "--strength": [f"{tracks}={strength!r}" for tracks, strength in request.strengths],
    }
    repeated = (word for flag, values in lists.items() for value in values for word in (flag, value))
    return [*_flags(request.options), *repeated, *_flags(output)]


def _shell_line(words: Iterable[str]) -> str:
    """For a POSIX shell or, on Windows, for PowerShell."""
    if os.name != "nt":
        return shlex.join(words)
    doubled = (re.sub("(['\u2018-\u201b])", r"\1\1", word) for word in words)
    return " ".join(word if re.fullmatch(r"[\w:\\-]+", word) else f"'{word}'" for word in doubled)


def request_for(entry: Entry, out: Path, *, force: bool = False) -> Request:
    """The run that writes a take, which must be open, with its choices."""
    assert entry.source and entry.take
    return Request(
        paths=list(map(Path, entry.source.paths)),
        out=out,
        recipe=fit_request(entry.choices.options, entry.take.tracks),
        output=replace(entry.choices.output, force=force),
        grouping=entry.source.grouping,
        sync=entry.source.sync,
        only=[entry.only] if entry.only else [],
    )


def command_line(request: Request) -> str:
    assert isinstance(request.recipe, FitRequest)
    words = ["separator", "separate", *map(str, request.paths), "-o", str(request.out)]
    words += ["--takes", request.grouping] * (request.grouping != "auto")
    words += ["--sync", request.sync] * (request.sync != "auto")
    words += (word for name in request.only for word in ("--only", name))
    return _shell_line([*words, *option_words(request.recipe, request.output)])
