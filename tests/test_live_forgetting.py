"""Deleting a person: what is left of them in partners' rows, in models' trials and in exports."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

import signalry
from live_support import Person, eventually, site_at
from signalry.experiments.folders import StudyFolder
from signalry.experiments.studies.versions import read_version
from signalry.games.player import Said
from signalry.live.host import Picked
from signalry.store.database import parse_address
from signalry.store.schema import LIVE

NAME = "zebulon"


def every_row(store):
    with store.transaction() as connection:
        tables = (connection.execute(sa.select(table)) for table in LIVE.tables.sorted_tables)
        return str([tuple(row) for rows in tables for row in rows])


def teach(person, message):
    """Says it until `full` will learn to, which takes a success."""
    while True:
        person.reach("speaker").move(message=f"{person.truth.layout.concept} {message}")
        trial = person.truth
        person.next()
        if (trial.system, trial.outcome) == ("full", "success"):
            return


def understand(opponent, tasks):
    return [Picked(task.layout.listener_targets, -1.0) for task in tasks]


def listen_to(person, version):
    while (person.trial["role"], person.truth.version) != ("listener", version):
        person.move()
        person.next()
    return person


def test_a_seated_partner_keeps_no_trace_but_keeps_their_pay(live_study, database):
    with site_at(live_study, database, live={"pairs": 1.0, "repetitions": 2}) as site:
        speaker, listener = site.pair("ann", "bob")
        speaker.move()
        listener.look()
        listener.move()
        doomed, key, clock = speaker.name, listener.key, site.clock
        assert f'"partner":"{doomed}"' in every_row(site.store)
    signalry.forget(live_study, doomed)  # with no server, which might mend the row later
    with site_at(live_study, clock=clock) as site:
        assert doomed not in every_row(site.store)
        [partner] = site.store.players()
        assert partner.participant in ("ann", "bob")
        assert (partner.answered, partner.successes) == (1, 1)
        listener = Person(site, key)
        listener.look()
        listener.next()
        assert listener.truth.system


def test_a_name_that_a_model_repeated_is_not_kept_said_or_learned_again(
    live_study, database, tmp_path, cli, monkeypatch
):
    with site_at(live_study, database, live={"trials": 2000, "tolerance": 1.0}) as site:
        monkeypatch.setattr(site.served.host, "listen", understand)
        teach(site.seated("ann"), f"{NAME.title()} kite")
        other = site.seated("bob")
        other.reach("speaker").move(message="kite")
        other.next()
        signalry.advance(live_study)
        site.follow(2)
        assert NAME in read_version(live_study / "models/full-1.safetensors").words

        def speak(opponent, tasks):
            text = f"red {NAME} kite" if opponent.version == "full-1" else "red"
            return [Said(text, -1.0)] * len(tasks)

        monkeypatch.setattr(site.served.host, "speak", speak)
        listen_to(other, "full-1").move()
        other.next()
        listen_to(other, "full-1")  # this trial is still open, and in the server's memory
        heard = every_row(site.store).count(f"red {NAME} kite")
        status, _, told = cli("forget", live_study, "ann")
        assert status == 0
        assert all(
            text in told for text in ("full-1.safetensors", "also typed", "of 2 other trials")
        )
        assert "baseline-1" not in told
        assert heard == 2
        assert NAME not in every_row(site.store).lower()

        other.move()
        other.next()
        assert listen_to(other, "full-1").trial["message"] == "red … kite"
        other.move()
        spoken = [trial for trial in site.store.trials() if trial.speaker == "full-1"]
        assert {(t.message, t.purpose, t.outcome) for t in spoken} == {
            ("red … kite", "redacted", "success")
        }
        assert len(spoken) == 3
        for form in ("jsonl", "refbank"):
            signalry.export(live_study, tmp_path / "out" / form, format=form)
        assert NAME not in every_row(site.store).lower()
        signalry.advance(live_study)
    files = [*(tmp_path / "out").rglob("*"), *(live_study / "live").iterdir()]
    files.append(live_study / "models/full-2.safetensors")
    assert not [f for f in files if f.is_file() and NAME.encode() in f.read_bytes().lower()]


def test_words_that_no_model_learned_are_not_withheld(live_study, recwarn):
    with site_at(live_study) as site:
        site.seated("ann").reach("speaker").move(message=f"red {NAME}")
        signalry.forget(live_study, "ann")
        with site.store.transaction() as connection:
            assert not connection.exec_driver_sql("SELECT * FROM withheld_words").all()
    assert not recwarn


def test_it_waits_for_a_round_that_is_being_trained(live_study):
    with site_at(live_study) as site:
        site.seated("ann")
        forgetting = threading.Thread(target=signalry.forget, args=(live_study, "ann"))
        with StudyFolder(live_study).locked():
            forgetting.start()
            forgetting.join(0.5)
            assert site.store.players()
        eventually(lambda: not site.store.players())
        forgetting.join()


@pytest.fixture
def inspector(postgres):
    """A database that an ordinary role owns: its URL for that role, and a superuser's engine."""
    url = parse_address(postgres())
    engine = sa.create_engine(url.set(drivername="postgresql+psycopg"), poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE ROLE {url.database}")
        connection.exec_driver_sql(f"ALTER DATABASE {url.database} OWNER TO {url.database}")
    owners = url.update_query_dict({"options": f"-c role={url.database}"})
    yield owners.render_as_string(hide_password=False), engine
    with engine.begin() as connection:
        connection.exec_driver_sql(f"REASSIGN OWNED BY {url.database} TO CURRENT_USER")
        connection.exec_driver_sql(f"DROP ROLE {url.database}")


def copies_in_postgresql(engine, texts):
    """Those of `texts` that are in its statistics, and those in its tables' and indexes' files."""
    files = """SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class
        WHERE relnamespace IN ('public'::regnamespace, 'pg_toast'::regnamespace)
        OR relname = 'pg_statistic'"""
    with engine.connect() as connection:
        connection.exec_driver_sql("CHECKPOINT")
        statistics = str(connection.exec_driver_sql("SELECT pg_stats::text FROM pg_stats").all())
        stored = b"".join(connection.exec_driver_sql(files).scalars())
    return {t for t in texts if t in statistics}, {t for t in texts if t.encode() in stored}


def test_postgresql_keeps_nothing_in_its_statistics_or_dead_rows(live_study, inspector):
    (url, engine), traces = inspector, {}
    with site_at(live_study, url, live={"trials": 20}) as site:
        for name in ("worker-ann", "worker-bob"):
            person = site.seated(name).play(4).reach("speaker")  # one row would not be sampled
            person.move(message=f"{name[-3:]} of {NAME}")
            traces[name] = {name, person.name, f"{name[-3:]} of {NAME}"}
        with engine.begin() as connection:
            connection.exec_driver_sql("ANALYZE")
        for name, own in traces.items():  # the second leaves both tables empty
            statistics, stored = copies_in_postgresql(engine, own)
            assert statistics
            assert stored == own
            signalry.forget(live_study, name)
            assert copies_in_postgresql(engine, own) == (set(), set())
        site.seated("worker-cat").finish()


def test_play_and_reading_go_on_while_people_are_forgotten(live_study, postgres):
    with (
        site_at(live_study, postgres(), live={"trials": 2000}) as site,
        ThreadPoolExecutor() as pool,
    ):
        names, person = [site.seated().name for _ in range(5)], site.seated()
        forgetting = pool.submit(lambda: [site.store.forget(name) for name in names])

        def read():
            while not forgetting.done():
                assert person.name in {trial.listener for trial in site.store.trials()}

        reading = pool.submit(read)
        while not forgetting.done():
            person.play(1)
        assert (forgetting.result(), reading.result()) == ([2] * 5, None)
        assert site.store.player_ids() == {person.name}
