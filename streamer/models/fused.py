"""`fused`: probabilities for the labels that the other members propose.

A first network scores every candidate. A second looks again at the likeliest, now knowing
which other labels are likely.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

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
from streamer.models.candidates import MAX_CANDIDATES, Offers, columns, offers, propose
from streamer.models.eras import SLOPE, backdate, generosity
from streamer.models.habits import (
    COMPANY_COLUMNS,
    LABEL_COLUMNS,
    Habits,
    describe_company,
    describe_labels,
    learn_habits,
    new_habits,
    new_scratch,
)
from streamer.models.kernels import Array, Record, kernel, sigmoid, step, wide
from streamer.models.lexicon import Lexicon
from streamer.models.member import Member, Upstream
from streamer.models.network import (
    AVERAGE,
    WEIGHTS,
    Network,
    backward,
    forward,
    new_network,
    standardise,
    track,
)
from streamer.models.selection import best, workspace
from streamer.settings import ModelSettings

WIDTH = 40
# Micro-F is best with the cut at half of itself. A lower cut costs little, and suits citations
# unlike the latest ones, of which the networks are too unsure: most of all, titles alone.
CUT, TITLE_CUT = 0.47, 0.4
CUT_MEMORY = 3_000


class Looks(NamedTuple):
    first: Network
    second: Network
    habits: Habits
    record: Array  # Of late: twice the labels right, and the labels predicted plus those true.


class Fused(Member):
    def __init__(self, settings: ModelSettings, others: Mapping[str, Member]) -> None:
        self.needs = tuple(others)
        width = columns([member.evidence for member in others.values()]) + LABEL_COLUMNS + 1
        self.memory = Looks(
            new_network(width, 32, 16),
            new_network(width + COMPANY_COLUMNS, 64, 32),
            new_habits(settings.features // 4),
            np.array([50.0, 100.0]),
        )

    def run(self, batch: Batch, upstream: Upstream) -> Ranking:
        offered = offers([upstream[name] for name in self.needs])
        out = new_ranking(len(batch), WIDTH)
        _run(self.memory, batch.lexicon, batch.todo, batch.documents, offered, out)
        return out


@kernel
def _look(
    network: Network, table: Array, labels: Array, true: Array, shift: float, which: int
) -> Array:
    """Chances for the rows of a table, by `which` weights. Given true labels, it then learns."""
    inputs = standardise(network, table)
    seen = forward(network, inputs, which)
    chances = np.empty(len(table), np.float32)
    for r in range(len(table)):
        chances[r] = sigmoid(seen.logits[r, 0] + shift)
    if len(true):
        if which == AVERAGE:
            seen = forward(network, inputs, wide(WEIGHTS))
        errors = np.empty((len(table), 1), np.float32)
        for r in range(len(table)):
            errors[r, 0] = sigmoid(seen.logits[r, 0] + shift) - holds(true, labels[r])
        if network.steps[0] < 1_000 or network.steps[0] % 8 == 0:
            track(network, table)
        backward(network, seen, errors)
    return chances


@step
def _choose(record: Array, context: Record, true: Array, out: Ranking, i: int) -> None:
    cut = (CUT if context.tokens > context.title else TITLE_CUT) * record[0] / record[1]
    right = 0
    for rank in range(out.sizes[i]):
        if rank == 0 or out.scores[i, rank] >= cut:
            out.chosen[i] += 1
            right += holds(true, out.labels[i, rank])
    if len(true):
        record[0] += 2 * right - record[0] / CUT_MEMORY
        record[1] += out.chosen[i] + len(true) - record[1] / CUT_MEMORY


@kernel
def _run(
    looks: Looks,
    lexicon: Lexicon,
    todo: Tasks,
    documents: Documents,
    offered: Offers,
    out: Ranking,
) -> None:
    habits, width = looks.habits, looks.first.moments.shape[1]
    scratch, work = new_scratch(documents.words), workspace(MAX_CANDIDATES)
    order, proposed = np.empty(WIDTH, np.int32), np.empty(MAX_CANDIDATES, np.int32)
    rows, column = np.empty((MAX_CANDIDATES, width), np.float32), width - LABEL_COLUMNS - 1
    for i in range(len(todo.tasks)):
        task, context = todo.tasks[i], documents.context[i]
        if task.action != PREDICT and task.action != LEARN:
            continue
        true = truth(todo, i) if task.action == LEARN else todo.labels[:0]
        count = propose(offered, i, scratch.place_of, proposed, rows)
        size, every, table = min(count, WIDTH), proposed[:count], rows[:count]
        labels, chances = np.empty(size, np.int32), np.empty(size, np.float32)
        if size:
            shift = SLOPE * generosity(habits.eras, context.year)
            describe_labels(
                habits, lexicon, documents, i, task.learnt, every, scratch, table[:, column:]
            )
            # The first look only draws up a shortlist, and half the lessons do for that.
            lesson = true if task.learnt < 2_000 or task.learnt % 2 else true[:0]
            first = _look(looks.first, table, every, lesson, shift, wide(WEIGHTS))
            best(first, -1.0, order, work)
            shortlist = np.zeros((size, width + COMPANY_COLUMNS), np.float32)
            for r in range(size):
                labels[r], chances[r] = every[order[r]], first[order[r]]
                for k in range(width):
                    shortlist[r, k] = table[order[r], k]
            describe_company(habits, lexicon, labels, chances, scratch, shortlist[:, width - 1 :])
            second = _look(looks.second, shortlist, labels, true, shift, wide(AVERAGE))
            backdate(habits.eras, context.year, labels, second)
            out.sizes[i] = best(second, -1.0, order, work)
            for r in range(size):
                out.labels[i, r], out.scores[i, r] = labels[order[r]], second[order[r]]
            _choose(looks.record, context, true, out, i)
        if len(true):
            learn_habits(habits, context, task.learnt, true, labels, chances)
