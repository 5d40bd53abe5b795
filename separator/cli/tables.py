"""Tables of figures on stdout."""

from collections.abc import Sequence

from separator.cli.console import console, printable


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], *, names: int = 1) -> None:
    """The first ``names`` columns are text, and fold to fit. The rest are figures, and stand to the right."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        is_figure = index >= names
        table.add_column(
            heading, justify="right" if is_figure else "left", overflow="fold", no_wrap=is_figure
        )
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table)
