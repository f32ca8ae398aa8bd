"""A question with its passages, and the names that they hold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

from streamer.qa.knowledge import Knowledge
from streamer.qa.lexicon import Role
from streamer.qa.passages import (
    MAX_ANSWER_WORDS,
    MAX_QUESTION_WORDS,
    Passage,
    Span,
    passages_of,
    tidy,
)
from streamer.qa.questions import Question

MAX_ANSWER_CHARACTERS = 100  # The challenge's limit.
_JOINERS = frozenset("-‐‑–/.,'’+:")
_LOOSE = frozenset(".,;:/")


class Evidence:
    def __init__(self, question: Question, knowledge: Knowledge) -> None:
        self.question = question
        self.lexicon, self.thesaurus = knowledge.lexicon, knowledge.thesaurus
        self.body = Passage.of(tidy(question.body), limit=MAX_QUESTION_WORDS)
        self.passages = passages_of(self.body, (s.text or "" for s in question.sources))
        self.is_list = question.type == "list"

    def keeping(self, numbers: Iterable[int]) -> "Evidence":
        """The same question with only some of its passages."""
        bare = replace(self.question, snippets=None)
        thin = Evidence(bare, Knowledge(self.lexicon, self.thesaurus))
        thin.question, thin.passages = self.question, [self.passages[n] for n in numbers]
        return thin

    def text(self, span: Span) -> str:
        return self.passages[span.passage].quote(span.start, span.end)

    def wording(self, span: Span) -> str:
        """The text as the evaluator compares it."""
        return self.text(span).lower()

    def words(self, span: Span) -> list[str]:
        return self.passages[span.passage].words[span.start : span.end + 1]

    def stems(self, span: Span) -> list[str]:
        return [s for s in self.passages[span.passage].stems[span.start : span.end + 1] if s]

    def key(self, span: Span) -> str:
        return "".join(self.stems(span))

    def is_whole(self, span: Span) -> bool:
        """Whether the span is fit to submit: it has a word, and no stray punctuation."""
        words = self.words(span)
        return (
            bool(self.key(span))
            and len(self.text(span)) <= MAX_ANSWER_CHARACTERS
            and words[0] not in _LOOSE
            and words[-1] not in _LOOSE
            and words.count("(") == words.count(")")
            and words.count("[") == words.count("]")
        )

    @cached_property
    def asked(self) -> dict[str, float]:
        """The question's content words, each with its rarity."""
        return {
            stem: self.lexicon.rarity(word)
            for word, stem in zip(self.body.words, self.body.stems, strict=True)
            if self.lexicon.role(word) > Role.FUNCTION
        }

    @cached_property
    def relevance(self) -> list[float]:
        """How much of the question each passage repeats, rare words counting most."""
        whole = sum(self.asked.values()) or 1
        return [
            sum(rarity for stem, rarity in self.asked.items() if stem in passage.stems) / whole
            for passage in self.passages
        ]

    @cached_property
    def roles(self) -> list[list[Role]]:
        return [
            [
                # An article where it opens a sentence, but not in "vitamin A".
                Role.FUNCTION if word == "A" and before in ".:" else self.lexicon.role(word)
                for before, word in pairwise([".", *passage.words])
            ]
            for passage in self.passages
        ]

    @cached_property
    def _keys(self) -> dict[str, list[Span]]:
        keys = defaultdict(list)
        for number, passage in enumerate(self.passages):
            for start, first in enumerate(passage.stems):
                key = ""
                for end, stem in enumerate(passage.stems[start : start + MAX_ANSWER_WORDS], start):
                    if first and stem:
                        key += stem
                        keys[key].append(Span(number, start, end))
        return keys

    def mentions(self, key: str) -> list[Span]:
        """Every place that spells this name, in whatever case, number or punctuation."""
        return self._keys.get(key, [])

    @cached_property
    def abbreviations(self) -> dict[str, str]:
        """The key of the long form for that of each short form that the text defines."""
        found: dict[str, str] = {}
        for passage in (self.body, *self.passages):
            for short, long in _definitions(passage):
                found.setdefault(short, long)
        return found

    def concept(self, span: Span) -> str:
        """One name for all spans that mean the same: spellings, abbreviations, MeSH synonyms."""
        words = self.words(span)
        if "(" in words[1:] and words[-1] == ")":
            span = span._replace(end=span.start + words.index("(", 1) - 1)
        key = self.spelt_out(self.key(span))
        return self.thesaurus.ids.get(key, key)

    def spelt_out(self, key: str) -> str:
        return self.abbreviations.get(key, key)

    def repeats_question(self, span: Span) -> bool:
        """Whether the span only says again what was asked, in these or other words."""
        stems = self.stems(span)
        return self.concept(span) in self._asked_concepts or all(
            s in self.body.stems for s in stems
        )

    @cached_property
    def _asked_concepts(self) -> set[str]:
        stems = [stem for stem in self.body.stems if stem]
        keys = ("".join(stems[i:j]) for j in range(len(stems) + 1) for i in range(max(j - 8, 0), j))
        return {self.thesaurus.ids.get(key, key) for key in map(self.spelt_out, keys)}

    @cached_property
    def chunks(self) -> list[list[Span]]:
        """Noun phrases, each as its space-separated terms."""
        return [chunk for number in range(len(self.passages)) for chunk in self._chunks(number)]

    def _chunks(self, number: int) -> Iterator[list[Span]]:
        roles, chunk = self.roles[number], list[Span]()
        for term in _terms(self.passages[number], number):
            inside = term.end > term.start or roles[term.start] >= Role.MODIFIER
            if inside:
                chunk.append(term)
            elif chunk:
                yield chunk
                chunk = []
        if chunk:
            yield chunk


def _terms(passage: Passage, number: int) -> Iterator[Span]:
    """Words, with those that are written as one ("IL-6", "1,4-diol", "Crohn's") kept together."""
    offsets, start = passage.offsets, 0
    while start < len(offsets):
        end = start
        while (
            end + 2 < len(offsets)
            and passage.stems[end]
            and passage.words[end + 1] in _JOINERS
            and passage.stems[end + 2]
            and offsets[end][1] + 1 == offsets[end + 2][0]
        ):
            end += 2
        yield Span(number, start, end)
        start = end + 1


def _definitions(passage: Passage) -> Iterator[tuple[str, str]]:
    """Finds "long form (LF)" by Schwartz and Hearst's rule: the letters occur in order."""
    words, stems = passage.words, passage.stems
    for bracket in (i for i, word in enumerate(words) if word == "("):
        inside = words[bracket + 1 : bracket + 7]
        size = next((i for i, word in enumerate(inside) if word in "),;"), 0)
        short = "".join(stems[bracket + 1 : bracket + 1 + size])
        if not 2 <= len(short) <= 10 or not any(map(str.isupper, "".join(inside[:size]))):
            continue
        for start in reversed(range(max(bracket - 2 * len(short) - 2, 0), bracket)):
            long = "".join(stems[start:bracket])
            letters = iter(long)
            if stems[start][:1] == short[0] and all(letter in letters for letter in short):
                if len(long) > len(short):
                    yield short, long
                break
