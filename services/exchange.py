"""Citations into the topic, and a test set's predictions back out. Neither needs the database.

Where a test set starts in each partition is kept as the offsets of a group named after it, with
its size as their note.
"""

import logging
from collections.abc import Callable, Iterable
from time import monotonic

from msgspec.structs import replace

from streamer.citation import Citation, Event
from streamer.errors import InputError, SettingsError, StreamerError
from streamer.formats import BadRecord
from streamer.formats.record import excerpt
from streamer.services import messages
from streamer.services.broker import Broker, BrokerError, Message, Partition, Reader
from streamer.services.messages import Answer

log = logging.getLogger(__name__)

MAX_NAME = 200


class Incomplete(StreamerError):
    """Part of a test set, or of its predictions, is not there."""


def push(
    broker: Broker,
    events: Iterable[Event],
    on_bad: Callable[[BadRecord], None],
    test_set: str | None = None,
    on_progress: Callable[[int], None] = lambda _: None,
) -> int:
    """Returns how many messages the broker acknowledged, and raises unless that is all."""

    def encoded(events: Iterable[Event]) -> Iterable[Message]:
        for event in events:
            try:
                yield messages.message(broker.citations, event)
            except InputError as error:
                on_bad(BadRecord(str(error)))

    mail = encoded(events) if test_set is None else list(encoded(_as_test_set(events, test_set)))
    with broker.failures():
        topics = broker.topics()
        if test_set is not None:
            partitions = topics[broker.citations].partitions + topics[broker.predictions].partitions
            _announce(broker, test_set, partitions, len(list(mail)))
        with broker.writer() as writer:
            try:
                with broker.failures():
                    try:
                        for count, message in enumerate(mail):
                            writer.send(message)
                            if not count % 1_000:
                                on_progress(count)
                    except InputError as error:
                        writer.finish()
                        if not writer.acknowledged:
                            raise
                        sent = f"the {writer.acknowledged:,} messages before it were sent"
                        raise InputError(f"{error}; {sent}") from None
                    writer.finish()
            except BrokerError as error:
                sent = f"only the first {writer.acknowledged:,} messages were acknowledged"
                raise BrokerError(f"{error}; {sent}") from None
    return writer.acknowledged


def collect(broker: Broker, name: str, patience: float) -> list[Answer]:
    """A test set's predictions, by PMID. Gives up after `patience` seconds without a new one."""
    with broker.failures(), broker.reader(_group(name)) as reader:
        topics = broker.topics()
        asked = _asked(reader, topics[broker.citations].partitions, name, patience)
        partitions, answers = topics[broker.predictions].partitions, list[Answer]()
        _rewind(reader, partitions)
        deadline = monotonic() + patience
        while asked:
            for record in reader.poll(0.2, 2_000):
                if asked.pop(dict(record.headers).get("origin", b""), None):
                    answers += filter(None, [messages.answer_in(record)])
                    deadline = monotonic() + patience
            if asked and monotonic() > deadline and reader.reached(reader.ends(partitions)):
                missing = ", ".join(sorted(asked.values(), key=int))
                raise Incomplete(
                    f"no prediction has come for {len(asked):,} of {len(asked) + len(answers):,}"
                    f" citations; is a predictor running, with a model? Missing: {missing}"
                )
    return sorted(answers, key=lambda answer: int(answer.pmid))


def _as_test_set(events: Iterable[Event], name: str) -> Iterable[Citation]:
    """Without headings, so that nothing could learn them. A PMID's first citation counts."""
    _group(name)
    citations: dict[str, Citation] = {}
    for event in events:
        if isinstance(event, Citation) and event.pmid not in citations:
            citations[event.pmid] = replace(event.unlabelled(), test_set=name)
    if not citations:
        raise InputError("a test set needs at least one citation")
    return citations.values()


def _group(name: str) -> str:
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise SettingsError(f"a test set's name has 1 to {MAX_NAME} printable characters")
    return f"test-set-{name}"


def _announce(broker: Broker, name: str, partitions: list[Partition], size: int) -> None:
    with broker.reader(_group(name), isolation_level="read_uncommitted") as reader:
        if reader.committed(partitions[0])[0] is not None:
            log.info("this replaces the earlier test set %s", excerpt(name))
        reader.commit(reader.ends(partitions), str(size))


def _rewind(reader: Reader, partitions: list[Partition]) -> None:
    reader.consumer.assign(partitions)
    reader.start({p: reader.committed(p)[0] for p in partitions}, accept_loss=True)


def _asked(
    reader: Reader, partitions: list[Partition], name: str, patience: float
) -> dict[bytes, str]:
    """The set's PMIDs, by the origin that each one's prediction will name."""
    # A set that another program sent has no note, and is looked for in the whole topic.
    size, origins = int(reader.committed(partitions[0])[1] or 0), dict[str, bytes]()
    _rewind(reader, partitions)
    deadline = monotonic() + patience
    while True:
        for record in reader.until(reader.ends(partitions)):
            try:
                event = messages.event_in(record)
            except InputError:
                continue
            if isinstance(event, Citation) and event.test_set == name:
                origins[event.pmid], deadline = messages.origin(record), monotonic() + patience
                if len(origins) == size:
                    break
        if len(origins) >= size:
            break
        if monotonic() > deadline:
            raise Incomplete(
                f"only {len(origins):,} of the {size:,} citations of {excerpt(name)} are in the"
                " topic; push it again"
            )
    if not origins:
        raise Incomplete(f"there is no test set {excerpt(name)}; send one with push --test-set")
    return {origin: pmid for pmid, origin in origins.items()}
