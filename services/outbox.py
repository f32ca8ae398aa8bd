"""Messages that commit with the learner's transaction, and then reach Kafka exactly once."""

from collections.abc import Sequence
from time import time_ns

import sqlalchemy as sa

from streamer.services.broker import Message, Partition, Reader, Writer
from streamer.store.database import insert
from streamer.store.journal import Journal
from streamer.store.state import State
from streamer.store.tables import outbox

BATCH = 500


def add(journal: Journal, messages: Sequence[Message]) -> None:
    """Ids follow the clock, so that a restored or new database does not use an old one again."""
    if messages:
        last = journal.connection.scalar(sa.select(sa.func.max(outbox.c.id))) or 0
        numbered = enumerate(messages, max(last + 1, time_ns()))
        insert(journal.connection, outbox, [(n, m.topic, m.key, m.value) for n, m in numbered])


class Relay:
    """The last id sent commits inside the Kafka transaction, as an offset of `cursor`'s group."""

    def __init__(self, state: State, writer: Writer, cursor: Reader, partition: Partition) -> None:
        self._state, self._writer, self._partition = state, writer, partition
        self._group = cursor.consumer.group_metadata()
        sent, _ = cursor.committed(partition)
        with state.transaction() as journal:
            # The row is still here only if its learner died between the two commits.
            if sent and journal.connection.scalar(outbox.select().where(outbox.c.id == sent)):
                _clear(journal, sent)

    def flush(self) -> None:
        while True:
            with self._state.transaction() as journal:
                oldest = outbox.select().order_by(outbox.c.id).limit(BATCH)
                rows = journal.connection.execute(oldest).all()
            if not rows:
                return
            messages = [Message(row.topic, row.value, row.key) for row in rows]
            self._writer.commit(messages, {self._partition: rows[-1].id}, self._group)
            with self._state.transaction() as journal:
                _clear(journal, rows[-1].id)


def _clear(journal: Journal, sent: int) -> None:
    journal.connection.execute(outbox.delete().where(outbox.c.id <= sent))
