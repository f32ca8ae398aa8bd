"""Chooses a document's reader by its content."""

import re
from collections.abc import Callable, Iterator

from streamer.citation import Event
from streamer.errors import InputError
from streamer.formats import bioasq, jsonl, medline, pubmed, record, table
from streamer.formats.record import BadRecord, Broken
from streamer.formats.unpack import HEAD, Document

_JSON_LINE = re.compile(rb'(?m)^\{(?!\W+(?:articles|documents)\W).*"pmid"')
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
    head = document.peek(HEAD)[: 16 * HEAD]
    while not (start := document.data.lstrip()[:HEAD]):
        if not document.more():
            raise InputError("the file is empty")
    if start.startswith(b"<"):
        return pubmed.read(document, check)
    if not start.startswith(b"{"):
        if medline.START.search(head):
            return medline.read(document, check)
        if not _JSON_LINE.search(head) and (header := table.find_header(head)):
            return table.read(document, header, check)
    if splitter := _json_splitter(start, head):
        return record.parse_each(document.name, splitter(document), lambda r: check(parse_json(r)))
    if len(document.data) < HEAD:
        document.more()  # Damage, if that is what cut it short, is the better explanation.
    for pattern, cause in _REFUSED.items():
        if re.search(pattern, start):
            raise Broken(1, cause)
    raise Broken(
        1,
        f"unknown format, starting {record.excerpt(start[:40].decode(errors='replace'))}; expected"
        " PubMed XML, MEDLINE text, BioASQ JSON, JSON Lines, or CSV with PMID and Title columns",
    )


def _json_splitter(
    start: bytes, head: bytes
) -> Callable[[Document], Iterator[tuple[int, bytes]]] | None:
    is_object = start.startswith(b"{")
    # An array, indented objects, or lines cut from an array, which end in commas.
    if re.match(rb"\s*(\[\s*[{\]]|\{\s*[\r\n]|\{[^\r\n]*\}, *[\r\n])", head) or (
        is_object and bioasq.ARRAY.match(start)
    ):
        return bioasq.records
    # The first line may be the one bad record.
    return jsonl.records if is_object or _JSON_LINE.search(head) else None
