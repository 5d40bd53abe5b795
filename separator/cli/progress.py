"""A progress bar on stderr."""

import sys
from typing import Self

lazy from rich import progress
lazy from rich.progress import Progress

from separator.cli.console import console, printable


class ProgressBar:
    """It appears at the first update, and only on a terminal. It is gone once its ``with`` block ends."""

    _bar: Progress | None = None
    _is_shown = False

    def __enter__(self) -> Self:
        self._is_shown = sys.stderr.isatty()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        self._bar, self._is_shown = None, False

    def update(self, text: str, done: float | None) -> None:
        """``done`` runs from 0 to 1, and None leaves it as it is."""
        if self._is_shown and not self._bar:
            columns = (
                progress.SpinnerColumn("line"),
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
            )
            self._bar = progress.Progress(*columns, console=console(stderr=True), transient=True)
            self._bar.add_task("", total=1)
            self._bar.start()
        if self._bar:
            self._bar.update(
                self._bar.task_ids[0], completed=done, description=printable(text), refresh=not done
            )

    def aligning(self, done: float) -> None:
        self.update("Looking for separate recorders", done)
