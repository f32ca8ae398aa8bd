"""`lexical`: descriptors whose names or entry terms are in the text.

A match scores by how often such matches have been right: those of its term, which leans on
those of its descriptor, which leans on all of its kind. So a descriptor that was never a label
still gets a fair score.
"""

from typing import NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS
from streamer.models.batch import (
    LEARN,
    PREDICT,
    Batch,
    Documents,
    Ranking,
    Tasks,
    holds,
    new_ranking,
    truth,
)
from streamer.models.cut import apply_cut, new_cut
from streamer.models.kernels import Array, Record, kernel, mix, record, single, step, wide
from streamer.models.lexicon import MAX_MATCHES, Lexicon
from streamer.models.member import Member, Upstream
from streamer.models.selection import best, workspace
from streamer.settings import ModelSettings

WIDTH = 48
KINDS = 6 * 3 * 4 * 2
# Counts stop growing here, so that they follow a change of habit.
MEMORY = 500
TALLY = record(tried=np.float32, right=np.float32, expected=np.float32)


class Counts(NamedTuple):
    kinds: Array
    labels: Array
    terms: Array
    cut: Array


class Lexical(Member):
    evidence = 18

    def __init__(self, settings: ModelSettings) -> None:
        kinds, labels, terms = (np.zeros(n, TALLY) for n in (KINDS, MAX_LABELS, 1 << 18))
        self.memory = Counts(kinds, labels, terms, new_cut())

    def run(self, batch: Batch, upstream: Upstream) -> Ranking:
        ranking = new_ranking(len(batch), WIDTH, self.evidence)
        _run(self.memory, batch.lexicon, batch.todo, batch.documents, ranking)
        apply_cut(self.memory.cut, batch.todo, ranking)
        return ranking


@step
def _kind(found: Record, context: Record) -> int:
    uses = found.phrases + found.abbreviated
    often = (uses > 1) + (uses > 2) + (uses > 5)
    title = (found.title > 0) + (found.title > 3)
    return wide(((found.quality * 3 + title) * 4 + often) * 2 + (context.tokens > context.title))


@step
def _term(counts: Counts, lexicon: Lexicon, found: Record) -> int:
    return mix(lexicon.terms[found.term].words, found.label * 8 + found.quality) % len(counts.terms)


@step
def _lift(row: Record) -> float:
    """The odds of a row's matches being right, over the odds that were expected."""
    right: float = (row.right + 0.5) / (row.expected + 0.5)
    return right * single(row.tried - row.expected + 1) / single(row.tried - row.right + 1)


@step
def _revised(row: Record, chance: float) -> float:
    odds = chance / (1.001 - chance) * _lift(row)
    return odds / (1 + odds)


@step
def _note(row: Record, right: bool, chance: float, memory: int) -> None:
    kept = 1 - 1 / memory
    row.tried, row.right = row.tried * kept + 1, row.right * kept + right
    row.expected = row.expected * kept + chance


@step
def _describe(counts: Counts, lexicon: Lexicon, found: Record, context: Record, out: Array) -> None:
    term, label = _term(counts, lexicon, found), found.label
    for column, value in enumerate(
        (
            np.log1p(np.float64(found.phrases)),
            np.log1p(np.float64(found.exact)),
            np.log1p(np.float64(found.whole)),
            np.log1p(np.float64(found.abbreviated)),
            np.log1p(np.float64(found.sentences)),
            np.log1p(np.float64(found.gap)),
            np.float64(found.title > 0),
            np.float64(found.title > 3),
            np.float64(found.quality == 5),
            found.first / context.tokens,
            found.last / context.tokens,
            np.float64(lexicon.terms[found.term].size),
            np.float64(found.term == lexicon.nodes[label].name),
            np.float64(lexicon.terms[found.term].capitals),
            np.log(_lift(counts.labels[label])),
            np.log(_lift(counts.terms[term])),
            np.log(counts.labels[label].expected + 0.5),
            np.log(counts.terms[term].expected + 0.5),
        )
    ):
        out[column] = value


@kernel
def _run(counts: Counts, lexicon: Lexicon, todo: Tasks, documents: Documents, out: Ranking) -> None:
    chances = np.empty((3, MAX_MATCHES), np.float32)
    order, work = np.empty(WIDTH, np.int32), workspace(MAX_MATCHES)
    for i in range(len(todo.tasks)):
        action, context = todo.tasks[i].action, documents.context[i]
        if action != PREDICT and action != LEARN:
            continue
        matches = documents.matches[i, : context.matches]
        for k in range(len(matches)):
            kind = counts.kinds[_kind(matches[k], context)]
            chances[0, k] = (kind.right + 0.3) / (kind.tried + 1)
            chances[1, k] = _revised(counts.labels[matches[k].label], chances[0, k])
            chances[2, k] = _revised(
                counts.terms[_term(counts, lexicon, matches[k])], chances[1, k]
            )
        out.sizes[i] = best(chances[2, : len(matches)], 0.0, order, work)
        for rank in range(out.sizes[i]):
            k = order[rank]
            out.labels[i, rank], out.scores[i, rank] = matches[k].label, chances[2, k]
            _describe(counts, lexicon, matches[k], context, out.evidence[i, rank])
        for k in range(len(matches) if action == LEARN else 0):
            found = matches[k]
            right = holds(truth(todo, i), found.label)
            _note(counts.kinds[_kind(found, context)], right, chances[0, k], 10 * MEMORY)
            _note(counts.labels[found.label], right, chances[0, k], MEMORY)
            _note(counts.terms[_term(counts, lexicon, found)], right, chances[1, k], MEMORY)
