"""Fits a table into a width, counted in characters, by wrapping its cells or by splitting it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from rich.cells import cell_len

from signalry.report.tables import Cell, Number, Table, count

_GAP = 2  # between columns
_WORD = 18  # a longer word may be broken
_TEXT = 14  # text in a narrower column would be a ladder
_PIECE = re.compile(rf".{{1,{_WORD}}}?(?:[_=/:]|\.(?!\d)|$)|.{{{_WORD}}}", re.S)

Measure = Callable[[str], int]


def pieces(word: str) -> list[str]:
    """A word, cut where a line may break if it is long.

    >>> pieces("accuracy.seen"), pieces("training.learning_rate=0.01")
    (['accuracy.seen'], ['training.', 'learning_', 'rate=', '0.01'])
    """
    return _PIECE.findall(word) if len(word) > _WORD else [word]


def parts(
    table: Table, room: int, measure: Measure = cell_len, *, stack: bool = True
) -> list[Table]:
    """The table, or its columns dealt into several that each repeat those that name the rows.

    With `stack`, it stays whole if it fits with each spread under its number.
    """
    if _total(_needs(table, measure, stack=stack)) <= room:
        return [table]
    needs = _needs(table, measure)
    if _total(needs[: table.keys]) > 0.65 * room:
        rows = [[count(place), *row] for place, row in enumerate(table.rows, 1)]
        table = replace(table, columns=["Row", *table.columns], rows=rows, keys=1)
        needs = _needs(table, measure)
    # As few parts as fit, and then as narrow as may be, so that the last is no lone column.
    fewest = len(_bands(needs, table.keys, room))
    narrowest_first = (_bands(needs, table.keys, width) for width in range(room + 1))
    bands = next(one for one in narrowest_first if len(one) == fewest)
    found = []
    for places in bands:
        cut = ([row[place] for place in places] for row in table.rows)
        filled = [row for row in cut if any(cell != "" for cell in row[table.keys :])]
        found.append(replace(table, columns=[table.columns[n] for n in places], rows=filled))
    return found


def _bands(needs: Sequence[int], keys: int, room: int) -> list[list[int]]:
    """The columns of each part, when each is filled in turn."""
    bands = [list(range(keys))]
    for place in range(keys, len(needs)):
        if len(bands[-1]) > keys and _total([needs[n] for n in (*bands[-1], place)]) > room:
            bands.append(list(range(keys)))
        bands[-1].append(place)
    return bands


def widths(part: Table, room: int, measure: Measure = cell_len) -> list[int]:
    """Each column's width. Spare room goes to text, then to headings."""
    given = _needs(part, measure, stack=_total(_needs(part, measure)) > room)
    headings: list[list[Cell]] = [[name] for name in part.columns]
    for wider in (part.by_column, headings):
        for place, cells in enumerate(wider):
            aim = max((measure(cell) for cell in cells if isinstance(cell, str)), default=0)
            given[place] += max(0, min(aim - given[place], room - _total(given)))
    return given


def _needs(table: Table, measure: Measure, *, stack: bool = False) -> list[int]:
    """The least width of each column, at which no number and no piece of a word is broken."""
    needs = []
    for name, cells in zip(table.columns, table.by_column, strict=True):
        texts = {cell for cell in cells if isinstance(cell, str)}
        words = {word for text in {name, *texts} for word in text.replace(" %", "_%").split()}
        unbroken = {piece for word in words for piece in pieces(word)}
        for cell in cells:
            if isinstance(cell, Number):
                unbroken |= {cell.shown, cell.spread} if stack else {str(cell)}
        longest = max(map(measure, texts), default=0)
        needs.append(max([1, min(longest, _TEXT), *map(measure, unbroken)]))
    return needs


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)
