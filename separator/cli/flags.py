"""Arguments and options that several commands share, as decorators."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from separator import options
from separator.service.settings import Format, Names

DEFAULT_OUT = Path("stems")

option = partial(click.option, show_default=True)
switch = partial(click.option, is_flag=True)


def one_of(literal: object) -> click.Choice[str]:
    """The words that a `Literal` type allows."""
    return click.Choice(get_args(literal))


def named_path(text: str | Path) -> Path:
    """`Path` reads an empty name, as from an unset shell variable, as the current folder."""
    if text == "":
        raise click.BadParameter("it is empty; name a file or folder, or . for the current one")
    return Path(text)


path_argument = partial(click.argument, type=named_path)
paths = path_argument(
    "paths",
    nargs=-1,
    required=True,
    metavar="PATH...",
    help="Recordings: files, or folders to search at any depth.",
)


def out(default: Path = DEFAULT_OUT) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return option(
        "--out", "-o", type=named_path, default=default, metavar="DIR", help="The folder for the results."
    )


takes = option(
    "--takes",
    "grouping",
    type=click.Choice(["auto", "file", "folder"]),
    default="auto",
    help="Which files form a take: work it out, one take for each file, or one for each folder.",
)
sync = option(
    "--sync",
    type=one_of(options.Sync),
    default="auto",
    help="Align separate recorders by their sound: where needed, always, or never.",
)
_RUN = (
    out(),
    takes,
    sync,
    option(
        "--format",
        "stem_format",
        type=one_of(Format),
        default="float",
        help="32-bit float WAV, dithered 24- or 16-bit WAV, or 24- or 16-bit FLAC.",
    ),
    option(
        "--names",
        type=one_of(Names),
        default="numbered",
        help="Name the stems 01-Vocal.wav and so on, or as the inputs, for relinking in a DAW.",
    ),
    switch("--keep-bleed", help="Also write what was removed from each track, in bleed/."),
    switch("--no-report", help="Write no HTML pages."),
    option(
        "--jobs",
        "-j",
        "workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="How many takes to do at once. By default, as many as the cores and the memory allow.",
    ),
    option(
        "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster whose scheduler has this address."
    ),
    switch("--force", help="Redo unchanged takes, and replace files that you have changed."),
    switch("--dry-run", help="List the takes and their tracks, and write nothing."),
)


def of_a_run[Command: Callable[..., Any]](command: Command) -> Command:
    """Add the options that `session.run_session` takes."""
    for flag in reversed(_RUN):
        command = flag(command)
    return command
