"""Five scores of a candidate answer, none of which needs training."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, combinations_with_replacement, pairwise
from statistics import mode
from typing import NamedTuple

from streamer.errors import SettingsError
from streamer.qa.answers import Scored
from streamer.qa.evidence import Evidence
from streamer.qa.lexicon import Role
from streamer.qa.passages import MAX_ANSWER_WORDS, Span


class Scores(NamedTuple):
    """A candidate's five scores, each from 0 to 1; or the five weights of a sum."""

    p: float = 0  # Prominence: the share of passages that name it.
    wp: float = 0  # WeightedProminence: the same, each passage weighted by its relevance.
    s: float = 0  # Specificity: how rare it is in MEDLINE.
    tclat: float = 0  # TypeCoercionLAT: it is of the type that the question asks for.
    tcq: float = 0  # TypeCoercionQuestion: one of its types is anywhere in the question.

    @classmethod
    def parse(cls, text: str) -> "Scores":
        """Weights from a sum such as "P + WP + 0.5*TCQ" or "P + WP + TCQ × 0.5"."""
        weights = dict.fromkeys(cls._fields, 0.0)
        for term in "".join(text.lower().split()).split("+"):
            match = _TERM.fullmatch(term)
            if not match or (name := _LONG_NAMES.get(match[2], match[2])) not in weights:
                raise SettingsError(
                    f"cannot read {term!r} in the weights; write a sum of P, WP, S, TCLAT and "
                    "TCQ, such as 'P + WP + S + 0.5*TCQ'"
                )
            weights[name] += float(match[1] or 1) * float(match[3] or 1)
        return cls(**weights)

    def dot(self, weights: "Scores") -> float:
        return sum(score * weight for score, weight in zip(self, weights, strict=True))


WEIGHTS = Scores(p=1, wp=1, s=0.75, tclat=0.4, tcq=0.1)
THRESHOLD = 0.7  # For lists, as a share of the best sum.

_NUMBER = r"(-?\d{0,9}\.?\d{1,9})"
_TERM = re.compile(rf"(?:{_NUMBER}[*×]?)?([a-z]+)(?:[*×=]{_NUMBER})?")
_LONG_NAMES = {
    "prominence": "p",
    "weightedprominence": "wp",
    "specificity": "s",
    "typecoercionlat": "tclat",
    "typecoercionquestion": "tcq",
}
_NOT_TYPES = frozenset(
    "list name type kind class group family example member one mention give describe".split()  # noqa: SIM905
)
_EXAMPLES = re.compile(r"(, )?(such as|including|include|namely|called|named|termed|is|are|:|\()")
_MORE_EXAMPLES = re.compile(r"[(),;]( ,)?|(\) )?(, )?(and|or)")
_DEFINITION = re.compile(r"(\) )?(,|is|are|was|as) (an?|the)")
MAX_TERMS = 6


class Scorer:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    @cached_property
    def candidates(self) -> dict[str, list[Span]]:
        """Noun phrases and the names inside them, by key. None repeats the question."""
        evidence, found = self.evidence, defaultdict(list)
        for chunk in evidence.chunks:
            for span in self._phrases(chunk):
                if (
                    span.end - span.start < MAX_ANSWER_WORDS
                    and evidence.is_whole(span)
                    and not evidence.repeats_question(span)
                ):
                    found[evidence.key(span)].append(span)
        # "Bazex" is no answer if it always comes as "Bazex syndrome".
        fragments = set()
        for key, (span, *_) in found.items():
            stems, uses = evidence.stems(span), len(evidence.mentions(key))
            for i, j in combinations(range(len(stems) + 1), 2):
                part = "".join(stems[i:j])
                if part != key and uses >= max(2, len(evidence.mentions(part))):
                    fragments.add(part)
        return {key: spans for key, spans in found.items() if key not in fragments}

    def _phrases(self, chunk: list[Span]) -> Iterator[Span]:
        evidence = self.evidence
        asked = [evidence.repeats_question(term) for term in chunk]
        for i, j in combinations_with_replacement(range(len(chunk)), 2):
            if j - i >= MAX_TERMS:
                continue
            span = chunk[i]._replace(end=chunk[j].end)
            opens = i == 0 or asked[i - 1]
            closes = j == len(chunk) - 1 or asked[j + 1]
            least = Role.NOUN if i == j else Role.MODIFIER
            if evidence.roles[span.passage][span.end] >= least and (
                (opens and closes)
                or (i == j and _is_symbol(evidence.text(span)))
                or evidence.key(span) in evidence.thesaurus.ids
                or evidence.key(span) in evidence.abbreviations.values()
            ):
                yield span

    def rank(self, weights: Scores) -> list[Scored]:
        """The candidates, each in its commonest wording, by their weighted sums."""
        sums = (Scored(span, scores.dot(weights)) for span, scores in self._scored)
        return sorted(sums, key=lambda candidate: -candidate.score)

    @cached_property
    def _scored(self) -> list[tuple[Span, Scores]]:
        scored = []
        for spans in self.candidates.values():
            wordings = [self.evidence.wording(span) for span in spans]
            span = spans[wordings.index(mode(wordings))]
            scored.append((span, self.score(span)))
        return scored

    def score(self, span: Span) -> Scores:
        evidence = self.evidence
        key = evidence.key(span)
        # A passage counts in full if it has the name as a phrase, and by half inside a longer one.
        naming = {mention.passage: 0.5 for mention in evidence.mentions(key)}
        naming |= dict.fromkeys(self._naming.get(evidence.concept(span), ()), 1)
        types = self.types(span)
        return Scores(
            p=sum(naming.values()) / len(evidence.passages),
            wp=sum(evidence.relevance[i] * share for i, share in naming.items())
            / (sum(evidence.relevance) or 1),
            s=max(map(evidence.lexicon.rarity, evidence.words(span))),
            tclat=float(self.answer_type in types),
            tcq=float(not types.isdisjoint(evidence.asked)),
        )

    @cached_property
    def _naming(self) -> dict[str, set[int]]:
        passages = defaultdict[str, set[int]](set)
        for spans in self.candidates.values():
            passages[self.evidence.concept(spans[0])].update(span.passage for span in spans)
        return passages

    @cached_property
    def answer_type(self) -> str:
        """The lexical answer type: "enzyme" in "Which human enzyme is...?", or "#" for a number."""
        body = self.evidence.body
        if {"many", "much", "percentage", "prevalence", "incidence"} & set(body.stems[:6]):
            return "#"
        opening = next((i for i, s in enumerate(body.stems) if s in ("which", "what", "list")), 0)
        found = ""
        for word, stem in zip(body.words[opening:], body.stems[opening:], strict=True):
            role = self.evidence.lexicon.role(word)
            if role >= Role.MODIFIER and stem not in _NOT_TYPES and not word.endswith(("ed", "ly")):
                found = stem
                if stem != word.lower():  # A plural ends its phrase: "Which genes code...".
                    break
            elif found and word not in "-/'’" and not word.endswith(("ent", "ing")):
                break
        return found

    def types(self, span: Span) -> set[str]:
        """Nouns for what the span is: from MeSH, its own head, and what the text calls it."""
        evidence = self.evidence
        key, stems = evidence.key(span), evidence.stems(span)
        types = evidence.thesaurus.types(evidence.spelt_out(key)) | self._called.get(key, set())
        if len(stems) > 1:
            types.add(stems[-1])
        if stems and stems[0].isdigit():
            types.add("#")
        return types

    @cached_property
    def _called(self) -> dict[str, set[str]]:
        """Types by key, from "the X gene", "X, a kinase" and "drugs such as X"."""
        evidence, called = self.evidence, defaultdict[str, set[str]](set)
        for chunk in evidence.chunks:
            for term, after in pairwise(chunk):
                for name in (term, chunk[0]._replace(end=term.end)):
                    called[evidence.key(name)].update(evidence.stems(after)[-1:])
                if _is_symbol(evidence.text(after)):
                    called[evidence.key(after)].update(evidence.stems(term)[-1:])
        phrases = [chunk[0]._replace(end=chunk[-1].end) for chunk in evidence.chunks]
        kind: list[str] = []
        for left, right in pairwise(phrases):
            words = evidence.passages[left.passage].words[left.end + 1 : right.start]
            link = " ".join(words).lower() if left.passage == right.passage else "."
            if _EXAMPLES.fullmatch(link):
                kind = evidence.stems(left)[-1:]
            elif not _MORE_EXAMPLES.fullmatch(link):
                kind = []
            called[evidence.key(right)].update(kind)
            if _DEFINITION.fullmatch(link):
                called[evidence.key(left)].update(evidence.stems(right)[-1:])
        return called


def _is_symbol(term: str) -> bool:
    return any(letter.isupper() or letter.isdigit() for letter in term[1:])
