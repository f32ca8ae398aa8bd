"""The engine's rules: test then train, two qualities, once only, deterministic, bounded."""

from itertools import islice, pairwise
from random import Random

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from streamer import read
from streamer.checks import planted
from streamer.citation import Deletion
from streamer.formats import Source
from streamer.replay import Release, Replay
from streamer.store import tables


def rows(engine, table):
    with engine.transaction() as journal:
        return journal.connection.execute(table.select().order_by(table.c[0])).all()


def published(outcome):
    return [p for stride in outcome.strides for p in stride.predictions()]


@pytest.mark.parametrize("seed", range(3))
def test_batches_and_restarts_do_not_matter(opened, messy, feed, opinion, seed):
    events, random = messy(900), Random(seed)
    with opened("whole") as engine:
        said = published(feed(engine, events, publish=True))
        expected, buffer = opinion(engine), rows(engine, tables.buffer)
        assert len(engine.indexer.routing.moves)

    again, engine = [], opened("pieces")
    for start, end in pairwise([0, *sorted(random.sample(range(len(events)), 12)), len(events)]):
        again += published(feed(engine, events[start:end], publish=True))
        if random.random() < 0.3:
            engine.checkpoint()
        if random.random() < 0.4:
            engine.close()
            engine = opened("pieces")
    with engine:
        assert again == said
        assert opinion(engine) == expected
        assert rows(engine, tables.buffer)[-400:] == buffer[-400:]


def test_batches_do_not_matter_while_real_names_are_being_learnt(opened, feed, nlm):
    events = list(islice(read(nlm / "pubmed20n0014.xml.gz"), 1500))
    with opened("whole") as whole, opened("pieces") as pieces:
        parts = [feed(pieces, events[k : k + 37], publish=True) for k in range(0, 1500, 37)]
        assert [p for part in parts for p in published(part)] == published(
            feed(whole, events, publish=True)
        )


def test_headings_cannot_reach_their_own_prediction(opened, feed):
    stream = planted(330)
    stream[310] = replace(stream[310], title="Zika in the liver")
    changed = [*stream]
    changed[310] = replace(stream[310], mesh_ids=("D800000",), mesh_names=("Zika",))
    with opened("a") as a, opened("b") as b:
        first, second = (
            published(feed(e, s, publish=True)) for e, s in ((a, stream), (b, changed))
        )
    assert first[:311] == second[:311]
    assert first[311:] != second[311:]


def test_unlabelled_text_and_repeats_change_nothing(opened, feed, opinion):
    stream = planted(250)
    with opened() as engine:
        feed(engine, stream)
        before = opinion(engine)
        reordered = [
            replace(c, mesh_ids=(), mesh_names=[n.upper() for n in c.mesh_names[::-1]])
            for c in stream
        ]
        unlabelled = [c.unlabelled() for c in stream + planted(100, seed=5, first=1000)]
        outcome = feed(engine, reordered + unlabelled + [Deletion("5000")], publish=True)
        assert outcome.verdicts == {"unchanged": 251, "unlabelled": 350}
        assert opinion(engine) == before
        assert (engine.indexer.learnt, engine.seen) == (250, 350)


def test_a_correction_is_learnt_but_not_scored(opened, feed):
    stream = planted(250)
    corrected = [replace(c, mesh_ids=("D800000",), mesh_names=("Zika",)) for c in stream[-60:]]
    with opened() as engine:
        feed(engine, stream)
        network = engine.indexer.members["fused"].memory.first.first.copy()
        assert feed(engine, corrected).verdicts == {"correction": 60}
        assert len(rows(engine, tables.buffer)) == engine.indexer.learnt == 250
        assert (engine.indexer.members["fused"].memory.first.first == network).all()
        for member in "tuned", "neighbours", "llda":
            ranking = engine.indexer.rank(corrected[-1:]).rankings[member]
            assert engine.indexer.vocabulary.find("Zika") in ranking.labels[0, :4]
        assert feed(engine, corrected).verdicts == {"unchanged": 60}


def test_a_deletion_leaves_the_windows(opened, feed):
    odd = replace(
        planted(1, first=999)[0], title="Zika", abstract="zikv", mesh_ids=(), mesh_names=("Zika",)
    )

    def proposing(engine):
        rankings, zika = engine.indexer.rank([odd]).rankings, engine.indexer.vocabulary.find("Zika")
        return {name for name, r in rankings.items() if zika in r.labels[0, : r.sizes[0]]}

    with opened() as engine:
        feed(engine, [*planted(100), odd])
        assert {"neighbours", "llda", "tuned"} <= proposing(engine)
        assert feed(engine, [Deletion("999")] * 2).verdicts == {"deletion": 1, "unchanged": 1}
        assert {"neighbours", "llda", "tuned"} & proposing(engine) == {"tuned"}
        assert feed(engine, [odd]).verdicts == {"correction": 1}


def test_an_older_version_never_replaces_a_newer(opened, feed):
    old, new = planted(1)[0], replace(planted(1, seed=1)[0], version=2)
    with opened() as engine:
        assert feed(engine, [new, old]).verdicts == {"new": 1, "unchanged": 1}
        assert feed(engine, [old, replace(old, version=3)]).verdicts == {
            "unchanged": 1,
            "correction": 1,
        }


def test_a_test_set_is_only_predicted(opened, feed):
    with opened() as engine:
        feed(engine, planted(50))
        week = [replace(c, test_set="week") for c in planted(5, first=100)]
        assert len(published(feed(engine, week, publish=True))) == 5
        assert (engine.indexer.learnt, engine.seen, engine.position) == (50, 50, 50)


def test_automatic_headings_can_be_kept_out(opened, feed):
    stream = [
        replace(c, indexing_method=m)
        for c, m in zip(planted(3), ("Automated", "Curated", None), strict=True)
    ]
    with opened(learn_automated=False) as engine:
        assert feed(engine, stream).verdicts == {"unlabelled": 1, "new": 2}


def test_published_quality_scores_the_first_prediction(opened, feed):
    *stream, late = planted(200)
    with opened() as engine:
        feed(engine, stream[:1])
        first, *_ = published(
            feed(engine, [late.unlabelled(), *stream, late.unlabelled()], publish=True)
        )
        (stride,) = feed(engine, [late], publish=True).strides
        right = len({h.id for h in first.labels} & {*late.mesh_ids})
        assert stride.published.tolist() == [[right, len(first.labels), 3]]
        assert stride.marks.counts(0)[0, 0, 0] == 3 > right
        assert not rows(engine, tables.published)


def test_too_many_headings_are_refused_alone(opened, feed):
    a, b, c = planted(3)
    with opened() as engine:
        outcome = feed(
            engine, [a, replace(b, mesh_ids=(), mesh_names=tuple(f"n{k}" for k in range(200))), c]
        )
        assert outcome.refused == [(1, "PMID 2: 200 headings; 128 at most")]
        assert (engine.indexer.learnt, engine.indexer.vocabulary.find("n0")) == (2, None)


def test_log_buffer_and_snapshots_level_off(opened, feed, tmp_path):
    with opened() as engine:
        for first in range(1, 1500, 300):
            feed(engine, planted(300, seed=first, first=first))
            engine.checkpoint()
        assert len(rows(engine, tables.log)) == 300
        assert len(rows(engine, tables.buffer)) == 400 + 300
    assert len(list(tmp_path.glob("state/snapshots/*"))) == 2


def test_the_history_of_routings_adds_up_to_the_routing(opened, messy, feed):
    with opened() as engine:
        feed(engine, messy(900))
        changes = rows(engine, tables.route_changes)
        routes = {change.label: change.member for change in changes}
        ids, names = engine.indexer.vocabulary.ids, engine.settings.members
        moves = {ids[label]: names[member] for label, member, *_ in engine.indexer.routing.moves}
        assert {label: member for label, member in routes.items() if member} == moves
        assert all(c.gain > 0 and 0 < c.p_value <= 1 for c in changes if c.member)
        assert [r.learnt for r in rows(engine, tables.routings)] == [100, 200, 400, 600, 800]


def test_migrations_build_the_tables_that_the_code_uses(opened):
    from alembic.autogenerate import compare_metadata
    from alembic.migration import MigrationContext

    with opened() as engine, engine.transaction() as journal:
        assert (
            compare_metadata(MigrationContext.configure(journal.connection), tables.metadata) == []
        )
        assert journal.connection.scalar(sa.text("PRAGMA journal_mode")) == "wal"


def test_overlapping_strides_change_nothing(opened, messy, written, opinion, monkeypatch, tmp_path):
    swap = {"D900000": "D900001", "D900001": "D900000"}
    later = [
        replace(c, year=2001, mesh_names=(), mesh_ids=tuple(swap.get(i, i) for i in c.mesh_ids))
        for c in planted(500, seed=2, first=5000)
    ]
    stream = written("stream", [*messy(400), *planted(900, seed=1, first=1000), *later])
    mesh = tmp_path / "mesh.xml"
    mesh.write_text(
        "<DescriptorRecordSet><DescriptorRecord><DescriptorUI>D900002</DescriptorUI><DescriptorName>"
        "<String>Cor</String></DescriptorName></DescriptorRecord></DescriptorRecordSet>"
    )

    def run(name):
        with opened(name) as engine:
            releases, said = [Release(mesh, "2001-01-01")], tmp_path / f"{name}.jsonl"
            replay = Replay(engine, [Source(stream)], releases, predictions=said)
            replay.run()
            assert engine.indexer.meanings.pairs
            return said.read_text(), replay.alarms, opinion(engine), rows(engine, tables.buffer)

    monkeypatch.setattr("streamer.models.indexer.CHUNK", 10_000)  # All in the calling thread.
    plain = run("plain")
    monkeypatch.setattr("streamer.models.indexer.CHUNK", 20)
    monkeypatch.setattr("streamer.replay.STRIDE", 130)
    assert run("overlapping") == plain
    assert '"Heart"' in plain[0]
    assert '"Cor"' in plain[0]
