"""A table as LaTeX that fits the text of an `article` page."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product
from math import ceil

from signalry.report import widths
from signalry.report.tables import Cell, Number, Table, short

_ROOM = 38.5  # ems of \footnotesize across an article's text, at 10, 11 or 12 points
_LINES = 40  # that a float may have, with room to spare
# What pdflatex sets with its default fonts. Anything else needs lualatex.
_PLAIN = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ\u2013\u2014\u2018\u2019“”]*")
_FONTS = ("DejaVu Serif", "DejaVu Sans", "FreeSerif")
_WIDE_FONTS = ("Noto Serif CJK SC", "WenQuanYi Micro Hei", "FandolSong")
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # or they would be options of `\\`
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def latex(table: Table) -> str:
    rows = [[_clean(short(c)) if isinstance(c, str) else c for c in row] for row in table.rows]
    table = replace(table, columns=[_clean(short(name)) for name in table.columns], rows=rows)
    # Numbers go on two lines where that saves splitting the table.
    whole = widths.total([span.least for span in widths.spans(table)]) <= _ROOM
    parts = [table] if whole else widths.parts(table, _ROOM)
    prose = [_clean(f"{table.title}. {table.caption}"), *map(_clean, table.notes)]
    lines = sum(map(_height, parts)) + sum(1.5 * _lines(one, _ROOM) for one in prose)
    caption, *notes = map(_text, prose)
    style = r"\footnotesize\setlength{\tabcolsep}{0.5em}"
    below = [rf"\par\smallskip{{\raggedright {note}\par}}" for note in notes]
    if lines <= _LINES:
        body = [r"\begin{table*}", r"\centering", rf"\caption{{{caption}}}\smallskip", style]
        for part in parts:
            body += [*_tabular(part, "tabular"), r"\par\medskip"]
        body += [*below, r"\end{table*}"]
    else:
        body = ["% It runs over pages, so compile it twice, in a text of one column.", "{" + style]
        body += [r"\setlength{\LTcapwidth}{\linewidth}", *_tabular(parts[0], "longtable", caption)]
        for part in parts[1:]:
            body += [r"\addtocounter{table}{-1}", *_tabular(part, "longtable")]
        body += [*below, "}"]
    return "\n".join([*(f"% {line}" for line in _header("".join(body))), *body, ""])


def _header(body: str) -> Iterator[str]:
    plain = _PLAIN.fullmatch(body)
    yield f"Compile with {'pdflatex' if plain else 'lualatex'}, and put this in the preamble:"
    yield r"  \usepackage{array,booktabs,longtable}"
    if not plain:
        wide = any(unicodedata.east_asian_width(character) in "WF" for character in set(body))
        yield r"  \usepackage{fontspec}\def\morefonts{}"
        for font in _FONTS + _WIDE_FONTS * wide:
            add = rf'\edef\morefonts{{\morefonts"{font}:mode=harf",}}'
            yield rf"  \IfFontExistsTF{{{font}}}{{{add}}}{{}}"
        yield r'  \directlua{luaotfload.add_fallback("more", {\morefonts})}'
        yield r"  \setmainfont{Latin Modern Roman}[Renderer=HarfBuzz,RawFeature={fallback=more}]"
        yield "If the log says 'Missing character', add a line for a font that has it."


def _tabular(table: Table, kind: str, caption: str = "") -> list[str]:
    def line(cells: Sequence[Cell]) -> str:
        return "  " + " & ".join(map(_cell, cells)) + r" \\"

    columns = ""
    for right, span, room in zip(table.numeric, widths.spans(table), _fit(table), strict=True):
        ragged = r"\raggedleft" if right else r"\raggedright"
        columns += (
            "lr"[right]
            if room > span.whole - 0.01
            else rf">{{{ragged}\arraybackslash}}p{{{room:.2f}em}}"
        )
    head = [r"  \toprule", line(table.columns), r"  \midrule"]
    if kind == "longtable":
        head = [rf"  \caption{{{caption}}}\\"] * bool(caption) + [
            *(*head, r"  \endfirsthead"),
            *(*head, r"  \endhead"),
        ]
    start = rf"\begin{{{kind}}}{{@{{}}{columns}@{{}}}}"
    return [start, *head, *map(line, table.rows), r"  \bottomrule", rf"\end{{{kind}}}"]


def _fit(table: Table) -> list[float]:
    """Each column's width. Spare room goes to cramped text, to numbers, to text, to headings."""
    spans = widths.spans(table)
    given = [span.least for span in spans]
    for aim, numbers in product(("comfortable", "whole"), (False, True)):
        lacks = [
            getattr(span, aim) - one if right == numbers else 0
            for span, one, right in zip(spans, given, table.numeric, strict=True)
        ]
        spare = max(0, _ROOM - widths.total(given))
        if sum(lacks) <= spare:
            given = [one + lack for one, lack in zip(given, lacks, strict=True)]
        elif not numbers:  # a part of the way would leave some numbers wrapped and some not
            given = [g + lack * spare / sum(lacks) for g, lack in zip(given, lacks, strict=True)]
    return given


def _height(table: Table) -> int:
    rooms = _fit(table)
    rows: list[Sequence[Cell]] = [table.columns, *table.rows]
    return 3 + sum(max(map(_lines, map(str, row), rooms)) for row in rows)


def _lines(text: str, room: float) -> int:
    filled = widths.width(text) / room
    return 1 if filled <= 1 else ceil(1.4 * filled)  # ragged lines are not full


def _clean(text: str) -> str:
    """On one line, without the control characters that stop TeX."""
    kept = (" " if unicodedata.category(one) in ("Cc", "Cs") else one for one in text)
    return " ".join(unicodedata.normalize("NFC", "".join(kept).replace("\ufffd", "?")).split())


def _text(text: str) -> str:
    runs = []
    for backwards, words in groupby(text.split(), _reads_leftwards):
        pieces = ([piece.translate(_ESCAPES) for piece in widths.pieces(word)] for word in words)
        run = " ".join(map(r"\allowbreak{}".join, pieces))
        runs.append(rf"\leavevmode{{\textdir TRT {run}}}" if backwards else run)
    return re.sub("-(?=-)", "-{}", " ".join(runs))


def _reads_leftwards(word: str) -> bool:
    return any(unicodedata.bidirectional(character) in ("R", "AL") for character in word)


def _cell(cell: Cell) -> str:
    if not isinstance(cell, Number):
        return "--" if cell is None else _text(cell)
    if power := re.fullmatch(r"(.+)e-0*(\d+)", cell.shown):
        return rf"${power[1]}{{\times}}10^{{-{power[2]}}}$"
    return f"{cell.shown} {cell.spread.replace(' ', '~')}".strip().replace("-", "$-$")
