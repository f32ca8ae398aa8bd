"""Test-then-train over files, going on from what the state has already committed."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from streamer import __version__
from streamer.citation import Citation, Event, day_of
from streamer.engine import STRIDE, Engine, Outcome
from streamer.errors import InputError
from streamer.formats import BadRecord, Source, jsonl
from streamer.formats.mesh import read_descriptors
from streamer.monitoring.alarms import Alarm
from streamer.monitoring.scoreboard import Scoreboard, period_of
from streamer.store.journal import Journal, Offset

log = logging.getLogger(__name__)

# The strides in one transaction. All but the last are recorded while the members work on the next.
READ_AHEAD = 4


class Release(NamedTuple):
    """A MeSH file, in force from a day of the stream on, or from its start."""

    path: Path
    day: str = ""


class Record(NamedTuple):
    """An item of a file, and how far that file has been taken once the item is committed."""

    event: Event | None
    source: Source
    key: str | None
    taken: int
    complete: bool = False


@dataclass
class Delivery:
    """Records to commit together, and what comes after them."""

    records: list[Record] = field(default_factory=list)
    then: Release | None = None
    fault: InputError | None = None

    def after(self, earlier: "Delivery") -> "Delivery":
        return Delivery(earlier.records + self.records, self.then, self.fault)


@dataclass
class Replay:
    engine: Engine
    sources: Sequence[Source]
    releases: Sequence[Release] = ()
    delay: int = 0  # Headings come this many citations late,
    delay_days: int = 0  # and this many days.
    freeze_after: int | None = None
    predictions: Path | None = None
    by: str | None = None  # "week" or "year", for windows of time.
    on_bad: Callable[[BadRecord], None] = lambda bad: log.warning("skipped %s", bad)
    on_progress: Callable[["Replay"], None] = lambda _: None

    def __post_init__(self) -> None:
        self.scores = Scoreboard(self.engine.settings.members)
        self.counts: Counter[str] = Counter()
        self.alarms: list[Alarm] = []
        with self.engine.transaction() as journal:
            self._offsets = journal.offsets()

    def run(self) -> None:
        """A file that cannot be read to its end stops the run, after what came before is saved."""
        deliveries = self._deliveries(self._delayed(self._records()))
        upcoming: deque[Delivery] = deque()

        def read_ahead(most: int = 2) -> bool:
            upcoming.extend(islice(deliveries, min(most, READ_AHEAD - len(upcoming))))
            return bool(upcoming)

        with self._output() as output:
            while upcoming or read_ahead(1):
                delivery = upcoming.popleft()
                while upcoming and not delivery.then:
                    delivery = upcoming.popleft().after(delivery)
                self._deliver(delivery, output, read_ahead)
                if delivery.then:
                    self._load(delivery.then)
                self.engine.checkpoint_if_due()
                self.on_progress(self)
        if self.engine.state.durable:
            self.engine.checkpoint()
        if delivery.fault:
            raise delivery.fault

    def report(self) -> dict[str, Any]:
        indexer = self.engine.indexer
        routing = indexer.routing
        return {
            "version": __version__,
            "settings": self.engine.settings.model_dump(mode="json"),
            "options": {k: getattr(self, k) for k in ("delay", "delay_days", "freeze_after", "by")},
            "learnt": indexer.learnt,
            "records": dict(self.counts),
            "routing": {
                "baseline": indexer.settings.members[routing.baseline],
                "moved": len(routing.moves),
            },
            **self.scores.whole(),
            "last": self.scores.last(),
            "windows": self.scores.windows(),
            "alarms": self.alarms,
        }

    def _deliver(
        self, delivery: Delivery, output: BinaryIO | None, meanwhile: Callable[[], object]
    ) -> None:
        engine, records = self.engine, delivery.records
        while True:
            # No event learns more than one citation, so a cut this long cannot pass the freeze.
            room = len(records)
            if self.freeze_after is not None and not engine.frozen:
                room = self.freeze_after - engine.indexer.learnt
                if room <= 0 and records:
                    engine.freeze()
                    continue
            part, records = records[:room], records[room:]
            with engine.transaction() as journal:
                self._commit(journal, part, output, meanwhile)
            if not records:
                return

    def _commit(
        self,
        journal: Journal,
        records: list[Record],
        output: BinaryIO | None,
        meanwhile: Callable[[], object],
    ) -> None:
        carrying = [record for record in records if record.event]
        events = [record.event for record in records if record.event]
        outcome = self.engine.process(journal, events, publish=True, meanwhile=meanwhile)
        for index, cause in outcome.refused:
            self._refuse(BadRecord(f"{carrying[index].source.name}: {cause}"))
        self._score(outcome)
        self.alarms += outcome.alarms
        last = {record.key: record for record in records if record.key}
        offsets = {key: Offset(r.source.name, r.taken, r.complete) for key, r in last.items()}
        if output:
            for stride in outcome.strides:
                output.writelines(jsonl.encode(p) + b"\n" for p in stride.predictions())
            output.flush()
            if output.seekable():
                offsets[self._output_key] = Offset(output.name, output.tell())
        journal.advance(offsets)

    def _score(self, outcome: Outcome) -> None:
        self.counts.update({verdict.value: count for verdict, count in outcome.verdicts.items()})
        for stride in outcome.strides:
            periods = None
            if self.by:
                events = stride.result.events
                periods = [period_of(_day(events[row]), self.by) for row in stride.scored]
            validation = stride.marks.counts(len(self.engine.settings.members))
            self.scores.add(stride.published, validation, periods)

    def _refuse(self, bad: BadRecord) -> None:
        self.counts["bad"] += 1
        self.on_bad(bad)

    def _load(self, release: Release) -> None:
        source = Source(release.path)
        key = _key("mesh", source)
        if key in self._offsets or self.engine.frozen:
            return
        descriptors = read_descriptors(release.path)
        with self.engine.transaction() as journal:
            self.engine.load_mesh(journal, descriptors)
            journal.advance({key: Offset(source.name, len(descriptors), True)} if key else {})

    @property
    def _output_key(self) -> str:
        return f"predictions:{Path(self.predictions or '').resolve()}"

    def _output(self) -> AbstractContextManager[BinaryIO | None]:
        """The predictions file. A state that wrote it before goes on where it last committed."""
        if self.predictions is None:
            return nullcontext()
        committed = self._offsets.get(self._output_key, Offset("", 0)).taken
        if not (self.predictions.is_file() and 0 < committed <= self.predictions.stat().st_size):
            return self.predictions.open("wb")
        output = self.predictions.open("r+b")
        output.truncate(output.seek(committed))
        return output

    def _records(self) -> Iterator[Record]:
        taken = set()
        for source in self.sources:
            key = _key("file", source)
            _, number, complete = self._offsets.get(key or "", Offset("", 0))
            self.counts += {"skipped": number}
            if complete or key in taken:
                continue
            for item in islice(source, number, None):
                number += 1
                if isinstance(item, BadRecord):
                    self._refuse(item)
                else:
                    yield Record(item, source, key, number)
            if key:
                taken.add(key)
                yield Record(None, source, key, number, complete=True)

    def _delayed(self, records: Iterable[Record]) -> Iterator[Record]:
        """Each citation without its headings and, later, whole. Only that moves its file on."""
        if not (self.delay or self.delay_days):
            yield from records
            return
        held: deque[tuple[int, int, Record]] = deque()
        count = today = 0
        try:
            for record in records:
                later = record
                if isinstance(record.event, Citation):
                    count += 1
                    if self.delay_days and (day := _day(record.event)):
                        today = max(today, date.fromisoformat(day).toordinal())
                    if not record.event.labelled:
                        later = record._replace(event=None)
                    while held and held[0][0] < count and held[0][1] <= today:
                        yield held.popleft()[2]
                    yield record._replace(event=record.event.unlabelled(), key=None)
                held.append((count + self.delay, today + self.delay_days, later))
        except InputError:
            yield from (record for *_, record in held)
            raise
        yield from (record for *_, record in held)

    def _deliveries(self, records: Iterable[Record]) -> Iterator[Delivery]:
        releases, delivery = deque(sorted(self.releases, key=lambda r: r.day)), Delivery()
        try:
            for record in chain([None], records):
                while releases and releases[0].day <= (_day(record and record.event) or ""):
                    delivery.then = releases.popleft()
                    yield delivery
                    delivery = Delivery()
                if record:
                    delivery.records.append(record)
                if len(delivery.records) == STRIDE:
                    yield delivery
                    delivery = Delivery()
        except InputError as fault:
            delivery.fault = fault
        yield delivery


def _key(kind: str, source: Source) -> str | None:
    digest = source.digest()
    return digest and f"{kind}:{digest}"


def _day(event: object) -> str | None:
    return day_of(event) if isinstance(event, Citation) else None
