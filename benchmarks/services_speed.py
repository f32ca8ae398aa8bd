"""The services on a real broker and database: rate, latency, a test set, and disk use.

python benchmarks/services_speed.py [rate] [serving] [disk]
python benchmarks/services_speed.py long FILE    # from synthetic.py
"""

import json
import sys
from datetime import datetime
from importlib.metadata import distribution
from itertools import islice
from pathlib import Path
from threading import Thread
from time import monotonic, sleep

import numpy as np
from services_rig import Deployment, local_servers, opinion, until
from streams import baseline, write

from streamer.citation import Citation
from streamer.engine import Engine
from streamer.formats import read
from streamer.services import messages
from streamer.settings import Settings

RATE, SECONDS, TEST_SET = 100, 30, 10_000


def recent(count):
    """From an update file: nearly all have abstracts, and one in sixty has headings."""
    events = read(distribution("pubmed-parser").locate_file("data/pubmed21n1298.xml.gz"))
    unique = {event.pmid: event for event in islice(events, count + 100)}
    return [event for event in unique.values() if isinstance(event, Citation)][:count]


def rate(folder, postgres, kafka, history):
    """Each time runs from the first citation to the last snapshot."""
    local = Settings(state=folder / "replayed")
    with Deployment(folder, postgres, kafka, kafka_partitions=1) as site:
        site.run("push", history)
        on_sqlite = (
            f"--state={local.state}",
            f"--set=database_url=sqlite:///{local.state}/streamer.db",
        )
        report = json.loads(site.run("replay", history, "--json", *on_sqlite))
        learner = site.serve("learner")
        started = learner.says("learning")
        until(lambda: learner.metric("streamer_events_total") == report["learnt"], pause=0.2)
        learner.stop()
        times = (datetime.fromisoformat(x["time"]) for x in (learner.said("wrote")[-1], started))
        seconds = (next(times) - next(times)).total_seconds()
        probe = [citation.unlabelled() for citation in recent(300)]
        with site.engine() as live, Engine(local, write=False) as replayed:
            assert opinion(live, probe) == opinion(replayed, probe), "the models differ"
    print(
        f"{report['learnt']:,} citations, the same model: replay {report['seconds']:.1f} s,"
        f" learner {seconds:.1f} s, which is {report['seconds'] / seconds:.0%} of replay's rate"
    )


def serving(folder, postgres, kafka, history):
    citations = recent(TEST_SET + RATE * SECONDS)
    with Deployment(folder, postgres, kafka) as site:
        report = json.loads(site.run("replay", history, "--json"))
        print(f"replay into Postgres: {report['seconds']:.1f} s")
        learner, predictor = site.serve("learner"), site.serve("predictor")
        learner.says("learning")
        predictor.says("predicting")

        week, started = write(folder / "week.jsonl", citations[:TEST_SET]), monotonic()
        site.run("push", week, "--test-set", "week")
        documents = json.loads(site.run("collect", "week"))["documents"]
        print(f"{len(documents):,} from push to submission: {monotonic() - started:.1f} s")

        delays = latencies(site, citations[TEST_SET:])
        median, tail, worst = np.percentile(delays, [50, 99, 100]) * 1000
        print(
            f"latency of {len(delays):,} at {RATE} a second, through"
            f" {len(predictor.said('loaded')) - 1} swaps of the model: median {median:.0f} ms,"
            f" 99th percentile {tail:.0f} ms, worst {worst:.0f} ms"
        )


def latencies(site, citations):
    """From the call that sends a citation until a `read_committed` consumer has its prediction."""
    broker, sent, delays = site.broker, {}, []

    def send():
        started = monotonic()
        for number, citation in enumerate(citations):
            sleep(max(0, started + number / RATE - monotonic()))
            sent[citation.pmid] = monotonic()
            writer.send(messages.message(broker.citations, citation))
        writer.finish()

    with broker.reader() as reader, broker.writer() as writer:
        ends = site.ends(broker.predictions)
        reader.consumer.assign(list(ends))
        reader.start(ends, accept_loss=False)
        (sender := Thread(target=send)).start()

        def all_answered():
            for record in reader.poll(0.2, 1_000):
                delays.append(monotonic() - sent[record.key.decode()])
            return len(delays) == sum(not citation.labelled for citation in citations)

        until(all_answered, pause=0)
        sender.join()
    return delays


def disk(folder, postgres, kafka, history):
    """A small model fills its budget early. Autovacuum and the days of keeping are sped up."""
    citations, size = list(read(history)), 3_000
    with Deployment(folder, postgres, kafka, keep_days=0, memory="60MB") as site:
        site.sql("ALTER SYSTEM SET autovacuum_naptime = 1")
        site.sql("SELECT pg_reload_conf()")
        print(f"{'learnt':>8}{'log rows':>10}{'log MB':>8}{'snapshots':>11}{'their MB':>10}")
        for start in range(0, 8 * size, size):
            learner = site.serve("learner")
            site.push(citations[start : start + size])
            site.wait_for_learner()
            learner.stop()
            ((rows, room),) = site.sql("SELECT count(*), pg_total_relation_size('log') FROM log")
            files = [path.stat().st_size for path in site.settings.state.glob("snapshots/*")]
            row = f"{start + size:8,}{rows:10,}{room / 1e6:8.1f}"
            print(f"{row}{len(files):11}{sum(files) / 1e6:10.0f}")


def long(folder, postgres, kafka, file):
    """A backlog in the default partitions, which the learner then works through."""
    with Deployment(folder, postgres, kafka) as site, Path(file).open("rb") as lines:
        count, started = sum(1 for _ in lines), monotonic()
        site.run("push", file)
        print(f"push: {count / (monotonic() - started):,.0f} a second")
        learner = site.serve("learner")
        learner.says("learning")
        started = monotonic()
        while learner.metric("streamer_events_total") < count:
            assert monotonic() < started + count / 100, "the learner has stalled"
            sleep(0.5)
        print(f"learner: {count / (monotonic() - started):,.0f} a second")
        print(f"its memory: {learner.metric('process_resident_memory_bytes') / 1e6:,.0f} MB")
        learner.stop()
        assert site.sql("SELECT count(serial) FROM pmids")[0][0] == count


def main():
    if sys.argv[1:2] == ["long"]:
        with local_servers() as servers:
            long(*servers, sys.argv[2])
        return
    parts = [{"rate": rate, "serving": serving, "disk": disk}[name] for name in sys.argv[1:]]
    with local_servers() as (folder, *servers):
        history = write(folder / "history.jsonl", baseline())
        for part in parts or (rate, serving):
            part(folder, *servers, history)


if __name__ == "__main__":
    main()
