"""The official measures of Task B, phase B, as in BioASQ's evaluator for edition 9."""

import logging
from collections.abc import Iterable, Sequence

from streamer.errors import InputError
from streamer.qa.questions import Question

log = logging.getLogger(__name__)

Gold = Sequence[Sequence[str]]

NAMES = {
    "factoidStrictAccuracy": "Factoid strict accuracy",
    "factoidLenientAccuracy": "Factoid lenient accuracy",
    "factoidMRR": "Factoid MRR",
    "listPrecision": "List precision",
    "listRecall": "List recall",
    "listF1": "List F1",
    "yesNoAccuracy": "Yes/no accuracy",
    "yesNoMacroF1": "Yes/no macro F1",
    "yesNoF1Yes": "Yes/no F1 of yes",
    "yesNoF1No": "Yes/no F1 of no",
}


def evaluate(gold: Iterable[Question], submitted: Iterable[Question]) -> dict[str, float]:
    """Every measure, under its official name. Questions not submitted are left out."""
    # Only an entry's first synonym counts.
    answers = {str(q.id): [entry[0] for entry in q.entries] for q in submitted}
    if not (known := [question for question in gold if question.entries]):
        raise InputError("the gold file has no exact answers")
    if not (scored := [question for question in known if str(question.id) in answers]):
        raise InputError("the answers share no question id with the gold file")
    if missing := len(known) - len(scored):
        log.warning(
            "%d of %d gold questions were not submitted and do not count.", missing, len(known)
        )
    ranks, lists, verdicts = [], [], []
    for question in scored:
        entries, answer = question.entries, answers[str(question.id)]
        if question.type == "factoid":
            ranks.append(reciprocal_rank(entries, answer))
        elif question.type == "list":
            lists.append(list_scores(entries, answer))
        elif question.type == "yesno":
            verdicts.append((_verdict(entries[0]), _verdict(answer)))
    right = [truth for truth, said in verdicts if truth and truth == said]
    wrong = len(verdicts) - len(right)
    yes, no = (_ratio(2 * right.count(c), 2 * right.count(c) + wrong) for c in ("yes", "no"))
    return {
        "yesNoAccuracy": _ratio(len(right), len(verdicts)),
        "factoidStrictAccuracy": _mean([rank == 1 for rank in ranks]),
        "factoidLenientAccuracy": _mean([rank > 0 for rank in ranks]),
        "factoidMRR": _mean(ranks),
        "listPrecision": _mean([precision for precision, _, _ in lists]),
        "listRecall": _mean([recall for _, recall, _ in lists]),
        "listF1": _mean([f1 for _, _, f1 in lists]),
        "yesNoMacroF1": (yes + no) / 2,
        "yesNoF1Yes": yes,
        "yesNoF1No": no,
    }


def reciprocal_rank(gold: Gold, answer: Sequence[str]) -> float:
    accepted = {name.lower() for entry in gold for name in entry}
    return next((1 / rank for rank, name in enumerate(answer, 1) if name.lower() in accepted), 0.0)


def list_scores(gold: Gold, answer: Sequence[str]) -> tuple[float, float, float]:
    """Precision, recall and F1."""
    unclaimed = [{name.lower() for name in entry} for entry in gold]
    found = _claim(unclaimed, answer)
    # A second round forgives gold items that repeat one already found.
    _claim(unclaimed, answer)
    precision, recall = _ratio(found, len(answer)), _ratio(found, found + len(unclaimed))
    return precision, recall, _ratio(2 * precision * recall, precision + recall)


def quality(question: Question, answer: Sequence[str]) -> float:
    """The measure that ranks systems: reciprocal rank for a factoid, F1 for a list."""
    if question.type == "factoid":
        return reciprocal_rank(question.entries, answer)
    return list_scores(question.entries, answer)[2]


def _claim(items: list[set[str]], answer: Sequence[str]) -> int:
    """Removes the first item that each name matches, and counts them."""
    before = len(items)
    for name in answer:
        if item := next((item for item in items if name.lower() in item), None):
            items.remove(item)
    return before - len(items)


def _verdict(answer: Sequence[str]) -> str | None:
    return next((word for word in ("yes", "no") if answer and word in answer[0].lower()), None)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if values else 0.0
