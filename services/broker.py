"""Kafka's topics and clients, with settings that lose nothing and calls that end in time."""

import heapq
import logging
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from ssl import SSLContext, create_default_context
from threading import Thread
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError, TopicAlreadyExistsError
from kafka.net.compat import KafkaNetClient
from kafka.structs import OffsetAndMetadata

from streamer.errors import SettingsError, StreamerError
from streamer.settings import Settings

T = TypeVar("T")
Partition = Any  # The client has no type hints.
Record = Any
Offsets = dict[Partition, int]

# How long one request may take, and a whole call with its retries.
REQUEST_MS, CALL_MS = 10_000, 30_000
# A killed process's open transaction holds up every reader of its topic for about this long.
TRANSACTION_MS = 10_000
# What a broker takes by default, less a record's framing.
MAX_MESSAGE = 1_000_000
_IN_FLIGHT = 2_000


class BrokerError(StreamerError):
    """Kafka cannot be reached or used just now."""


class MessagesLost(StreamerError):
    """A topic no longer holds messages that were never read."""


class Message(NamedTuple):
    topic: str
    value: bytes
    key: bytes | None = None
    headers: list[tuple[str, bytes]] | None = None


class Topic(NamedTuple):
    id: str
    partitions: list[Partition]


class _Refusal(logging.Handler):
    """Takes the client's log of its retries, and keeps why it could not connect."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        if found := re.fullmatch(r"Bootstrap .*? failed: (.*) \(backoff.*", record.getMessage()):
            if re.search("time(d )?out", found[1], re.I):
                return  # The deadline cuts the last attempt short, which would hide the cause.
            if "socket disconnected" not in found[1]:
                self.cause = found[1]
            elif not self.cause:
                self.cause = "it hung up; check the protocol, the certificates and the password"


logging.getLogger("kafka").addHandler(_refusal := _Refusal())
logging.getLogger("kafka").propagate = False


class Broker:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.name = settings, f"Kafka at {','.join(settings.kafka_brokers)}"
        self.citations = settings.kafka_citations_topic or self.named("citations")
        self.predictions = self.named("predictions")
        self.drift = self.named("drift")
        self.dead_letters = self.named("dead-letters")
        for address in settings.kafka_brokers:
            found = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?", address, re.A)
            if not found or int(found[1] or 0) > 65_535:
                raise SettingsError("setting kafka_brokers: not a list like HOST:PORT,HOST:PORT")
        self._options = {
            "bootstrap_servers": list(settings.kafka_brokers),
            "bootstrap_timeout_ms": REQUEST_MS,
            "request_timeout_ms": REQUEST_MS,
            "reconnect_backoff_max_ms": 1_000,
            "client_id": "mesh-streamer",
            **_security(settings),
        }

    def named(self, name: str) -> str:
        """A topic's, a group's or a transaction's full name."""
        return self.settings.kafka_prefix + name

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Words the client's errors in one line."""
        try:
            yield
        except KafkaError as error:
            raise BrokerError(f"{self.name}: {error}") from error

    def topics(self) -> dict[str, Topic]:
        """Creates those that are missing. Others may be doing so too."""
        sizes = dict.fromkeys((self.citations, self.predictions), self.settings.kafka_partitions)
        sizes |= {self.drift: 1, self.dead_letters: 1}
        replicas = self.settings.kafka_replicas or -1

        def describe() -> list[Any]:
            with self._connect(KafkaAdminClient) as admin:
                for name in sizes.keys() - admin.list_topics():
                    with suppress(TopicAlreadyExistsError):
                        layout = {"num_partitions": sizes[name], "replication_factor": replicas}
                        admin.create_topics({name: layout})
                admin.wait_for_topics(sizes)
                return list(admin.describe_topics(list(sizes)))

        return {
            topic["name"]: Topic(
                str(topic.get("topic_id")),
                [TopicPartition(topic["name"], n) for n in range(len(topic["partitions"]))],
            )
            for topic in within(describe)
        }

    @contextmanager
    def reader(self, group: str | None = None, **options: Any) -> Iterator["Reader"]:
        defaults = {
            "group_id": group and self.named(group),
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "isolation_level": "read_committed",
            "allow_auto_create_topics": False,
            "fetch_max_wait_ms": 200,
            "max_partition_fetch_bytes": 2 << 20,
            "metrics_enabled": False,
        }
        consumer = self._connect(KafkaConsumer, **defaults | options)
        try:
            yield Reader(consumer)
        finally:
            with suppress(KafkaError):
                within(lambda: consumer.close(autocommit=False, timeout_ms=2_000), 5)

    @contextmanager
    def writer(self, transactions: str | None = None) -> Iterator["Writer"]:
        """Given a name for its transactions, it fences any earlier writer of that name."""
        producer = self._connect(
            KafkaProducer,
            transactional_id=transactions and self.named(transactions),
            transaction_timeout_ms=TRANSACTION_MS,
            enable_idempotence=True,
            allow_auto_create_topics=False,
            batch_size=256 << 10,
            linger_ms=5,
            max_block_ms=CALL_MS,
            delivery_timeout_ms=CALL_MS,
            # A transaction that follows another closely is told to try again after this long.
            retry_backoff_ms=5 if transactions else 100,
            metrics_enabled=False,
        )
        try:
            if transactions:
                producer.init_transactions()
            yield Writer(producer)
        finally:
            with suppress(KafkaError):
                producer.close(timeout=1)
            # After a timeout, close() leaves the thread retrying, and has no public way to end it.
            producer._sender.force_close()
            producer._closed = True

    def _connect(self, kind: Any, **options: Any) -> Any:
        """A client that cannot connect would leave its thread running, and only log the cause."""
        with ExitStack() as unless_connected:

            def network(**configuration: Any) -> Any:
                client = KafkaNetClient(**configuration)
                unless_connected.callback(client.close)
                return client

            _refusal.cause = ""
            try:
                connected = kind(**self._options | options, kafka_client=network)
            except KafkaTimeoutError:
                cause = _refusal.cause or "no answer"
                raise BrokerError(f"{self.name}: cannot connect: {cause}") from None
            unless_connected.pop_all()
        return connected


class Reader:
    def __init__(self, consumer: Any) -> None:
        self.consumer = consumer
        self.positions: Offsets = {}

    def start(self, offsets: Mapping[Partition, int | None], *, accept_loss: bool) -> None:
        """Goes to each offset, or to the first message there is for a partition never read."""
        firsts, ends = self.consumer.beginning_offsets(list(offsets)), self.ends(offsets)
        self.positions = {}
        for partition, offset in offsets.items():
            first, place = firsts[partition], f"{partition.topic}[{partition.partition}]"
            if offset is not None and first <= offset <= ends[partition]:
                self.positions[partition] = first = offset
            elif offset is not None and not accept_loss:
                raise lost(
                    f"retention has deleted the unread offsets {offset} to {first - 1} of {place}"
                    if offset < first
                    else f"{place} was read up to offset {offset}, but ends at {ends[partition]}"
                )
            self.consumer.seek(partition, first)

    def poll(self, wait: float, limit: int) -> list[Record]:
        """Each partition's records in order, and the partitions merged by time."""
        parts = self.consumer.poll(timeout_ms=wait * 1000, max_records=limit).values()
        return list(heapq.merge(*parts, key=attrgetter("timestamp")))

    def moved(self) -> Offsets:
        """The positions that are new since the last call. They also pass transaction markers."""
        now = {p: self.consumer.position(p, REQUEST_MS) for p in self.consumer.assignment()}
        moved = {p: offset for p, offset in now.items() if offset != self.positions.get(p)}
        self.positions = now
        return moved

    def ends(self, partitions: Collection[Partition]) -> Offsets:
        """Polling an absent broker only finds nothing, whereas this fails."""
        return dict(self.consumer.end_offsets(list(partitions)))

    def reached(self, ends: Offsets) -> bool:
        return all(self.consumer.position(p, REQUEST_MS) >= end for p, end in ends.items())

    def until(self, ends: Offsets) -> Iterator[Record]:
        while not self.reached(ends):
            if not (records := self.poll(0.2, _IN_FLIGHT)):
                self.ends(ends)
            yield from records

    def committed(self, partition: Partition) -> tuple[int | None, str]:
        """The group's offset and the note kept with it, once no transaction is changing them."""
        found = self.consumer.committed(partition, metadata=True, timeout_ms=CALL_MS)
        return (found.offset, found.metadata) if found else (None, "")

    def commit(self, offsets: Offsets, note: str) -> None:
        self.consumer.commit(_noted(offsets, note), timeout_ms=CALL_MS)


class Writer:
    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self._pending: deque[Any] = deque()
        self.acknowledged = 0

    def send(self, message: Message) -> None:
        self._pending.append(self._producer.send(*message))
        while self._pending and (self._pending[0].is_done or len(self._pending) > _IN_FLIGHT):
            self._acknowledge()

    def finish(self) -> None:
        """Raises unless every message was acknowledged. The client's flush only logs a failure."""
        while self._pending:
            self._acknowledge()

    def commit(
        self, messages: Iterable[Message], offsets: Offsets, group: Any, note: str = ""
    ) -> None:
        """Sends messages and a group's offsets, all or nothing. After a failure, open anew."""

        def transaction() -> None:
            self._producer.begin_transaction()
            for message in messages:
                self.send(message)
            self._producer.send_offsets_to_transaction(_noted(offsets, note), group)
            self.finish()
            self._producer.commit_transaction()

        within(transaction, 1.5 * TRANSACTION_MS / 1000)

    def _acknowledge(self) -> None:
        self._pending.popleft().get(CALL_MS / 1000)
        self.acknowledged += 1


def lost(what: str) -> MessagesLost:
    return MessagesLost(f"{what}; to go on without those messages, start once with --accept-loss")


def within(call: Callable[[], T], seconds: float = CALL_MS / 1000) -> T:
    """Gives a time limit to a call that has none. The thread is abandoned with its client."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise KafkaTimeoutError(f"no answer in {seconds:.0f} s") from None


def _noted(offsets: Offsets, note: str) -> dict[Partition, Any]:
    return {partition: OffsetAndMetadata(offset, note, -1) for partition, offset in offsets.items()}


def _security(settings: Settings) -> dict[str, Any]:
    protocol, password = settings.kafka_security_protocol, settings.kafka_sasl_password
    options: dict[str, Any] = {"security_protocol": protocol}
    if "SASL" in protocol:
        if not (settings.kafka_sasl_username and password):
            raise SettingsError(f"{protocol} needs kafka_sasl_username and kafka_sasl_password")
        options |= {
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_sasl_username,
            "sasl_plain_password": password.get_secret_value(),
        }
    elif password:
        raise SettingsError("kafka_sasl_password needs kafka_security_protocol=SASL_SSL")
    if "SSL" in protocol:
        options["ssl_context"] = _tls(settings)
    elif settings.kafka_ssl_cafile or settings.kafka_ssl_certfile:
        raise SettingsError("the kafka_ssl files need kafka_security_protocol=SSL or SASL_SSL")
    return options


def _tls(settings: Settings) -> SSLContext:
    files, secret = "kafka_ssl_cafile", settings.kafka_ssl_password
    try:
        context = create_default_context(cafile=settings.kafka_ssl_cafile)
        if certificate := settings.kafka_ssl_certfile:
            files = "kafka_ssl_certfile, its key or its password"
            password = secret.get_secret_value() if secret else ""
            context.load_cert_chain(certificate, settings.kafka_ssl_keyfile, password)
    except OSError as error:
        raise SettingsError(f"setting {files}: {error.strerror or error}") from None
    return context
