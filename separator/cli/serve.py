"""``separator app``."""

import gc
from pathlib import Path

import click

from separator.cli import flags
from separator.cli.console import say
from separator.cli.progress import ProgressBar
from separator.errors import InputError
lazy from separator.app.server import run_app
lazy from separator.service.workspace.library import Library
lazy from separator.service.workspace.results import results_folder


@click.command("app")
@flags.path_argument("path", required=False, help="Recordings to open, or earlier results.")
@flags.out()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. By default, any that is free.",
)
@flags.switch("--no-browser", help="Print the address, and do not open a browser.")
def serve(path: Path | None, out: Path, port: int, no_browser: bool) -> None:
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
