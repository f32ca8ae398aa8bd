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
from streamer.models.kernels import Array, best, kernel, mix, step, workspace
from streamer.models.lexicon import MAX_MATCHES, Lexicon
from streamer.models.member import Member, Upstream
from streamer.settings import ModelSettings

WIDTH = 48
KINDS = 6 * 3 * 4 * 2
# Counts stop growing here, so that they follow a change of habit.
MEMORY = 500


class Record(NamedTuple):
    """Pairs of counts: the matches that were right, and those tried or expected to be."""

    kinds: Array
    labels: Array
    terms: Array
    cut: Array


class Lexical(Member):
    evidence = 18

    def __init__(self, settings: ModelSettings) -> None:
        tables = (np.zeros((size, 2), np.float32) for size in (KINDS, MAX_LABELS, 1 << 18))
        self.memory = Record(*tables, new_cut())

    def run(self, batch: Batch, upstream: Upstream) -> Ranking:
        ranking = new_ranking(len(batch), WIDTH, self.evidence)
        _run(self.memory, batch.lexicon, batch.todo, batch.documents, ranking)
        apply_cut(self.memory.cut, batch.todo, ranking)
        return ranking


@step
def _kind(found: Array, context: Array) -> int:
    uses = found.phrases + found.abbreviated
    often = (uses > 1) + (uses > 2) + (uses > 5)
    title = (found.title > 0) + (found.title > 3)
    return ((found.quality * 3 + title) * 4 + often) * 2 + (context.tokens > context.title)


@step
def _term(record: Record, lexicon: Lexicon, found: Array) -> int:
    return mix(lexicon.terms[found.term].words, found.label * 8 + found.quality) % len(record.terms)


@step
def _revised(table: Array, row: int, chance: float) -> float:
    """A chance, with its odds moved by how much better than expected a row has done."""
    odds = chance / (1 - chance) * (table[row, 0] + 0.5) / (table[row, 1] + 0.5)
    return odds / (1 + odds)


@step
def _note(table: Array, row: int, right: float, expected: float, memory: int) -> None:
    kept = 1 - 1 / memory
    table[row, 0] = table[row, 0] * kept + right
    table[row, 1] = table[row, 1] * kept + expected


@step
def _describe(record: Record, lexicon: Lexicon, found: Array, context: Array, out: Array) -> None:
    term, label = _term(record, lexicon, found), found.label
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
            np.log((record.labels[label, 0] + 0.5) / (record.labels[label, 1] + 0.5)),
            np.log((record.terms[term, 0] + 0.5) / (record.terms[term, 1] + 0.5)),
            np.log(record.labels[label, 1] + 0.5),
            np.log(record.terms[term, 1] + 0.5),
        )
    ):
        out[column] = value


@kernel
def _run(record: Record, lexicon: Lexicon, todo: Tasks, documents: Documents, out: Ranking) -> None:
    chances = np.empty((3, MAX_MATCHES), np.float32)
    order, work = np.empty(WIDTH, np.int32), workspace(MAX_MATCHES)
    for i in range(len(todo.tasks)):
        action, context = todo.tasks[i].action, documents.context[i]
        if action != PREDICT and action != LEARN:
            continue
        matches = documents.matches[i, : context.matches]
        for k in range(len(matches)):
            kind = record.kinds[_kind(matches[k], context)]
            chances[0, k] = (kind[0] + 0.3) / (kind[1] + 1)
            chances[1, k] = _revised(record.labels, matches[k].label, chances[0, k])
            chances[2, k] = _revised(
                record.terms, _term(record, lexicon, matches[k]), chances[1, k]
            )
        out.sizes[i] = best(chances[2, : len(matches)], 0.0, order, work)
        for rank in range(out.sizes[i]):
            k = order[rank]
            out.labels[i, rank], out.scores[i, rank] = matches[k].label, chances[2, k]
            _describe(record, lexicon, matches[k], context, out.evidence[i, rank])
        if action == LEARN:
            for k in range(len(matches)):
                right = np.float64(holds(truth(todo, i), matches[k].label))
                _note(record.kinds, _kind(matches[k], context), right, 1.0, 10 * MEMORY)
                _note(
                    record.labels,
                    np.int64(matches[k].label),
                    right,
                    np.float64(chances[0, k]),
                    MEMORY,
                )
                _note(
                    record.terms,
                    _term(record, lexicon, matches[k]),
                    right,
                    np.float64(chances[1, k]),
                    MEMORY,
                )
