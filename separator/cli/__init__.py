"""The command line. Nothing here or in a command's module imports NumPy until the command runs."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Any

import click

from separator import __version__
from separator.cli.apply import apply
from separator.cli.compare import compare
from separator.cli.console import announce_compiling, say
from separator.cli.evaluate import evaluate
from separator.cli.inspect import inspect
from separator.cli.separate import separate
from separator.cli.serve import serve
from separator.dsp.heap import reuse_freed_memory
from separator.dsp.kernel import noticing_compilation
from separator.errors import SeparatorError, UsageError

_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class _Commands(click.Group):
    """Turns the errors that a user can mend into a message and an exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # as they are given, and not by the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)
        except (SeparatorError, OSError) as error:
            say(error, label="error")
            ctx.exit(2 if isinstance(error, UsageError) else 1)


@click.group(
    cls=_Commands,
    commands=[serve, separate, apply, inspect, compare, evaluate],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="separator %(version)s", help="Show the version.")
def app() -> None:
    """Turn multi-microphone recordings into stems.

    Start with: separator app, or separator separate RECORDINGS -o STEMS
    """


def main() -> None:
    """Run a command. Exit 0: every take done. 1: some take failed. 2: wrong usage."""
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))  # the package's own threads fill the cores
    reuse_freed_memory()
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # so there is no point in searching them on the way out, either
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that a run tidies up
    with noticing_compilation(announce_compiling):
        app(prog_name="separator")
