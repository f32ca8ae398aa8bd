"""The lease, pruning, and backup and restore."""

import shutil
import subprocess
from time import sleep

import pytest
import sqlalchemy as sa
from services_rig import opinion, until

from streamer.checks import planted
from streamer.errors import StateError
from streamer.store import tables
from streamer.store.database import Unavailable
from streamer.store.journal import Offset
from streamer.store.lease import Held
from streamer.store.state import State

CITATIONS = planted(700)
PROBE = [citation.unlabelled() for citation in planted(30, seed=9, first=900_000)]


def learn(engine, start, end):
    with engine.transaction() as journal:
        engine.process(journal, CITATIONS[start:end])
    engine.state.keep_daily()
    engine.checkpoint()


def cut_off(site):
    """Ends the writer's lease as the server does when it has not heard from it."""
    holders = "FROM pg_locks JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory'"
    holders += " AND datname = current_database()"
    site.sql(f"SELECT pg_terminate_backend(pid) {holders}")
    until(lambda: not site.sql(f"SELECT 1 {holders}"))


def test_a_living_writer_keeps_the_lease(deploy):
    site = deploy(lease_seconds=2)
    with State(site.settings, write=True):
        sleep(2.5)
        with pytest.raises(Held):
            State(site.settings, write=True)
    State(site.settings, write=True).close()


def test_a_writer_that_lost_the_lease_can_neither_commit_nor_begin(deploy):
    site = deploy(lease_seconds=3_600)  # So it does not notice by itself.
    with State(site.settings, write=True) as old:
        with pytest.raises(Unavailable), old.transaction() as journal:
            journal.advance({"key": Offset("old", 1)})
            cut_off(site)
            with State(site.settings, write=True) as new, new.transaction() as other:
                other.advance({"key": Offset("new", 2)})
        with pytest.raises(Unavailable, match="lost the right to write"):
            old.save(5, 5, None)
    assert site.sql("SELECT name FROM offsets") == [("new",)]
    assert site.sql("SELECT position FROM snapshots") == [(0,)]


def test_a_reader_keeps_one_view(site):
    with site.engine(write=True) as engine, State(site.settings, write=False) as reader:
        learn(engine, 0, 10)
        with reader.transaction() as journal:
            assert journal.last_position() == 10
            learn(engine, 10, 20)
            assert journal.last_position() == 10


def test_the_migrations_make_the_tables_that_the_code_uses(site):
    with State(site.settings, write=True) as state:
        found = sa.inspect(state.database.engine)
        for name, table in tables.metadata.tables.items():
            assert [column["name"] for column in found.get_columns(name)] == table.c.keys()


def test_one_snapshot_a_day_is_kept_for_a_week_and_the_rest_is_pruned(site):
    with site.engine(write=True) as engine:
        for day in range(10):
            for start in range(60 * day, 60 * day + 60, 20):
                learn(engine, start, start + 20)
            site.sql("UPDATE snapshots SET keep_until = keep_until - interval '1 day'")
    kept = [position for (position,) in site.sql("SELECT position FROM snapshots ORDER BY 1")]
    assert kept == [180, 240, 300, 360, 420, 480, 540, 580, 600]
    assert len(list(site.settings.state.glob("snapshots/*"))) == len(kept)
    assert site.sql("SELECT min(position), count(*) FROM log") == [(181, 420)]


def test_a_backup_is_restored_and_strangers_are_refused(deploy, servers):
    site, copy, stranger, postgres = deploy(), deploy(), deploy(), servers[1]
    with site.engine(write=True) as engine:
        learn(engine, 0, 300)
        shutil.copytree(site.settings.state / "snapshots", copy.settings.state / "snapshots")
        learn(engine, 300, 500)  # The learner goes on while the backup is taken.
        learn(engine, 500, 700)
        dump = subprocess.check_output(
            [postgres.program("pg_dump"), "--format=custom", site.values["database_url"]]
        )
        expected = opinion(engine, PROBE)
    with pytest.raises(StateError, match="belong to another database"):
        copy.engine(write=True)

    copy.values["database_url"] = deploy().values["database_url"]
    restore = [postgres.program("pg_restore"), "--dbname", copy.values["database_url"]]
    subprocess.run(restore, input=dump, check=True)
    with deploy(state=copy.settings.state, database_url=restore[-1]).engine(write=True) as engine:
        assert opinion(engine, PROBE) == expected

    with stranger.engine(write=True) as engine:
        learn(engine, 0, 300)
    with pytest.raises(StateError, match="no sound one"):
        deploy(state=stranger.settings.state, database_url=restore[-1]).engine(write=True)
