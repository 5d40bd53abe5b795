"""Tables of figures on stdout."""

import sys
from collections.abc import Container, Sequence

lazy from rich.table import Table

from separator.cli.console import console, printable

_UNBOUNDED = 10_000  # columns of a file or a pipe


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], *, names: int = 1, failed: Container[int] = ()
) -> None:
    """The first ``names`` columns are text, and fold to fit. The rest are figures, and stand to the right.

    The rows whose indices are in ``failed`` are red.
    """
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        is_figure = index >= names
        table.add_column(
            heading, justify="right" if is_figure else "left", overflow="fold", no_wrap=is_figure
        )
    for index, row in enumerate(rows):
        table.add_row(*map(printable, row), style="red" if index in failed else None)
    screen = console()
    if not sys.stdout.isatty():  # one line a row, for grep and its like
        screen.width = _UNBOUNDED
    screen.print(table)
