"""One member of the consumer group that predicts, from the newest snapshot."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from threading import Thread
from time import monotonic
from typing import Any
from uuid import uuid4

from kafka import ConsumerRebalanceListener
from kafka.errors import KafkaTimeoutError

from streamer.citation import Citation, Deletion, Event
from streamer.errors import InputError, StateError, StreamerError
from streamer.models.indexer import Indexer
from streamer.services import messages, metrics
from streamer.services.broker import Broker, BrokerError, Message, Partition, Reader, Record
from streamer.services.messages import Answer
from streamer.services.service import Every, Service
from streamer.store.database import Unavailable
from streamer.store.state import NoFolder, NoModel, State

log = logging.getLogger(__name__)

BATCH = 1_000
LOOK_SECONDS = 0.5
JOIN_SECONDS = 30
# A shared volume may show a file late, so one that could not be read is tried again.
RETRY_SECONDS = 10


class Newest:
    """The newest readable snapshot's model. A thread of its own loads the next."""

    def __init__(self, service: Service) -> None:
        self._service, self._file = service, ""
        self._unreadable: dict[str, float] = {}
        self.indexer: Indexer | None = None
        self.trouble: StreamerError | None = None  # Why the list of snapshots is out of reach.
        self.state: State | None = None

    def follow(self) -> None:
        try:
            self._service.keep_trying(self._look, StateError)
        except StreamerError as error:
            self.trouble = error

    def _look(self) -> None:
        try:
            self.state = self.state or State(self._service.settings, write=False)
            with self.state.transaction() as journal:
                snapshots = self.state.snapshots(journal)
        except NoModel:
            snapshots = []
        except StateError as error:
            self.trouble = error
            raise
        self.trouble, now = None, monotonic()
        self._unreadable = {file: t for file, t in self._unreadable.items() if t > now}
        # Not by position: after a rollback the newest is an earlier one.
        for listed in snapshots:
            if listed.file == self._file:
                break
            if listed.file not in self._unreadable and self._load(listed):
                break
            if self.indexer:
                break
        self._service.stopping.wait(LOOK_SECONDS)

    def _load(self, listed: Any) -> bool:
        assert self.state
        indexer = None
        try:
            if listed.learnt:
                indexer = Indexer(self.state.model_settings)
                indexer.restore(self.state.read(listed)["indexer"], learning=False)
                indexer.predict([Citation("1", "Loads the kernels before the first real citation")])
        except Exception as error:  # Whatever a file holds, the model in use is still good.
            self._unreadable[listed.file] = monotonic() + RETRY_SECONDS
            log.warning("%s%s", error, "; keeping the model in use" if self.indexer else "")
            return False
        self.indexer, self._file = indexer, listed.file
        metrics.learnt.set(listed.learnt)
        metrics.show_age(listed.taken_at)
        if indexer:
            facts = {"position": listed.position, "learnt": listed.learnt}
            log.info("loaded a snapshot", extra={"facts": facts})
        return True


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """The generation under which the partitions were given, which fences a stale commit.

    Once expelled, the client would report no generation, and a broker lets such a commit pass.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader, self._fresh = reader, False
        self.on_partitions_revoked(())

    def on_partitions_revoked(self, _: Collection[Partition]) -> None:
        self.generation: Any = None
        self._deadline = monotonic() + JOIN_SECONDS

    def on_partitions_assigned(self, partitions: Collection[Partition]) -> None:
        # This is the client's own thread, which may not ask for offsets. Until `settle`, pause.
        consumer = self._reader.consumer
        consumer.pause(*partitions)
        for partition in partitions:
            consumer.seek(partition, 0)
        self.generation, self._fresh = consumer.group_metadata(), True

    def settle(self, *, accept_loss: bool) -> bool:
        """After a rebalance, goes to the group's offsets. Says whether partitions may be read."""
        reader = self._reader
        if not self.generation and monotonic() > self._deadline:
            # The client can drop a join that outlasts a poll, if new partitions were its cause.
            raise KafkaTimeoutError(f"could not join the group in {JOIN_SECONDS} s")
        if self.generation and self._fresh:
            offsets = {p: reader.committed(p)[0] for p in reader.consumer.assignment()}
            reader.start(offsets, accept_loss=accept_loss)
            reader.consumer.resume(*offsets)
            self._fresh = False
            facts = {"partitions": sorted(partition.partition for partition in offsets)}
            log.info("joined the group", extra={"facts": facts})
        return self.generation is not None


class Predictor:
    def __init__(self, service: Service, *, accept_loss: bool = False) -> None:
        if service.settings.state is None:
            raise NoFolder
        self._service, self._accept_loss = service, accept_loss
        self._broker, self._newest = Broker(service.settings), Newest(service)
        self._name = f"predictor-{uuid4().hex}"

    def run(self) -> None:
        self._loader = Thread(target=self._newest.follow, daemon=True)
        self._loader.start()
        self._service.keep_trying(self._consume, BrokerError, Unavailable)
        self._loader.join(10)

    def _consume(self) -> None:
        """Joins the group only with a model, so as not to hold partitions that it cannot serve."""
        broker, service, chores = self._broker, self._service, Every(2)
        if not self._newest.indexer:
            self._report()
            service.stopping.wait(0.1)
            return
        group = broker.reader("predictors", session_timeout_ms=10_000, heartbeat_interval_ms=1_000)
        with broker.failures(), group as reader, broker.writer(self._name) as writer:
            partitions = broker.topics()[broker.citations].partitions
            membership = Membership(reader)
            reader.consumer.subscribe([broker.citations], listener=membership)
            reader.ends(partitions)  # Else it may join before it knows of any partition.
            while not service.stopping.is_set():
                records = reader.poll(0.2, BATCH)
                if not (indexer := self._newest.indexer):
                    return
                joined = membership.settle(accept_loss=self._accept_loss)
                if joined and (offsets := reader.moved()):
                    asked = list(_asked(records))
                    writer.commit(self._answers(indexer, asked), offsets, membership.generation)
                    predicted = [r.timestamp for r, event in asked if isinstance(event, Citation)]
                    metrics.predictions.inc(len(predicted))
                    metrics.show_latency(predicted)
                if joined and chores():
                    metrics.show_lag(reader.ends(partitions), reader.positions)
                    self._report()
                elif not joined and chores():
                    reader.ends(partitions)
                    service.waiting("joining the group")

    def _report(self) -> None:
        if not self._loader.is_alive() and not self._service.stopping.is_set():
            raise self._newest.trouble or StateError("snapshots can no longer be loaded")
        if self._newest.trouble:
            self._service.waiting(str(self._newest.trouble))
        elif self._newest.indexer:
            self._service.ready("predicting")
        else:
            self._service.waiting("waiting for a model: no snapshot has been loaded yet")

    def _answers(self, indexer: Indexer, asked: Sequence[tuple[Record, Event]]) -> list[Message]:
        citations = [event for _, event in asked if isinstance(event, Citation)]
        predictions = iter(
            indexer.predict([c.unlabelled() for c in citations]) if citations else ()
        )
        learnt = self._learnt({int(c.pmid) for c in citations if c.test_set}, indexer.learnt)
        answers = []
        for record, event in asked:
            answer: Answer | Deletion
            if isinstance(event, Deletion):
                answer = event
            else:
                said, seen = next(predictions), bool(event.test_set) and int(event.pmid) in learnt
                answer = Answer(said.pmid, said.model, said.labels, event.test_set, seen)
            answers.append(messages.message(self._broker.predictions, answer, record))
        return answers

    def _learnt(self, pmids: Collection[int], count: int) -> set[int]:
        """Those among the first `count` citations learnt."""
        if not (pmids and self._newest.state):
            return set()
        with self._newest.state.transaction() as journal:
            known = journal.known(pmids)
        return {pmid for pmid, k in known.items() if k.serial is not None and k.serial < count}


def _asked(records: Sequence[Record]) -> Iterator[tuple[Record, Event]]:
    for record in records:
        with suppress(InputError):  # The learner sends the dead letter.
            event = messages.event_in(record)
            if isinstance(event, Deletion) or event.test_set or not event.labelled:
                yield record, event
