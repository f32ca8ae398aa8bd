"""The histories' sums against scikit-learn, and their merging."""

import numpy as np
import pytest
import sqlalchemy as sa
from sklearn.metrics import precision_recall_fscore_support

from streamer.citation import Citation
from streamer.mesh.vocabulary import Vocabulary
from streamer.models.marks import Marks, Picks
from streamer.monitoring import tally
from streamer.monitoring.alarms import Alarm, Mover
from streamer.monitoring.records import Records
from streamer.monitoring.tally import WINDOW, Scored, Tally
from streamer.settings import Settings
from streamer.store import drift, history, history_tables, tables
from streamer.store.state import State

NAMES = ["Humans", *(f"Heading {n}" for n in range(1, 40))]


@pytest.fixture
def journal(tmp_path, database):
    settings = Settings(state=tmp_path, members=["vanilla"], database_url=database)
    with State(settings, write=True) as state, state.transaction() as journal:
        yield journal


@pytest.fixture
def vocabulary():
    vocabulary = Vocabulary()
    vocabulary.admit(Citation("1", mesh_names=tuple(NAMES)))
    return vocabulary


def window(seed):
    """Who said what, as matrices; and the same as a window."""
    random = np.random.default_rng(seed)
    true = random.random((WINDOW, len(NAMES))) < np.geomspace(0.9, 0.002, len(NAMES))
    said = {
        name: true ^ (random.random(true.shape) < 0.3 * true + 0.01)
        for name in ("published", "mule", "vanilla")
    }
    picks = {name: Picks(*np.nonzero(m), None) for name, m in (said | {"true": true}).items()}
    marks = (
        Marks.of([picks[name] for name in names.split()], np.ones(WINDOW, bool))
        for names in ("true mule vanilla", "true published")
    )
    journals = random.choice(["Gut", "Cell", "Pain"], WINDOW, p=[0.9, 0.07, 0.03]).tolist()
    methods = random.choice(["manual", "automated"], WINDOW).tolist()
    return true, said, Scored(*marks, journals, methods, [""] * WINDOW)


def add(journal, counter, vocabulary, scored, **options):
    records = Records()
    counter.add(scored, vocabulary, records, **options)
    end = counter.scored
    records.windows.append((end // WINDOW - 1, end, end, end, None))
    history.write(journal.connection, records, vocabulary)


def test_every_split_agrees_with_scikit_learn(journal, vocabulary):
    true, said, scored = window(0)
    add(journal, Tally(("vanilla",)), vocabulary, scored, last=True)
    parts = {"method": scored.methods, "journal": scored.journals}
    for split, size in {"all": 3, "no-check-tags": 3, "method": 6, "journal": 6}.items():
        rows = drift.quality(journal.connection, split=split)
        assert len(rows) == size
        for row in rows:
            chosen = np.array(parts.get(split, [""] * WINDOW)) == row.part
            pair = [m[chosen, int(split == "no-check-tags") :] for m in (true, said[row.member])]
            used = np.flatnonzero((pair[0] | pair[1]).any(0))
            assert row.citations == chosen.sum()
            for average in "micro", "macro":
                expected = precision_recall_fscore_support(
                    *pair, average=average, labels=used, zero_division=0
                )
                found = [getattr(row, f"{average}_{m}") for m in ("precision", "recall", "f")]
                assert found == pytest.approx(expected[:3])


def test_merging_keeps_the_sums_and_the_tables_level_off(journal, vocabulary, monkeypatch):
    monkeypatch.setattr(tally, "PERIOD", 500)
    monkeypatch.setattr(history, "TIERS", ((500, 500, 1000), (2000, 1000, 2000)))
    monkeypatch.setattr(history, "MEMORY", 4000)
    monkeypatch.setattr(history, "ROUTE_MEMORY", 1000)
    connection, counter, sizes = journal.connection, Tally(("vanilla",)), []
    true, said, scored = window(0)
    watched = [getattr(history_tables, n) for n in ("windows", "quality_counts", "label_counts")]
    watched += [history_tables.alarms, history_tables.movers, tables.route_changes, tables.routings]
    for end in range(WINDOW, 12_001, WINDOW):
        routes = [("Pain", "Pain", None if end % 500 else "llda", 0.1, 0.1)]
        routes += [("Gut", "Gut", "tuned", 0.2, 0.1)] * (end == WINDOW)
        journal.add_routing(end, "fused", 1, routes)
        connection.execute(tables.snapshots.update().values(learnt=end))
        movers = [Mover("use", "Pain", "Pain", 0, 1)]
        alarm = Alarm(end, end, "label", "Pain", "Pain", end, end, None, 0, 1, "", movers, end)
        history.write(connection, Records(alarms=[alarm]), vocabulary)
        add(journal, counter, vocabulary, scored)
        if end in (8000, 12_000):
            sizes.append(
                [connection.scalar(sa.select(sa.func.count()).select_from(t)) for t in watched]
            )
    assert sizes[0] == sizes[1]
    f = 2 * (true & said["mule"]).sum() / (true.sum() + said["mule"].sum())
    rows = drift.quality(connection, member="mule")
    assert [row.citations for row in rows[:6]] == [8000, 1000, 1000, 500, 500, 250]
    assert [row.micro_f for row in rows] == pytest.approx([f] * len(rows))
    assert [row.macro_f for row in rows] == pytest.approx([rows[-1].macro_f] * len(rows))
    journals = drift.quality(connection, split="journal", member="mule", total=True)
    assert {j.part: j.citations for j in journals} == {
        name: 48 * scored.journals.count(name) for name in scored.journals
    }
    periods = drift.label_history(connection, "heading 20")
    assert sum(period.citations for period in periods) == 12_000
    assert sum(period.actual for period in periods) == 48 * true[:, 20].sum()
    assert [(r.label, r.member) for r in drift.routes(connection)] == [
        ("Gut", "tuned"),
        ("Pain", "llda"),
    ]
