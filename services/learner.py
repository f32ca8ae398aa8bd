"""The single writer: citations and published predictions in; a log, snapshots and alarms out."""

import logging
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import inf
from time import monotonic

import msgspec

from streamer.citation import Event, Prediction
from streamer.engine import RELEARNING_SECONDS, Engine, Outcome
from streamer.errors import InputError
from streamer.intake import ACTIONS
from streamer.services import inbox, messages, metrics, outbox
from streamer.services.broker import (
    Broker,
    BrokerError,
    Message,
    Offsets,
    Partition,
    Reader,
    Record,
    lost,
)
from streamer.services.service import Every, Service
from streamer.store.database import Unavailable
from streamer.store.journal import Offset
from streamer.store.lease import Held
from streamer.store.state import NoFolder

log = logging.getLogger(__name__)

# A batch is all of a fetch, so that the partitions are merged by time and not taken in turn.
FETCH_BYTES, BATCH = 4 << 20, 50_000
# The share of its time that the learner gives to snapshots, and how far back it may save it up.
SNAPSHOT_SHARE, SAVING_SECONDS = 0.05, 120
# A change is saved after a lull this long or, while changes keep coming, once it is this old.
LULL_SECONDS, STALE_SECONDS = 1, 15
# In a backlog, a standby would have this much to relearn, if snapshots then take a tenth at most.
TAKEOVER_SECONDS, BACKLOG_SHARE = 12, 0.1


def source(partition: Partition) -> str:
    """A partition's key among the state's offsets."""
    return f"kafka:{partition.topic}:{partition.partition}"


@dataclass
class Batch:
    offsets: Offsets
    events: list[Event] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)  # One for each event.
    published: list[Prediction] = field(default_factory=list)
    refused: list[tuple[Record, object]] = field(default_factory=list)
    files: dict[str, Offset] = field(default_factory=dict)  # How far the feed had come.


class Snapshots:
    """Decides when to write one."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._allowed_at = engine, monotonic()
        self._lull_at = self._stale_at = inf
        self._bearable = float(TAKEOVER_SECONDS)
        if engine.position > engine.saved_position:
            self.changed()
        self._show()

    def changed(self) -> None:
        self._lull_at = monotonic() + LULL_SECONDS
        self._stale_at = min(self._stale_at, monotonic() + STALE_SECONDS)

    def write_if_due(self) -> None:
        due = max(self._allowed_at, min(self._lull_at, self._stale_at))
        if monotonic() > due or self._engine.unsaved_seconds > self._bearable:
            self._write()

    def write_if_changed(self) -> None:
        if self._stale_at < inf:
            self._write()

    def _write(self) -> None:
        engine, started = self._engine, monotonic()
        # The one before this change, so that a bad batch after quiet weeks can be rolled back.
        engine.state.keep_daily()
        engine.checkpoint()
        seconds = monotonic() - started
        self._allowed_at = max(self._allowed_at, started - SAVING_SECONDS)
        self._allowed_at += seconds / SNAPSHOT_SHARE
        self._bearable = min(max(TAKEOVER_SECONDS, seconds / BACKLOG_SHARE), RELEARNING_SECONDS)
        self._lull_at = self._stale_at = inf
        metrics.snapshot_seconds.inc(seconds)
        facts = {"position": engine.position, "learnt": engine.indexer.learnt}
        log.info("wrote a snapshot", extra={"facts": facts | {"seconds": round(seconds, 2)}})
        self._show()

    def _show(self) -> None:
        with self._engine.transaction() as journal:
            metrics.show_age(self._engine.state.snapshots(journal)[0].taken_at)


class Learner:
    def __init__(self, service: Service, *, accept_loss: bool = False) -> None:
        if service.settings.state is None:
            raise NoFolder
        self._service, self._accept_loss = service, accept_loss
        self._broker = Broker(service.settings)
        for kind in "quality", "input", "label":
            metrics.alarms.labels(kind)  # From zero, or Prometheus would miss the first rise.

    def run(self) -> None:
        # After the database fails the model may be ahead of its log, so it is recovered anew.
        self._service.keep_trying(self._lead, Unavailable)

    def _lead(self) -> None:
        try:
            self._engine = Engine(self._service.settings)
        except Held:
            metrics.standby.set(1)
            self._service.ready("standing by: another process holds the lease", patience=600)
            self._service.stopping.wait(0.5)
            return
        with self._engine:
            metrics.standby.set(0)
            self._service.waiting("took the lease")
            self._snapshots = Snapshots(self._engine)
            self._service.keep_trying(self._consume, BrokerError)
            self._snapshots.write_if_changed()

    def _consume(self) -> None:
        """One connection to Kafka, which starts from the offsets in the database."""
        broker, service = self._broker, self._service
        self._attend()  # A release needs no broker.
        with ExitStack() as stack:
            stack.enter_context(broker.failures())
            self._topics = broker.topics()
            share = max(FETCH_BYTES // len(self._topics[broker.citations].partitions), 1 << 19)
            reader = stack.enter_context(broker.reader(max_partition_fetch_bytes=share))
            writer = stack.enter_context(broker.writer("learner"))
            with broker.reader("outbox") as cursor:
                alarms = self._topics[broker.drift].partitions[0]
                relay = outbox.Relay(self._engine.state, writer, cursor, alarms)
            partitions = self._start(reader)
            chores, recount, upcoming = Every(1), Every(60), Future[Batch]()
            while not service.stopping.is_set():
                if chores():
                    relay.flush()
                    metrics.show_lag(reader.ends(partitions), reader.positions)
                    self._attend()
                    service.ready("learning")
                    if recount() and broker.topics() != self._topics:
                        return  # To take up the partitions that were added.
                batch = upcoming.result() if upcoming.done() else self._read(reader, 0.2)
                upcoming = Future()
                if batch.offsets:
                    self._learn(batch, reader, upcoming)
            relay.flush()

    def _start(self, reader: Reader) -> list[Partition]:
        citations, predictions = (
            self._topics[name].partitions
            for name in (self._broker.citations, self._broker.predictions)
        )
        with self._engine.transaction() as journal:
            stored = journal.offsets()
        offsets: dict[Partition, int | None] = dict.fromkeys(citations + predictions)
        for partition in offsets:
            if found := stored.get(source(partition)):
                if found.name == self._topics[partition.topic].id:
                    offsets[partition] = found.taken
                elif not self._accept_loss:
                    raise lost(f"{partition.topic} is not the topic of that name that was read")
        reader.consumer.assign(list(offsets))
        reader.start(offsets, accept_loss=self._accept_loss)
        self._accept_loss = False
        # A prediction is scored only if it is recorded before its headings are learnt.
        reader.consumer.pause(*citations)
        ends = reader.ends(predictions)
        while not (reader.reached(ends) or self._service.stopping.is_set()):
            if (batch := self._read(reader, 0.2)).offsets:
                self._learn(batch, reader, Future())
            else:
                reader.ends(predictions)
        reader.consumer.resume(*citations)
        return list(offsets)

    def _read(self, reader: Reader, wait: float) -> Batch:
        records = reader.poll(wait, BATCH)
        batch = Batch(reader.moved())
        for record in records:
            try:
                if record.topic == self._broker.citations:
                    batch.events.append(messages.event_in(record))
                    batch.records.append(record)
                    if progress := messages.progress_in(record):
                        batch.files["feed"] = progress
                elif (answer := messages.answer_in(record)) and not answer.test_set:
                    batch.published.append(answer)
            except InputError as error:
                batch.refused.append((record, error))
        return batch

    def _learn(self, batch: Batch, reader: Reader, upcoming: Future[Batch]) -> None:
        """One transaction for all that comes of a batch."""
        engine, broker, outcome = self._engine, self._broker, Outcome()

        def read_ahead() -> None:
            if upcoming.done():
                return
            try:
                upcoming.set_result(self._read(reader, 0))
            except Exception as error:  # Kafka's trouble must not cost this transaction.
                upcoming.set_exception(error)

        with engine.transaction() as journal:
            engine.record_published(journal, batch.published)
            if batch.events:
                outcome = engine.process(journal, batch.events, meanwhile=read_ahead)
            batch.refused += [(batch.records[index], why) for index, why in outcome.refused]
            mail = [messages.dead_letter(broker.dead_letters, *bad) for bad in batch.refused]
            mail += [Message(broker.drift, msgspec.json.encode(alarm)) for alarm in outcome.alarms]
            outbox.add(journal, mail)
            ids = {name: topic.id for name, topic in self._topics.items()}
            taken = {source(p): Offset(ids[p.topic], n) for p, n in batch.offsets.items()}
            journal.advance(taken | batch.files)
        if outcome.verdicts.keys() & ACTIONS:
            self._snapshots.changed()
        for verdict, count in outcome.verdicts.items():
            metrics.events.labels(verdict).inc(count)
        for alarm in outcome.alarms:
            metrics.alarms.labels(alarm.kind).inc()
        if batch.refused:
            metrics.dead_letters.inc(len(batch.refused))
            facts = {"count": len(batch.refused), "first": str(batch.refused[0][1])}
            log.warning("refused messages", extra={"facts": facts})
        metrics.show_latency([record.timestamp for record in batch.records])

    def _attend(self) -> None:
        if inbox.attend(self._engine):
            self._snapshots.changed()
        self._snapshots.write_if_due()
        metrics.learnt.set(self._engine.indexer.learnt)
