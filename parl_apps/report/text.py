"""Rows of cells as aligned text, for the terminal."""

import io
from collections.abc import Container, Sequence


def aligned(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> str:
    """`right` are the columns that align to the right. No cell is wrapped, cut or read as markup."""
    from rich.console import Console  # slow to load, and --help needs none of it
    from rich.table import Column, Table

    columns = (Column(justify="right" if place in right else "left") for place in range(len(rows[0])))
    table = Table(*columns, box=None, show_header=False, padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*row)
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None, markup=False, emoji=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
