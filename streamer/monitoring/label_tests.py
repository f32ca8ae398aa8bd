"""The tests behind label alarms.

A detector a heading could not control false discoveries among 30,000. So these make ADWIN's move,
trying every cut of the recent past, for all headings at once, and give a p-value for each.
"""

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS
from streamer.models.kernels import Array, Record, inline, kernel, ones, record, step, wide
from streamer.models.marks import MULE, TRUTH

# A change has to last, and to follow, this many blocks: one issue of a journal is no drift.
LASTING, FOLLOWING = 4, 8
SMALLEST_FALL = 0.05
_RAREST = 10
# The rates that are tested: uses among citations; MULE's hits among its hits and errors; and uses
# that any member noticed, which falls sharply even for a heading whose F was never high.
USE, _ACCURACY, _NOTICE = range(3)
# Of a pair: each is given in the other's place; or one is, and the other fades or stays in use.
MUTUAL, _FADING, STAYING = range(3)
# Two headings are tested as a pair if, in the last blocks, each is so common and they are so often
# confused.
_LATELY, _COMMON, _CONFUSED = 12, 15, 6
_ODDS_RATIO = 3

# A heading that was given to, or that any member said of, the `at`th citation;
# or its sums in the block that begins there.
_SUMS = "hits", "predicted", "actual", "noticed"
COUNT = np.dtype([("at", np.int32), *((name, np.uint16) for name in ("label", *_SUMS))], True)
TEST = record(
    **dict.fromkeys(("label", "other", "change", "since", "later"), np.int64),
    **dict.fromkeys(("log_p", "weight", "before", "after"), np.float64),
)


@kernel
def counts_of(starts: Array, cells: Array, scored: int, uses: Array) -> Array:
    counts, size = np.zeros(len(cells), COUNT), 0
    for i in range(len(starts) - 1):
        for cell in cells[starts[i] : starts[i + 1]]:
            true, said = cell.marks >> TRUTH & 1, cell.marks >> MULE & 1
            count = counts[size]
            count.at, count.label = scored + i, cell.label
            count.hits, count.predicted, count.actual = true & said, said, true
            count.noticed = true and cell.marks >> MULE > 0
            uses[cell.label] += true
            size += 1
    return counts


def summed(counts: Array, start: int) -> Array:
    """The citations from `start` on, as one block."""
    counts = counts[np.searchsorted(counts["at"], start) :]
    labels = np.flatnonzero(np.bincount(counts["label"], counts["predicted"] + counts["actual"]))
    sums = np.zeros(len(labels), COUNT)
    sums["at"], sums["label"] = start, labels
    for field in _SUMS:
        sums[field] = np.bincount(counts["label"], counts[field])[labels]
    return sums


@kernel
def changes(counts: Array, starts: Array, block: int, first: int, end: int) -> Array:
    """The tests of each heading that is common enough."""
    totals = np.zeros(MAX_LABELS, np.int32)
    for count in counts:
        totals[count.label] += count.predicted + count.actual - count.hits
    labels = np.flatnonzero(totals >= _RAREST)
    rows = _rows(labels)
    table = np.zeros((len(labels) + 1, 4, end - first), np.int32)
    for count in counts:
        row, at = rows[count.label], count.at // block - first
        table[row, 0, at] += count.actual
        table[row, 1, at] += count.noticed
        table[row, 2, at] += count.hits
        table[row, 3, at] += count.predicted + count.actual - count.hits
    tests, citations = np.zeros((len(labels), 3), TEST), np.full(end - first, block, np.int32)
    for row, label in enumerate(labels):
        skipped = max(-(-starts[label] // block) - first, 0)
        own = table[row, :, skipped:]
        for change in USE, _ACCURACY, _NOTICE:
            test = tests[row, change]
            successes = own[0 if change == USE else 1 if change == _NOTICE else 2]
            trials = citations[skipped:] if change == USE else own[0 if change == _NOTICE else 3]
            cut = _best_cut(successes, trials, change != USE, wide(LASTING), test)
            test.label, test.change, test.weight = label, change, totals[label]
            test.since = (first + skipped + cut) * block
            if cut and change != USE:
                test.before, test.after = _f(own[:, :cut]), _f(own[:, cut:])
                test.log_p *= test.after < test.before - SMALLEST_FALL
    return tests.reshape(-1)


@kernel
def confusions(counts: Array, starts: Array, block: int, first: int, end: int) -> Array:
    """Tests of how often one of two headings is given where a member wrongly says the other.

    That shows a swap or a replacement even if neither heading's F was high, and even if some
    members have adapted at once. In a test, `label` is the one more often given so, and `weight`
    is the pair's share of all pairs.
    """
    blocks, totals, total = end - first, np.zeros(MAX_LABELS, np.int32), 0
    lately = max(blocks - _LATELY, 0)
    for count in counts:
        if count.at >= (first + lately) * block:
            totals[count.label] += 1
            total += 1
    labels = np.flatnonzero(totals >= _COMMON)
    rows = _rows(labels)
    # A bit for each citation in a block.
    given, wrong = np.zeros((2, len(labels) + 1, blocks), np.int64)
    for count in counts:
        bits = given if count.actual else wrong
        bits[rows[count.label], count.at // block - first] |= 1 << count.at % block
    given_lately = [_both(given, a, given, a, lately) for a in range(len(labels))]
    wrong_lately = [_both(wrong, a, wrong, a, lately) for a in range(len(labels))]
    tests, size, series = np.zeros(len(labels), TEST), 0, np.zeros((2, blocks), np.int32)
    for a in range(len(labels)):
        for b in range(a):
            ab, ba = _both(given, a, wrong, b, lately), _both(given, b, wrong, a, lately)
            # Only what is far above chance counts, since a common heading meets every other.
            ab *= _above_chance(ab, wrong_lately[b], given_lately[a], (blocks - lately) * block)
            ba *= _above_chance(ba, wrong_lately[a], given_lately[b], (blocks - lately) * block)
            if ab + ba < _CONFUSED or size == len(tests):
                continue
            new, old = (a, b) if ab > ba else (b, a)
            uses, later = _both(given, old, given, old, 0), given_lately[old]
            # Headings that go together do not replace each other.
            if 5 * _both(given, a, given, b, 0) > min(uses, _both(given, new, given, new, 0)):
                continue
            for at in range(blocks):
                series[0, at] = ones(given[a, at] & wrong[b, at] | given[b, at] & wrong[a, at])
                series[1, at] = ones(wrong[a, at] | wrong[b, at])
            skipped = max(-(-min(starts[labels[a]], starts[labels[b]]) // block) - first, 0)
            test = tests[size]
            cut = _best_cut(
                series[0, skipped:], series[1, skipped:], False, wide(2 * LASTING), test
            )
            if cut and test.after > max(0.2, 4 * test.before):
                test.label, test.other = labels[new], labels[old]
                fading = 2 * later * blocks <= uses * (blocks - lately)
                mutual = 5 * min(ab, ba) >= max(ab, ba)
                test.change = MUTUAL if mutual else _FADING if fading else STAYING
                test.since = (first + skipped + cut) * block
                test.weight = 2 * (totals[labels[a]] / total) * (totals[labels[b]] / total)
                size += 1
    return tests[:size]


@step
def _above_chance(met: int, wrong: int, given: int, citations: int) -> bool:
    return met * (citations - given) > _ODDS_RATIO * given * (wrong - met)


@step
def _both(one: Array, a: int, other: Array, b: int, start: int) -> int:
    """How many citations, from a block on, have their bit set in both rows."""
    count = 0
    for at in range(start, one.shape[1]):
        count += ones(one[a, at] & other[b, at])
    return count


@inline
def _rows(labels: Array) -> Array:
    """By label: its place among these, or the place after the last."""
    rows = np.full(MAX_LABELS, len(labels), np.int32)
    for row in range(len(labels)):
        rows[labels[row]] = row
    return rows


@step
def _f(counts: Array) -> float:
    hits = either = 0
    for at in range(counts.shape[1]):
        hits, either = hits + counts[2, at], either + counts[3, at]
    return 2 * hits / max(hits + either, 1)


@step
def _likelihood(successes: int, trials: int) -> float:
    if successes == 0 or successes == trials:
        return 0.0
    rate = successes / trials
    return float(successes * np.log(rate) + (trials - successes) * np.log1p(-rate))


@step
def _best_cut(successes: Array, trials: Array, falls: bool, lasting: int, test: Record) -> int:
    """Finds where a rate most likely changed. Fills in the rates, and the G-test's p-value."""
    total, size = 0, 0
    for at in range(len(trials)):
        total, size = total + successes[at], size + trials[at]
    early, span, best, surest, inflation = 0, 0, 0, 0.0, 1.0
    for cut in range(1, len(trials) - lasting + 1):
        early, span = early + successes[cut - 1], span + trials[cut - 1]
        excess = float(early * size - total * span)
        # Pearson's statistic is cheap, and rules out nearly every cut.
        if excess * excess * size <= 8.0 * span * (size - span) * total * (size - total):
            continue
        if cut >= FOLLOWING and (excess > 0 or not falls):
            fit = _likelihood(early, span) + _likelihood(total - early, size - span)
            g = 2 * (fit - _likelihood(total, size))
            if g > surest:
                best, surest, test.later = cut, g, total - early
                # Williams's correction: on few trials, G runs higher than chi-squared.
                sides = size / span + size / (size - span) - 1
                inflation = 1 + sides * (size / total + size / (size - total) - 1) / (6 * size)
                test.before, test.after = early / span, (total - early) / (size - span)
    if best:
        g = surest / _dispersion(successes, trials, best, test) / inflation
        cuts = len(trials) - lasting - FOLLOWING + 1
        # The normal tail, times the tries: neighbouring cuts are far from independent.
        tries = (1.0 if falls else 2.0) * min(cuts, 1 + np.sqrt(g) * np.log(cuts))
        test.log_p = min(np.log(tries / np.sqrt(2 * np.pi * g)) - g / 2, 0.0)
    return best


@step
def _dispersion(successes: Array, trials: Array, cut: int, test: Record) -> float:
    """How much more the blocks vary than chance would have it, as when citations come by issue."""
    largest = 1.0
    for start, end, rate in ((0, cut, test.before), (cut, len(trials), test.after)):
        squares, expected = 0.0, 0.0
        for at in range(start, end):
            squares += (successes[at] - rate * trials[at]) ** 2
            expected += trials[at] * rate * (1 - rate)
        largest = max(largest, (squares + 1) / (expected + 1))
    return largest
