"""Chooses a document's reader by its content."""

import re
from collections.abc import Callable, Iterator

from streamer.citation import Event
from streamer.errors import InputError
from streamer.formats import bioasq, jsonl, medline, pubmed, record, table
from streamer.formats.record import BadRecord, Broken
from streamer.formats.unpack import HEAD, Document

_EXPORT = 'in PubMed, choose Save, then the format "PubMed"'
_REFUSED = {
    rb"(?m)^TY  ?- ": f"this is RIS, which mixes MeSH with other keywords; {_EXPORT}",
    rb"\A@\w+\s*\{": f"this is BibTeX, which has no MeSH field; {_EXPORT}",
    rb"\A1[.:] \w": f"this is PubMed's Summary or Abstract text, which has no fields; {_EXPORT}",
    rb"\A(\d+\s+)+\d*\Z": f"this is a list of PMIDs without their text; {_EXPORT}",
    rb"\A%PDF": "this is a PDF, not a file of citations",
    rb"\A\xd0\xcf\x11\xe0": "this is an Office document; save it as CSV (UTF-8)",
    rb"\A(\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!)": "Zstandard, 7z and RAR are not read; unpack it first",
    rb"\A(.\x00){4}|\A(\x00.){4}": "this is UTF-16 without a byte order mark; save it as UTF-8",
}


def read(
    document: Document,
    check: Callable[[Event], Event] = record.usable,
    parse_json: Callable[[bytes], Event] = jsonl.parse,
) -> Iterator[Event | BadRecord]:
    while len(document.data.lstrip()) < HEAD // 2 and document.more():
        pass
    head = document.data[: 16 * HEAD]
    start = document.data.lstrip()[:HEAD]
    if not start:
        raise InputError("the file is empty")
    if start.startswith(b"<"):
        return pubmed.read(document, check)
    if splitter := _json_splitter(start):
        return record.parse_each(document.name, splitter(document), lambda r: check(parse_json(r)))
    if medline.START.search(head):
        return medline.read(document, check)
    if header := table.find_header(head):
        return table.read(document, header, check)
    if re.search(rb'(?m)^\{.*"pmid"', head):  # JSON Lines whose first line is the bad one.
        records = jsonl.records(document)
        return record.parse_each(document.name, records, lambda r: check(parse_json(r)))
    for pattern, cause in _REFUSED.items():
        if re.search(pattern, start):
            raise Broken(1, cause)
    raise Broken(
        1,
        f"unknown format, starting {record.excerpt(start[:40].decode(errors='replace'))}; expected"
        " PubMed XML, MEDLINE text, BioASQ JSON, JSON Lines, or CSV with PMID and Title columns",
    )


def _json_splitter(start: bytes) -> Callable[[Document], Iterator[tuple[int, bytes]]] | None:
    if re.match(rb"\[\s*[{\]]|\{\s*\n", start) or (
        start[0] == ord("{") and bioasq.ARRAY.match(start)
    ):
        return bioasq.records
    return jsonl.records if start.startswith(b"{") else None
