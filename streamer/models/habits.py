"""What `fused` knows of a label beyond the members' word: its habits, its name, its company."""

from typing import NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS
from streamer.models.batch import Documents
from streamer.models.kernels import Array, mix, prefetch, step
from streamer.models.lexicon import BRANCHES, Lexicon

# Rates of use are kept over these many citations.
SPANS = (10.0, 300.0, 5_000.0)
USE = np.dtype(
    [("count", np.float32), ("last", np.int32), ("rates", np.float32, len(SPANS))]
    + [("right", np.float32, 2), ("expected", np.float32, 2)]
)
PAIR = np.dtype(
    [("count", np.float32), ("right", np.float32), ("expected", np.float32), ("owner", np.uint32)]
)
LABEL_COLUMNS = 22 + len(BRANCHES)
COMPANY_COLUMNS = 20
# The likeliest labels, which make the company of the rest.
COMPANY = 16


class Habits(NamedTuple):
    uses: Array  # By label.
    journals: Array  # Hashed, by journal, and by journal and label: counts.
    pairs: Array  # Hashed, by two labels.
    year: Array


def new_habits(size: int) -> Habits:
    return Habits(
        np.zeros(MAX_LABELS, USE), np.zeros(size, np.float32), np.zeros(size, PAIR), np.zeros(1)
    )


@step
def _journal(habits: Habits, journal: int, label: int) -> int:
    return mix(journal, label) & len(habits.journals) - 1


@step
def _pair(habits: Habits, label: int, other: int) -> int:
    return mix(label + 1, other) & len(habits.pairs) - 1


@step
def _log(x: float) -> float:
    return np.log(np.float32(x))


@step
def _name(lexicon: Lexicon, label: int, learnt: int, present: Array, out: Array) -> None:
    """How much of a label's name is in the text. `present` holds values, negated in the title."""
    name = lexicon.terms[lexicon.nodes[label].name]
    if name.size and name.known_at <= learnt:
        for k in range(name.size):
            value = present[name.stems[k] & len(present) - 1]
            out[0] += (value != 0) / name.size
            out[1] += (value < 0) / name.size
            out[2] += 10 * abs(value) / name.size
            out[3] = max(out[3], 10 * abs(value))
        out[4], out[5] = 10 * abs(present[name.stems[0] & len(present) - 1]), name.size


@step
def describe_labels(
    habits: Habits,
    lexicon: Lexicon,
    documents: Documents,
    i: int,
    learnt: int,
    labels: Array,
    present: Array,
    table: Array,
    column: int,
) -> None:
    context = documents.context[i]
    own = range(documents.starts[i], documents.starts[i + 1])
    for label in labels:
        prefetch(habits.journals, _journal(habits, context.journal, np.int64(label)))
        prefetch(lexicon.terms, lexicon.nodes[label].name)
    for k in own:
        if documents.features[k] < len(present):
            present[documents.features[k]] = documents.values[k] * (1 - 2 * documents.in_title[k])
    issues = (
        habits.journals[_journal(habits, context.journal, np.int64(-1))] if context.journal else 0
    )
    length, known = _log(context.tokens + 1), _log(issues + 1)
    for r in range(len(labels)):
        label, out = np.int64(labels[r]), table[r, column:]
        use, node = habits.uses[label], lexicon.nodes[label]
        idle = np.float32(learnt - use.last)
        share = (use.count + 0.1) / (learnt + 10)
        out[0], out[1] = _log(use.count + 0.3), use.count == 0
        for k in range(len(SPANS)):
            out[2 + k] = _log(1 + use.rates[k] / (1 + idle / np.float32(SPANS[k])) ** 2)
        if issues:
            together = min(
                habits.journals[_journal(habits, context.journal, label)], issues, use.count
            )
            out[5] = _log((together + 0.5) / (issues * share + 0.5))
            out[6] = 2 * np.sqrt(together / (issues + 2))
        for k in range(2):
            out[7 + k] = 3 * _log((use.right[k] + 1) / (use.expected[k] + 1))
        out[9], out[10], out[11] = known, length, context.tokens > context.title
        out[12], out[13] = (
            10 * context.novelty,
            _log(learnt + 100) if learnt < 20_000 else _log(20_100),
        )
        out[14], out[15] = node.depth, _log(node.children + 1)
        _name(lexicon, label, learnt, present, out[16:])
        for k in range(len(BRANCHES)):
            out[22 + k] = node.branches >> k & 1
    for k in own:
        if documents.features[k] < len(present):
            present[documents.features[k]] = 0


@step
def _kin(
    lexicon: Lexicon,
    labels: Array,
    chances: Array,
    place_of: Array,
    below: Array,
    table: Array,
    column: int,
) -> None:
    """The chances of each label's parents, children, grandparents, grandchildren and siblings."""
    nodes = lexicon.nodes
    for r in range(len(labels)):
        place_of[labels[r]] = r + 1
    for r in range(len(labels)):
        for parent in nodes[labels[r]].parents:
            if parent >= 0:
                below[parent] += chances[r]
                up = place_of[parent]
                if up:
                    table[r, column] = max(table[r, column], 3 * chances[up - 1])
                    table[up - 1, column + 1] = max(table[up - 1, column + 1], 3 * chances[r])
                    table[up - 1, column + 2] += 2 * chances[r]
                for elder in nodes[parent].parents:
                    up = place_of[elder] if elder >= 0 else 0
                    if up:
                        table[r, column + 3] = max(table[r, column + 3], 3 * chances[up - 1])
                        table[up - 1, column + 4] = max(table[up - 1, column + 4], 3 * chances[r])
    for r in range(len(labels)):
        for parent in nodes[labels[r]].parents:
            if parent >= 0:
                table[r, column + 5] = max(table[r, column + 5], 2 * (below[parent] - chances[r]))
    for label in labels:
        place_of[label] = 0
        for parent in nodes[label].parents:
            below[parent] = 0


@step
def describe_company(
    habits: Habits,
    lexicon: Lexicon,
    learnt: int,
    labels: Array,
    chances: Array,
    place_of: Array,
    below: Array,
    table: Array,
    column: int,
) -> None:
    """A second look at labels, likeliest first, that knows the chances of the others."""
    company = labels[:COMPANY]
    for label in labels:
        for other in company:
            prefetch(habits.pairs, _pair(habits, np.int64(label), np.int64(other)))
    total, square = 0.0, 0.0
    for chance in chances:
        total, square = total + chance, square + chance * chance
    for r in range(len(labels)):
        label, out = np.int64(labels[r]), table[r, column:]
        share = (habits.uses[label].count + np.float32(0.1)) / np.float32(learnt + 10)
        lift = mean = peak = back = rare = surprise = high = low = shadow = np.float32(0)
        for k in range(len(company)):
            if k != r:
                other, chance = np.int64(company[k]), chances[k]
                pair, count = habits.pairs[_pair(habits, label, other)], habits.uses[other].count
                mine = np.float32(pair.owner == label << 16 | other)
                both, expected = pair.count * mine, count * share
                given = both / (count + np.float32(2))
                lift += chance * (both - expected) / (both + expected + np.float32(2))
                mean += chance * given
                peak = max(peak, chance * given)
                back += chance * both / (habits.uses[label].count + np.float32(2))
                rare = max(rare, chance * (given - share))
                off = (
                    chance
                    * mine
                    * (pair.right - pair.expected)
                    / (pair.right + pair.expected + np.float32(3))
                )
                surprise, high, low = surprise + off, max(high, off), min(low, off)
                if lexicon.nodes[label].branches & lexicon.nodes[other].branches:
                    shadow += chance
        out[0], out[1] = _log(chances[r] / (1.001 - chances[r]) + 1e-4), 3 * chances[r]
        out[2], out[3], out[4] = _log(r + 1), _log(total + 1), 5 * square / total
        out[5], out[6], out[7], out[8], out[9] = (
            lift,
            3 * np.sqrt(mean / total),
            3 * peak,
            3 * back / total,
            3 * rare,
        )
        out[10], out[11], out[12], out[13] = 3 * surprise, 10 * high, 10 * low, shadow
    _kin(lexicon, labels, chances, place_of, below, table, column + 14)


@step
def _claim(habits: Habits, label: int, other: int) -> int:
    """The place of a pair; or -1 while a pair with more weight holds it, which it wears down."""
    place = _pair(habits, label, other)
    pair = habits.pairs[place]
    if pair.owner != label << 16 | other:
        if pair.count > 0:
            pair.count -= 0.5
            return -1
        pair.owner, pair.count, pair.right, pair.expected = label << 16 | other, 0, 0, 0
    return place


@step
def learn_habits(
    habits: Habits,
    journal: int,
    learnt: int,
    true: Array,
    labels: Array,
    chances: Array,
    right: Array,
) -> None:
    """Counts the true labels, and how the first look's `chances` for `labels` turned out."""
    habits.journals[_journal(habits, journal, np.int64(-1))] += 1
    for label in true:
        use = habits.uses[label]
        for k in range(len(SPANS)):
            use.rates[k] = 1 + use.rates[k] * np.exp(np.float32((use.last - learnt) / SPANS[k]))
        use.count, use.last = use.count + 1, learnt
        habits.journals[_journal(habits, journal, np.int64(label))] += 1
        for other in true:
            place = _claim(habits, np.int64(label), np.int64(other)) if other != label else -1
            if place >= 0:
                habits.pairs[place].count += 1
    for r in range(len(labels)):
        use = habits.uses[labels[r]]
        for k, memory in enumerate((10.0, 200.0)):
            kept = 1 - max(chances[r], right[r]) / memory
            use.right[k] = use.right[k] * kept + right[r]
            use.expected[k] = use.expected[k] * kept + chances[r]
        for k in range(min(COMPANY, len(labels))):
            label, other = np.int64(labels[r]), np.int64(labels[k])
            pair = habits.pairs[_pair(habits, label, other)]
            if pair.count <= 0 and pair.owner != label << 16 | other:
                pair.owner, pair.count, pair.right, pair.expected = label << 16 | other, 0, 0, 0
            if pair.owner == label << 16 | other:
                pair.right += chances[k] * right[r]
                pair.expected += chances[k] * chances[r]
