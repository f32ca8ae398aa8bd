"""Follows NLM's files into the topic, each record once."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from streamer.citation import Event
from streamer.engine import Engine
from streamer.errors import InputError
from streamer.formats import BadRecord, Source, nlm
from streamer.formats.mesh import read_descriptors
from streamer.intake import Intake
from streamer.services import inbox, messages, metrics
from streamer.services.broker import Broker, BrokerError, Message, Partition
from streamer.services.learner import source
from streamer.services.mirror import BASELINE, FeedFile, FetchError, Mirror, NotFound
from streamer.services.service import Service
from streamer.store.database import Unavailable
from streamer.store.journal import Offset
from streamer.store.state import NoModel, State

log = logging.getLogger(__name__)

BATCH = 1_000
DOWNLOAD_SECONDS = 1_800


class Place(NamedTuple):
    """How far NLM's files have been taken. Places sort in the feed's order."""

    file: nlm.Serial
    complete: bool
    taken: int

    def note(self) -> str:
        return f"{self.file.year} {self.file.sequence} {self.complete:d}"

    @classmethod
    def noted(cls, taken: int | None, note: str) -> "Place":
        year, sequence, complete = map(int, (note or "0 0 0").split())
        return cls(nlm.Serial(year, sequence), bool(complete), taken or 0)


class Sieve:
    """Holds back the citations that the learner would make nothing of."""

    def __init__(self, engine: Engine, pending: Collection[str]) -> None:
        """PMIDs `pending` in the topic always pass: what is known of them is about to change."""
        self._engine, self._pending = engine, pending

    def __call__(self, events: Sequence[Event]) -> Iterator[Event]:
        with self._engine.transaction() as journal:
            known = journal.known({int(event.pmid) for event in events})
        intake = Intake(self._engine.indexer, 0, known, publish=False, frozen=True)
        for event in events:
            try:
                intake.take(event)
            except InputError:
                yield event  # To become a dead letter.
                continue
            if int(event.pmid) in intake.changed or event.pmid in self._pending:
                yield event


class Feed:
    def __init__(self, service: Service, mirror: Mirror, interval: float, *, mesh: bool) -> None:
        self._service, self._mirror, self._interval = service, mirror, interval
        self._broker, self._mesh = Broker(service.settings), mesh
        self._release: Path | None = None

    def run(self) -> None:
        passing = BrokerError, Unavailable, NoModel, FetchError
        self._service.keep_trying(self._follow, *passing, longest=min(self._interval, 300))

    def _follow(self) -> None:
        broker, service = self._broker, self._service
        with ExitStack() as stack:
            stack.enter_context(broker.failures())
            self._state = stack.enter_context(State(service.settings, write=False))
            self._partitions = broker.topics()[broker.citations].partitions
            # The writer comes first: it settles what the last feed left open.
            self._writer = stack.enter_context(broker.writer("feed"))
            cursor = stack.enter_context(broker.reader("feed"))
            self._group = cursor.consumer.group_metadata()
            place = max(Place.noted(*cursor.committed(self._partitions[0])), *self._learnt())
            self._commit([], place)  # Kafka forgets offsets that are left alone for a week.
            files = [f for f in self._mirror.listing() if (f.serial, False) >= place[:2]]
            if self._mesh:
                self._pass_on_mesh()
            sieve = None
            for file in files:
                if service.stopping.is_set():
                    return
                service.ready(f"sending {file.name}", DOWNLOAD_SECONDS)
                if file.section == BASELINE and not sieve:
                    engine = stack.enter_context(Engine(service.settings, write=False))
                    sieve = Sieve(engine, self._pending())
                taken = place.taken if file.serial == place.file else 0
                self._send(file, taken, sieve if file.section == BASELINE else None)
        service.ready("up to date", self._interval + DOWNLOAD_SECONDS)
        service.stopping.wait(self._interval)

    def _learnt(self) -> Iterator[Place]:
        """The files that a replay took, and the last that the learner heard of."""
        yield Place.noted(None, "")
        with self._state.transaction() as journal:
            for name, taken, complete in journal.offsets().values():
                if serial := nlm.serial(Path(name).name):
                    yield Place(serial, complete, taken)

    def _pending(self) -> set[str]:
        """The PMIDs in the messages that the learner has yet to take."""
        with self._state.transaction() as journal:
            stored = journal.offsets()
        offsets: dict[Partition, int | None] = {
            p: stored[source(p)].taken if source(p) in stored else None for p in self._partitions
        }
        pmids = set()
        with self._broker.reader() as reader:
            reader.consumer.assign(self._partitions)
            reader.start(offsets, accept_loss=True)
            for record in reader.until(reader.ends(self._partitions)):
                with suppress(InputError):
                    pmids.add(messages.event_in(record).pmid)
        return pmids

    def _pass_on_mesh(self) -> None:
        try:
            release = self._mirror.download_mesh()
        except NotFound as error:
            log.warning("no MeSH release: %s", error)
            return
        if release != self._release:
            inbox.submit(self._state.folder, "feed", read_descriptors(release))
            self._release = release

    def _send(self, file: FeedFile, taken: int, sieve: Sieve | None) -> None:
        items, sent = islice(Source(self._mirror.download(file)), taken, None), 0
        while not self._service.stopping.is_set():
            batch = list(islice(items, BATCH))
            events = [item for item in batch if not isinstance(item, BadRecord)]
            for bad in (item for item in batch if isinstance(item, BadRecord)):
                _skip(bad)
            wanted = list(sieve(events)) if sieve else events
            mail, complete = list(self._encoded(wanted)), len(batch) < BATCH
            taken, sent = taken + len(batch), sent + len(mail)
            if mail:
                mail[-1] = messages.with_progress(mail[-1], Offset(file.name, taken, complete))
            self._commit(mail, Place(file.serial, complete, taken))
            metrics.fed.labels("sent").inc(len(mail))
            metrics.fed.labels("unchanged").inc(len(events) - len(wanted))
            if complete:
                facts = {"file": file.name, "records": taken, "sent": sent}
                log.info("finished a file", extra={"facts": facts})
                return

    def _encoded(self, events: Iterable[Event]) -> Iterator[Message]:
        for event in events:
            try:
                yield messages.message(self._broker.citations, event)
            except InputError as error:
                _skip(error)

    def _commit(self, mail: list[Message], place: Place) -> None:
        self._writer.commit(mail, {self._partitions[0]: place.taken}, self._group, place.note())


def _skip(cause: object) -> None:
    metrics.fed.labels("bad").inc()
    log.warning("skipped %s", cause)
