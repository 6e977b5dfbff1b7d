"""Exports are compiled by a real TeX, just as their headers say."""

import re
import shutil
import subprocess

import pytest

from pages import GROUPS, MARKUP
from signalry.report.tables import Number, PValue, Table
from signalry.report.tables.latex import latex

FAULTS = re.compile("Overfull.*|Float too large.*")
# What the preambles load. A TeX may be installed without these.
PACKAGES = ["array.sty", "booktabs.sty", "longtable.sty", "tcrm0800.tfm"]
NEEDS = {"pdflatex": PACKAGES, "lualatex": [*PACKAGES, "fontspec.sty", "luaotfload.sty"]}
NEEDS["lualatex"] += ["lmroman10-regular.otf"]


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
    return Table(
        "T",
        "C.",
        [*names, *(f"Comprehension {n} %" for n in range(columns))],
        cells,
        keys=len(names),
    )


PLAIN = [
    numbered(lambda row: ["concept, with priors"], 7, 6),
    numbered(lambda row: [GROUPS[row % 8], "colour and shape"], 3, 60),
    numbered(lambda row: ["LONG_NAME" * 7, "word " * 80], 20, 4),
    numbered(lambda row: ["signalry.examples:LongClassName"] * 9, 2, 3),
    Table("50%", "x" * 300, ["a", "p"], [[text, PValue(3e-18)] for text in MARKUP], ["n " * 1500]),
    Table("Größe", "\x1b[0m", ["[é]", "H(M|C)"], [["*“ñ”--`", None], ["[1]", PValue(0)]]),
]
WORDS = ["λόγος", "ʃəðŋθ", "红色三角形", "слово"]
FOREIGN = [
    Table("Λέξεις", "红色。" * 60, ["词", "n"], [[word, Number(1)] for word in WORDS]),
    numbered(lambda row: ["红色三角形" * 9, "Ω" * 40], 3, 12),
    Table("Λ", "Each number is on two lines.", ["n"] * 9, [[Number(0.5, 2, 0.03)] * 9]),
]


def installed(engine):
    if not all(map(shutil.which, (engine, "kpsewhich", "pdftotext"))):
        return False
    return not subprocess.run(["kpsewhich", *NEEDS[engine]], capture_output=True).returncode


@pytest.mark.parametrize(("engine", "tables"), [("pdflatex", PLAIN), ("lualatex", FOREIGN)])
def test_exports_compile_and_fit_an_article(tmp_path, engine, tables):
    exports = list(map(latex, tables))
    assert {re.match(r"% Compile with (\w+)", one)[1] for one in exports} == {engine}
    if not installed(engine):
        pytest.skip(f"there is no {engine} with its packages, or no pdftotext")
    preamble = "\n".join(re.findall("^%   (.*)", exports[0], re.M))
    start = f"\\documentclass[11pt]{{article}}\n{preamble}\n\\begin{{document}}\n"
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
    # Which letters can be set depends on the machine's fonts, and the log names the others.
    missing = set(re.findall("Missing character: There is no (.)", log))
    assert not any(map(str.isascii, missing))
    expected = WORDS if tables is FOREIGN else [*MARKUP[2::2], "<b>", "H(M|C)", "[1]", "--"]
    assert [word for word in expected if word not in printed and missing.isdisjoint(word)] == []
    assert re.findall(r"Table\s+(\d+):", printed) == [str(n + 1) for n in range(len(tables))]
