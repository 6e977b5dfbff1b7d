"""A table as LaTeX that fits the text of an `article` page."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from math import ceil

from pandas import DataFrame
from rich.cells import cell_len

from signalry.report.tables import Cell, Number, Table, short
from signalry.report.tables.fitting import parts, pieces, widths

_ROOM, _EMS = 74, 0.52  # characters of \footnotesize across an article's text, and one's width
_LINES = 36  # that a float may have, with room to spare
# What pdflatex sets with its default fonts. Anything else needs lualatex.
_PLAIN = re.compile(r"[\n -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ\u2013\u2014\u2018\u2019“”]*")
_LEFTWARDS = re.compile(r"[\u0590-\u08ff]+(?: [\u0590-\u08ff]+)*")
_FONTS = ("DejaVu Serif", "DejaVu Sans", "FreeSerif")
_WIDE_FONTS = ("Noto Serif CJK SC", "WenQuanYi Micro Hei", "FandolSong")
_STYLE = (
    r"\footnotesize\setlength{\tabcolsep}{0.5em}",
    r"\newcolumntype{L}[1]{>{\raggedright\arraybackslash}p{#1em}}",
    r"\newcolumntype{R}[1]{>{\raggedleft\arraybackslash}p{#1em}}",
)
# pandas escapes every command, so these characters stand for ours until it has done so.
_BREAK, _APART, _TIE, _MINUS = "\u200b", "\u2060", "\u00a0", "\u2212"
_POWER = re.compile(rf"e{_MINUS}0*(\d+)")  # of a small p
_AFTER_PANDAS = str.maketrans(
    {_BREAK: r"\allowbreak{}", _APART: "{}", _TIE: "~", _MINUS: "$-$"}
    # pandas leaves these, which LaTeX's default font would print as other signs.
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
)


def latex(table: Table) -> str:
    prose = [f"{table.title}. {table.caption}", *table.notes]
    fitted = [(part, widths(part, _ROOM, _size)) for part in parts(table, _ROOM, _size)]
    lines = sum(_height(*one) for one in fitted) + sum(1 + 1.5 * _size(p) / _ROOM for p in prose)
    caption, *notes = _escaped(prose)
    below = [rf"\par\smallskip{{\raggedright {note}\par}}" for note in notes]
    if lines <= _LINES:
        body = [r"\begin{table*}", r"\centering", rf"\caption{{{caption}}}\smallskip", *_STYLE]
        body += [_tabular(*one, long=False) + r"\par\medskip" for one in fitted]
        body += [*below, r"\end{table*}"]
    else:
        first, *others = (_tabular(*one, long=True) for one in fitted)
        body = ["% It runs over pages, so compile it twice, in a text of one column.", "{", *_STYLE]
        body.append(r"\setlength{\LTcapwidth}{\linewidth}")
        body.append(first.replace("\n", f"\n\\caption{{{caption}}}\\\\\n", 1))
        body += [r"\addtocounter{table}{-1}" + other for other in others] + [*below, "}"]
    text = _LEFTWARDS.sub(r"\\leavevmode{\\textdir TRT \g<0>}", "\n".join(body))
    return "".join(f"% {line}\n" for line in _header(text)) + text + "\n"


def _header(body: str) -> Iterator[str]:
    plain = _PLAIN.fullmatch(body)
    yield f"Compile with {'pdflatex' if plain else 'lualatex'}, and put this in the preamble:"
    yield r"  \usepackage{array,booktabs,longtable}"
    if not plain:
        wide = any(cell_len(character) > 1 for character in set(body))
        yield r"  \usepackage{fontspec}\def\morefonts{}"
        for font in _FONTS + _WIDE_FONTS * wide:
            add = rf'\edef\morefonts{{\morefonts"{font}:mode=harf",}}'
            yield rf"  \IfFontExistsTF{{{font}}}{{{add}}}{{}}"
        yield r'  \directlua{luaotfload.add_fallback("more", {\morefonts})}'
        yield r"  \setmainfont{Latin Modern Roman}[Renderer=HarfBuzz,RawFeature={fallback=more}]"
        yield "If the log says 'Missing character', add a line for a font that has it."


def _tabular(table: Table, sizes: Sequence[int], *, long: bool) -> str:
    columns = "".join(
        f"{'R' if right else 'L'}{{{size * _EMS:.2f}}}"
        for right, size in zip(table.numeric, sizes, strict=True)
    )
    headings = [_text(short(name)).replace(" %", f"{_TIE}%") for name in table.columns]
    frame = DataFrame([map(_cell, row) for row in table.rows], columns=headings, dtype=object)
    text = frame.to_latex(
        index=False, escape=True, longtable=long, column_format=f"@{{}}{columns}@{{}}"
    )
    return _POWER.sub(r"$\\times10^{-\1}$", text).translate(_AFTER_PANDAS)


def _escaped(paragraphs: Sequence[str]) -> list[str]:
    """`to_latex` does not escape a caption, so prose goes through it as a column of cells."""
    column = DataFrame({"text": list(map(_text, paragraphs))}, dtype=object)
    lines = column.to_latex(index=False, escape=True).translate(_AFTER_PANDAS).splitlines()
    return [line.removesuffix(r" \\") for line in lines if line.endswith(r" \\")][1:]


def _size(text: str) -> int:
    """In characters. Capitals are wider, punctuation is narrower, and a power of ten is longer."""
    capitals, marks = sum(map(str.isupper, text)), sum(map(text.count, " .,[]()"))
    return ceil(cell_len(text) + capitals / 2 - marks / 3) + 4 * text.count("e-")


def _height(table: Table, sizes: Sequence[int]) -> int:
    def lines(cell: Cell, size: int) -> int:
        return 1 + max(0, _size(str(cell or "")) - 1) // size

    rows: list[Sequence[Cell]] = [table.columns, *table.rows]
    return 5 + sum(max(map(lines, row, sizes)) for row in rows)


def _cell(cell: Cell) -> str:
    if not isinstance(cell, Number):
        return "--" if cell is None else _text(short(cell))
    return f"{cell.shown} {cell.spread.replace(' ', _TIE)}".strip().replace("-", _MINUS)


def _text(text: str) -> str:
    """On one line, without the control characters that stop TeX."""
    kept = re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff]", " ", text).replace("\ufffd", "?")
    words = (_BREAK.join(pieces(word)) for word in unicodedata.normalize("NFC", kept).split())
    # TeX would join two hyphens, and take [ or * at a row's start for an option of the last row.
    return re.sub(r"(?<=-)(?=-)|^(?=[\[*])", _APART, " ".join(words))
