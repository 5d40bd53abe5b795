"""``separator app``."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from separator.cli import flags
from separator.cli.console import say
from separator.cli.progress import ProgressBar
from separator.errors import InputError
lazy from separator.app.server import run_app
lazy from separator.service.workspace.library import Library
lazy from separator.service.workspace.results import results_folder


def serve(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="[PATH]", parser=flags.named_path, help="Recordings to open, or earlier results."
        ),
    ] = None,
    out: flags.Out = flags.DEFAULT_OUT,
    port: Annotated[
        int,
        typer.Option(
            min=0,
            max=65535,
            metavar="N",
            help="The port on 127.0.0.1. By default, any that is free.",
            show_default=False,
        ),
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Print the address, and do not open a browser.")
    ] = False,
) -> None:
    """Open the app in your browser, to separate, listen and adjust.

    The app can be reached from this machine only, at the address that it prints. Ctrl-C stops it.
    """
    gc.set_threshold(50_000)  # it runs for hours, so it looks for garbage more often than the other commands
    results = results_folder(path) if path and out == flags.DEFAULT_OUT else None
    with ProgressBar() as bar:
        library = Library(results or out, bar.aligning)
        try:
            if path:
                library.open([path])
        except InputError:
            if not results:  # a folder of results need hold no recordings
                raise

    def announce(address: str) -> None:
        print(address, flush=True)
        say("The app is running at that address. Press Ctrl-C to stop it.")

    run_app(library, port, announce, open_browser=not no_browser)
