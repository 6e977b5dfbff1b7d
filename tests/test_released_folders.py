"""Folders that release 0.1.0 wrote still open, go on, and give the figures that they gave."""

import pytest

import released
import signalry
from released import MADE_IN, figures, playing, reading, settings
from released.comparing import lost, plain

RUNS = ["shapes", "coupled", "table", "images", "own"]
STUDIES = ["ref-study", "concept-study"]
SERVED_STUDIES = ["served-study", "served-sets"]
SERVED = [*SERVED_STUDIES, "served-run"]


@pytest.fixture
def root(tmp_path):
    return released.unpack(tmp_path / "released")


def files(folders):
    paths = (path for folder in folders for path in folder.rglob("[!.]*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole(root, name):
    assert not lost(figures()[name]["read"], reading.of_run(root / name))
    assert not lost(figures()[name]["language"], reading.of_language(root / name))


@pytest.mark.parametrize("name", RUNS)
def test_a_runs_agents_play_as_they_did(root, tmp_path, name):
    again = signalry.Run(root / name).evaluate(device="cpu")
    assert not lost(figures()[name]["read"]["results"], plain(again))
    assert not lost(figures()[name]["agents"], reading.of_agents(root / name, tmp_path))


def test_a_stopped_run_resumes_to_the_unbroken_figures(root):
    unbroken = figures()["pressures"]["read"]
    assert not lost(unbroken["history"][:2], plain(signalry.Run(root / "pressures").history))
    signalry.train(root / "pressures", resume=True)
    assert not lost(unbroken, reading.of_run(root / "pressures"))
    assert not lost(figures()["pressures"]["gradients"], reading.of_gradients(root / "pressures"))


# The table's `description` column is an attribute in its stored run, and is none in a new one.
@pytest.mark.parametrize(
    "name", sorted({*settings.runs(MADE_IN), *settings.large_runs(MADE_IN)} - {"table"})
)
def test_a_new_run_gives_the_released_figures(root, tmp_path, name):
    signalry.train(tmp_path / "new", **(settings.runs(root) | settings.large_runs(root))[name])
    assert not lost(figures()[name]["read"], reading.of_run(tmp_path / "new"))
    assert not lost(figures()[name]["gradients"], reading.of_gradients(tmp_path / "new"))


@pytest.mark.parametrize("name", STUDIES + SERVED_STUDIES)
def test_a_study_opens_whole(root, name):
    stored = figures()[name]["read"]
    assert not lost(stored, reading.of_study(root / name))
    assert not lost(stored["results"], plain(signalry.Study(root / name).evaluate()))


def test_a_stopped_study_resumes_to_the_unbroken_figures(root):
    path = root / "stopped-study"
    assert not lost(figures()["stopped-study"], plain(signalry.Study(path).trials()))
    signalry.learn(path, resume=True)
    assert not lost(figures()["ref-study"]["read"], reading.of_study(path))


@pytest.mark.parametrize("name", STUDIES)
def test_a_new_study_gives_the_released_figures(tmp_path, name):
    signalry.learn(tmp_path, **settings.STUDIES[name])
    assert not lost(figures()[name]["read"], reading.of_study(tmp_path))


def test_resuming_what_is_finished_changes_nothing(root):
    before = files([root])
    for name in RUNS:
        signalry.train(root / name, resume=True)
    for name in STUDIES:
        signalry.learn(root / name, resume=True)
    assert files([root]) == before


@pytest.mark.parametrize("name", STUDIES + SERVED)
def test_trials_export_as_they_did(root, tmp_path, name):
    stored = figures()[name]["exports"]
    now = reading.of_exports(root / name, tmp_path, refbank="choices.csv" in stored)
    assert not lost(stored, now)


@pytest.mark.parametrize("name", SERVED)
def test_a_player_goes_on_with_the_trial_in_hand(root, tmp_path, name):
    stored = figures()[name]
    sitting = playing.visit(root / name, lambda web: playing.go_on(web, stored["key"]))
    assert not lost(stored["sitting"], sitting)
    earlier = stored["exports"]["jsonl"]
    now = reading.of_exports(root / name, tmp_path, refbank=False)["jsonl"]
    assert not lost(earlier, now[: len(earlier)])
    assert now[len(earlier)]["id"] == sitting["views"][0]["trial"]["id"]


@pytest.mark.parametrize("name", SERVED_STUDIES)
def test_a_served_study_advances_to_the_released_round(root, name):
    assert not lost(figures()[name]["advance"], plain(signalry.advance(root / name)))


def test_a_participant_can_be_forgotten(root):
    study = signalry.Study(root / "served-study")
    assert signalry.forget(study.path, "bob") == 10
    assert not study.trials(purpose="excluded")


@pytest.mark.parametrize(("name", "finished"), [("sizes", 3), ("studies", 2)])
def test_a_sweep_keeps_its_finished_runs_and_gives_the_same_table(root, name, finished, recwarn):
    stored, out = figures()[name], root / "sweeps"
    kept = [out / run["path"] for run in stored["runs"][:finished]]
    before, folders = files(kept), set((out / "runs").iterdir())
    now = plain(signalry.sweep(root / f"{name}.toml", out, workers=1))
    measures = {row["measure"] for row in stored["table"]}  # a table may gain others
    for part in ("table", "trends"):
        now[part] = [row for row in now[part] if row["measure"] in measures]
    assert not lost(stored, now)
    assert files(kept) == before
    assert any("reused unchecked" in str(one.message) for one in recwarn) == (name == "sizes")
    assert set((out / "runs").iterdir()) == folders


@pytest.mark.parametrize("name", RUNS + STUDIES + SERVED_STUDIES)
def test_a_folder_is_reported_with_example_games(root, tmp_path, name):
    page = signalry.report(root / name, tmp_path / "report.html").read_text()
    assert "<table" in page
    assert page.count("data:image/png;base64,") > 1  # the charts' library has one


def test_a_sweeps_table_is_reported(root, tmp_path):
    page = signalry.report(root / "sweeps" / "studies.sweep.json", tmp_path / "report.html")
    assert "Comprehension" in page.read_text()
