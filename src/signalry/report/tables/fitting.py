"""Fits a table into a width, counted in characters, by wrapping its cells or by splitting it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rich.cells import cell_len

from signalry.report.tables.table import Number, Table, count

GAP = 2  # between columns
_WORD = 18  # a longer word may be broken
_TEXT = 14  # text in a narrower column would be a ladder
_PIECE = re.compile(rf".{{1,{_WORD}}}?(?:[_=/:]|\.(?!\d)|$)|.{{{_WORD}}}", re.S)

Measure = Callable[[str], int]


class _Span(NamedTuple):
    """The widths that a column can take."""

    least: int  # with each spread under its number
    usual: int  # with each number on one line
    unwrapped: int  # with each cell on one line
    whole: int  # and the heading too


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
    spans = _spans(table, measure)
    if _total([span.least if stack else span.usual for span in spans]) <= room:
        return [table]
    if _total([span.usual for span in spans[: table.keys]]) > 0.65 * room:
        rows = [[count(place), *row] for place, row in enumerate(table.rows, 1)]
        table = replace(table, columns=["Row", *table.columns], rows=rows, keys=1)
        spans = _spans(table, measure)
    found = []
    for places in _bands([span.usual for span in spans], table.keys, room):
        cut = ([row[place] for place in places] for row in table.rows)
        filled = [row for row in cut if any(cell != "" for cell in row[table.keys :])]
        found.append(replace(table, columns=[table.columns[n] for n in places], rows=filled))
    return found


def widths(part: Table, room: int, measure: Measure = cell_len) -> list[int]:
    """Each column's width. Spare room goes to numbers, then to text, then to headings."""
    least, usual, *wider = map(list, zip(*_spans(part, measure), strict=True))
    given = usual if _total(usual) <= room else least
    for aims in wider:
        for place, aim in enumerate(aims):
            spare = max(0, room - _total(given))
            # Part of the way would leave some numbers wrapped and some not.
            if given[place] >= usual[place]:
                given[place] = min(aim, given[place] + spare)
    return given


def _spans(table: Table, measure: Measure) -> list[_Span]:
    spans = []
    for name, cells in zip(table.columns, table.by_column, strict=True):
        texts = {cell for cell in cells if isinstance(cell, str)}
        numbers = {(cell.shown, cell.spread) for cell in cells if isinstance(cell, Number)}
        words = {word for text in {name, *texts} for word in text.replace(" %", "_%").split()}
        unbroken = {piece for word in words for piece in pieces(word)}.union(*numbers)
        longest = max((measure(line) for text in texts for line in text.splitlines()), default=0)
        least = max(1, min(longest, _TEXT), *map(measure, unbroken))
        usual = max([least, *(measure(" ".join(both).strip()) for both in numbers)])
        spans.append(_Span(least, usual, max(usual, longest), max(usual, longest, measure(name))))
    return spans


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + GAP * (len(widths) - 1)


def _bands(needs: Sequence[int], keys: int, room: int) -> Iterator[list[int]]:
    band = list(range(keys))
    for place in range(keys, len(needs)):
        if len(band) > keys and _total([needs[one] for one in (*band, place)]) > room:
            yield band
            band = list(range(keys))
        band.append(place)
    yield band
