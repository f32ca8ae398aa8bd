"""MeSH: NLM's descriptor XML, and BioASQ's `parent child` hierarchy files."""

from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from streamer.errors import InputError
from streamer.formats import nlm
from streamer.formats.record import BadRecord, Broken, parse_each
from streamer.formats.source import Source
from streamer.formats.unpack import Document, naming
from streamer.formats.xml import Records, text_of
from streamer.mesh.descriptor import Descriptor

_TERMS = etree.XPath("Concept/TermList/Term/String/text()", smart_strings=False, regexp=False)


def read_descriptors(path: str | Path) -> list[Descriptor]:
    """Reads a release whole. A vocabulary with gaps would mislead, so any bad record is fatal."""
    descriptors = []
    for document in Source(path).documents():
        with naming(document.name):
            found = list(_descriptors(document))
        for item in found:
            if isinstance(item, BadRecord):
                raise InputError(item.message)
            descriptors.append(item)
    if not descriptors:
        raise InputError(f"{path}: no MeSH descriptor in this file")
    return descriptors


def release_in(folder: str | Path) -> Path | None:
    """The newest descriptor file in a folder or in its `mesh/`, where `streamer fetch` puts it."""
    files = {path.name: path for place in ("*", "mesh/*") for path in Path(folder).glob(place)}
    newest = nlm.newest_release(files)
    return files[newest] if newest else None


def _descriptors(document: Document) -> Iterator[Descriptor | BadRecord]:
    records = Records(
        document,
        [b"DescriptorRecordSet"],
        [b"DescriptorRecord"],
        "MeSH's <DescriptorRecord>",
        inline_markup=False,
    )

    def parse(raw: bytes) -> Descriptor:
        # Only children count: related descriptors and qualifiers nest their own ids and names.
        parts = {part.tag: part for part in records.parse(raw, [b"AllowableQualifiersList"])}
        try:
            id_, name = text_of(parts["DescriptorUI"]), text_of(parts["DescriptorName"][0])
        except LookupError:
            id_ = name = ""
        if not (id_ and name):
            raise InputError("the descriptor lacks its id or its name")
        terms = _TERMS(parts["ConceptList"]) if "ConceptList" in parts else ()
        trees = [number.text.strip() for number in parts.get("TreeNumberList", ()) if number.text]
        return Descriptor(id_, name, tuple(map(str.strip, terms)), tuple(trees))

    return parse_each(document.name, records, parse)


def read_hierarchy(path: str | Path) -> list[tuple[str, str]]:
    """The (parent, child) pairs of a file that has one a line."""
    edges = []
    for document in Source(path).documents():
        with naming(document.name):
            for line, raw in document.lines():
                match raw.split():
                    case [parent, child] if raw.isascii():
                        edges.append((parent.decode(), child.decode()))
                    case [_, *_]:
                        raise Broken(line, "expected a parent's id, a space and a child's id")
    if not edges:
        raise InputError(f"{path}: the file is empty")
    return edges
