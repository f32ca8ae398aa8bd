"""JSON Lines: one citation, deletion or prediction a line, as in a Kafka message."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeVar

import msgspec

from streamer.citation import Event, Prediction
from streamer.errors import InputError
from streamer.formats import record
from streamer.formats.fields import Fields, recognise
from streamer.formats.unpack import Document

T = TypeVar("T")

_encoder = msgspec.json.Encoder()
_fields = msgspec.json.Decoder(Fields)
_object = msgspec.json.Decoder(dict[str, msgspec.Raw])
_prediction = msgspec.json.Decoder(Prediction)
_recognise = lru_cache(64)(recognise)


def encode(item: Event | Prediction) -> bytes:
    """One JSON object, without a line end."""
    return _encoder.encode(item)


def decode_event(data: bytes) -> Event:
    """Raises InputError with the cause unless `data` is a deletion or a usable citation."""
    return record.usable(_message(data, _fields_of).event())


def decode_prediction(data: bytes) -> Prediction:
    return _message(data, lambda data: decode(_prediction, data))


def parse(data: bytes) -> Event:
    return _fields_of(data).event()


def records(document: Document) -> Iterator[tuple[int, bytes]]:
    for line, raw in document.lines():
        if raw.isspace():
            continue
        if not raw.endswith(b"\n") and not raw.rstrip().endswith(b"}"):
            raise record.Broken(line, "the file is truncated inside this record")
        # Files joined by `cat` keep their byte order marks.
        yield line, raw.removeprefix(b"\xef\xbb\xbf")


def decode(decoder: msgspec.json.Decoder[T], data: bytes) -> T:
    try:
        return decoder.decode(record.within_limit(data))
    except UnicodeDecodeError:
        data.decode()  # Raises it again, placed in the record instead of in one string.
        raise
    except msgspec.DecodeError as error:
        raise InputError(record.squeeze(str(error))[:200]) from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None


def _fields_of(data: bytes) -> Fields:
    try:
        return decode(_fields, data)
    except InputError:  # Keys of other names, or a fault that will be raised again.
        found = decode(_object, data)
        known = {field: found[key] for field, key in _recognise(tuple(found)).items()}
        data.decode()
        return decode(_fields, _encoder.encode(known))


def _message(data: bytes, parse: Callable[[bytes], T]) -> T:
    try:
        return parse(data)
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8 text") from None
