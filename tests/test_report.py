import shutil
import statistics

import pytest

import signalry
from pages import MARKUP, invented_study, tables, write_markup
from signalry.experiments.folders import RunFolder
from signalry.report.groups import grouped
from signalry.report.page import render
from signalry.report.scores import training_figures
from signalry.report.study import study_sections
from signalry.report.tables import Number, Table
from support import TINY


def test_seeds_are_averaged_and_other_settings_kept_apart(cli, tmp_path):
    runs = [signalry.train(tmp_path / f"seed{seed}", seed=seed, **TINY) for seed in (1, 2)]
    other = signalry.train(tmp_path / "deeper" / "short", channel={"length": 2}, **TINY)
    assert cli("report", tmp_path, runs[0].path, "--out", tmp_path / "r.html")[0] == 0
    found = tables(tmp_path / "r.html")
    rows = {row["Game"]: row for row in found["accuracy-and-language"]}
    both, seen = rows["concept, channel.length=5"], [100 * r.results.accuracy.seen for r in runs]
    assert both["Runs"] == "2"
    assert float(both["Seen %"]) == pytest.approx(statistics.mean(seen))
    assert float(both["Seen % SD"]) == pytest.approx(statistics.stdev(seen))
    assert float(rows["concept, channel.length=2"]["AMI"]) == pytest.approx(other.results.ami)
    assert rows["concept, channel.length=2"]["Seen % SD"] == ""
    assert rows["concept, published"]["Unseen %"] == "78"
    assert str(tmp_path) not in (tmp_path / "r.html").read_text("utf-8")


def test_a_run_without_weights_still_has_its_report_with_acre(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("signalry.analysis.acre._POOL", 4)
    run = signalry.Run(shutil.copytree(trained.path, tmp_path / "run"))
    measured = run.acre(steps=1, test_games=100)
    (run.path / "best.safetensors").unlink()
    page = signalry.report(run, tmp_path / "r.html")
    assert "best.safetensors is missing" in page.read_text("utf-8")
    row = tables(page)["messages-rebuilt-from-parts-acre"][0]
    assert float(row["ACRe %"]) == pytest.approx(100 * measured.held_out.acre)


def test_a_channel_without_symbols_gives_reasons(tmp_path):
    run = signalry.train(tmp_path / "run", channel={"kind": "continuous"}, **TINY)
    page = signalry.report(run, tmp_path / "r.html")
    assert tables(page)["accuracy-and-language"][0]["AMI"] == ""
    assert "sends no symbols" in page.read_text("utf-8")


def test_an_undefined_topsim_gets_no_panel(tiny):
    history = tiny.history
    for row in history:
        row["validation"]["topsim"] = {"edit": 0.5, "hausdorff": None}
    RunFolder(tiny.path).write_history(history)
    panels = training_figures(grouped([tiny]))[1].plot["layout"]["annotations"]
    assert [panel["text"] for panel in panels] == ["<b>Edit distance</b>"]


def test_a_corpus_has_the_figures_of_analyze(real_data, tmp_path):
    lines = (real_data / "corpora" / "egg-objects-game.msg").read_text().splitlines(keepends=True)
    path = tmp_path / "egg.msg"
    path.write_text("".join(lines[:61]))
    found = tables(signalry.report(path, tmp_path / "r.html"))
    assert found["size-of-the-language"][0]["Rows"] == "60"
    row, analysis = found["topographic-similarity"][0], signalry.analyze(path)
    assert [float(row[f"Topsim{end}"]) for end in ("", " low", " high")] == pytest.approx(
        [analysis.topsim["hamming"], *analysis.topsim_details["hamming"].interval]
    )


def test_a_corpus_lexicon_names_columns_and_values(cli, tmp_path):
    rows = [f"{n + 1} {'xy'.index(kind) + 7},{n},{kind}\n" for n in (0, 1) for kind in "xy"]
    (tmp_path / "a.csv").write_text("said,size,kind\n" + "".join(rows * 3))
    flags = ["--message=said", "--meaning=size,kind", "--out", tmp_path / "r.html"]
    assert cli("report", tmp_path / "a.csv", *flags)[0] == 0
    found = tables(tmp_path / "r.html")["the-strongest-symbols-for-each-feature"]
    words = {row["Feature"]: row["Symbol"] for row in found}
    assert words == {"size = 0": "1", "size = 1": "2", "kind = x": "7", "kind = y": "8"}


def test_a_concept_in_words_keeps_its_name(tmp_path):
    (tmp_path / "a.csv").write_text("lang,true_lang\n1 5 2,<s> red and not square </s>\n")
    page = signalry.report(tmp_path / "a.csv", tmp_path / "r.html")
    assert '"name":"red and not square"' in page.read_text("utf-8")


@pytest.mark.parametrize("rows", ["1 2,a\n", "1 2,a\n1 2,b\n1 2,c\n", ",a\n,b\n", "1,0 1\n2,0\n"])
def test_a_degenerate_corpus_has_reasons_and_no_nan(tmp_path, rows):
    (tmp_path / "a.csv").write_text("message,meaning\n" + rows)
    page = signalry.report(tmp_path / "a.csv", tmp_path / "r.html")
    assert tables(page)["topographic-similarity"][0]["Topsim"] == ""
    shown = page.read_text("utf-8").partition("</main>")[0]
    assert "Undefined (topsim.hamming" in shown
    assert ">nan" not in shown


def test_a_studys_figures_say_that_partners_are_simulated(tmp_path):
    sections = study_sections("", invented_study())
    blocks = [block for section in sections for block in section.blocks]
    assert all("simulated" in getattr(block, "caption", block) for block in blocks)
    figures = {block.title: block for block in blocks if getattr(block, "kind", "") == "figure"}
    full = figures["Accuracy against trials learned from"].plot["data"][0]
    assert (full["name"], full["x"]) == ("full", [104, 604, 1104])
    assert full["y"] == pytest.approx([30, 40, 50])
    assert full["error_y"]["arrayminus"] + full["error_y"]["array"] == pytest.approx(
        [2] * 3 + [3] * 3
    )
    (tmp_path / "r.html").write_text(render("", "", sections), "utf-8")
    found = tables(tmp_path / "r.html")
    assert found["accuracy-by-round"][0]["Generation % low"] == "28"
    assert [row["All %"] for row in found["understanding-people"]] == ["35", "90"]


def test_a_study_is_found_in_a_folder_and_shows_its_games(tmp_path):
    sizes = ["seed_trials", "validation_trials", "first_round", "held_out_trials", "probe_trials"]
    study = signalry.learn(
        tmp_path / "study", systems="baseline", rounds=1, schedule=dict.fromkeys(sizes, 8)
    )
    page = signalry.report(tmp_path, tmp_path / "r.html")
    (row,), (figures,) = tables(page)["accuracy-by-round"], study.results.systems["baseline"].rounds
    assert (row["Partners"], float(row["Generation %"])) == ("simulated", 100 * figures.generation)
    heard = study.trials(round=1, role="listener", purpose="play")[0]
    assert f"“{heard.message}”" in page.read_text("utf-8")


def test_formulas_stay_text_in_exports(tmp_path):
    page = signalry.report(write_markup(tmp_path / "a.csv"), tmp_path / "r.html")
    symbols = {row["Symbol"] for row in tables(page)["the-strongest-symbols-for-each-feature"]}
    assert symbols == {"'=1+1", *MARKUP} - {"=1+1"}
    table = Table("50%", "", ["@a", "b"], [["[1] \\input{x}&_^", Number(-1, 1, 0.5)]])
    assert table.csv().splitlines() == ["'@a,b,b SD", "[1] \\input{x}&_^,-1,0.5"]
    escaped = r"{[}1{]} \textbackslash{}input\{x\}\&\_\textasciicircum{} & $-$1.0 (0.5) \\"
    assert escaped in table.latex()
    assert r"\caption{50\%.}" in table.latex()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("absent --out r.html", "absent is missing"),
        ("empty --out r.html", "holds no run or study"),
        ("a.csv --out a.csv", "end its name with .html"),
        ("a.csv --meaning colour --out r.html", "no column 'colour'"),
        ("tiny --group seen --out r.html", "--group is for a corpus file"),
        ("tiny --out r.html", "has not finished"),
    ],
)
def test_bad_sources_get_one_message(cli, tiny, tmp_path, monkeypatch, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    write_markup(tmp_path / "a.csv")
    (tmp_path / "empty").mkdir()
    (tiny.path / "results.json").unlink()
    status, output, errors = cli("report", *arguments.split())
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert complaint in errors
    assert not (tmp_path / "r.html").exists()
