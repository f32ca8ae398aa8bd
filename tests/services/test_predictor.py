import json
import socket
import threading

import pytest
from kafka import KafkaAdminClient
from msgspec.structs import replace
from services_rig import until

from streamer.checks import planted
from streamer.citation import Deletion
from streamer.errors import InputError
from streamer.formats import jsonl
from streamer.services import broker as kafka
from streamer.services import exchange


def save(site, citations):
    with site.engine(write=True) as engine:
        with engine.transaction() as journal:
            engine.process(journal, citations)
        engine.checkpoint()


def published(site):
    site.wait_for_predictors()
    return {r.key.decode(): r.value for r in site.read(site.broker.predictions)}


def test_a_predictor_waits_for_a_model_and_then_follows_sound_snapshots(site):
    citations, predictor = planted(403), site.serve("predictor")
    asked = [citation.unlabelled() for citation in citations[400:]]
    site.push([asked[0], citations[0], Deletion("5")])
    site.push_raw(b"rubbish")
    predictor.says("waiting for a model")
    assert predictor.get("/ready")[0] == 503
    save(site, citations[:300])
    with site.engine() as engine:
        expected = jsonl.encode(engine.indexer.predict(asked[:1])[0])
    assert published(site) == {"401": expected, "5": b'{"pmid":"5","deleted":true}'}

    (site.settings.state / "snapshots" / "torn").write_bytes(b"torn")
    site.sql("INSERT INTO snapshots VALUES (350, 350, 'torn', '0', now())")
    predictor.says("keeping the model in use")
    site.push(asked[1:2])
    assert json.loads(published(site)["402"])["model"] == 300

    save(site, citations[300:400])
    predictor.says("loaded a snapshot", times=2)
    site.push(asked[2:])
    assert json.loads(published(site)["403"])["model"] == 400
    assert predictor.get("/ready")[0] == 200
    until(lambda: predictor.metric("streamer_predictions_total") == 3)
    predictor.stop()

    # The learner finds the predictions and their headings waiting together.
    site.push(citations[400:402])
    learner = site.serve("learner")
    site.wait_for_learner()
    learner.stop()
    assert site.sql("SELECT pmid FROM published") == [(403,)]
    scored = "SELECT sum(citations) FROM drift_quality WHERE member = 'published' AND split = 'all'"
    assert site.sql(scored)[0][0] == 2


def test_a_test_set_is_only_predicted_and_comes_back_as_a_submission(site, streamer, written):
    citations = planted(320)
    save(site, citations[:300])
    site.serve("learner")
    push = "push", "--test-set", "batch 1/week 2"
    streamer(*push, written("wrong", citations[:5]), env=site.env)
    again = streamer(*push, written("week", citations[298:] + citations[-1:]), env=site.env)
    assert "replaces the earlier test set" in again.stderr
    early = streamer("collect", push[2], "--timeout=0", env=site.env, fails=True)
    assert "22 of 22" in early.stderr and "Missing: 299, 300, 301" in early.stderr

    site.serve("predictor")
    done = streamer("collect", push[2], "--timeout=180", env=site.env)
    documents = json.loads(done.stdout)["documents"]
    assert [document["pmid"] for document in documents] == list(range(299, 321))
    right = [
        set(d["labels"]) == set(c.mesh_ids) for d, c in zip(documents, citations[298:], strict=True)
    ]
    assert sum(right) > 15
    assert "22 predictions from the model that had learnt 300" in done.stderr
    assert "already learnt 2 PMIDs (299, 300)" in done.stderr

    site.push([replace(citations[310], test_set="by another program")])
    assert [a.pmid for a in exchange.collect(site.broker, "by another program", 60)] == ["311"]
    with pytest.raises(exchange.Incomplete, match="no test set 'typo'"):
        exchange.collect(site.broker, "typo", 60)
    site.wait_for_learner()
    site.wait_for_learner(site.broker.predictions)
    assert site.sql("SELECT max(position), (SELECT count(*) FROM published) FROM log") == [(300, 0)]


def test_push_tells_how_far_it_got(site):
    def broken():
        yield from planted(3)
        raise InputError("file: truncated")

    with pytest.raises(InputError, match="truncated; the 3 messages before it were sent"):
        site.push(broken())
    huge, skipped = replace(planted(1)[0], abstract="\1" * 190_000), []
    assert exchange.push(site.broker, [huge], skipped.append) == 0
    assert "over 1,000,000 bytes" in str(skipped[0])


def test_push_fails_when_the_broker_refuses_a_message(site):
    strict = {site.broker.citations: {"configs": {"max.message.bytes": "2000"}}}
    with KafkaAdminClient(bootstrap_servers=site.values["kafka_brokers"]) as admin:
        admin.create_topics(strict, wait_for_metadata=True)
    with pytest.raises(kafka.BrokerError, match=r"TooLarge.*only the first 0 messages"):
        site.push([replace(planted(1)[0], abstract="long " * 1_000)])


def test_push_fails_without_a_broker(deploy, monkeypatch):
    monkeypatch.setattr(kafka, "REQUEST_MS", 500)
    threads = set(threading.enumerate())
    with socket.socket() as deaf, pytest.raises(kafka.BrokerError, match="ECONNREFUSED"):
        deaf.bind(("127.0.0.1", 0))
        deploy(kafka_brokers=f"127.0.0.1:{deaf.getsockname()[1]}").push(planted(1))
    until(lambda: set(threading.enumerate()) <= threads, 10)  # An outage must not pile them up.


def test_a_second_model_runs_beside_the_live_one_and_takes_over(deploy):
    citations, live = planted(302), deploy(kafka_partitions=1)
    second = deploy(kafka_citations_topic=live.broker.citations, members="vanilla")
    save(live, citations[:100])
    live.push([*citations[:300], citations[300].unlabelled()])
    old, learner = live.serve("predictor"), second.serve("learner")
    live.wait_for_predictors()
    second.wait_for_learner()
    for process in old, learner:
        process.stop()

    second.values["kafka_prefix"] = live.values["kafka_prefix"]
    live.push([citations[301].unlabelled()])
    learner = second.serve("learner")
    second.serve("predictor")
    live.wait_for_predictors()
    answers = [json.loads(record.value) for record in live.read(live.broker.predictions)]
    assert [(a["pmid"], a["model"]) for a in answers] == [("301", 100), ("302", 300)]
    until(lambda: second.sql("SELECT count(*) FROM published") == [(2,)])
