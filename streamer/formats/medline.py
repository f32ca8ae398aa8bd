"""MEDLINE text, which PubMed saves as "PubMed format" and as .nbib."""

import re
from collections.abc import Callable, Iterator

from streamer.citation import Citation, Event
from streamer.errors import InputError
from streamer.formats import record
from streamer.formats.record import MAX_RECORD_BYTES, BadRecord, Broken
from streamer.formats.unpack import Document

START = re.compile(rb"(?:^|[\r\n])(?:\xef\xbb\xbf)?PMID ?- ")
_TAGGED = re.compile(r"(?=[A-Z0-9 ]{4}-|PMID -)([A-Z][A-Z0-9]+) *-(?: |$)")


def read(document: Document, check: Callable[[Event], Event]) -> Iterator[Event | BadRecord]:
    return record.parse_each(document.name, _records(document), lambda raw: check(_citation(raw)))


def _records(document: Document) -> Iterator[tuple[int, bytes]]:
    """A record runs from one PMID line to the next, so a stray blank line loses nothing."""
    first, held = 0, bytearray()
    for line, raw in document.lines():
        if b"PMID" in raw and START.match(raw):
            if held:
                yield first, bytes(held)
            first, held = line, bytearray()
        elif not held:
            if raw.isspace():
                continue
            first = line
        held += raw
        if len(held) > MAX_RECORD_BYTES:
            raise record.too_long(first)
    if held:
        # Every record that NLM writes has a title, before its abstract and its headings.
        if not re.search(rb"[\r\n](TI  |BTI |TT  |AB  )-", held) and held[-1] not in b"\r\n":
            raise Broken(first, "the file is truncated inside this record")
        yield first, bytes(held)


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
