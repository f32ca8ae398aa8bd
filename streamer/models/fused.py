"""`fused`: probabilities for the labels that the other members propose.

A first network scores every candidate. A second looks again at the likeliest, now knowing
which other labels are likely.
"""

from collections.abc import Mapping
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
from streamer.models.candidates import MAX_CANDIDATES, Candidates, candidates, columns
from streamer.models.features import TUNE
from streamer.models.habits import (
    COMPANY_COLUMNS,
    LABEL_COLUMNS,
    Habits,
    describe_company,
    describe_labels,
    learn_habits,
    new_habits,
)
from streamer.models.kernels import Array, best, kernel, sigmoid, step, workspace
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
from streamer.settings import ModelSettings

WIDTH = 40


class Looks(NamedTuple):
    first: Network
    second: Network
    habits: Habits


class Fused(Member):
    def __init__(self, settings: ModelSettings, others: Mapping[str, Member]) -> None:
        self.needs = tuple(others)
        self._column = columns([member.evidence for member in others.values()])
        self._width = self._column + LABEL_COLUMNS + 1
        T = TUNE.astype(int)
        self.memory = Looks(
            new_network(self._width, T[80], T[81]),
            new_network(self._width + COMPANY_COLUMNS, T[82], T[83]),
            new_habits(settings.features // 4),
        )

    def run(self, batch: Batch, upstream: Upstream) -> Ranking:
        offered = candidates([upstream[name] for name in self.needs], self._width)
        out = new_ranking(len(batch), int(TUNE[84]))
        _run(self.memory, batch.lexicon, batch.todo, batch.documents, offered, self._column, out)
        return out


@kernel
def _look(
    network: Network, table: Array, labels: Array, true: Array, which: int, T: Array
) -> Array:
    """Chances for the rows of a table. Given true labels, it then learns."""
    inputs = standardise(network, table)
    seen = forward(network, inputs, which)
    chances = np.empty(len(table), np.float32)
    for r in range(len(table)):
        chances[r] = sigmoid(seen.logits[r, 0])
    if len(true):
        if which == AVERAGE:
            seen = forward(network, inputs, np.int64(WEIGHTS))
        errors = np.empty((len(table), 1), np.float32)
        for r in range(len(table)):
            errors[r, 0] = sigmoid(seen.logits[r, 0]) - holds(true, labels[r])
        track(network, table)
        backward(network, seen, errors, T)
    return chances


@step
def _choose(chances: Array, T: Array) -> int:
    """How many of the likeliest labels to predict."""
    expected, right, highest = 0.0, 0.0, 0.0
    for chance in chances:
        expected += chance
    for k in range(len(chances)):
        right += chances[k]
        highest = max(highest, right / (k + 1 + expected * T[90]))
    cut, chosen = T[91] * highest + (1 - T[91]) * T[92], 1
    for chance in chances[1:]:
        chosen += chance >= cut
    return chosen


@kernel
def _run(
    looks: Looks,
    lexicon: Lexicon,
    todo: Tasks,
    documents: Documents,
    offered: Candidates,
    column: int,
    out: Ranking,
) -> None:
    T = documents.tune
    WIDTH = out.labels.shape[1]
    width = offered.table.shape[2]
    present, work = np.zeros(documents.words, np.float32), workspace(MAX_CANDIDATES)
    place_of, below = np.zeros(MAX_LABELS, np.uint8), np.zeros(MAX_LABELS + 1, np.float32)
    order = np.empty(WIDTH, np.int32)
    for i in range(len(todo.tasks)):
        task = todo.tasks[i]
        if task.action != PREDICT and task.action != LEARN:
            continue
        true = truth(todo, i)[: MAX_LABELS if task.action == LEARN else 0]
        size = min(offered.sizes[i], WIDTH)
        labels, chances, right = (
            np.empty(size, np.int32),
            np.empty(size, np.float32),
            np.empty(size, np.float32),
        )
        if size:
            every, table = (
                offered.labels[i, : offered.sizes[i]],
                offered.table[i, : offered.sizes[i]],
            )
            describe_labels(
                looks.habits, lexicon, documents, i, task.learnt, every, present, table, column
            )
            first = _look(looks.first, table, every, true, int(T[85]), T)
            best(first, -1.0, order, work)
            shortlist = np.zeros((size, width + COMPANY_COLUMNS), np.float32)
            for r in range(size):
                labels[r], chances[r], right[r] = (
                    every[order[r]],
                    first[order[r]],
                    holds(true, every[order[r]]),
                )
                for k in range(width):
                    shortlist[r, k] = table[order[r], k]
            describe_company(
                looks.habits,
                lexicon,
                task.learnt,
                labels,
                chances,
                place_of,
                below,
                shortlist,
                width - 1,
            )
            second = _look(looks.second, shortlist, labels, true, int(T[86]), T)
            out.sizes[i] = best(second, -1.0, order, work)
            for r in range(size):
                out.labels[i, r], out.scores[i, r] = labels[order[r]], second[order[r]]
            out.chosen[i] = _choose(out.scores[i, :size], T)
        if task.action == LEARN:
            learn_habits(
                looks.habits,
                documents.context[i].journal,
                task.learnt,
                true,
                labels,
                chances,
                right,
            )
