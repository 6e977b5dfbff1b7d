import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import example, given
from hypothesis import strategies as st

from signalry.core import SignalryError
from signalry.records.trial import Trial
from signalry.store import TrialStore
from signalry.store.schema import BATCHED

VERSION_TABLE = BATCHED.version_table
TRIAL = Trial(
    speaker="a",
    listener="b",
    speaker_board=["x", "y"],
    speaker_targets=[0],
    listener_board=["y", "x"],
    listener_targets=[1],
    message="the left one",
    picks=[1],
    outcome="success",
)
MANY = [replace(TRIAL, message=f"number {n}") for n in range(300)]
TEXT = st.text(st.characters() | st.sampled_from("\\\0\"'u0\ud83d\ude00"))


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "a study? 100%" / "trials.db"
    with TrialStore(path, create=True) as store:
        store.add("first", MANY)
    return path


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_every_field_comes_back_exactly(tmp_path):
    names = iter(range(10**6))
    vectors = st.lists(st.lists(st.floats(), max_size=2), max_size=2)

    @given(TEXT, TEXT | st.lists(st.integers()) | vectors, st.floats())
    @example("\0\\u0000 \ud83d\ude00 😀", "\ud83d\ude00\udc00\0😀\\", -float("inf"))
    @example("", "", -0.0)
    def check(text, message, number):
        texts = dict.fromkeys(["game", "speaker", "concept", "system", "purpose"], text)
        numbers = dict.fromkeys(["accuracy", "pick_log_probability"], number)
        trial = replace(TRIAL, message=message, round=0, seen=False, **texts, **numbers)
        batch = f"{next(names)} {text}"
        store.add(batch, [trial, TRIAL])
        assert repr(store.trials(batch=batch)) == repr([trial, TRIAL])
        assert repr(store.trials(batch=batch, system=text)) == repr([trial])

    with TrialStore(tmp_path / "trials.db", create=True) as store:
        check()


def test_filters_combine_and_keep_the_order_played(path):
    played = [
        replace(TRIAL, system=system, round=round, role=role, purpose="play")
        for round in (1, 0)
        for system in ("full", "baseline")
        for role in ("speaker", "listener")
    ]
    with TrialStore(path) as store:
        store.add("z", played[:4])
        store.add("a", iter(played[4:]))
        assert store.trials() == MANY + played
        assert store.trials(purpose="play") == played
        assert store.trials(round=0) == played[4:]
        assert store.trials(system="full", role="listener") == [played[1], played[5]]
        assert store.trials(batch="absent") == []


def test_a_batch_is_stored_once(path):
    with TrialStore(path, create=True) as store:
        store.add("first", MANY)
        with pytest.raises(SignalryError, match="other trials as the batch 'first'"):
            store.add("first", MANY[1:])
        store.add("empty", [])
        assert [store.has(name) for name in ("first", "empty", "other")] == [True, True, False]
        assert store.trials() == MANY


def test_rival_writers_store_a_batch_once(path):
    def add(_):
        with TrialStore(path) as store:
            store.add("second", MANY)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    assert sql(path, "SELECT count(*) FROM trials") == [(600,)]


def test_a_full_disk_stores_none_of_the_batch(path):
    [(pages,)] = sql(path, "PRAGMA page_count")

    def limit(connection, _):
        connection.execute(f"PRAGMA max_page_count = {pages + 2}")

    sa.event.listen(sa.Engine, "connect", limit)
    try:
        with TrialStore(path) as store, pytest.raises(SignalryError, match="disk is full"):
            store.add("second", MANY)
    finally:
        sa.event.remove(sa.Engine, "connect", limit)
    with TrialStore(path) as store:
        assert not store.has("second")
        assert store.trials() == MANY


def test_reading_writes_nothing_and_needs_no_write_lock(path):
    before = path.read_bytes(), path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with TrialStore(path) as store:
            assert store.trials() == MANY
    assert (path.read_bytes(), path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns) == before


def test_the_migrations_build_the_schema(path):
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), poolclass=sa.NullPool)
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == BATCHED.revision
        assert compare_metadata(context, BATCHED.tables) == []


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: sql(path, f"UPDATE {VERSION_TABLE} SET version_num = '0999'"), "newer"),
        (lambda path: sql(path, f"DROP TABLE {VERSION_TABLE}"), "not a Signalry database"),
        (lambda path: path.write_text("a,b\n" * 99), "not a Signalry database"),
        (lambda path: path.write_bytes(path.read_bytes()[:8192]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5]), "cut short"),
        (lambda path: sql(path, "UPDATE trials SET details = '{'"), "a record is damaged"),
    ],
)
def test_an_unusable_database_is_explained_and_left_alone(path, spoil, cause, create):
    spoil(path)
    before = path.read_bytes()
    with (
        pytest.raises(SignalryError, match=rf"trials\.db.*{cause}"),
        TrialStore(path, create=create) as store,
    ):
        store.trials()
    assert path.read_bytes() == before


def test_only_create_makes_a_store(tmp_path):
    path = tmp_path / "trials.db"
    with pytest.raises(SignalryError, match="is missing"):
        TrialStore(path)
    assert not path.exists()
    path.touch()
    with pytest.raises(SignalryError, match="is empty"):
        TrialStore(path)
    with pytest.raises(SignalryError, match="unable to open"):
        TrialStore(tmp_path, create=True)
