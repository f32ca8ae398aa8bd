"""What the topics hold. Citations, deletions and predictions are as in JSON Lines files."""

from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from streamer.citation import Deletion, Event, Prediction
from streamer.errors import InputError
from streamer.formats import jsonl, nlm
from streamer.formats.record import pmid_of
from streamer.services.broker import MAX_MESSAGE, Message, Record
from streamer.store.journal import Offset

EXCERPT = 10_000


class Answer(Prediction, frozen=True, omit_defaults=True, rename="camel", gc=False):
    """A prediction. One for a test set names it, and says if the model had learnt the PMID."""

    test_set: str | None = None
    already_learnt: bool = False


class DeadLetter(Struct):
    reason: str
    topic: str
    partition: int
    offset: int
    size: int
    key: str
    value: str


_answer = msgspec.json.Decoder(Answer)
_deletion = msgspec.json.Decoder(Deletion)


def message(topic: str, item: Event | Prediction, source: Record = None) -> Message:
    """Keyed by PMID, so that all of a citation's history is in one partition, in order."""
    value = jsonl.encode(item)
    if len(value) > MAX_MESSAGE:
        raise InputError(f"PMID {item.pmid} takes over {MAX_MESSAGE:,} bytes as a message")
    return Message(topic, value, item.pmid.encode(), source and [("origin", origin(source))])


def origin(record: Record) -> bytes:
    return b"%d:%d" % (record.partition, record.offset)


def with_progress(message: Message, progress: Offset) -> Message:
    """Tells the learner how far one of NLM's files has come with this message."""
    return message._replace(headers=[("feed", msgspec.json.encode(progress))])


def progress_in(record: Record) -> Offset | None:
    for name, value in record.headers:
        if name == "feed":  # Another program may have a header of this name too.
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                progress = msgspec.json.decode(value or b"", type=Offset)
                return progress if nlm.serial(progress.name) and progress.taken >> 32 == 0 else None
    return None


def event_in(record: Record) -> Event:
    if not record.value:
        raise InputError('the message is empty; a deletion is {"pmid": "123", "deleted": true}')
    return jsonl.decode_event(record.value)


def answer_in(record: Record) -> Answer | None:
    """The prediction in a message, or None for a deletion that was passed on."""
    value = record.value or b""
    try:
        if b'"deleted"' in value and b'"labels"' not in value:
            jsonl.decode(_deletion, value)
            return None
        answer = jsonl.decode(_answer, value)
    except UnicodeDecodeError:
        raise InputError("the message is not UTF-8 text") from None
    pmid = pmid_of(answer.pmid)
    return answer if pmid == answer.pmid else replace(answer, pmid=pmid)


def dead_letter(topic: str, record: Record, reason: object) -> Message:
    key, value = record.key or b"", record.value or b""
    shown = (part[:EXCERPT].decode(errors="backslashreplace") for part in (key, value))
    place = record.topic, record.partition, record.offset
    letter = DeadLetter(str(reason), *place, len(value), *shown)
    return Message(topic, msgspec.json.encode(letter), key[:EXCERPT] or None)
