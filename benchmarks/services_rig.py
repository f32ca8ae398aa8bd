"""A deployment of the services on local servers, for the benchmarks and the tests to drive."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener
from uuid import uuid4

import psycopg
from kafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from streamer.engine import Engine
from streamer.services import exchange
from streamer.services.broker import Broker, Message
from streamer.services.servers import Kafka, Postgres
from streamer.settings import Settings

_direct = build_opener(ProxyHandler({}))


def until(condition, seconds=180, pause=0.05):
    """Returns the condition's first true value. The first run compiles the kernels."""
    deadline = monotonic() + seconds
    while not (value := condition()):
        if monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s")
        sleep(pause)
    return value


@contextmanager
def scratch():
    """A folder that Postgres can enter, even when it must run as another user."""
    with TemporaryDirectory(prefix="streamer-") as name:
        Path(name).chmod(0o711)
        yield Path(name)


@contextmanager
def local_servers():
    with scratch() as folder, Postgres(folder / "pg") as postgres, Kafka(folder / "kafka") as kafka:
        yield folder, postgres, kafka


def opinion(engine, citations):
    """What every member says of some citations, and the routing: a model's fingerprint."""
    indexer = engine.indexer
    said = [indexer.predict(citations, member) for member in ("mule", *indexer.members)]
    return indexer.learnt, said, indexer.routing.baseline, indexer.routing.moves.tolist()


class Process(subprocess.Popen):
    """A service, with its log."""

    def __init__(self, command, log, env):
        self.log = log
        with log.open("wb") as output:
            super().__init__(command, stderr=output, env=env)

    def lines(self):
        text = self.log.read_text()
        assert "Traceback" not in text, text
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def said(self, words):
        return [line for line in self.lines() if words in line["message"]]

    def says(self, words, times=1):
        def enough():
            ended, found = self.poll() is not None, self.said(words)
            assert len(found) >= times or not ended, self.log.read_text()
            return found[times - 1 :]

        return until(enough)[-1]

    def get(self, path):
        try:
            reply = _direct.open(self.says("started")["checks"] + path, timeout=30)
        except HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.read().decode()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def stop(self):
        self.terminate()
        assert self.wait(120) == 0, self.log.read_text()
        self.says("stopped")


class Deployment:
    """A database, a state folder and topics of its own."""

    def __init__(self, folder, postgres, kafka=None, **settings):
        self.name, self.folder, self.processes = f"d{uuid4().hex[:8]}", folder, []
        with psycopg.connect(postgres.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {self.name}")
        self.values = {
            "state": folder / self.name,
            "database_url": postgres.url(self.name),
            "kafka_prefix": f"{self.name}.",
            "health_port": 0,
            **({"kafka_brokers": kafka.address} if kafka else {}),
            **settings,
        }
        self.settings = Settings(**self.values)
        self.broker = Broker(self.settings)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        if failure:
            self.print_logs()

    def print_logs(self):
        for process in self.processes:
            print(process.log.name, process.log.read_text(), sep="\n")

    @property
    def env(self):
        others = {key: v for key, v in os.environ.items() if not key.startswith("STREAMER_")}
        return others | {f"STREAMER_{key.upper()}": str(v) for key, v in self.values.items()}

    def command(self, *arguments):
        return [sys.executable, "-m", "streamer", *map(str, arguments)]

    def run(self, *arguments):
        done = subprocess.run(self.command(*arguments), env=self.env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def serve(self, name, *arguments):
        log = self.folder / f"{self.name}-{len(self.processes)}-{name}.log"
        self.processes.append(Process(self.command("serve", name, *arguments), log, self.env))
        return self.processes[-1]

    def engine(self, write=False):
        return Engine(self.settings, write=write)

    def sql(self, query, *values):
        with psycopg.connect(self.values["database_url"], autocommit=True) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def push(self, events):
        def refuse(bad):
            raise AssertionError(bad)

        return exchange.push(self.broker, events, refuse)

    def push_raw(self, *values, topic=None):
        self.broker.topics()
        with self.broker.writer() as writer:
            for value in values:
                writer.send(Message(topic or self.broker.citations, value, b"raw"))
            writer.finish()

    def read(self, topic):
        """All that a `read_committed` consumer finds."""
        partitions = self.broker.topics()[topic].partitions
        with self.broker.reader() as reader:
            reader.consumer.assign(partitions)
            reader.start(dict.fromkeys(partitions), accept_loss=False)
            return list(reader.until(reader.ends(partitions)))

    def ends(self, topic):
        with self.broker.reader(isolation_level="read_uncommitted") as reader:
            return reader.ends(self.broker.topics()[topic].partitions)

    def wait_for_learner(self, topic=None):
        """Until it has taken what the topic holds now, and sent what came of that."""
        ends = self.ends(topic or self.broker.citations)

        def done():
            if not self.sql("SELECT to_regclass('outbox')")[0][0]:
                return False
            rows = self.sql("SELECT source, taken FROM offsets WHERE source LIKE 'kafka:%'")
            taken = {TopicPartition(s.split(":")[1], int(s.split(":")[2])): n for s, n in rows}
            behind = any(taken.get(partition, 0) < end for partition, end in ends.items())
            return not behind and not self.sql("SELECT 1 FROM outbox LIMIT 1")

        until(done)

    def wait_for_predictors(self):
        ends = self.ends(self.broker.citations)
        with self.broker.reader("predictors") as reader:
            until(lambda: all((reader.committed(p)[0] or 0) >= end for p, end in ends.items()))
