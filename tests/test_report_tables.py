"""Tables in the terminal, and how they are fitted to a width."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from pages import MARKUP, invented_study
from signalry.cli.tables import show_evaluation, show_study
from signalry.records.evaluation import CHOSEN_BY_UNSEEN, Accuracy, Evaluation
from signalry.report.tables import Number, Table
from signalry.report.tables.fitting import parts, pieces
from signalry.report.tables.terminal import show

ACCURACY = Accuracy(seen=0.9, unseen=0.8, all=0.85)
RESULT = Evaluation(
    game="concept",
    accuracy=ACCURACY,
    accuracy_by_type={"colour": ACCURACY},
    entropy=1.5,
    ami=None,
    topsim={"edit": 0.25},
    games=2400,
    messages=100,
    undefined={"ami": "there is one concept"},
    chosen_by="seen and unseen",
)


def wide(columns):
    rows = [
        [name, *(Number(100 * row + n, interval=(-10, 10)) for n in range(columns))]
        for row, name in enumerate(["红色三角形" * 5, "a long name " * 6])
    ]
    return Table("T", "C.", ["Name", *(f"Comprehension {n} %" for n in range(columns))], rows)


def test_the_parts_of_a_wide_table_keep_every_cell_beside_its_rows_name():
    table = wide(30)
    found = parts(table, 60)
    assert len(found) > 1
    assert {part.rows[1][0] for part in found} == {table.rows[1][0]}
    assert [cell for part in found for cell in part.rows[1][1:]] == table.rows[1][1:]


def test_no_part_of_a_wide_table_is_left_with_a_lone_column():
    table = Table("T", "C.", ["Name", *"abcdefg"], [["n", *[Number(100)] * 7]])
    assert [part.columns[1:] for part in parts(table, 55)] == [list("abcd"), list("efg")]


@given(st.text("ab._=1", min_size=1, max_size=80))
def test_a_word_is_broken_without_loss(word):
    assert "".join(pieces(word)) == word
    assert max(map(len, pieces(word))) < 20


@pytest.mark.parametrize(("room", "columns"), [(40, 3), (80, 4), (80, 30), (200, 3)])
def test_no_figure_is_cut_to_fit_the_terminal(capsys, monkeypatch, room, columns):
    monkeypatch.setenv("COLUMNS", str(room))
    show(table := wide(columns))
    printed = capsys.readouterr().out
    assert max(map(cell_len, printed.splitlines())) <= room
    assert {cell.shown for row in table.rows for cell in row[1:]} < set(printed.split())
    assert printed.count("[-10.00, 10.00]") == 2 * columns


def test_a_users_text_sends_no_command_to_the_terminal(capsys):
    texts = [*MARKUP, "[red]x", ":smile:", "\x1b[2J"]
    for text in texts:
        show(Table(text, text + "1", [text], [[text], [text]], [text + "2"]), text)
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert [printed.count(text.replace("\x1b", "\\x1b")) for text in texts] == [7] * len(texts)


def test_a_run_is_shown_with_its_reasons_and_one_warning(capsys):
    show_evaluation(RESULT, json=False)
    printed = " ".join(capsys.readouterr().out.split())
    assert "colour 90.0 80.0 85.0" in printed
    assert "H(M|C) 1.50 AMI -" in printed
    assert "Undefined (ami): there is one concept." in printed
    assert printed.count(CHOSEN_BY_UNSEEN) == 1


def test_a_study_is_shown_in_plain_words_with_its_partner(capsys):
    show_study(invented_study())
    printed = " ".join(capsys.readouterr().out.split())
    assert "full 3 1,104 250 250 50.0 [48.0, 53.0]" in printed
    assert "Unseen phrasings %" in printed
    assert printed.count("with a simulated partner") == 3  # accuracy, held out and language


def test_showing_a_run_loads_no_heavy_library():
    code = (
        "import sys; from signalry.cli.tables import Evaluation, show_evaluation;"
        "show_evaluation(Evaluation.model_validate_json(sys.argv[1]), json=False);"
        "sys.exit(' '.join({'pandas', 'plotly', 'scipy', 'torch'} & sys.modules.keys()) or 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, RESULT.model_dump_json()], capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
