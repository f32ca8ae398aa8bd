"""From ranked candidates to exact answers, and from those to a phase B submission."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from streamer.qa.evidence import Evidence
from streamer.qa.passages import Span
from streamer.qa.questions import Question

# The challenge's limits.
MAX_FACTOID_ANSWERS = 5
MAX_LIST_ANSWERS = 100


class Scored(NamedTuple):
    span: Span
    score: float


class Answer(NamedTuple):
    answer: str
    score: float
    snippet: str
    document: str | None


def choose(evidence: Evidence, ranked: Sequence[Scored], threshold: float) -> list[Span]:
    """A factoid's best five, or a list's items that reach `threshold` times the best score.

    A list names each concept once, since a repeat counts as an error. A factoid may offer a second
    wording, since the gold often has just one and a spare rank costs nothing.
    """
    if not evidence.is_list:
        return [span for span, _ in ranked[:MAX_FACTOID_ANSWERS]]
    items: dict[str, Span] = {}
    for span, score in ranked:
        if items and score < threshold * ranked[0].score:
            break
        items.setdefault(evidence.concept(span), span)
    return list(items.values())[:MAX_LIST_ANSWERS]


def answers(evidence: Evidence, ranked: Sequence[Scored], threshold: float) -> list[Answer]:
    scores, sources, found = dict(ranked), evidence.question.sources, []
    for span in choose(evidence, ranked, threshold):
        passage = evidence.passages[span.passage]
        document = sources[passage.snippet].document
        found.append(Answer(evidence.text(span), round(scores[span], 4), passage.text, document))
    return found


def submission(
    questions: Iterable[Question], found: Mapping[str | int, list[Answer]], explain: bool = False
) -> dict[str, Any]:
    """Unanswered questions are listed too: older editions of the evaluator fail without them."""
    entries = []
    for question in questions:
        entry: dict[str, Any] = {"id": question.id, "type": question.type, "body": question.body}
        if question.id in found:
            entry["exact_answer"] = [[item.answer] for item in found[question.id]]
            if explain:
                entry["explanation"] = [item._asdict() for item in found[question.id]]
        entries.append(entry)
    return {"questions": entries}
