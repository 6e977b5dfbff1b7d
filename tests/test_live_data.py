"""People's data: where it is kept, how it is exported, and how it is deleted."""

import csv
import getpass
import json
import os
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import signalry
from live_support import AWKWARD, eventually, served_at, site_at
from signalry import SignalryError, Study
from signalry.formats.human_games import read_games
from signalry.store import LiveStore
from signalry.store.database import Database, parse_address, without_password
from signalry.store.schema import LIVE

WORKER = "5f8a3c9e2b7d4a0012c4e6f1"


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_exports_keep_text_as_text_and_hold_no_platform_id(live_study, database, tmp_path, cli):
    out = tmp_path / "exports"
    with site_at(live_study, database, live={"trials": 20}) as site:
        person = site.seated(WORKER)
        for text in AWKWARD:
            person.reach("speaker").move(message=text)
            person.next()
        person.reach("listener")
        site.wait(62, person)
        person.next()
        person.do("leave", {})
        for form in ("jsonl", "csv", "refbank"):
            assert cli("export", live_study, "--format", form, "--out", out / form)[0] == 0
        signalry.advance(live_study)
        games, [player] = site.games(), site.store.players()
    for private in (WORKER, player.code):
        assert private.encode() not in stored_bytes(out) + stored_bytes(live_study / "models")

    lines = [json.loads(line) for line in (out / "jsonl").read_text().splitlines()]
    assert [line["message"] for line in lines if line["speaker"] == player.id][:3] == AWKWARD
    assert [line["outcome"] for line in lines[-2:]] == ["timeout", "left"]
    with (out / "csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    guarded = [AWKWARD[0], f"'{AWKWARD[1]}", AWKWARD[2]]
    assert [row["message"] for row in rows if row["speaker"] == player.id][:3] == guarded
    assert [row["simulated"] == "FALSE" for row in rows] == ["id" in line for line in lines]

    # Read back, a model or a simulated partner is not taken for a person.
    again = read_games(out / "refbank")
    simulated, again = again[: -len(games)], again[-len(games) :]
    assert {trial.purpose for trial in simulated} == {"excluded"}
    assert [t.message for t in again if t.role == "listener"][:3] == AWKWARD
    for ours, theirs in zip(games[:-1], again, strict=False):
        for field in ("listener_board", "listener_targets", "picks", "outcome", "role"):
            assert getattr(ours, field) == getattr(theirs, field)
    assert again[-1].purpose == "excluded"
    *_, late, left = (out / "refbank/choices.csv").read_text().splitlines()
    assert (late.split(",")[2], left.split(",")[2]) == ("timed_out", "NA")


def test_an_export_never_replaces_what_is_stored(live_study, cli):
    with served_at(live_study):
        pass
    before = stored_bytes(live_study)
    for own in ("live/people.sqlite", "live/database.json", "trials.sqlite", "models"):
        assert cli("export", live_study, "--out", live_study / own)[0] == 2
    assert "jsonl, csv, refbank" in cli("export", live_study, "--out", "x", "--format", "xls")[2]
    assert stored_bytes(live_study) == before


def test_a_participant_is_deleted_in_the_middle_of_a_game(live_study, database, cli):
    with site_at(live_study, database, live={"pairs": 1.0}) as site:
        speaker, listener = site.pair(WORKER, WORKER[::-1])
        speaker.move(message="my unusual words")
        doomed = next(p for p in site.store.players() if p.id == speaker.truth.speaker)
        status, _, told = cli("forget", live_study, doomed.participant)
        assert (status, "2 trials" in told) == (0, True)
        late = listener.ask("pick", {"trial": listener.trial["id"], "picks": [0]})
        assert late.status_code in (404, 409)
        eventually(lambda: speaker.ask("view").status_code == 401)
        listener.look()
        listener.next()
        listener.move()
        assert [trial.system is None for trial in site.games()] == [False]
        assert doomed.id not in site.researcher("overview").text + str(site.store.trials())
        for trace in (doomed.participant, "my unusual words"):
            assert trace.encode() not in stored_bytes(live_study)
        assert cli("forget", live_study, doomed.participant)[0] == 2
        assert signalry.forget(live_study, site.store.players()[0].id) == 2
        assert site.store.trials() == []


def test_those_who_fail_an_attention_check_can_be_excluded(live_study, database):
    with site_at(live_study, database, live={"trials": 3, "attention_checks": 1}) as site:
        site.seated("careful").finish()
        site.seated("careless").finish(well=False)

        def counted():
            return sum(row["trials"] for row in site.researcher("overview").json()["accuracy"])

        players = site.researcher("overview").json()["players"]
        [failed] = [player for player in players if player["checks_failed"]]
        assert (failed["participant"], counted()) == ("careless", 6)
        for excluded, trials in ((True, 3), (False, 6)):
            site.researcher("exclude", {"player": failed["id"], "excluded": excluded})
            assert counted() == len(Study(live_study).trials(purpose="play")) == trials
        assert site.researcher("exclude", {"player": "nobody", "excluded": True}).status_code == 404


def test_the_migrations_build_the_schema(database, tmp_path):
    address = parse_address(database) if database else tmp_path / "people.sqlite"
    opened = Database(address, LIVE, create=True)
    with opened.transaction(writing=True) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": LIVE.version_table})
        assert context.get_current_revision() == LIVE.revision
        assert compare_metadata(context, LIVE.tables) == []
        connection.exec_driver_sql(f"UPDATE {LIVE.version_table} SET version_num = '0999'")
    opened.close()
    with pytest.raises(SignalryError, match="newer Signalry"):
        LiveStore(address)


def test_a_study_remembers_its_database_without_the_password(
    live_study, postgres, monkeypatch, tmp_path, capsys
):
    url = sa.make_url(postgres())
    url = url.set(username=url.username or os.environ.get("PGUSER") or getpass.getuser())
    secret = url.password or os.environ.get("PGPASSWORD", "any will do")
    monkeypatch.delenv("PGPASSWORD", raising=False)
    with site_at(live_study, url.set(password=secret).render_as_string(False)) as site:
        site.seated().move()
        assert site.served.environment == {"PGPASSWORD": secret}
    assert secret.encode() not in stored_bytes(live_study) + capsys.readouterr().err.encode()
    monkeypatch.setenv("PGPASSWORD", secret)
    assert len(Study(live_study).trials(purpose="play")) == 1

    with (
        pytest.raises(SignalryError, match="leave --database out"),
        served_at(live_study, postgres()),
    ):
        pass
    taken = url.render_as_string(False)
    with pytest.raises(SignalryError, match="another folder's"), served_at(tmp_path / "b", taken):
        pass
    assert not (tmp_path / "b").exists()


def test_a_database_that_has_moved_is_found_again(live_study, tmp_path):
    with site_at(live_study) as site:
        site.seated().move()
    moved = (live_study / "live/people.sqlite").rename(tmp_path / "a? 100%.db")
    with pytest.raises(SignalryError, match="is missing"), served_at(live_study):
        pass
    with served_at(live_study, without_password(moved)):
        assert len(Study(live_study).trials(purpose="play")) == 1


@pytest.mark.parametrize(
    "url", ["postgres://me:hunter2@db:1/x", "postgresql://me@db:1/x?password=hunter2"]
)
def test_a_password_is_never_shown(url):
    assert without_password(parse_address(url)) == "postgresql://me@db:1/x"
    for bad in (url.replace("postgres", "mysql"), url.replace(":1", ":x"), "hunter2"):
        with pytest.raises(SignalryError, match="should be a URL") as refusal:
            parse_address(bad)
        assert "hunter2" not in str(refusal.value)
    assert parse_address("sqlite:///a.db") == Path("a.db").absolute()
