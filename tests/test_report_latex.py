"""Exports are compiled by a real TeX, just as their headers say."""

import re
import shutil
import subprocess

import pytest

from pages import GROUPS, MARKUP
from signalry.report.latex import latex
from signalry.report.tables import Number, PValue, Table
from signalry.report.widths import parts

FAULTS = re.compile("Overfull.*|Float too large.*|Missing character.*")


def numbered(labels, columns, rows):
    """Every number is its own, so that a lost one is noticed."""
    cells = [
        [
            *labels(row),
            *(Number(row + (n + 1) / 100, 2, interval=(-10, 10)) for n in range(columns)),
        ]
        for row in range(rows)
    ]
    names = [f"training.setting_{n}" for n in range(len(labels(0)))]
    return Table("T", "C.", [*names, *(f"Comprehension {n} %" for n in range(columns))], cells)


PLAIN = [
    numbered(lambda row: ["concept, with priors"], 7, 6),
    numbered(lambda row: [GROUPS[row % 8], "colour and shape"], 3, 183),
    numbered(lambda row: ["W" * 60, "m" * 400], 20, 4),
    numbered(lambda row: ["signalry.examples:LongClassName"] * 9, 2, 3),
    Table("50%", "x" * 300, ["a", "p"], [[text, PValue(3e-18)] for text in MARKUP], ["n " * 3000]),
    Table("Größe", "\x1b[0m", ["[é]", "b"], [["*“ñ”--`", None], ["[1]", PValue(0)]]),
]
WORDS = ["λόγος", "ʃəðŋθ", "红色三角形", "слово"]
FOREIGN = [
    Table("Λέξεις", "红色。" * 60, ["词", "n"], [[word, Number(1)] for word in WORDS]),
    numbered(lambda row: ["红色三角形" * 9, "Ω" * 40], 3, 12),
    Table("Λ", "Each number is on two lines.", ["n"] * 9, [[Number(0.5, 2, 0.03)] * 9]),
]


def test_the_parts_of_a_wide_table_keep_every_cell_beside_its_rows_name():
    table = numbered(lambda row: [f"row {row}"], 30, 2)
    found = parts(table, 40)
    assert len(found) > 1
    assert {part.rows[1][0] for part in found} == {"row 1"}
    assert [cell for part in found for cell in part.rows[1][1:]] == table.rows[1][1:]


@pytest.mark.parametrize(
    ("engine", "tables", "size"),
    [("pdflatex", PLAIN, 10), ("pdflatex", PLAIN, 12), ("lualatex", FOREIGN, 10)],
)
def test_exports_compile_and_fit_an_article(tmp_path, engine, tables, size):
    exports = list(map(latex, tables))
    assert {re.match(r"% Compile with (\w+)", one)[1] for one in exports} == {engine}
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"there is no {engine} or no pdftotext on PATH")
    preamble = "\n".join(re.findall("^%   (.*)", exports[0], re.M))
    start = f"\\documentclass[{size}pt]{{article}}\n{preamble}\n\\begin{{document}}\n"
    (tmp_path / "a.tex").write_text(start + "\n".join(exports) + r"\end{document}", "utf-8")
    command = [engine, "-interaction=batchmode", "-halt-on-error", "a.tex"]
    for _ in range(2):
        status = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode
    log = (tmp_path / "a.log").read_text("utf-8", "replace")
    assert (status, FAULTS.findall(log)) == (0, []), log[-2000:]
    subprocess.run(["pdftotext", "a.pdf"], cwd=tmp_path, check=True)
    printed = (tmp_path / "a.txt").read_text("utf-8")
    cells = [cell for table in tables for row in table.rows for cell in row]
    assert {cell.shown for cell in cells if type(cell) is Number} <= set(printed.split())
    assert all(word in printed for word in WORDS) == (tables is FOREIGN)
    assert re.findall(r"Table\s+(\d+):", printed) == [str(n + 1) for n in range(len(tables))]
