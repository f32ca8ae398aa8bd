"""A pair's sentence as a classifier should see it: names blinded, asides and lists folded away.

"Raf (a kinase) binds MEK1, MEK2 and ERK" becomes "A binds B" for Raf and ERK. This stands in
for a dependency path, without a parser.
"""

import re
from functools import lru_cache
from itertools import groupby, pairwise

from msgspec import Struct

from streamer.relations.lexicon import PLAIN, describe, trigger
from streamer.relations.sentences import Pair, Sentence

# Words are in lower case, so these cannot be mistaken for one.
FIRST, SECOND, OTHER = "A", "B", "P"

_TOKEN = re.compile(r"[^\W_]+|[^\w\s]")
_PUNCTUATION = str.maketrans("[]‐‑–", "()---")
_JOIN = r"(?:, and|, or|and / or|and|or|,|/|as well as)"
_FOLDS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r" \( [^()AB]*\)", ""),
        (r" (?:the|a|an)(?= )", ""),
        (r"P \( ([AB]) \)", r"\1"),
        (rf"P(?: (?:{_JOIN} )?P)+", "P"),
        (rf"P (?:{_JOIN} )?([AB])", r"\1"),
        (rf"([AB]) (?:{_JOIN} )?P", r"\1"),
    ]
]
_LIST = re.compile(rf"(?:P |{_JOIN} |\( |\) )*")


class Words(Struct, frozen=True):
    """A stretch of the sentence, three ways. A trigger's class starts with `*`."""

    words: list[str]
    stems: list[str]
    classes: list[str]

    def __getitem__(self, part: slice) -> "Words":
        return Words(self.words[part], self.stems[part], self.classes[part])

    def triggers(self) -> list[tuple[str, str | None]]:
        """The stem and kind of each trigger."""
        rows = zip(self.words, self.stems, self.classes, strict=True)
        return [(stem, trigger(word)) for word, stem, name in rows if name[0] == "*"]

    def skeleton(self) -> list[str]:
        """The classes that carry grammar, without repeats."""
        return [name for name, _ in groupby(name for name in self.classes if name != PLAIN)]


class Context(Struct, frozen=True):
    """The words around a pair, and what folding hid."""

    before: Words
    between: Words
    after: Words
    distance: int
    entities_between: int
    nested: bool
    enumerated: bool

    @property
    def triggered(self) -> bool:
        return bool(
            self.between.triggers() or self.before[-6:].triggers() or self.after[:5].triggers()
        )

    @property
    def negated(self) -> bool:
        return "NOT" in self.between.classes or "NOT" in self.before.classes[-4:]


def context(pair: Pair) -> Context:
    cuts, pieces = _pieces(pair.sentence)
    first, second = pair.first.spans, pair.second.spans
    # "alpha and beta catenin" share a span: each name stands where it differs from the other.
    one, two = sorted(
        next((span for span in own if span not in other), own[0])
        for own, other in ((first, second), (second, first))
    )

    own = {i for start, end in first + second for i in range(cuts[start], cuts[end])}

    def read(start: int, end: int) -> str:
        return "".join(pieces[i] for i in range(cuts[start], cuts[end]) if i not in own)

    between = read(one[1], two[0])
    text = f" {read(0, one[0])}A {between}B {read(max(one[1], two[1]), len(pair.sentence.text))}"
    for pattern, replacement in _FOLDS:
        text = pattern.sub(replacement, text)
    before, inside, after = (_words(part.split()) for part in re.split("[AB]", text))
    return Context(
        before,
        inside,
        after,
        distance=between.count(" "),
        entities_between=between.count(OTHER),
        nested=two[0] < one[1],
        enumerated=bool(between and _LIST.fullmatch(between)),
    )


def _words(words: list[str]) -> Words:
    described = [describe(word) for word in words]
    return Words(words, [stem for stem, _ in described], [name for _, name in described])


@lru_cache(maxsize=1)  # A sentence's pairs come together.
def _pieces(sentence: Sentence) -> tuple[dict[int, int], list[str]]:
    """Cuts the text at each entity's edges. Returns the cuts' numbers and the pieces' tokens."""
    spans = [span for entity in sentence.entities for span in entity.spans]
    cuts = sorted({0, len(sentence.text)}.union(*spans))
    pieces = []
    for start, end in pairwise(cuts):
        if any(left <= start < right for left, right in spans):
            pieces.append(f"{OTHER} ")
        else:
            text = sentence.text[start:end].lower().translate(_PUNCTUATION)
            pieces.append("".join(f"{token} " for token in _TOKEN.findall(text)))
    return {cut: number for number, cut in enumerate(cuts)}, pieces
