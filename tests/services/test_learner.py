import json
import resource
import socket

import pytest
from kafka import KafkaAdminClient, KafkaProducer
from msgspec.structs import replace
from services_rig import opinion, until

from streamer.checks import planted
from streamer.citation import Deletion
from streamer.formats import jsonl
from streamer.services import learner as learning
from streamer.services import outbox
from streamer.services.broker import Message

PROBE = [citation.unlabelled() for citation in planted(30, seed=9, first=900_000)]


def learn(engine, events):
    with engine.transaction() as journal:
        engine.process(journal, events)


def test_a_backfill_and_then_the_topic_give_the_model_of_one_replay(deploy, written):
    citations = planted(900)
    live = [*citations[450:], Deletion("7"), replace(citations[880], pmid="881", title="Again")]
    site, other = deploy(kafka_partitions=1), deploy()
    site.run("replay", written("history", citations[:500]))
    assert site.run("push", written("live", live)).startswith(b"sent 452 messages")
    learner = site.serve("learner")
    assert learner.says("wrote a snapshot")["learnt"] == 900
    assert learner.get("/ready") == learner.get("/health") == (200, "learning\n")
    assert learner.metric("streamer_events_total", verdict="new") == 400
    assert learner.metric("streamer_events_total", verdict="unchanged") == 51
    until(lambda: learner.metric("streamer_lag_messages") == 0)
    learner.stop()
    with site.engine() as served, other.engine(write=True) as replayed:
        learn(replayed, citations[:500] + live)
        assert opinion(served, PROBE) == opinion(replayed, PROBE)


def test_bad_messages_go_to_dead_letters_once_and_the_stream_goes_on(site):
    good = planted(505)
    odd = [replace(c, journal="NUL\0", mesh_ids=(), mesh_names=("NUL\0",)) for c in good[:500]]
    bad = {
        b'{"pmid": "1", "title": ': "truncated",
        b"[1]": "Expected `object`",
        b'{"pmid": "2", "title": "\xff"}': "not UTF-8",
        None: "empty",
        b'{"title": "T"}': "no PMID",
        b'{"pmid": "3", "title": "%s"}' % (b"x" * 900_000): "200,000 characters",
        jsonl.encode(replace(good[0], mesh_ids=(), mesh_names=tuple(map(str, range(200))))): "128",
    }
    site.push_raw(*bad)
    site.push_raw(b'{"pmid": "x", "model": 1, "labels": []}', topic=site.broker.predictions)
    site.push(odd)
    for codec, citation in zip(("gzip", "lz4", "snappy", "zstd"), good[500:], strict=False):
        address = site.values["kafka_brokers"]
        with KafkaProducer(bootstrap_servers=address, compression_type=codec) as producer:
            producer.send(site.broker.citations, jsonl.encode(citation)).get(30)
    first = site.serve("learner")
    site.wait_for_learner()
    first.kill()
    site.push(good[504:])
    assert site.serve("learner").says("wrote a snapshot")["learnt"] in (504, 505)
    site.wait_for_learner()
    assert site.sql("SELECT count(serial) FROM pmids") == [(505,)]
    letters = [json.loads(record.value) for record in site.read(site.broker.dead_letters)]
    assert [letter["topic"] for letter in letters].count(site.broker.predictions) == 1
    letters = {x["offset"]: x for x in letters if x["topic"] == site.broker.citations}
    assert len(site.read(site.broker.dead_letters)) == len(bad) + 1
    for offset, (value, reason) in enumerate(bad.items()):
        assert reason in letters[offset]["reason"]
        assert letters[offset]["size"] == len(value or b"")


def test_learners_that_start_together_elect_one_which_loads_mesh(site, mesh_file):
    learners = [site.serve("learner") for _ in range(2)]

    def states():
        return [learner.get("/ready")[1].partition(":")[0].strip() for learner in learners]

    until(lambda: sorted(states()) == ["learning", "standing by"])
    release = mesh_file("desc.xml", D000001="Calcimycin")
    assert b"added    D000001    Calcimycin" in site.run("mesh", "load", release)
    leader = learners.pop(states().index("learning"))
    assert leader.said("loaded a MeSH release")
    assert site.sql("SELECT position, verdict FROM log") == [(1, "mesh")]
    assert not list(site.settings.state.glob("inbox/*"))
    leader.stop()
    learners[0].says("learning")
    assert learners[0].metric("streamer_standby") == 0


def test_the_learner_stops_when_unread_messages_are_gone(deploy):
    site, citations = deploy(kafka_partitions=1), planted(30)
    site.push(citations[:10])
    learner = site.serve("learner")
    site.wait_for_learner()
    learner.stop()
    site.push(citations[10:])
    with KafkaAdminClient(bootstrap_servers=site.values["kafka_brokers"]) as admin:
        admin.delete_records(dict.fromkeys(site.ends(site.broker.citations), 25))
        learner = site.serve("learner")
        assert learner.wait(120) == 1
        assert learner.said("retention has deleted the unread offsets 10 to 24")
        learner = site.serve("learner", "--accept-loss")
        assert learner.says("wrote a snapshot")["learnt"] == 15
        learner.stop()
        admin.delete_topics([site.broker.citations])
        until(lambda: site.broker.citations not in admin.list_topics())
    site.push(planted(40, first=100))
    assert site.serve("learner").says("is not the topic of that name")["level"] == "error"


def test_an_absent_database_fails_readiness_and_leaks_no_password(deploy):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        site = deploy(database_url=f"postgresql://u:hunter2@127.0.0.1:{port}/d?password=hunter2")
        learner = site.serve("learner")
        assert learner.says("Connection refused", times=3)["retry_in"] > 0.5
        status, reason = learner.get("/ready")
        assert (status, learner.get("/health")[0]) == (503, 200)
        learner.stop()
    assert "hunter2" not in learner.log.read_text() + reason


def test_the_outbox_sends_once_though_its_learner_dies_between_the_commits(site, monkeypatch):
    broker = site.broker
    partition = broker.topics()[broker.drift].partitions[0]

    def relay(*values):
        with engine.transaction() as journal:
            outbox.add(journal, [Message(broker.drift, value) for value in values])
        with broker.writer("learner") as writer, broker.reader("outbox") as cursor:
            outbox.Relay(engine.state, writer, cursor, partition).flush()

    with site.engine(write=True) as engine:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(outbox, "_clear", lambda *_: 1 / 0)
            relay(b"a", b"b")
        relay(b"c")
        relay(b"d")
    assert [record.value for record in site.read(broker.drift)] == [b"a", b"b", b"c", b"d"]


def test_snapshots_keep_to_their_share_of_time_unless_recovery_would_be_long(site, monkeypatch):
    clock, written, cost = [0.0], [], 3

    def checkpoint():
        clock[0] += cost
        written.append(clock[0])
        engine.unsaved_seconds = 0

    def run(seconds, *, changing, busy):
        end, before = clock[0] + seconds, len(written)
        while clock[0] < end:
            clock[0] += 5
            engine.unsaved_seconds += 5 * busy
            if changing:
                snapshots.changed()
            snapshots.write_if_due()
        return len(written) - before

    with site.engine(write=True) as engine:
        monkeypatch.setattr(learning, "monotonic", lambda: clock[0])
        monkeypatch.setattr(engine, "checkpoint", checkpoint)
        snapshots = learning.Snapshots(engine)
        assert run(3_000, changing=True, busy=0.01) * 3 == pytest.approx(0.05 * 3_000, abs=3)
        assert run(3_000, changing=False, busy=0) <= 1
        assert 10 <= run(380, changing=True, busy=1) <= 11
        cost = 1  # A cheaper snapshot buys a quicker takeover.
        run(40, changing=True, busy=1)
        assert run(320, changing=True, busy=1) >= 20


def test_a_full_disk_stops_the_learner_and_loses_nothing(site):
    learner = site.serve("learner")
    learner.says("learning")
    resource.prlimit(learner.pid, resource.RLIMIT_FSIZE, (10**6, 10**6))
    site.push(planted(100))
    assert learner.wait(60) == 1
    assert "cannot write the snapshot" in learner.log.read_text()
    assert "Traceback" not in learner.log.read_text()
    site.serve("learner")
    site.wait_for_learner()
    with site.engine() as engine:
        assert engine.indexer.learnt == 100
