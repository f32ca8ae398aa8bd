"""The engine's reads and writes, inside one transaction."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from time import time
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from streamer.citation import Citation, Deletion
from streamer.mesh.descriptor import Descriptor
from streamer.store import tables
from streamer.store.database import among, insert

_encoder = msgspec.json.Encoder()


class Verdict(StrEnum):
    """What the engine made of an event."""

    NEW = "new"
    CORRECTION = "correction"
    DELETION = "deletion"
    UNLABELLED = "unlabelled"
    MESH = "mesh"
    UNCHANGED = "unchanged"  # Never logged.


_PAYLOADS: dict[str, Any] = {Verdict.DELETION: Deletion, Verdict.MESH: list[Descriptor]}


class Entry(NamedTuple):
    """One event in the log."""

    position: int
    verdict: Verdict
    serial: int  # The count at which its PMID was learnt, or -1.
    first: bool  # Whether its PMID had never come before.
    event: Any  # A citation, a deletion, or a release's descriptors.


class Known(NamedTuple):
    """What is kept of a PMID for ever."""

    version: int
    serial: int | None
    labels: int


class Offset(NamedTuple):
    name: str
    taken: int
    complete: bool = False


class Journal:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.moment: float | None = None  # The time to log events under, if not the present.

    def append(self, entries: Sequence[Entry]) -> None:
        now = self.moment or time()
        rows = [(p, v.value, s, f, _encoder.encode(event), now) for p, v, s, f, event in entries]
        insert(self.connection, tables.log, rows)

    def entries(self, after: int, limit: int) -> list[Entry]:
        log = tables.log
        query = log.select().where(log.c.position > after).order_by(log.c.position).limit(limit)
        return [
            Entry(p, Verdict(v), s, f, msgspec.json.decode(data, type=_PAYLOADS.get(v, Citation)))
            for p, v, s, f, data, _ in self.connection.execute(query)
        ]

    def last_position(self) -> int:
        return self.connection.scalar(sa.select(sa.func.max(tables.log.c.position))) or 0

    def known(self, pmids: Collection[int]) -> dict[int, Known]:
        return {pmid: Known(*rest) for pmid, *rest in self._rows(tables.pmids, pmids)}

    def learnt(self, pmids: Collection[int]) -> list[int]:
        return [pmid for pmid, known in self.known(pmids).items() if known.serial is not None]

    def remember(self, changed: Mapping[int, Known], stored: Mapping[int, Known]) -> None:
        """Writes what the entries just appended changed of some PMIDs, over the rows `stored`."""
        if former := [p for p, new in changed.items() if stored.get(p, new)[1:] != new[1:]]:
            position = self.last_position()
            if position:  # Without a log there is nothing to roll back.
                rows = [(position, pmid, *stored[pmid]) for pmid in former]
                insert(self.connection, tables.former_pmids, rows)
        self._delete(tables.pmids, [pmid for pmid in changed if pmid in stored])
        insert(self.connection, tables.pmids, [(pmid, *known) for pmid, known in changed.items()])

    def forget(self, pmids: Collection[int]) -> None:
        self._delete(tables.pmids, pmids)

    def extend_buffer(self, first: int, rows: Sequence[bytes]) -> None:
        insert(self.connection, tables.buffer, list(enumerate(rows, first)))

    def buffer(self, end: int, size: int) -> Sequence[bytes]:
        """The rows before a count of learnt citations, so never one from after that point."""
        serial = tables.buffer.c.serial
        query = sa.select(tables.buffer.c.marks).where(serial.between(end - size, end - 1))
        return self.connection.scalars(query.order_by(serial)).all()

    def published(self, pmids: Collection[int]) -> dict[int, bytes]:
        return {pmid: labels for pmid, _, labels in self._rows(tables.published, pmids)}

    def publish(self, added: Mapping[int, bytes], settled: Collection[int], seen: int) -> None:
        self._delete(tables.published, settled)
        insert(
            self.connection, tables.published, [(p, seen, labels) for p, labels in added.items()]
        )

    def expire(self, seen: int) -> None:
        """Drops the predictions that have waited for headings since before `seen` citations."""
        self.connection.execute(tables.published.delete().where(tables.published.c.seen < seen))

    def add_routing(
        self, learnt: int, baseline: str, moved: int, changes: Sequence[tuple[Any, ...]]
    ) -> None:
        row = (learnt, baseline, moved, datetime.now(UTC))
        self.connection.execute(tables.routings.insert().values(row))
        insert(self.connection, tables.route_changes, [(learnt, *change) for change in changes])

    def offsets(self) -> dict[str, Offset]:
        rows = self.connection.execute(tables.offsets.select())
        return {source: Offset(*rest) for source, *rest in rows}

    def advance(self, offsets: Mapping[str, Offset]) -> None:
        self._delete(tables.offsets, offsets)
        insert(self.connection, tables.offsets, [(key, *offset) for key, offset in offsets.items()])

    def _rows(self, table: sa.Table, keys: Collection[Any]) -> Iterator[Any]:
        if keys:
            wanted = among(self.connection, table.c[0], keys)
            yield from self.connection.execute(table.select().where(wanted))

    def _delete(self, table: sa.Table, keys: Collection[Any]) -> None:
        if keys:
            self.connection.execute(table.delete().where(among(self.connection, table.c[0], keys)))
