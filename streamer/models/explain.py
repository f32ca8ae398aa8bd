"""Why a citation got each heading: its words, its terms, its neighbours, and MULE's route."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from streamer.citation import Citation, Heading, Prediction
from streamer.models import mule
from streamer.models.batch import Documents
from streamer.models.features import trace
from streamer.models.indexer import Indexer, Result
from streamer.models.kernels import Array, kernel
from streamer.models.linear import TUNED, VANILLA
from streamer.models.neighbours import nearest
from streamer.models.text import MAX_TOKENS, Texts, new_tokens, pack, tokenise

WORDS, SIMILAR, SHARED = 8, 3, 5
LIGHTEST = 0.0001
# Text between characters that always end a token, so a piece gives the same tokens on its own.
_DIGIT = r"[0-9\x80-\U0010ffff]"  # Or what may become one, as ² does.
_PIECE = re.compile(
    rf"(?:[A-Za-z0-9]|(?<={_DIGIT})[.\u2024](?={_DIGIT})|[^\x00-\x7f\s\u2000-\u206f])+"
)

Field = Literal["title", "abstractText", "journal"]


class Place(Struct, frozen=True, gc=False):
    """Characters `start` to `end` of a field, counted in code points."""

    field: Field
    start: int
    end: int


class Word(Struct, frozen=True):
    """A word, a phrase or the journal, and what it adds to the linear classifier's margin."""

    text: str
    weight: float
    places: list[Place]


class Term(Struct, frozen=True):
    """The heading's name or an entry term, as the citation has it."""

    text: str
    places: list[Place]


class Neighbour(Struct, frozen=True):
    """A learnt citation, and the words that make it similar."""

    pmid: str
    similarity: float
    shared: list[str]


class Vote(Struct, frozen=True, gc=False):
    """A member's own score, which is null if it did not rank the heading."""

    member: str
    score: float | None
    predicted: bool


class Choice(Struct, frozen=True):
    """Why this member decides. `gain` in micro-F and `p_value` are those of a moved heading."""

    reason: str
    baseline: str
    gain: float | None = None
    p_value: float | None = None


class ExplainedHeading(Heading, frozen=True):
    words: list[Word]
    terms: list[Term]
    similar: list[Neighbour]  # The nearest citations that have this heading.
    votes: list[Vote]
    route: Choice


class Explanation(Prediction, frozen=True):
    """A prediction with its evidence."""

    labels: list[ExplainedHeading]  # type: ignore[assignment]


def explain(
    indexer: Indexer, citations: Sequence[Citation], member: str = "mule"
) -> Iterator[Explanation]:
    """What `indexer.predict` gives, with evidence from those members that the model has."""
    if member not in ("mule", *indexer.members):
        indexer.predict([], member)  # Refuses it.
    result = indexer.rank(citations)
    vectors = [(batch.documents, i) for batch in result.batches for i in range(len(batch))]
    for row, prediction in enumerate(result.predictions(range(len(citations)), member)):
        evidence = _Evidence(indexer, citations[row], *vectors[row])
        headings = []
        for heading in prediction.labels:
            labels = _lineage(indexer, heading.id)
            votes = _votes(result, row, labels[0])
            meant = [indexer.meanings.of(label) for label in labels]
            words = evidence.words(labels, heading.member)
            found = words, evidence.terms(meant), evidence.similar(meant), votes
            route = _choice(indexer, labels[0], member, votes)
            about = heading.id, heading.name, heading.score, heading.member
            headings.append(ExplainedHeading(*about, *found, route))
        yield Explanation(prediction.pmid, prediction.model, headings)


def _lineage(indexer: Indexer, id: str) -> list[int]:
    """A heading's label, and then the deleted ones that it has taken over from."""
    label, successors = indexer.vocabulary.find(id), indexer.vocabulary.successors
    assert label is not None
    return [label, *(old for old, new in successors.items() if new == label)]


def _votes(result: Result, row: int, label: int) -> list[Vote]:
    votes = []
    for name in result.indexer.settings.members:
        ranking = result.rankings[name]
        ranked = ranking.labels[row, : ranking.sizes[row]].tolist()
        if label in ranked:
            rank = ranked.index(label)
            score = round(float(ranking.scores[row, rank]), 4)
            votes.append(Vote(name, score, rank < int(ranking.chosen[row])))
        else:
            votes.append(Vote(name, None, False))
    return votes


def _choice(indexer: Indexer, label: int, asked: str, votes: list[Vote]) -> Choice:
    routing, settings = indexer.routing, indexer.settings
    baseline, moves = settings.members[routing.baseline], routing.moves
    if asked != "mule":
        return Choice(f"{asked} was asked for by name, so MULE had no say.", baseline)
    for _, member, gain, p in moves[moves["label"] == label].tolist():
        reason = (
            f"MULE moved this heading from {baseline} to {settings.members[member]}, which changed"
            f" micro-F on the validation buffer by {gain:+.2g} (McNemar's p = {p:.2g})."
        )
        return Choice(reason, baseline, gain, p)
    if indexer.learnt < mule.next_routing(0, settings.mule_period):
        reason = f"MULE has not yet compared the members, and starts with {baseline}."
    else:
        best = settings.mule_baseline == "best"
        why = "has the best micro-F on the validation buffer" if best else "is set as the baseline"
        reason = f"{baseline} {why}, and no other member has proved better at this heading."
    if not votes[routing.baseline].predicted:
        reason += " No heading passed its cut, so this is the one that it ranked first."
    return Choice(reason, baseline)


class _Evidence:
    """One citation's features, traced back to the phrases that they came from.

    A phrase is a tuple of stems, so that `mice` and `Mice` are one; the journal is the empty one.
    """

    def __init__(self, indexer: Indexer, citation: Citation, documents: Documents, i: int) -> None:
        self._indexer, self._documents, self._i = indexer, documents, i
        self._fields: dict[Field, str] = {
            "title": citation.title,
            "abstractText": citation.abstract,
            "journal": citation.journal,
        }
        own = slice(documents.starts[i], documents.starts[i + 1])
        self._features, self._values = documents.features[own], documents.values[own]
        texts = pack([citation.title, citation.abstract])
        traced = trace(indexer.lexicon, texts, indexer.learnt, documents, i)
        self._stems: list[int] = traced.tokens["stem"].tolist()
        self._tokens = [*_places("title", citation.title)]
        self._tokens += _places("abstractText", citation.abstract)
        self._hits = traced.hits
        self._terms = indexer.lexicon.terms[traced.hits["term"]]
        self._adjacent = self._hits["high"] - self._hits["low"] < self._terms["size"]
        # By feature, its phrases; and by phrase, the tokens at which it starts.
        self._phrases = defaultdict[int, dict[tuple[int, ...], None]](dict)
        self._starts = defaultdict[tuple[int, ...], set[int]](set)
        self._phrases[traced.journal][()] = None
        for at, (word, pair, age) in enumerate(traced.of_tokens.tolist()):
            self._note((word, age), at, at)
            self._note((pair,), at - 1, at)
        hits = self._hits[self._adjacent].tolist()
        for (_, low, high, _), of in zip(hits, traced.of_hits[self._adjacent], strict=True):
            self._note(of.tolist(), low, high)

    def words(self, labels: list[int], member: str) -> list[Word]:
        """Heaviest first. A feature that several phrases gave is shared equally among them."""
        if "vanilla" not in self._indexer.members:
            return []
        weights = self._indexer.members["vanilla"].memory
        column = next(filter(None, weights.column_of[labels].tolist()), 0) - 1
        entries, owners, keys = self._entries
        found = np.flatnonzero(keys == column)
        classifier = VANILLA if member in ("vanilla", "metalabeler") else TUNED
        shares = weights.rows.values[entries[found], classifier] * self._values[owners[found]]
        totals = defaultdict[tuple[int, ...], float](float)
        for feature, share in zip(self._features[owners[found]].tolist(), shares, strict=True):
            for phrase in (phrases := self._phrases.get(feature, ())):
                totals[phrase] += float(share) / len(phrases)
        heaviest = sorted(totals, key=totals.__getitem__, reverse=True)
        return [
            self._word(p, round(totals[p], 4)) for p in heaviest[:WORDS] if totals[p] >= LIGHTEST
        ]

    def terms(self, labels: list[int]) -> list[Term]:
        """The terms whose words stand together or, if there are none, in one sentence."""
        own = (self._terms["label"][:, None] == labels).any(1)
        together = (own & self._adjacent).any()
        found: dict[str, Term] = {}
        wanted = np.flatnonzero(own & (self._adjacent == together))
        for k in wanted[np.argsort(self._hits["low"][wanted], kind="stable")]:
            _, low, high, _ = self._hits[k].tolist()
            stems = self._terms[k]["stems"][: self._terms[k]["size"]].tolist()
            places = (
                [self._place(low, high)]
                if together
                else [self._tokens[at] for at in range(low, high + 1) if self._stems[at] in stems]
            )
            text = " … ".join(map(self._text, dict.fromkeys(places)))
            known = found.setdefault(text.casefold(), Term(text, [])).places
            known += [place for place in dict.fromkeys(places) if place not in known]
        return list(found.values())

    def similar(self, labels: list[int]) -> list[Neighbour]:
        having = (near for near in self._neighbours if not near[0].isdisjoint(labels))
        return [neighbour for _, neighbour in having][:SIMILAR]

    @cached_property
    def _entries(self) -> tuple[Array, Array, Array]:
        """All linear weights of the features: their entries, their features' places, their keys."""
        rows = self._indexer.members["vanilla"].memory.rows
        headers = rows.headers[self._features]
        sizes = headers["size"].astype(np.int64)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        entries = (headers["start"] - np.cumsum(sizes) + sizes)[owners] + np.arange(len(owners))
        return entries, owners, rows.keys[entries].astype(np.int32)

    @cached_property
    def _neighbours(self) -> list[tuple[set[int], Neighbour]]:
        if "neighbours" not in self._indexer.members:
            return []
        index = self._indexer.members["neighbours"].memory
        places, similarities = nearest(index, self._documents, self._i, self._indexer.learnt)
        heaviest = self._features[np.argsort(-self._values, kind="stable")].tolist()
        worded = [f for f in heaviest if f < self._documents.words and f in self._phrases]
        window, found = index.window, []
        for place in places.tolist():
            theirs = set(window.features[place, : window.sizes[place]].tolist())
            shared = [next(iter(self._phrases[f])) for f in worded if f in theirs][:SHARED]
            texts = [self._text(self._tokens[min(self._starts[phrase])]) for phrase in shared]
            similarity = round(float(similarities[place]), 4)
            neighbour = Neighbour(str(index.pmids[place]), similarity, list(dict.fromkeys(texts)))
            found.append(
                ({*window.labels[place, : window.label_counts[place]].tolist()}, neighbour)
            )
        return found

    def _note(self, features: Iterable[int], low: int, high: int) -> None:
        for feature in features:
            if feature >= 0:
                phrase = tuple(self._stems[low : high + 1])
                self._phrases[feature][phrase] = None
                self._starts[phrase].add(low)

    def _word(self, phrase: tuple[int, ...], weight: float) -> Word:
        starts = sorted(self._starts[phrase])
        places = [*dict.fromkeys(self._place(at, at + len(phrase) - 1) for at in starts)]
        places = places or [Place("journal", 0, len(self._fields["journal"]))]
        return Word(self._text(places[0]), weight, places)

    def _place(self, low: int, high: int) -> Place:
        return Place(self._tokens[low].field, self._tokens[low].start, self._tokens[high].end)

    def _text(self, place: Place) -> str:
        return self._fields[place.field][place.start : place.end]


def _places(field: Field, text: str) -> Iterator[Place]:
    """For each token of a text, the piece that holds it."""
    pieces = list(_PIECE.finditer(text))
    # A capital A is a stop word only at the very start.
    counts = _count_tokens(pack([" " * (piece.start() > 0) + piece[0] for piece in pieces]))
    for k in np.repeat(np.arange(len(pieces)), counts)[:MAX_TOKENS].tolist():
        yield Place(field, *pieces[k].span())


@kernel
def _count_tokens(texts: Texts) -> Array:
    tokens, letters = new_tokens()
    counts = np.zeros(len(texts.starts) - 1, np.int64)
    for i in range(len(counts)):
        counts[i] = tokenise(texts.data[texts.starts[i] : texts.starts[i + 1]], tokens, 0, letters)
    return counts
