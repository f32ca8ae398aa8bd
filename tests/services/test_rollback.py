from datetime import UTC, datetime
from random import Random

import pytest
import sqlalchemy as sa
from msgspec.structs import replace
from services_rig import opinion

from streamer import rollback
from streamer.checks import planted
from streamer.citation import Deletion
from streamer.engine import Engine
from streamer.errors import SettingsError
from streamer.settings import Settings

CITATIONS = planted(1_300)
PROBE = [citation.unlabelled() for citation in planted(30, seed=9, first=900_000)]
SMALL = {"memory": "60MB", "window": 300, "mule_period": 200, "mule_buffer": 400}
KEPT = [
    "SELECT position, verdict, serial, first, payload FROM log WHERE position > 400 ORDER BY 1",
    "SELECT * FROM pmids ORDER BY 1",
    "SELECT * FROM buffer WHERE serial >= 700 ORDER BY 1",
    "SELECT learnt, baseline, moved FROM routings ORDER BY 1",
    "SELECT * FROM route_changes ORDER BY 1, 2",
    "SELECT number, position, kind, summary FROM alarms ORDER BY 1",
    "SELECT split, part, member, sum(citations), sum(hits) FROM quality_counts GROUP BY 1, 2, 3"
    " ORDER BY 1, 2, 3",
    "SELECT label, sum(hits), sum(actual) FROM label_counts GROUP BY 1 ORDER BY 1",
]


def wrong(citations):
    return [replace(c, mesh_ids=("D000009",), mesh_names=("Wrong",)) for c in citations]


BEFORE = CITATIONS[:500] + [citation.unlabelled() for citation in CITATIONS[500:550]]
BAD = [*wrong(CITATIONS[450:900]), Deletion("10"), *wrong(CITATIONS[:5])]
AFTER = CITATIONS[2:4] + CITATIONS[480:520] + CITATIONS[700:]


@pytest.fixture(params=["sqlite", "postgres"])
def fresh(request, tmp_path):
    """Makes settings for a new state."""
    if request.param == "postgres":
        return lambda _: request.getfixturevalue("deploy")().settings
    return lambda name: Settings(state=tmp_path / name, **SMALL)


def learn(settings, events):
    """In runs of any length, which the range will cut through."""
    random = Random(0)
    with Engine(settings) as engine:
        while events:
            size = random.randint(50, 300)
            with engine.transaction() as journal:
                engine.process(journal, events[:size])
            engine.state.keep_daily()
            engine.checkpoint()
            events = events[size:]


def contents(settings):
    with Engine(settings) as engine, engine.transaction() as journal:
        rows = [journal.connection.execute(sa.text(query)).all() for query in KEPT]
        return [engine.position, engine.seen, opinion(engine, PROBE), *rows]


def roll_back(settings, to, until=None):
    with Engine(settings) as engine:
        rollback.roll_back(engine, rollback.find(engine.state, to, until))


def test_it_is_as_if_the_range_had_never_come(fresh, monkeypatch):
    spoilt, clean = fresh("spoilt"), fresh("clean")
    learn(spoilt, BEFORE + BAD + AFTER)
    learn(clean, BEFORE + AFTER)
    untouched, bad = contents(spoilt), (len(BEFORE), len(BEFORE + BAD))

    redo = rollback._redo
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(rollback, "_redo", lambda *arguments: (redo(*arguments), 1 / 0))
        roll_back(spoilt, *bad)
    assert contents(spoilt) == untouched

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Engine, "write_history", lambda _: 1 / 0)  # It dies just after its commit.
        roll_back(spoilt, *bad)
    with Engine(spoilt) as engine:
        engine.checkpoint()
    assert contents(spoilt) == contents(clean)

    for settings in spoilt, clean:
        roll_back(settings, 777)
    assert contents(spoilt) == contents(clean)
    assert contents(spoilt)[0] == 777


def test_the_command_takes_times_and_refuses_what_it_cannot_do(streamer, tmp_path):
    settings = Settings(state=tmp_path / "state", **SMALL)
    command = "rollback", "--state", settings.state, "--to"
    learn(settings, BEFORE)
    moment = datetime.now(UTC).isoformat()
    learn(settings, BAD)
    with Engine(settings):
        assert "stop the learner" in streamer(*command, moment, fails=True).stderr
        said = streamer(*command, moment, "--dry-run").stdout
    assert "Would take out positions 551 to 1006 (55 correction, 1 deletion, 400 new)" in said
    assert "has now learnt 500 citations" in streamer(*command, moment).stdout
    assert "no position, nor a time" in streamer(*command, "yesterday", fails=True).stderr
    with pytest.raises(SettingsError, match="the log ends at position 550"):
        roll_back(settings, 550)

    short = Settings(state=tmp_path / "short", keep_days=0, **SMALL)
    learn(short, CITATIONS[:800])
    for point in 10, datetime.fromisoformat(moment):
        with pytest.raises(SettingsError, match="no going back before it"):
            roll_back(short, point)
