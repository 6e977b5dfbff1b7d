"""Draws tables in the terminal."""

import shutil
from dataclasses import replace

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod

from signalry.report.tables import Cell, Number, Table
from signalry.report.tables.fitting import parts, widths

_UNLIMITED = 10_000  # the width of a file or a pipe, in which no line is wrapped


def show(*blocks: Table | str) -> None:
    """Prints tables and paragraphs. A note that several tables share comes under the first."""
    room = shutil.get_terminal_size((_UNLIMITED, 1)).columns
    console = Console(markup=False, highlight=False, emoji=False, width=room)
    said: set[str] = set()
    for block in blocks:
        if isinstance(block, str):
            console.print(_plain(block))
            continue
        console.print(_plain(block.title), style="bold")
        for place, part in enumerate(parts(_upright(block), room, _size)):
            console.line(1 if place else 0)
            console.print(_drawn(part, widths(part, room, _size)))
        for text in filter(None, [block.caption, *(n for n in block.notes if n not in said)]):
            console.print(_plain(text))
        said.update(block.notes)
        console.print()


def _upright(table: Table) -> Table:
    """One named row of figures reads better as a column."""
    if len(table.rows) != 1 or table.keys != 1 or not all(table.numeric[1:]):
        return table
    name, *cells = table.rows[0]
    rows: list[list[Cell]] = [list(pair) for pair in zip(table.columns[1:], cells, strict=True)]
    return replace(table, columns=[table.columns[0], str(name)], rows=rows)


def _plain(text: str) -> str:
    """Escapes control characters, so that a file cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _size(text: str) -> int:
    return cell_len(_plain(text))


def _drawn(table: Table, sizes: list[int]) -> rich.table.Table:
    drawn = rich.table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for name, right, size in zip(table.columns, table.numeric, sizes, strict=True):
        justify: JustifyMethod = "right" if right else "left"
        drawn.add_column(_plain(name), justify=justify, width=size, overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(_cell, row, sizes))
    return drawn


def _cell(cell: Cell, size: int) -> str:
    if isinstance(cell, Number) and len(str(cell)) > size:
        return f"{cell.shown}\n{cell.spread}"
    return "-" if cell is None else _plain(str(cell))
