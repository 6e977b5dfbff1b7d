"""The `serve` command: starting, refusing to start, being killed, and serving a run."""

import asyncio
import json
import re
import shutil
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import signalry
from crowd import Crowd, Server
from live_support import TOKEN, Person, served_at, site_at
from signalry import SignalryError, Study
from signalry.live.app import create_app
from signalry.live.opening import opened
from support import TINY

# The command, but for the thousands of pictures that it draws before it starts.
QUICK = (
    "-c",
    "from signalry.live import study_host; study_host._DRAWN_AT_START = 8\n"
    "from signalry.cli.app import main; main()",
)


def test_a_killed_server_loses_no_acknowledged_trial_and_no_game(live_study):
    server = Server(live_study, "--repetitions", 100, "--set", "live.trials=1000", program=QUICK)

    async def play_through_a_crash():
        async with Crowd(server.port, players=12, pause=0.25) as crowd:
            await crowd.everyone_plays(2)
            assert server.kill() == ""
            await asyncio.to_thread(server.start)
            await crowd.everyone_plays(2)
        return crowd

    with server:
        crowd = asyncio.run(play_through_a_crash())
        assert (crowd.errors, server.stop(), server.process.returncode) == ([], "", 0)
    assert crowd.outages >= 12
    trials = [trial for trial in Study(live_study).trials() if trial.id]
    assert sorted((t.id, t.outcome) for t in trials) == sorted(crowd.acknowledged.items())
    people = Counter(t.speaker if t.role == "listener" else t.listener for t in trials)
    assert sorted(people.values()) == sorted(crowd.finished)
    games = [trial for trial in trials if trial.pair]
    assert len({trial.pair for trial in games}) == 12
    assert len({(t.pair, t.repetition, *t.listener_targets) for t in games}) == len(games)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--set live.trails=3", "did you mean 'live.trials'"),
        ("--set live=3", "live is a table"),
        ("--set live.speaker_seconds=60", "less than live.trial_seconds"),
        ("--set live.completion_url=javascript:alert(1)", "live.completion_url"),
        ("--set rounds=3", "`advance` opens each"),
        ("--world tangrams --set recorded=games", "recorded is for `signalry learn`"),
        ("--set port=1", "not a setting"),
        ("--seed-from crowd", "'simulated' or 'people'"),
        ("--database mysql://me@localhost/x", "should be a URL"),
        ("--port 70000", "65535"),
        ("--port BUSY", "choose another --port"),
    ],
)
def test_bad_arguments_get_one_message_and_start_nothing(cli, tmp_path, arguments, complaint):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        flags = arguments.replace("BUSY", str(busy.getsockname()[1])).split()
        status, _, errors = cli("serve", tmp_path / "study", "--port", 0, *flags)
    assert (status, errors.count("\n")) == (2, 1)
    assert complaint in errors
    assert not (tmp_path / "study").exists()


def test_commands_name_what_is_wrong_with_a_folder(cli, live_study, tiny, tmp_path):
    for arguments, complaint in [
        (("advance", live_study), "nobody has played"),
        (("advance", tiny.path), "is a run"),
        (("advance", tmp_path / "typo"), "no study"),
        (("export", tiny.path, "--out", tmp_path / "x"), "nobody has played"),
        (("serve", tmp_path, "--port", 0), "holds other files"),
        (("serve", live_study, "--port", 0, "--seed", 5), "has seed = 0"),
        (("serve", tiny.path, "--port", 0, "--world", "tangrams"), "only live settings"),
        (("learn", "--out", live_study, "--resume"), "signalry serve"),
    ]:
        status, _, errors = cli(*arguments)
        assert (status, complaint in errors) == (2, True), errors
    with served_at(live_study):
        assert "already being served" in cli("serve", live_study, "--port", 0)[2]


def test_live_settings_are_remembered_and_may_change(live_study, tmp_path):
    file, consent = tmp_path / "study.toml", 'Take part?\n\nIt is "safe" \\ 安全.'
    file.write_text(f"seed = 0\n[live]\ntrials = 5\nconsent = '''{consent}'''", "utf-8")
    with opened(live_study, None, file, {"live": {"trials": 6}}) as served:
        assert served.settings.trials == 6
    with opened(live_study, None, None, {"live": {"pairs": 1, "completion_code": 4711}}) as served:
        settings = served.settings
    assert (settings.trials, settings.consent, settings.pairs) == (6, consent, 1)
    assert settings.completion_code == "4711"


def test_the_reference_lists_every_route(live_study):
    reference = (Path(__file__).parent.parent / "docs/reference.md").read_text()
    with served_at(live_study) as served:
        paths = create_app(served, TOKEN).openapi()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert set(re.findall(r"^\| `(\w+ /api/[\w/{}]+)", reference, re.M)) == routes


def test_a_missing_extra_is_named_and_is_not_needed_to_import():
    script = (
        "import sys; sys.modules.update(uvicorn=None, fastapi=None, torch=None)\n"
        "from signalry.cli.app import main; sys.argv[1:] = ['serve', 'x']; main()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "'.[server]'" in done.stderr


def test_a_person_learns_and_speaks_a_runs_language(trained, tmp_path, database, cli):
    run = shutil.copytree(trained.path, tmp_path / "run")
    with site_at(run, database, live={"trials": 12}) as site:
        student = site.seated(role="listener")
        assert "targets" not in student.trial
        first = student.trial
    with site_at(run, live={"trials": 12}) as site:
        student = Person(site, student.key)
        assert student.look()["trial"]["pictures"] == first["pictures"]
        shown = student.do("pick", {"trial": first["id"], "picks": []})["trial"]
        assert (shown["accuracy"], shown["targets"]) == (0.5, student.truth.layout.listener_targets)

        teacher = site.seated(role="speaker")
        for message in ([0], [15], [1] * 6, [], "red"):
            reply = teacher.ask("say", {"trial": teacher.trial["id"], "message": message})
            assert reply.status_code == 422
        while teacher.view["stage"] != "over":
            # The agent's own message for this board is what a fluent person would send.
            number = teacher.truth.layout.number
            [fluent] = next(site.served.host._evaluator.play(range(number, number + 1))).trials()
            teacher.move(message=fluent.message or [1])
            assert not fluent.message or teacher.trial["picks"] == fluent.picks
            teacher.next()
        assert site.researcher("advance", {}).status_code == 409
        shown = {row["role"]: row for row in site.researcher("overview").json()["accuracy"]}
    assert cli("export", run, "--out", tmp_path / "people.jsonl")[0] == 0
    lines = list(map(json.loads, (tmp_path / "people.jsonl").read_text().splitlines()))
    accuracies = [line["accuracy"] for line in lines if line.get("role") == "listener"]
    assert len(accuracies) == 12
    assert sum(accuracies) / 12 > 0.6
    assert teacher.view["score"] == pytest.approx(sum(accuracies))
    assert shown["listener"]["value_by_picture"] == pytest.approx(sum(accuracies) / 12)
    assert (shown["speaker"]["value_by_picture"], shown["speaker"]["trials"]) == (0.5, 1)
    assert "one target" in cli("export", run, "--format", "refbank", "--out", tmp_path / "x")[2]


def test_a_ref_games_target_is_not_given_away_by_its_copies(tmp_path):
    signalry.train(tmp_path, **TINY, game="ref")
    with site_at(tmp_path) as site:
        student = site.seated(role="listener")
        assert len(student.trial["pictures"]) == 11
        assert max(Counter(student.trial["pictures"]).values()) < 5
        assert student.move()["trial"]["outcome"] == "success"


def test_a_run_without_symbols_is_refused(tmp_path):
    signalry.train(tmp_path, **TINY, channel={"kind": "continuous"})
    with pytest.raises(SignalryError, match="people need symbols"), served_at(tmp_path):
        pass
