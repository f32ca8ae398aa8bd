"""What `fused` knows of a label beyond the members' word: its habits, its name, its company.

Columns are scaled to spread by about one, and the networks standardise them further.
"""

from typing import NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS
from streamer.models.batch import Documents, holds
from streamer.models.eras import Eras, generosity, learn_era, new_eras
from streamer.models.kernels import Array, Record, kernel, mix, prefetch, record, single, step, wide
from streamer.models.lexicon import BRANCHES, Lexicon

LABEL_COLUMNS = 23 + len(BRANCHES)
COMPANY_COLUMNS = 20
# The likeliest labels, which make the company of the rest.
COMPANY = 16
# Rates of use are kept over these many citations.
SPANS = (10.0, 300.0, 5_000.0)
# How the first look has done on a label is kept over these many of its occasions.
OCCASIONS = (10.0, 200.0)
# Counts halve this often, so that they follow the stream and stay exact in 32 bits.
HALF_LIFE = 200_000
USE = record(
    count=np.float32,
    last=np.int32,
    rates=(np.float32, len(SPANS)),
    right=(np.float32, len(OCCASIONS)),
    expected=(np.float32, len(OCCASIONS)),
)
# How often two labels came together, and how the first look did on one while the other was likely.
PAIR = record(owner=np.uint32, count=np.float32, right=np.float32, expected=np.float32)


class Habits(NamedTuple):
    uses: Array  # By label.
    journals: Array  # Counts, hashed by journal and by journal and label.
    pairs: Array  # Hashed.
    eras: Eras
    citations: Array


class Scratch(NamedTuple):
    present: Array  # By word: its value in the citation, negated if it is in the title.
    place_of: Array  # By label: its row, plus one.
    below: Array  # By label: the sum of its children's chances.


def new_habits(size: int) -> Habits:
    uses, journals = np.zeros(MAX_LABELS, USE), np.zeros(size, np.float32)
    return Habits(uses, journals, np.zeros(size, PAIR), new_eras(MAX_LABELS), np.zeros(1))


@kernel
def new_scratch(words: int) -> Scratch:
    places, below = np.zeros(MAX_LABELS, np.uint8), np.zeros(MAX_LABELS, np.float32)
    return Scratch(np.zeros(words, np.float32), places, below)


@step
def _journal(habits: Habits, journal: int, label: int) -> int:
    return mix(journal, label) & len(habits.journals) - 1


@step
def _pair(habits: Habits, label: int, other: int) -> int:
    return mix(label + 1, other) & len(habits.pairs) - 1


@step
def _log(x: float) -> float:
    return single(np.log(single(x)))


@step
def _share(habits: Habits, label: int) -> float:
    return single((habits.uses[label].count + 0.1) / (habits.citations[0] + 10))


@step
def _name(lexicon: Lexicon, label: int, learnt: int, present: Array, out: Array) -> None:
    """How much of a label's name is in the text, wherever its words are."""
    name = lexicon.terms[lexicon.nodes[label].name]
    if name.size and name.known_at <= learnt:
        found, in_title, total, most = 0, 0, single(0), single(0)
        for k in range(name.size):
            value = present[name.stems[k] & len(present) - 1]
            found, in_title = found + (value != 0), in_title + (value < 0)
            total, most = total + abs(value), max(most, abs(value))
        part = 1 / name.size
        out[0], out[1], out[2], out[3] = found * part, in_title * part, 10 * total * part, 10 * most
        out[4], out[5] = 10 * abs(present[name.stems[0] & len(present) - 1]), name.size


@step
def describe_labels(
    habits: Habits,
    lexicon: Lexicon,
    documents: Documents,
    i: int,
    learnt: int,
    labels: Array,
    scratch: Scratch,
    table: Array,
) -> None:
    context, present = documents.context[i], scratch.present
    own = range(documents.starts[i], documents.starts[i + 1])
    for label in labels:
        prefetch(lexicon.nodes, label)
        prefetch(habits.uses, label)
    for label in labels:
        prefetch(habits.journals, _journal(habits, context.journal, wide(label)))
        prefetch(lexicon.terms, lexicon.nodes[label].name)
    for k in own:
        if documents.features[k] < len(present):
            present[documents.features[k]] = documents.values[k] * (1 - 2 * documents.in_title[k])
    for label in labels:
        for k in range(3):  # Few names have more stems.
            prefetch(present, lexicon.terms[lexicon.nodes[label].name].stems[k] & len(present) - 1)
    printed = habits.journals[_journal(habits, context.journal, wide(-1))] if context.journal else 0
    length, familiar = _log(context.tokens + 1), _log(printed + 1)
    age, era = _log(min(learnt, 20_000) + 100), generosity(habits.eras, context.year)
    for r in range(len(labels)):
        label, out = wide(labels[r]), table[r]
        use, node = habits.uses[label], lexicon.nodes[label]
        idle = single(learnt - use.last)
        out[0], out[1] = _log(use.count + 0.3), use.count == 0
        for k in range(len(SPANS)):
            out[2 + k] = _log(1 + use.rates[k] / (1 + idle / single(SPANS[k])) ** 2)
        if printed:
            there = min(
                habits.journals[_journal(habits, context.journal, label)], printed, use.count
            )
            out[5] = _log((there + 0.5) / (printed * _share(habits, label) + 0.5))
            out[6] = 2 * np.sqrt(there / (printed + 2))
        for k in range(len(OCCASIONS)):
            out[7 + k] = 3 * _log((use.right[k] + 1) / (use.expected[k] + 1))
        out[9], out[10], out[11] = familiar, length, context.tokens > context.title
        out[12], out[13], out[14] = 10 * context.novelty, age, era
        out[15], out[16] = node.depth, _log(node.children + 1)
        _name(lexicon, label, learnt, present, out[17:])
        for k in range(len(BRANCHES)):
            out[23 + k] = node.branches >> k & 1
    for k in own:
        if documents.features[k] < len(present):
            present[documents.features[k]] = 0


@step
def _kin(nodes: Array, labels: Array, chances: Array, scratch: Scratch, table: Array) -> None:
    """The chances of each label's parents, children, grandparents, grandchildren and siblings."""
    place_of, below = scratch.place_of, scratch.below
    for r in range(len(labels)):
        place_of[labels[r]] = r + 1
    for r in range(len(labels)):
        for parent in nodes[labels[r]].parents:
            if parent < 0:
                break
            below[parent] += chances[r]
            up = place_of[parent] - 1
            if up >= 0:
                table[r, 0] = max(table[r, 0], 3 * chances[up])
                table[up, 1] = max(table[up, 1], 3 * chances[r])
                table[up, 2] += 2 * chances[r]
            for elder in nodes[parent].parents:
                up = place_of[elder] - 1 if elder >= 0 else -1
                if up >= 0:
                    table[r, 3] = max(table[r, 3], 3 * chances[up])
                    table[up, 4] = max(table[up, 4], 3 * chances[r])
    for r in range(len(labels)):
        for parent in nodes[labels[r]].parents:
            if parent >= 0:
                table[r, 5] = max(table[r, 5], 2 * (below[parent] - chances[r]))
    for label in labels:
        place_of[label] = 0
        for parent in nodes[label].parents:
            below[parent] = 0


@step
def describe_company(
    habits: Habits, lexicon: Lexicon, labels: Array, chances: Array, scratch: Scratch, table: Array
) -> None:
    """A second look at labels, likeliest first, that knows the chances of the others."""
    company, two = labels[:COMPANY], single(2)
    for label in labels:
        for other in company:
            prefetch(habits.pairs, _pair(habits, wide(label), wide(other)))
    total, square = 1e-6, 0.0
    for chance in chances:
        total, square = total + chance, square + chance * chance
    for r in range(len(labels)):
        label, out = wide(labels[r]), table[r]
        share = _share(habits, label)
        lift = mean = peak = back = excess = surprise = high = low = alike = single(0)
        for k in range(len(company)):
            if k == r:
                continue
            other, chance = wide(company[k]), chances[k]
            pair, count = habits.pairs[_pair(habits, label, other)], habits.uses[other].count
            mine = single(pair.owner == label << 16 | other)
            both, by_chance = max(pair.count * mine, single(0)), count * share
            given = both / (count + two)
            lift += chance * (both - by_chance) / (both + by_chance + two)
            mean += chance * given
            peak, excess = max(peak, chance * given), max(excess, chance * (given - share))
            back += chance * both / (habits.uses[label].count + two)
            off = chance * mine * (pair.right - pair.expected) / (pair.right + pair.expected + two)
            surprise, high, low = surprise + off, max(high, off), min(low, off)
            if lexicon.nodes[label].branches & lexicon.nodes[other].branches:
                alike += chance
        out[0], out[1] = _log(chances[r] / (1.001 - chances[r]) + 1e-4), 3 * chances[r]
        out[2], out[3], out[4] = _log(r + 1), _log(total + 1), 5 * square / total
        out[5], out[6], out[7] = lift, 3 * np.sqrt(mean / total), 3 * peak
        out[8], out[9], out[10] = 3 * back / total, 3 * excess, alike
        out[11], out[12], out[13] = 3 * surprise, 10 * high, 10 * low
    _kin(lexicon.nodes, labels, chances, scratch, table[:, 14:])


@step
def _claim(pair: Record, label: int, other: int) -> bool:
    """Whether a place is this pair's, which it becomes if the pair there has no count."""
    if pair.owner != label << 16 | other and pair.count <= 0:
        pair.owner, pair.count, pair.right, pair.expected = label << 16 | other, 0, 0, 0
    return bool(pair.owner == label << 16 | other)


@step
def _count(habits: Habits, context: Record, learnt: int, true: Array) -> None:
    habits.citations[0] += 1
    habits.journals[_journal(habits, context.journal, wide(-1))] += 1
    learn_era(habits.eras, context.year, true)
    for label in true:
        use = habits.uses[label]
        for k in range(len(SPANS)):
            use.rates[k] = 1 + use.rates[k] * np.exp(single((use.last - learnt) / SPANS[k]))
        use.count, use.last = use.count + 1, learnt
        habits.journals[_journal(habits, context.journal, wide(label))] += 1
        for other in true:
            if other != label:
                pair = habits.pairs[_pair(habits, wide(label), wide(other))]
                # A pair that finds its place taken wears the other down.
                pair.count += 1 if _claim(pair, wide(label), wide(other)) else -0.5


@step
def _halve(habits: Habits) -> None:
    habits.citations[0] /= 2
    for use in habits.uses:
        use.count /= 2
    for k in range(len(habits.journals)):
        habits.journals[k] /= 2
    for pair in habits.pairs:
        pair.count, pair.right, pair.expected = pair.count / 2, pair.right / 2, pair.expected / 2


@step
def learn_habits(
    habits: Habits, context: Record, learnt: int, true: Array, labels: Array, chances: Array
) -> None:
    """Counts the true labels, and how the first look's `chances` for `labels` turned out."""
    _count(habits, context, learnt, true)
    for r in range(len(labels)):
        label, right = wide(labels[r]), single(holds(true, labels[r]))
        use = habits.uses[label]
        for k in range(len(OCCASIONS)):
            kept = 1 - max(chances[r], right) / OCCASIONS[k]
            use.right[k] = use.right[k] * kept + right
            use.expected[k] = use.expected[k] * kept + chances[r]
        for k in range(min(COMPANY, len(labels))):
            pair = habits.pairs[_pair(habits, label, wide(labels[k]))]
            if _claim(pair, label, wide(labels[k])):
                pair.right += chances[k] * right
                pair.expected += chances[k] * chances[r]
    if (learnt + 1) % HALF_LIFE == 0:
        _halve(habits)
