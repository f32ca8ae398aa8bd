"""A question's snippets, cut into short passages of words. Every system reads these."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

MAX_QUESTION_WORDS = 64
MAX_PASSAGE_WORDS = 110
MAX_PASSAGES = 80
MAX_ANSWER_WORDS = 14

# Hyphens and brackets are words too, so "BRCA1-associated" holds the span "BRCA1".
WORD = re.compile(r"\w+|[^\w\s]")

_ENTITY = re.compile(r"&#?\w{1,10};")
_INLINE_TAG = re.compile(r"</?(?:[biup]|em|strong|sub|sup)>")


class Span(NamedTuple):
    """Words `start` to `end`, inclusive, of one passage."""

    passage: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    offsets: list[tuple[int, int]]
    words: list[str]
    stems: list[str]
    snippet: int = 0

    @classmethod
    def of(cls, text: str, snippet: int = 0, limit: int | None = None) -> "Passage":
        offsets = [match.span() for match in WORD.finditer(text)][:limit]
        words = [text[start:end] for start, end in offsets]
        text = text[: offsets[-1][1]] if offsets else ""
        return cls(text, offsets, words, [stem(word) for word in words], snippet)

    def quote(self, start: int, end: int) -> str:
        return self.text[self.offsets[start][0] : self.offsets[end][1]]


GREEK = str.maketrans(
    {"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon", "κ": "kappa"}
)


@lru_cache(maxsize=1 << 17)
def stem(word: str) -> str:
    """The word without case or plural. Punctuation has the empty stem."""
    if not word[0].isalnum():
        return ""
    lower = word.lower().translate(GREEK)
    # In "NRAS" and "AIDS" the last letter is no plural.
    if len(lower) < 4 or not word.endswith("s") or lower.endswith(("ss", "us", "is")):
        return lower
    return lower[:-3] + "y" if lower.endswith("ies") else lower[:-1]


def stems_of(text: str) -> list[str]:
    return [found for word in WORD.findall(text) if (found := stem(word))]


def key_of(text: str) -> str:
    """What spellings of one name share: "IL-6", "IL6" and "il 6" have one key."""
    return "".join(stems_of(text))


def tidy(text: str) -> str:
    """Without the markup that snippets bring from PubMed, and with accents composed."""
    text = _INLINE_TAG.sub("", _ENTITY.sub(lambda match: html.unescape(match[0]), text))
    return " ".join(unicodedata.normalize("NFC", text).split())


def passages_of(question: Passage, snippets: Iterable[str]) -> list[Passage]:
    """Distinct passages, in order. Of too many, those that share most with the question stay."""
    distinct: dict[str, Passage] = {}
    for number, snippet in enumerate(snippets):
        for text in _cut(tidy(snippet)):
            passage = Passage.of(text, number)
            if key := "".join(passage.stems):
                distinct.setdefault(key, passage)
    passages = list(distinct.values())
    asked = {word for word in question.stems if len(word) > 3}
    best = sorted(range(len(passages)), key=lambda i: -len(asked.intersection(passages[i].stems)))
    return [passages[i] for i in sorted(best[:MAX_PASSAGES])]


def _cut(text: str) -> Iterator[str]:
    """Pieces of at most MAX_PASSAGE_WORDS, which end with a sentence where one ends."""
    words = list(WORD.finditer(text))
    start = 0
    while start < len(words):
        stop = min(start + MAX_PASSAGE_WORDS, len(words))
        if stop < len(words):
            ends = (
                i
                for i in range(stop, start, -1)
                if words[i - 1][0] in ".?!" and words[i].start() > words[i - 1].end()
            )
            stop = next(ends, stop)
        yield text[words[start].start() : words[stop - 1].end()]
        start = stop
