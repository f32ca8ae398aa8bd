"""Spans merged across passages into candidates, and all that the ranker is told of each."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.qa.answers import Scored
from streamer.qa.evidence import Evidence
from streamer.qa.lexicon import Role
from streamer.qa.passages import Span
from streamer.qa.reader import Found
from streamer.qa.scorers import WEIGHTS, Scorer

# How many candidates the readers, the encoder's own span layer and the scorers each propose.
PROPOSALS = 50, 10, 12
COLUMNS = 74
SMALL = 0.002  # Keeps logarithms and shares of no votes finite.

Features = dict[str, float]


class Votes:
    """Spans' probabilities, summed by wording, by key and by concept."""

    def __init__(self, evidence: Evidence, found: Sequence[Found]) -> None:
        self.evidence = evidence
        self.found = defaultdict[str, list[Found]](list)
        self.wordings, self.keys, self.concepts = (defaultdict[str, float](float) for _ in range(3))
        self.cover = [np.zeros(len(passage.words) + 1) for passage in evidence.passages]
        for item in sorted(found, key=lambda item: -item.chance):
            if evidence.is_whole(span := item.span):
                self.found[evidence.wording(span)].append(item)
                self.wordings[evidence.wording(span)] += item.chance
                self.keys[evidence.key(span)] += item.chance
                self.concepts[evidence.concept(span)] += item.chance
                self.cover[span.passage][span.start : span.end + 1] += item.chance
        self.top = max(self.wordings.values(), default=0) + SMALL
        self.total = sum(self.wordings.values()) + SMALL

    def rank(self) -> list[Scored]:
        ranked = sorted(self.wordings.items(), key=lambda item: -item[1])
        return [Scored(self.found[wording][0].span, votes) for wording, votes in ranked]

    def features(self, span: Span) -> Features:
        evidence = self.evidence
        wording, key = evidence.wording(span), evidence.key(span)
        found, votes = self.found.get(wording, []), self.wordings.get(wording, 0)
        concept = self.concepts.get(evidence.concept(span), 0)
        return {
            "top": _log(self.top),
            "spread": _log(self.total / self.top),
            "votes": _log(votes),
            "share_of_top": votes / self.top,
            "share_of_total": votes / self.total,
            "share_of_key": votes / (self.keys.get(key, 0) + SMALL),
            "concept_votes": _log(concept),
            "concept_share": concept / self.total,
            "best": _log(found[0].chance if found else 0),
            "best_start": max((item.start for item in found), default=0),
            "best_end": max((item.end for item in found), default=0),
            "per_mention": votes / max(len(evidence.mentions(key)), 1),
            "relevant_votes": _log(
                sum(item.chance * evidence.relevance[item.span.passage] for item in found)
            ),
        }


class Table(NamedTuple):
    spans: list[Span]
    rows: NDArray[np.float32]


def tabulate(evidence: Evidence, read: Sequence[Found], pointed: Sequence[Found]) -> Table:
    """A row a candidate, given the readers' spans and those of the encoder's own span layer."""
    reader, encoder, scorer = Votes(evidence, read), Votes(evidence, pointed), Scorer(evidence)
    chosen: dict[str, Span] = {}
    rankings = reader.rank(), encoder.rank(), scorer.rank(WEIGHTS)
    for ranking, count in zip(rankings, PROPOSALS, strict=True):
        for span, _ in ranking[:count]:
            chosen.setdefault(evidence.wording(span), span)
    spans = list(chosen.values())
    if not spans:
        return Table([], np.zeros((0, COLUMNS), np.float32))
    rows = [
        [
            *reader.features(span).values(),
            *encoder.features(span).values(),
            *_standing(scorer, span).values(),
            *_form(scorer, span).values(),
            *_surroundings(reader, span),
        ]
        for span in spans
    ]
    return Table(spans, np.hstack([rows, _nesting(reader, spans)], dtype=np.float32))


def _log(value: float) -> float:
    return math.log(value + SMALL)


def _standing(scorer: Scorer, span: Span) -> Features:
    evidence, scores = scorer.evidence, scorer.score(span)
    key = evidence.key(span)
    mentions = evidence.mentions(key) or [span]
    return {
        **scores._asdict(),
        "is_phrase": key in scorer.candidates,
        "mentions": math.log1p(len(mentions)),
        "first_passage": math.log1p(mentions[0].passage),
        "relevance": max(evidence.relevance[mention.passage] for mention in mentions),
        "passages": math.log(len(evidence.passages)),
        "is_list": evidence.is_list,
    }


def _form(scorer: Scorer, span: Span) -> Features:
    evidence, lexicon = scorer.evidence, scorer.evidence.lexicon
    text, words, stems = evidence.text(span), evidence.words(span), evidence.stems(span)
    roles = evidence.roles[span.passage][span.start : span.end + 1]
    asked, key = [stem in evidence.asked for stem in stems], evidence.key(span)
    branches = {number[0] for number in evidence.thesaurus.tree_numbers(evidence.spelt_out(key))}
    return {
        "terms": math.log(len(text.split())),
        "letters": math.log(len(text)),
        "capitals": sum(map(str.isupper, text)) / len(text),
        "has_digit": any(map(str.isdigit, text)),
        "has_bracket": "(" in text,
        "is_series": bool(re.search(r", |; | and | or ", text)),
        "has_function_word": Role.FUNCTION in roles,
        "opens_badly": roles[0] < Role.MODIFIER,
        "ends_in_noun": roles[-1] == Role.NOUN,
        "first_rarity": lexicon.rarity(words[0]),
        "last_rarity": lexicon.rarity(words[-1]),
        "share_asked": sum(asked) / len(asked),
        "first_asked": asked[0],
        "last_asked": asked[-1],
        "ends_in_answer_type": stems[-1] == scorer.answer_type,
        "repeats_question": evidence.repeats_question(span),
        "is_short_form": key in evidence.abbreviations,
        "is_long_form": key in evidence.abbreviations.values(),
        "is_mesh_term": key in evidence.thesaurus.ids,
        "is_disease": "C" in branches,
        "is_chemical": "D" in branches,
    }


def _surroundings(votes: Votes, span: Span) -> NDArray[np.float64]:
    """What stands beside the name, and how many votes that got: the mean over its mentions."""
    evidence, rows = votes.evidence, []
    for number, start, end in evidence.mentions(evidence.key(span))[:20] or [span]:
        words, cover = evidence.passages[number].words, votes.cover[number]
        sides = words[start - 1] if start else ".", words[end + 1] if end + 1 < len(words) else "."
        inside = cover[start : end + 1]
        rows.append(
            [
                sum(word in (",", ";", "and", "or") for word in sides),
                inside.sum() / len(inside),
                (cover.sum() - inside.sum()) / len(words),
                cover[start - 1],
                cover[end + 1],
                sides[0] == "(",
                *(word == "-" for word in sides),
                *(evidence.lexicon.role(word) >= Role.MODIFIER for word in sides),
            ]
        )
    table = np.array(rows)
    return np.concatenate([table.mean(0), table[:, :2].max(0)])


def _nesting(votes: Votes, spans: list[Span]) -> NDArray[np.float64]:
    """The votes of the candidates that hold each one, and of those that lie in it."""
    own = np.array([votes.wordings.get(votes.evidence.wording(span), 0) for span in spans])
    phrases = [f" {' '.join(votes.evidence.stems(span))} " for span in spans]
    inside = np.array([[part != whole and part in whole for whole in phrases] for part in phrases])
    rivals = np.column_stack([inside @ own, inside.T @ own])
    return np.hstack([rivals / (rivals + own[:, None] + SMALL), rivals / votes.total])
