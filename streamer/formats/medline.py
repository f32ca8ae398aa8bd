"""MEDLINE text, which PubMed saves as "PubMed format" and as .nbib."""

import re
from collections.abc import Callable, Iterator

from streamer.citation import Citation, Event
from streamer.errors import InputError
from streamer.formats import record
from streamer.formats.record import MAX_RECORD_BYTES, BadRecord, Broken
from streamer.formats.unpack import Document

MAX_LINES = 250_000

START = re.compile(rb"(?:^|[\r\n])(?:\xef\xbb\xbf)?PMID ?- ")
_OWNER = re.compile(rb"[\r\n]OWN - ")
_ENDING = re.compile(rb"[\r\n](SO  |BTI )- ")
_TAGGED = re.compile(r"(?=[A-Z0-9 ]{4}-|PMID -)([A-Z][A-Z0-9]+) *-(?: |$)")


def read(document: Document, check: Callable[[Event], Event]) -> Iterator[Event | BadRecord]:
    return record.parse_each(document.name, _records(document), lambda raw: check(_citation(raw)))


def _records(document: Document) -> Iterator[tuple[int, bytes]]:
    """A record runs from one PMID line to the next, so a stray blank line loses nothing."""
    first, held, previous = 0, bytearray(), b""
    for line, raw in document.lines():
        if b"PMID" in raw and START.match(raw):
            if held:
                previous = bytes(held)
                yield first, previous
            first, held = line, bytearray()
        elif not held:
            if raw.isspace():
                continue
            first = line
        held += raw
        if len(held) > MAX_RECORD_BYTES:
            raise record.too_long(first)
        if line - first > MAX_LINES:
            raise record.too_long(first, f"{MAX_LINES:,} lines")
    if held:
        if _cut_short(bytes(held), previous):
            raise Broken(first, "the file is truncated inside this record")
        yield first, bytes(held)


def _cut_short(last: bytes, previous: bytes) -> bool:
    """The format has no end mark, but NLM opens an article with OWN and closes it with SO."""
    if not _OWNER.search(last) or _ENDING.search(last):
        return False
    return not last.endswith((b"\n", b"\r")) or bool(_ENDING.search(previous))


def _citation(raw: bytes) -> Citation:
    fields: dict[str, list[list[str]]] = {}
    value: list[str] = []
    for line in re.split(r"\r\n?|\n", raw.decode().removeprefix("\ufeff")):
        if not line or line[0] in " \t":
            value.append(line)
        elif tagged := _TAGGED.match(line):
            value = [line[tagged.end() :]]
            fields.setdefault(tagged[1], []).append(value)
        else:
            raise InputError(f"{record.excerpt(line)} in this record has no tag and no indent")

    def every(tag: str) -> list[str]:
        return [record.squeeze(" ".join(lines)) for lines in fields.get(tag, ())]

    def one(tag: str) -> str:
        return " ".join(every(tag))

    if len(fields.get("TI", ())) > 1:
        raise InputError("two titles: the record after this one lacks its PMID line")
    others = every("OAB")
    languages = every("OABL") + ["eng"] * len(others)
    return Citation(
        pmid=record.pmid_of(one("PMID")),
        title=record.title_of(one("TI"), one("TT")) or one("BTI"),
        abstract=one("AB") or record.stand_in(zip(languages, others, strict=False)),
        journal=one("BTI") or one("JT") or one("TA"),
        year=record.year_of(one("DP")),
        date_completed=record.date_of(one("DCOM")),
        mesh_names=record.headings_of([record.descriptor_of(mh) for mh in every("MH")]),
    )
