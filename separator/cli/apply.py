"""``separator apply``."""

from pathlib import Path
from typing import Annotated

import typer

from separator.cli import flags
from separator.errors import UsageError
from separator.service.settings import Output
lazy from separator.cli.pipe import separate_pipe
lazy from separator.cli.session import run_session
lazy from separator.service.planning import open_model

_STDIN = Path("-")


def apply(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL", parser=flags.named_path, help="A take's model.npz, or its folder."),
    ],
    paths: flags.Paths,
    out: flags.Out = flags.DEFAULT_OUT,
    takes: flags.Takes = "auto",
    sync: flags.Sync = "auto",
    stem_format: flags.StemFormat = "float",
    names: flags.StemNames = "numbered",
    keep_bleed: flags.KeepBleed = False,
    no_report: flags.NoReport = False,
    jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
    force: flags.Force = False,
    dry_run: flags.DryRun = False,
) -> None:
    """Separate other takes from the same microphones with a saved model.

    With - as the PATH, it reads WAV from stdin and writes the stems to stdout as the audio arrives.
    """
    saved = open_model(model)
    output = Output(format=stem_format, names=names, keep_bleed=keep_bleed, report=not no_report, force=force)
    if _STDIN in paths:
        if (
            len(paths) > 1
            or output != Output(report=output.report)
            or out != flags.DEFAULT_OUT
            or dry_run
            or (takes, sync) != ("auto", "auto")
            or jobs is not None
            or scheduler is not None
        ):
            raise UsageError("with - the stems go to stdout as float WAV, so give no other path or option")
        separate_pipe(saved.model)
        return
    run_session(
        paths,
        saved,
        output,
        out,
        grouping=takes,
        sync=sync,
        workers=jobs,
        scheduler=scheduler,
        dry_run=dry_run,
    )
