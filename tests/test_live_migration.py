"""A database of people that the first release wrote, brought up to date."""

import sqlite3
from contextlib import closing

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

import released
from signalry.store import LiveStore
from signalry.store.database import parse_address
from signalry.store.migrations.live import r0001_live
from signalry.store.schema import LIVE


def copy_to_postgres(file, url):
    engine = sa.create_engine(url.set(drivername="postgresql+psycopg"), poolclass=sa.NullPool)
    with closing(sqlite3.connect(file)) as source, engine.begin() as connection:
        with Operations.context(MigrationContext.configure(connection)):
            r0001_live.upgrade()
        connection.exec_driver_sql(f"CREATE TABLE {LIVE.version_table} (version_num text)")
        tables = sa.MetaData()
        tables.reflect(connection)
        source.row_factory = sqlite3.Row
        for table in tables.sorted_tables:
            rows = source.execute(f"SELECT * FROM {table.name}")
            connection.execute(sa.insert(table), list(map(dict, rows)))


def test_released_players_get_their_counts_for_pay(database, tmp_path):
    address = released.unpack(tmp_path) / "served-study/live/people.sqlite"
    if database:
        copy_to_postgres(address, address := parse_address(database))
    with LiveStore(address) as store:
        players, trials = store.players(), store.trials()
    games = [trial for trial in trials if trial.speaker != "instructions"]
    assert len(players) == 6
    for player in players:
        own = [t.outcome for t in games if player.id in (t.speaker, t.listener)]
        assert player.successes == own.count("success") == player.score
        assert player.answered == own.count("success") + own.count("failure") > 0
        assert player.joined < player.last_active < player.joined + 60
    assert any(player.successes for player in players)


def test_a_released_players_score_leaves_out_a_trial_that_was_left(tmp_path):
    address = released.unpack(tmp_path) / "served-study/live/people.sqlite"
    with closing(sqlite3.connect(address)) as connection, connection:
        [(name,)] = connection.execute(
            """UPDATE live_trials SET outcome = 'left',
            details = json_set(json_remove(details, '$.picks'), '$.outcome', 'left')
            WHERE number = (SELECT min(number) FROM live_trials WHERE role = 'speaker')
            RETURNING listener"""
        )
    with LiveStore(address) as store:
        counts = {one.id: (one.missed, one.played - one.counted) for one in store.players()}
    assert (counts.pop(name), set(counts.values())) == ((1, 1), {(0, 0)})
