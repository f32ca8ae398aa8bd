"""Sentences, the entities in them, and the pairs that are classified."""

import re
from collections.abc import Iterator

from msgspec import Struct

Span = tuple[int, int]


class Entity(Struct, frozen=True):
    """A mention. Spans are slices of the sentence; a discontinuous mention has several."""

    id: str
    spans: tuple[Span, ...]


class Sentence(Struct, frozen=True):
    pmid: str
    text: str
    entities: tuple[Entity, ...]

    def name(self, entity: Entity) -> str:
        return " ".join(self.text[start:end] for start, end in entity.spans)


class Pair(Struct, frozen=True):
    """Two mentions in one sentence, in the order of the text. Unlabelled pairs are False."""

    sentence: Sentence
    first: Entity
    second: Entity
    interacts: bool = False


_ABBREVIATIONS = "al approx ca cf Dr Fig Figs No ref refs sp spp St vs"
_BOUNDARY = re.compile(
    r"[.!?]"
    + "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS.split())
    + r"(?<!\b[A-Za-z]\.[A-Za-z]\.)"  # e.g., i.v., U.S.
    + r"""["')\]”]*(\s+)"""
    # A sentence may open with p53, mTOR or β-catenin, but "E. coli" goes on.
    + r"""(?=["'(\[“]?(?:[A-Z0-9α-ω]|[a-z]+-?[A-Z0-9]|(?:alpha|beta|gamma)-))"""
)


def split(text: str) -> Iterator[Span]:
    """The slices of `text` that are its sentences."""
    start = 0
    for boundary in _BOUNDARY.finditer(text):
        yield start, boundary.start(1)
        start = boundary.end()
    if start < len(text):
        yield start, len(text)
