"""Annotated corpora in the unified PPI format of Pyysalo et al. (2008)."""

import re
from pathlib import Path

from lxml import etree
from msgspec import Struct

from streamer.errors import InputError
from streamer.relations.sentences import Entity, Pair, Sentence
from streamer.relations.tables import read_lines

_OFFSETS = re.compile(r"\d{1,9}-\d{1,9}(,\d{1,9}-\d{1,9})*")
_LABELS = {"true": True, "false": False}


class Corpus(Struct, frozen=True):
    name: str
    sentences: list[Sentence]
    pairs: list[Pair]


def read_corpus(path: Path) -> Corpus:
    content = b"".join(read_lines(path))
    # The opener has already turned UTF-16 into UTF-8, whatever the declaration says.
    content = re.sub(rb"""(?i)\A(<\?xml[^>]*)encoding=["']utf-16\w*["']""", rb"\1", content)
    try:
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}: not well-formed XML: {error.msg}") from None
    corpus = Corpus(path.name.split(".")[0], [], [])
    for document in root.iter("{*}document"):
        pmid = document.get("PMID") or document.get("origId") or ""
        for node in document.iter("{*}sentence"):
            text = node.get("text", "")
            entities: dict[str, Entity] = {}
            for child in node.iter("{*}entity"):
                entity = _entity(path, child, text)
                if entities.setdefault(entity.id, entity) is not entity:
                    raise _fault(path, child, "its id is used twice in the sentence")
            sentence = Sentence(pmid, text, tuple(entities.values()))
            corpus.sentences.append(sentence)
            corpus.pairs.extend(
                _pair(path, child, sentence, entities) for child in node.iter("{*}pair")
            )
    if not corpus.pairs:
        raise InputError(
            f"{path}: no pairs; expected the unified PPI format, with <pair> elements "
            "in each <document>'s <sentence>"
        )
    return corpus


def _entity(path: Path, node: etree._Element, text: str) -> Entity:
    offsets = node.get("charOffset", "").replace(" ", "")
    if not _OFFSETS.fullmatch(offsets):
        raise _fault(path, node, f"charOffset {offsets!r} is not like '4-9' or '4-9,15-20'")
    ranges = (part.split("-") for part in offsets.split(","))
    spans = tuple((int(start), int(last) + 1) for start, last in ranges)
    if not all(start < end <= len(text) for start, end in spans):
        raise _fault(
            path,
            node,
            f"offsets {offsets} do not fit a sentence of {len(text)} characters "
            "(end offsets are inclusive)",
        )
    found = " ".join(text[start:end] for start, end in spans)
    expected = node.get("text", found)
    if found != found.strip() or found.replace(" ", "") != expected.replace(" ", ""):
        raise _fault(
            path,
            node,
            f"offsets {offsets} cover {found!r}, not {expected!r} (end offsets are inclusive)",
        )
    return Entity(node.get("id", ""), tuple(sorted(spans)))


def _pair(
    path: Path, node: etree._Element, sentence: Sentence, entities: dict[str, Entity]
) -> Pair:
    label = _LABELS.get(node.get("interaction", "").strip().lower())
    if label is None:
        raise _fault(path, node, 'interaction must be "True" or "False"')
    try:
        members = [entities[node.get(end, "")] for end in ("e1", "e2")]
    except KeyError as error:
        raise _fault(path, node, f"the sentence has no entity {error}") from None
    first, second = sorted(members, key=lambda entity: entity.spans)
    return Pair(sentence, first, second, label)


def _fault(path: Path, node: etree._Element, cause: str) -> InputError:
    kind = etree.QName(node).localname
    return InputError(f"{path}, line {node.sourceline}: {kind} {node.get('id', '')!r}: {cause}")
