"""``separator apply``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from separator.cli import flags
from separator.errors import UsageError
lazy from separator.cli.pipe import separate_pipe
lazy from separator.cli.session import run_session
lazy from separator.service.planning import open_model

_STDIN = Path("-")


@click.command()
@flags.path_argument("model", help="A take's model.npz, or its folder.")
@flags.paths
@flags.of_a_run
def apply(model: Path, paths: Sequence[Path], **run: Any) -> None:
    """Separate other takes from the same microphones with a saved model.

    With - as the PATH, it reads WAV from stdin and writes the stems to stdout as the audio arrives.
    """
    saved = open_model(model)
    if _STDIN not in paths:
        run_session(paths, saved, **run)
        return
    defaults = apply.make_context("apply", [str(_STDIN)] * 2).params
    if len(paths) > 1 or any(run[name] != defaults[name] for name in run.keys() - {"no_report"}):
        raise UsageError("with - the stems go to stdout as float WAV, so give no other path or option")
    separate_pipe(saved.model)
