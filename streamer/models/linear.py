"""`vanilla` and `tuned`: two confidence-weighted linear classifiers a label, in one table.

Both follow diagonal AROW (Crammer, Kulesza and Dredze, 2009) and share its variances. They
differ in the cost of a false negative, and in where they cut.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_HEADINGS, MAX_LABELS
from streamer.models.batch import (
    FORGET,
    LEARN,
    PREDICT,
    Batch,
    Documents,
    Ranking,
    Tasks,
    new_ranking,
    truth,
)
from streamer.models.cut import apply_cut, new_cut
from streamer.models.kernels import Array, Record, kernel, record, sigmoid, single, step, wide
from streamer.models.member import Member, Upstream
from streamer.models.rows import FULL, Rows, append, fetch, fill, new_rows, prune, span, warm
from streamer.models.selection import best, workspace
from streamer.models.swaps import Suspicions, new_suspicions, steady, swapped
from streamer.settings import ModelSettings

TUNED, VANILLA, VARIANCE = range(3)
WIDTH = 80
# A citation updates its true labels, and the false ones among this many that rank highest.
HARDEST = 48
ACTIVE = MAX_HEADINGS + HARDEST
# AROW's regularisation. For tuned a miss divides it by MISS_COST + RARITY / the label's positives.
VANILLA_R, TUNED_R = 1.0, 2.0
MISS_COST, RARITY = 1.5, 10.0
# A bias starts at -1 and moves slowly, or each rare label would crowd into every ranking.
BIAS_VARIANCE = 0.03
# Variances shrink by this share of AROW's step, and creep back toward 1 as they are used.
SHRINK, PLASTICITY = 0.7, 0.1
# A weight is stored only if its first step is this large, and a feature keeps its largest ones.
ADMISSION, LONGEST_ROW = 0.025, 256
# Above this margin a tuned classifier counts as firing.
FIRING = -0.4
# Labels get columns as they are first used, so the scores of a citation stay in the cache.
COLUMN = record(label=np.int32, positives=np.float32, variance=np.float32)
UPDATE = record(
    column=np.int64,
    sign=np.float32,
    confidence=np.float32,
    tuned=np.float32,
    vanilla=np.float32,
    shrink=np.float32,
    seen=np.int32,
)


class Weights(NamedTuple):
    rows: Rows
    bias: Array  # (columns, 2)
    columns: Array
    column_of: Array  # By label: its column, plus one.
    size: Array
    suspicions: Suspicions


class Scratch(NamedTuple):
    margins: Array
    merit: Array
    top: Array
    work: Array
    updates: Array
    update_of: Array  # By column: its update, plus one.
    entries: Array  # The weights that the updates touch, feature by feature.
    ends: Array
    growing: Array


class Vanilla(Member):
    """Predicts each label whose margin is positive. Its evidence is both margins."""

    evidence = 2
    finds_swaps = True

    def __init__(self, settings: ModelSettings) -> None:
        self.adapt = settings.adapt
        self.memory = Weights(
            new_rows(settings.features, settings.weight_bytes // 14, 3),
            np.full((MAX_LABELS, 2), -1, np.float32),
            np.zeros(MAX_LABELS, COLUMN),
            np.zeros(MAX_LABELS, np.uint16),
            np.zeros(1, np.int64),
            new_suspicions(),
        )

    def run(self, batch: Batch, upstream: Upstream) -> Ranking:
        memory, ranking = self.memory, new_ranking(len(batch), WIDTH, self.evidence)
        run = partial(_run, memory, batch.todo, batch.documents, self.adapt, batch.trades, ranking)
        fill(memory.rows, len(batch), run)
        return ranking


class Tuned(Member):
    """Ranks by the weights for which misses cost more, with a cut learnt online."""

    needs = ("vanilla",)

    def __init__(self, settings: ModelSettings) -> None:
        self.memory = new_cut()

    def run(self, batch: Batch, upstream: Upstream) -> Ranking:
        ranking = new_ranking(len(batch), WIDTH)
        _rerank(upstream["vanilla"], ranking)
        apply_cut(self.memory, batch.todo, ranking)
        return ranking


@kernel
def _rerank(vanilla: Ranking, out: Ranking) -> None:
    margins, order, work = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.int32), workspace(WIDTH)
    for i in range(len(out.sizes)):
        for k in range(vanilla.sizes[i]):
            margins[k] = vanilla.evidence[i, k, TUNED]
        out.sizes[i] = best(margins[: vanilla.sizes[i]], -np.inf, order, work)
        for k in range(out.sizes[i]):
            out.labels[i, k] = vanilla.labels[i, order[k]]
            out.scores[i, k] = sigmoid(2 * margins[order[k]])


@step
def score(weights: Weights, features: Array, values: Array, margins: Array) -> None:
    """Both margins of every column, side by side."""
    rows, bias = weights.rows, weights.bias.reshape(-1)
    warm(rows, features)
    for k in range(2 * weights.size[0]):
        margins[k] = bias[k]
    table = rows.values.reshape(-1)
    for f in range(len(features)):
        fetch(rows, features[min(f + 2, len(features) - 1)])
        start, end = span(rows, features[f])
        x, keys, own = values[f], rows.keys[start:end], table[3 * start : 3 * end]
        for k in range(len(keys)):
            at, tuned, vanilla = 2 * wide(keys[k]), own[3 * k], own[3 * k + 1]
            margins[at], margins[at + 1] = margins[at] + x * tuned, margins[at + 1] + x * vanilla


@step
def _rank(weights: Weights, scratch: Scratch, out: Ranking, i: int) -> int:
    """Ranks the columns that either classifier likes by vanilla's margin. Returns how many."""
    margins, merit, top = scratch.margins, scratch.merit, scratch.top[0]
    for column in range(weights.size[0]):
        merit[column] = margins[2 * column] + margins[2 * column + 1]
    size = best(merit[: weights.size[0]], -np.inf, top, scratch.work)
    for k in range(size):
        merit[k] = margins[2 * top[k] + VANILLA]
    best(merit[:size], -np.inf, scratch.top[1], scratch.work)
    for k in range(size):
        column = top[scratch.top[1, k]]
        out.labels[i, k] = weights.columns[column].label
        out.evidence[i, k, TUNED] = margins[2 * column + TUNED]
        out.evidence[i, k, VANILLA] = margin = margins[2 * column + VANILLA]
        out.scores[i, k] = sigmoid(2 * margin)
        out.chosen[i] += margin > 0
    out.sizes[i] = size
    return size


@step
def _select(weights: Weights, labels: Array, ranked: int, scratch: Scratch) -> int:
    """Lists the updates: the true labels, then the hardest negatives."""
    count = 0
    for k in range(len(labels) + min(ranked, HARDEST)):
        positive = k < len(labels)
        if positive and not weights.column_of[labels[k]]:
            column = weights.size[0]
            weights.columns[column].label, weights.columns[column].variance = (
                labels[k],
                BIAS_VARIANCE,
            )
            weights.column_of[labels[k]] = weights.size[0] = column + 1
            scratch.margins[2 * column] = scratch.margins[2 * column + 1] = -1
        column = weights.column_of[labels[k]] - 1 if positive else scratch.top[0, k - len(labels)]
        if not scratch.update_of[column]:
            update, sign = scratch.updates[count], 1 if positive else -1
            update.column, update.sign, update.seen = column, sign, -1
            update.confidence = weights.columns[column].variance + 1
            update.tuned = max(1 - sign * scratch.margins[2 * column + TUNED], 0)
            update.vanilla = max(1 - sign * scratch.margins[2 * column + VANILLA], 0)
            weights.columns[column].positives += positive
            if positive or update.tuned + update.vanilla > 0:
                scratch.update_of[column] = count = count + 1
    return count


@step
def _gather(rows: Rows, features: Array, values: Array, scratch: Scratch) -> None:
    """Finds the weights to update, and each update's confidence. An absent one has variance 1."""
    entries, count = scratch.entries, 0
    for f in range(len(features)):
        start, end = span(rows, features[f])
        keys, first = rows.keys[start:end], count
        for k in range(len(keys)):
            entries[count] = k
            count += scratch.update_of[keys[k]] != 0
        for k in entries[first:count]:
            update = scratch.updates[scratch.update_of[keys[k]] - 1]
            update.confidence += values[f] ** 2 * (rows.values[start + k, VARIANCE] - 1)
        scratch.ends[f] = count


@step
def learn(
    weights: Weights,
    features: Array,
    values: Array,
    count: int,
    plasticity: float,
    scratch: Scratch,
) -> None:
    rows, updates = weights.rows, scratch.updates[:count]
    _gather(rows, features, values, scratch)
    for u in range(count):
        update = updates[u]
        column = weights.columns[update.column]
        cost = MISS_COST + RARITY / column.positives if update.sign > 0 else 1.0
        update.shrink = 1 / (update.confidence + VANILLA_R)
        update.tuned *= update.sign / (update.confidence + TUNED_R / cost)
        update.vanilla *= update.sign * update.shrink
        update.shrink *= SHRINK if update.tuned or update.vanilla else 0
        weights.bias[update.column, TUNED] += update.tuned * column.variance
        weights.bias[update.column, VANILLA] += update.vanilla * column.variance
        column.variance -= update.shrink * column.variance**2
        scratch.merit[u] = abs(update.tuned)
    growing = scratch.growing[
        : best(scratch.merit[:count], 0.0, scratch.growing[:count], scratch.work)
    ]
    first = 0
    for f in range(len(features)):
        x, start = values[f], span(rows, features[f])[0]
        for k in scratch.entries[first : scratch.ends[f]]:
            update = updates[scratch.update_of[rows.keys[start + k]] - 1]
            update.seen = f
            _move(rows.values, start + k, update, x, plasticity)
        first = scratch.ends[f]
        for u in growing:
            if abs(updates[u].tuned) * x < ADMISSION:
                break
            if updates[u].seen != f:
                if rows.headers[features[f]].size >= LONGEST_ROW:
                    prune(rows, wide(features[f]), scratch.merit)
                entry = append(rows, wide(features[f]), updates[u].column)
                if entry >= 0:
                    rows.values[entry, TUNED] = rows.values[entry, VANILLA] = 0
                    rows.values[entry, VARIANCE] = 1
                    _move(rows.values, entry, updates[u], x, plasticity)
    for update in updates:
        scratch.update_of[update.column] = 0


@step
def _move(table: Array, entry: int, update: Record, x: float, plasticity: float) -> None:
    push = table[entry, VARIANCE] * x
    table[entry, TUNED] += update.tuned * push
    table[entry, VANILLA] += update.vanilla * push
    table[entry, VARIANCE] += plasticity * x * (x - push) - update.shrink * push * push


@step
def _trade(weights: Weights, updates: Array, margins: Array, traded: Array) -> None:
    """Lets two labels trade classifiers, if each has been firing in the other's place."""
    hits = total = 0
    for true in updates:
        hit = true.sign > 0 and margins[2 * true.column + TUNED] > FIRING
        weights.suspicions.hits[true.column] += hit
        hits, total = hits + hit, total + (true.sign > 0)
    if not steady(weights.suspicions, hits / max(total, 1)):
        return
    for true in updates:
        if true.sign > 0 and margins[2 * true.column + TUNED] <= FIRING:
            for false in updates:
                fired = false.sign < 0 and margins[2 * false.column + TUNED] > FIRING
                if fired and swapped(weights.suspicions, true.column, false.column):
                    a, b = weights.columns[true.column], weights.columns[false.column]
                    a.label, b.label = b.label, a.label
                    weights.column_of[a.label] = true.column + 1
                    weights.column_of[b.label] = false.column + 1
                    traded[0], traded[1] = a.label, b.label
                    return


@kernel
def _run(
    weights: Weights,
    todo: Tasks,
    documents: Documents,
    adapt: bool,
    trades: Array,
    out: Ranking,
    start: int,
) -> int:
    """Goes through the tasks until the table is full. Returns how far it came."""
    longest = 1
    for i in range(len(todo.tasks)):
        longest = max(longest, documents.starts[i + 1] - documents.starts[i])
    scratch = Scratch(
        np.empty(2 * MAX_LABELS, np.float32),
        np.empty(MAX_LABELS, np.float32),
        np.empty((2, WIDTH), np.int32),
        workspace(MAX_LABELS),
        np.empty(ACTIVE, UPDATE),
        np.zeros(MAX_LABELS, np.uint8),
        np.empty(longest * ACTIVE + 1, np.uint16),
        np.empty(longest, np.int64),
        np.empty(ACTIVE, np.int32),
    )
    for i in range(start, len(todo.tasks)):
        action = todo.tasks[i].action
        if action == FORGET:
            continue
        features = documents.features[documents.starts[i] : documents.starts[i + 1]]
        values = documents.values[documents.starts[i] : documents.starts[i + 1]]
        score(weights, features, values, scratch.margins)
        ranked = _rank(weights, scratch, out, i)
        if action != PREDICT:
            count = _select(weights, truth(todo, i), ranked, scratch)
            learn(weights, features, values, count, single(adapt * PLASTICITY), scratch)
            if action == LEARN and adapt:
                _trade(weights, scratch.updates[:count], scratch.margins, trades[i])
            if weights.rows.heap[FULL]:
                return i + 1
    return len(todo.tasks)
