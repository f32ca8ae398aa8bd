"""Kills, pauses and restarts the services, the broker and the database under a steady stream.

    python benchmarks/faults.py [--faults 32] [--seed 0] [KEY=VALUE ...]

It fails unless nothing was lost or done twice.
"""

import argparse
import json
from collections import Counter
from itertools import cycle, islice
from random import Random
from signal import SIGCONT, SIGKILL, SIGQUIT, SIGSTOP
from threading import Event, Thread
from time import monotonic, sleep

import psycopg
from msgspec.structs import replace
from services_rig import Deployment, local_servers, opinion, until
from streams import baseline

from streamer.citation import Citation, Deletion
from streamer.engine import STRIDE, Engine
from streamer.errors import InputError
from streamer.services import messages
from streamer.services.broker import BrokerError, Message
from streamer.settings import Settings
from streamer.store.journal import Verdict

BURST, PAUSE = 20, 0.15


class Stream(Thread):
    """Citations before and after their headings, with corrections, deletions and rubbish."""

    def __init__(self, broker, citations, random):
        super().__init__(daemon=True)
        self.broker, self.citations, self.random = broker, citations, random
        self.flowing, self.over = Event(), False

    def messages(self):
        topic, random = self.broker.citations, self.random
        for number, citation in enumerate(self.citations):
            earlier = self.citations[random.randint(0, number)]
            corrected = replace(earlier, mesh_ids=citation.mesh_ids, mesh_names=citation.mesh_names)
            coming = self.citations[(number + 300) % len(self.citations)].unlabelled()
            rare = [earlier, corrected, Deletion(earlier.pmid)] if random.random() < 0.02 else []
            for event in citation, *rare, *[coming] * (random.random() < 0.5):
                yield messages.message(topic, event)
            if random.random() < 0.02:
                yield Message(topic, b"{rubbish %d" % number, b"%d" % number)

    def run(self):
        stream, burst = self.messages(), []
        while not self.over:
            try:
                with self.broker.failures(), self.broker.writer() as writer:
                    while self.flowing.wait() and not self.over:
                        burst = burst or list(islice(stream, BURST))
                        for message in burst:
                            writer.send(message)
                        writer.finish()
                        self.over, burst = self.over or not burst, []
                        sleep(PAUSE)
            except BrokerError:
                sleep(1)


class Faults:
    def __init__(self, site, postgres, kafka, stream):
        self.site, self.postgres, self.kafka, self.stream = site, postgres, kafka, stream
        self.learners = [site.serve("learner"), site.serve("learner")]
        self.predictors = [site.serve("predictor"), site.serve("predictor")]
        self.takeovers = {"killed": [], "paused": []}

    def leader(self):
        def learning():
            return [p for p in self.learners if p.get("/ready") == (200, "learning\n")]

        return until(learning)[0]

    def position(self):
        return self.site.sql("SELECT max(position) FROM log")[0][0] or 0

    def recover(self):
        """Waits until the log grows again."""
        self.leader()
        before = self.position()
        until(lambda: self.position() > before or self.stream.over)

    def kill_learner(self):
        self._replace(self._with_standby())

    def kill_learner_in_snapshot(self):
        """A lull brings on a snapshot. The part that is left shows that the kill came in time."""
        folder, caught = self.site.settings.state / "snapshots", False
        while not caught:
            self.recover()
            leader, old = self._with_standby(), set(folder.glob("*.part"))
            self.stream.flowing.clear()
            try:
                parts = until(lambda: set(folder.glob("*.part")) - old, 30, 0.001)  # noqa: B023
                leader.kill()
                leader.wait()
                caught = parts.pop().exists()
            except TimeoutError:
                continue  # It had just written one.
            finally:
                self.stream.flowing.set()
            self._replace(leader)

    def pause_learner(self):
        """It is stopped inside a transaction that has written, and wakes as a zombie."""
        leader = self._with_standby()
        writing = "SELECT 1 FROM pg_locks WHERE relation = 'log'::regclass AND mode LIKE 'RowEx%'"
        with psycopg.connect(self.site.values["database_url"], autocommit=True) as connection:
            while True:
                until(lambda: connection.execute(writing).fetchone(), pause=0.001)
                leader.send_signal(SIGSTOP)
                sleep(0.1)
                if connection.execute(writing).fetchone():
                    break
                leader.send_signal(SIGCONT)
        self.learners.remove(leader)
        self._time_takeover("paused")
        leader.send_signal(SIGCONT)
        until(lambda: "standing by" in leader.get("/ready")[1])
        self.learners.append(leader)

    def kill_predictor(self):
        self._working_predictor().kill()
        self.add_predictor()

    def pause_predictor(self):
        """Until the group has given its partitions to another."""
        predictor = self._working_predictor()
        other = self.predictors[0]
        until(lambda: other.get("/ready")[0] == 200)
        joins = len(other.said("joined"))
        predictor.send_signal(SIGSTOP)
        other.says("joined", joins + 1)
        sleep(1)
        predictor.send_signal(SIGCONT)
        self.predictors.append(predictor)

    def add_predictor(self):
        self.predictors.append(self.site.serve("predictor"))

    def stop_predictor(self):
        self._working_predictor().stop()

    def kill_broker(self):
        self.kafka.stop(SIGKILL)
        self.kafka.start()

    def crash_database(self):
        self.postgres.stop(SIGQUIT)
        self.postgres.start()

    def _with_standby(self):
        leader = self.leader()
        (standby,) = (process for process in self.learners if process is not leader)
        until(lambda: "standing by" in standby.get("/ready")[1])
        return leader

    def _working_predictor(self):
        until(lambda: self.predictors[0].get("/ready")[0] == 200)
        return self.predictors.pop(0)

    def _replace(self, leader):
        leader.kill()
        self.learners.remove(leader)
        self._time_takeover("killed")
        self.learners.append(self.site.serve("learner"))

    def _time_takeover(self, how):
        started = monotonic()
        self.recover()
        self.takeovers[how].append(round(monotonic() - started, 1))


# In this order two or three predictors run at any time. The slow faults come once a round.
ROUND = """kill_learner add_predictor crash_database kill_predictor kill_learner_in_snapshot
stop_predictor pause_learner kill_broker pause_predictor kill_learner add_predictor kill_predictor
crash_database kill_learner stop_predictor kill_predictor""".split()  # noqa: SIM905


def audit(site, folder, probe):
    """Compares the topics and the database with what was in the citations topic."""
    broker, labelled, asked, bad = site.broker, set(), Counter(), Counter()
    for record in site.read(broker.citations):
        try:
            event = messages.event_in(record)
        except InputError:
            bad[record.partition, record.offset] += 1
            continue
        if isinstance(event, Citation) and event.labelled:
            labelled.add(event.pmid)
        else:
            asked[messages.origin(record)] += 1
    answered = Counter(dict(r.headers)["origin"] for r in site.read(broker.predictions))
    letters = [json.loads(record.value) for record in site.read(broker.dead_letters)]
    alarms = [json.loads(record.value)["number"] for record in site.read(broker.drift)]
    stored = [number for (number,) in site.sql("SELECT number FROM alarms ORDER BY number")]

    fresh = Settings(state=folder / "replayed", **site.settings.chosen())
    learnt, position = Counter(), 0
    with site.engine() as live, Engine(fresh) as replayed, live.transaction() as log:
        while entries := log.entries(position, STRIDE):
            learnt.update(entry.event.pmid for entry in entries if entry.verdict == Verdict.NEW)
            with replayed.transaction() as journal:
                replayed.process(journal, [entry.event for entry in entries])
            position = entries[-1].position
        same = live.position == replayed.position and opinion(live, probe) == opinion(
            replayed, probe
        )
    counts = {
        "labelled": len(labelled),
        "asked": len(asked),
        "bad": len(bad),
        "alarms": len(stored),
    }
    return counts, {
        "each labelled citation learnt once": learnt == Counter(labelled),
        "the model equals a replay of the log": same,
        "one prediction for each message": answered == asked,
        "one dead letter for each bad message": bad
        == Counter((letter["partition"], letter["offset"]) for letter in letters),
        "each alarm sent once": alarms == stored,
    }


def run(folder, postgres, kafka, citations, count, seed=0, **settings):
    random, probe = Random(seed), [citation.unlabelled() for citation in citations[-200:]]
    with Deployment(folder, postgres, kafka, **settings) as site:
        site.broker.topics()
        stream = Stream(site.broker, citations[:-200], Random(seed))
        faults = Faults(site, postgres, kafka, stream)
        site.push(citations[:200])
        until(lambda: all(process.said("joined") for process in faults.predictors))
        stream.flowing.set()
        stream.start()
        for number, name in enumerate(islice(cycle(ROUND), count), 1):
            faults.recover()
            sleep(random.random())
            assert not stream.over, "the stream ran out before the faults did"
            started = monotonic()
            getattr(faults, name)()
            print(
                f"{number:3} {name.replace('_', ' '):26}{monotonic() - started:5.1f} s", flush=True
            )
        faults.recover()
        stream.over = True
        stream.join()
        site.wait_for_predictors()
        site.wait_for_learner()
        leader = faults.leader()
        for process in sorted(faults.learners + faults.predictors, key=lambda p: p is leader):
            process.says("started")
            process.stop()
        assert all(process.returncode in (None, 0, -SIGKILL) for process in site.processes)
        return *audit(site, folder, probe), faults.takeovers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=2 * len(ROUND))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_args()
    settings = dict(assignment.split("=", 1) for assignment in options.settings)
    with local_servers() as servers:
        counts, checks, takeovers = run(
            *servers, baseline(), options.faults, options.seed, **settings
        )
    print(", ".join(f"{count:,} {name}" for name, count in counts.items()))
    for how, seconds in takeovers.items():
        print(f"seconds until the standby of a {how} learner had committed: {seconds}")
    for check, passed in checks.items():
        print(f"{'ok  ' if passed else 'FAIL'} {check}")
    raise SystemExit(not all(checks.values()))


if __name__ == "__main__":
    main()
