"""The monitor inside the engine, and the commands that read what it wrote."""

import csv
import json
import subprocess
import sys
from random import Random

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from streamer.checks import planted
from streamer.citation import Heading, Prediction
from streamer.engine import Engine
from streamer.errors import SettingsError
from streamer.formats import jsonl
from streamer.mesh.descriptor import Descriptor
from streamer.settings import Settings
from streamer.store import drift, history, history_tables

SMALL = {"members": "vanilla,lexical", "memory": "60MB", "mule_test": "none"}
OPTIONS = [f"--set={key}={value}" for key, value in SMALL.items()]
CHANGE, FORMULA, HOSTILE = 1200, '=HYPERLINK("x")', "@<b>[red]Zika\x1b[2J"


def stream():
    """From `CHANGE` on, the text tells nothing of the headings, and a new one appears."""
    citations, random = planted(2130), Random(0)
    words = [f"zika{a}{b}x" for a in "bcdfg" for b in "klmnp"]
    early = [replace(c, date_completed="2020-05-01") for c in citations[:CHANGE]]
    late = [
        replace(
            c,
            title=" ".join(random.sample(words, 5)),
            abstract="",
            journal=FORMULA,
            indexing_method="Automated",
            date_completed="2021-05-01",
            mesh_ids=(*c.mesh_ids, "D800001"),
            mesh_names=(*c.mesh_names, HOSTILE),
        )
        for c in citations[CHANGE:]
    ]
    return early + late


def delayed(citations, delay):
    ahead = [[c.unlabelled()] if int(c.pmid) % 3 else [] for c in citations] + [[]] * delay
    behind = [[]] * delay + [[c] for c in citations]
    return [event for a, b in zip(ahead, behind, strict=True) for event in a + b]


def feed(engine, events, **options):
    with engine.transaction() as journal:
        return engine.process(journal, events, **options).alarms


def stored(engine):
    engine.write_history()
    with engine.transaction() as journal:
        return {
            name: journal.connection.execute(
                sa.select(*(c for c in table.c if c.name != "recorded_at")).order_by(
                    *table.primary_key
                )
            ).all()
            for name in ("windows", "quality_counts", "label_counts", "alarms", "movers")
            for table in [getattr(history_tables, name)]
        }


@pytest.fixture(scope="module")
def reference():
    events = delayed(stream(), 100)
    with Engine(Settings(**SMALL)) as engine:
        return events, feed(engine, events, publish=True), stored(engine)


@pytest.fixture(scope="module")
def replayed(tmp_path_factory, streamer):
    folder = tmp_path_factory.mktemp("drift")
    (folder / "in.jsonl").write_bytes(b"".join(jsonl.encode(c) + b"\n" for c in stream()))
    done = streamer("replay", folder / "in.jsonl", "--state", folder / "state", "--json", *OPTIONS)
    return folder, json.loads(done.stdout)


@pytest.fixture
def connection(replayed):
    with drift.reading(Settings(state=replayed[0] / "state")) as connection:
        yield connection


def test_results_depend_on_the_log_alone(reference, tmp_path, database):
    events, expected, rows = reference
    assert {alarm.kind for alarm in expected} == {"input", "quality", "label"}
    settings, random = Settings(state=tmp_path, database_url=database, **SMALL), Random(1)
    alarms, done = [], 0
    while done < len(events):
        with Engine(settings) as engine:  # Left without a last snapshot, as in a crash.
            for size in random.sample([1, 7, 90, 333], 4):
                alarms += feed(engine, events[done : (done := done + size)], publish=True)
                if random.random() < 0.2:
                    engine.checkpoint()
    with Engine(settings) as engine:
        assert alarms == expected
        assert stored(engine) == rows


def test_an_alarm_shows_no_id_that_came_after_it():
    citations = stream()
    events = [replace(c, mesh_ids=()) for c in citations[:1800]] + citations[1800:]

    def alarms(size):
        with Engine(Settings(**SMALL)) as engine:
            parts = (events[at : at + size] for at in range(0, len(events), size))
            return [alarm for part in parts for alarm in feed(engine, part)]

    prompt = alarms(50)
    assert alarms(len(events)) == prompt
    early = [(a.kind, m) for a in prompt if a.position <= 1800 for m in a.movers if m.label]
    assert {kind for kind, _ in early} == {"input", "label"}
    assert all(mover.label == mover.name for _, mover in early)


def test_what_is_forgotten_comes_back_the_same(reference, tmp_path):
    events, _, rows = reference
    with Engine(Settings(state=tmp_path, **SMALL)) as engine:
        feed(engine, events[:1700], publish=True)
        early, position = stored(engine), engine.position
        memory = engine.monitor.unfinished(engine.indexer.vocabulary)
        feed(engine, events[1700:], publish=True)
        assert stored(engine) == rows != early
        engine.monitor = None
        with engine.transaction() as journal:
            history.forget_after(journal.connection, position)
            history.catch_up(journal.connection, memory, engine.indexer.vocabulary)
        assert stored(engine) == early


def test_published_quality_counts_only_what_was_published():
    first, second, third = planted(3)
    said = Prediction(first.pmid, 0, [Heading(first.mesh_ids[0], "", 1, "vanilla")])
    with Engine(Settings(**SMALL)) as engine:
        feed(engine, [replace(first, pmid="99")])
        with engine.transaction() as journal:
            engine.record_published(journal, [said])
        feed(engine, [second, first, third, first])
        engine.write_history()
        with engine.transaction() as journal:
            published, mule, *_ = drift.quality(journal.connection)
    assert (mule.citations, published.citations, published.micro_f) == (4, 1, 0.5)


def test_a_renamed_heading_keeps_its_history_under_either_name():
    citations = planted(100)
    id, name = citations[0].mesh_ids[0], citations[0].mesh_names[0]
    with Engine(Settings(**SMALL)) as engine:
        feed(engine, citations)
        engine.write_history()
        with engine.transaction() as journal:
            engine.load_mesh(journal, [Descriptor(id, "Renamed", (), ())])
            found = [drift.label_history(journal.connection, key) for key in (id, name, "renamed")]
    assert found[0] == found[1] == found[2] and found[0][0].name == "Renamed"


@pytest.mark.parametrize("option", ["--delay=5000", "--freeze-after=600"])
def test_alarms_come_before_the_headings_and_from_a_frozen_model(replayed, streamer, option):
    report = json.loads(
        streamer("replay", replayed[0] / "in.jsonl", "--json", option, *OPTIONS).stdout
    )
    [text] = [alarm for alarm in report["alarms"] if alarm["kind"] == "input"]
    assert CHANGE < text["position"] <= CHANGE + 300 and "zika" in text["summary"]
    assert "quality" in {alarm["kind"] for alarm in report["alarms"]}


def test_the_commands_agree_with_the_replay(replayed, streamer):
    folder, report = replayed

    def ask(*arguments):
        return json.loads(
            streamer("drift", *arguments, "--state", folder / "state", "--json").stdout
        )

    alarms = ask("alarms")
    assert all(alarm.pop("recorded_at") for alarm in alarms) and alarms == report["alarms"]
    assert {alarm["event"] for alarm in alarms} == {1}
    expected = {"published": report, **report["members"]}
    assert {
        row["member"]: row["micro_f"] for row in ask("quality", "--by=member")
    } == pytest.approx({name: scores["micro_f"] for name, scores in expected.items()})
    assert len(ask("routes")) == report["routing"]["moved"]
    assert sum(row["actual"] for row in ask("labels", "--label=d800001")) == 2130 - CHANGE


def test_text_stays_text(replayed, streamer):
    def ask(*arguments):
        return streamer("drift", *arguments, "--state", replayed[0] / "state").stdout

    journals = csv.DictReader(ask("quality", "--by=journal", "--csv").splitlines())
    assert {row["part"] for row in journals} == {"Planted", f"'{FORMULA}"}
    alarms = list(csv.DictReader(ask("alarms", "--kind=label", "--csv").splitlines()))
    assert alarms[0]["name"] == f"'{HOSTILE}"
    assert not any(cell.startswith("@") for row in alarms for cell in row.values())
    for table in ask("labels"), ask("alarms", "--details"):
        assert "@<b>[red]Zika" in table and "\x1b" not in table


def test_filters(connection):
    def positions(since, until):
        rows = drift.quality(connection, drift.Span.parse(since, until), member="mule")
        return [row.position for row in rows]

    assert positions("500", "1,000") == [500, 750, 1000]
    assert positions("2021-01-01", None) == [1500, 1750, 2000, 2130]
    assert positions(None, "2020-05-01") == [250, 500, 750, 1000, 1250]
    assert len(positions("1h", None)) == 9 and positions(None, "2001-01-01T00:00Z") == []
    assert drift.alarms(connection, drift.Span(until=CHANGE)) == []
    assert [a.kind for a in drift.alarms(connection, label="d800001")] == ["label"]
    assert [a.number for a in drift.alarms(connection, after=1, limit=1)] == [
        len(drift.alarms(connection))
    ]
    methods = drift.quality(connection, split="method", part="Automated", total=True)
    assert {row.citations for row in methods} == {2130 - CHANGE}
    changes = drift.routes(connection, changes=True)
    early = drift.routes(connection, drift.Span(until=1000), changes=True)
    assert early == [change for change in changes if change.learnt <= 1000] != changes
    for bad in "yesterday", "2021-13-01", "9" * 30, "9999999999w", "":
        with pytest.raises(SettingsError, match="not a position"):
            drift.Span.parse(bad, None)
    with pytest.raises(SettingsError, match="no member 'best'"):
        drift.quality(connection, member="best")
    with pytest.raises(SettingsError, match="no heading 'Nothing'"):
        drift.label_history(connection, "Nothing")


def test_the_views_agree_with_the_queries(tmp_path, database):
    settings = Settings(state=tmp_path, database_url=database, **SMALL)
    with Engine(settings) as engine:
        feed(engine, stream())
        engine.checkpoint()
    with drift.reading(settings) as connection:
        alarms = drift.alarms(connection)
        for query, rows, fields in (
            (
                "quality WHERE split = 'method'",
                drift.quality(connection, split="method"),
                "position part member micro_f macro_f",
            ),
            (
                "labels WHERE label = 'D800001'",
                drift.label_history(connection, "D800001"),
                "position citations share",
            ),
            ("alarms", alarms, "number kind since summary"),
            ("movers", [mover for alarm in alarms for mover in alarm.movers], "name change after"),
            ("routes", drift.routes(connection), "label member learnt"),
        ):
            names = fields.split()
            viewed = connection.execute(sa.text(f"SELECT {', '.join(names)} FROM drift_{query}"))
            queried = ([getattr(row, name) for name in names] for row in rows)
            assert rounded(viewed) == rounded(queried) != []
        [new] = [row for row in drift.drifting_labels(connection) if row.label == "D800001"]
        later = drift.label_history(connection, new.label, drift.Span(new.position + 1))
        f = 2 * sum(p.hits for p in later) / sum(p.predicted + p.actual for p in later)
        assert (new.change, new.f_since) == ("new", f)


def rounded(rows):
    return sorted([v if isinstance(v, str) else round(float(v), 9) for v in row] for row in rows)


@pytest.mark.parametrize(
    ("command", "absent"),
    [(["drift", "labels"], "numba"), (["predict", "in.jsonl"], "streamer.monitoring.monitor")],
)
def test_readers_do_not_load_what_they_do_not_need(replayed, command, absent):
    arguments = [sys.executable, "-X", "importtime", "-m", "streamer", *command, "--state=state"]
    done = subprocess.run(arguments, cwd=replayed[0], capture_output=True, text=True, check=True)
    assert "sqlalchemy" in done.stderr and absent not in done.stderr
