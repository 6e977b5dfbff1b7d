"""Fits a table's columns to a page, by wrapping them or by splitting the table into parts."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from signalry.report.tables import Number, Table

# All widths are in ems. They are estimates that err on the wide side of Computer Modern.
GAP = 1.0  # between columns
LONGEST_PIECE = 9.0  # a longer word may be broken
_WIDTHS = {"., :;'[]|!il": 0.34, "fjrt-()": 0.42, "mw%&#@+=<>": 0.85, "MW": 1.05}
_BY_CHARACTER = {character: em for some, em in _WIDTHS.items() for character in some}


class Span(NamedTuple):
    """The widths that a column takes."""

    least: float  # with every break that is allowed
    comfortable: float  # with its heading wrapped, and each number on one line
    whole: float  # with no break


def width(text: str) -> float:
    return sum(map(_width, text))


def _width(character: str) -> float:
    if character.isascii():
        return _BY_CHARACTER.get(character, 0.8 if character.isupper() else 0.54)
    if unicodedata.combining(character):
        return 0
    return 1.1 if unicodedata.east_asian_width(character) in "WF" or character.isupper() else 0.8


def pieces(word: str) -> list[str]:
    """A word, cut where a line may break if it is long.

    >>> pieces("accuracy"), pieces("training.learning_rate=0.01")
    (['accuracy'], ['training.', 'learning_', 'rate=', '0.01'])
    """
    if width(word) <= LONGEST_PIECE:
        return [word]
    found = [""]
    for character in word:
        last = found[-1]
        joint = last.endswith(tuple("_=/-")) or (last.endswith(".") and character.isalpha())
        if _width(character) and (joint or width(last + character) > LONGEST_PIECE):
            found.append("")
        found[-1] += character
    return found


def spans(table: Table) -> list[Span]:
    found = []
    for name, cells in zip(table.columns, table.by_column, strict=True):
        texts = {str(cell or "") for cell in cells}
        words = {word for one in {name, *texts} for word in one.split()}
        longest = max(map(width, texts), default=0)
        least = max((width(piece) for word in words for piece in pieces(word)), default=1)
        numbers = [cell for cell in cells if isinstance(cell, Number)]
        least = max([least, *(width(part) for n in numbers for part in (n.shown, n.spread))])
        # Text in a narrower column would be a ladder.
        comfortable = max(least, longest if numbers else min(longest, LONGEST_PIECE))
        found.append(Span(least, comfortable, max(comfortable, longest, width(name))))
    return found


def total(widths: Sequence[float]) -> float:
    return sum(widths) + GAP * (len(widths) - 1)


def parts(table: Table, room: float) -> list[Table]:
    """The table, or its columns dealt into several that each repeat those that name the rows."""
    needs = [span.comfortable for span in spans(table)]
    if total(needs) <= room:
        return [table]
    keys = table.numeric.index(True) if table.keys is None and any(table.numeric) else table.keys
    if not keys or total(needs[:keys]) > 0.65 * room:
        rows = [[Number(place, 0), *row] for place, row in enumerate(table.rows, 1)]
        table, keys = replace(table, columns=["Row", *table.columns], rows=rows), 1
        needs = [span.comfortable for span in spans(table)]
    return [
        replace(
            table,
            columns=[table.columns[place] for place in places],
            rows=[[row[place] for place in places] for row in table.rows],
        )
        for places in _bands(needs, keys, room)
    ]


def _bands(needs: Sequence[float], keys: int, room: float) -> Iterator[list[int]]:
    band = list(range(keys))
    for place in range(keys, len(needs)):
        if len(band) > keys and total([needs[one] for one in (*band, place)]) > room:
            yield band
            band = list(range(keys))
        band.append(place)
    yield band
