"""Has one heading's use changed, or its accuracy fallen?

A detector a heading could not control false discoveries among 30,000. So this makes ADWIN's move,
trying every cut of the recent past, for all headings at once, and gets a p-value for each.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS, Vocabulary
from streamer.models.kernels import Array, kernel, step
from streamer.models.marks import MULE, TRUTH, Marks
from streamer.monitoring.alarms import Change, Finding, Mover

# The share of false discoveries allowed at one test of all headings.
FALSE_DISCOVERIES = 0.01
# Headings found within this many citations of the first belong to one event,
EVENT = 1_000
# in which so many get an alarm each. More share one, which lists the surest.
FEW, LISTED = 5, 100
# A change has to last, and to follow, this many blocks: one issue of a journal is no drift.
LASTING, FOLLOWING = 4, 8
_RAREST = 10
_USE, _ACCURACY = range(2)

COUNT = np.dtype(
    [("block", np.int32), *((name, "u2") for name in ("label", "hits", "predicted", "actual"))]
)
TEST = np.dtype(
    [(name, np.int64) for name in ("label", "change", "since", "later")]
    + [(name, np.float64) for name in ("log_p", "weight", "before", "after")]
)


class Scale(NamedTuple):
    block: int  # Citations. Cuts fall between blocks.
    blocks: int  # How many are kept.


# A day of MEDLINE shows a common heading's change; a rare one's needs a month.
SCALES = Scale(50, 80), Scale(2_000, 60)


class Found(NamedTuple):
    label: int
    change: Change
    since: int
    before: float
    after: float


class LabelWatch:
    def __init__(self) -> None:
        self.scored = 0
        self.counts = [np.zeros(0, COUNT) for _ in SCALES]
        # By label: its uses so far, and the citation from which it may be tested.
        self.uses, self.starts = np.zeros(MAX_LABELS, np.int64), np.zeros(MAX_LABELS, np.int64)
        # The open event: when it was first raised, the labels in it, and those still to be told.
        self.opened, self.named, self.held = 0, list[int](), list[Found]()

    def add(self, marks: Marks, vocabulary: Vocabulary) -> Iterator[Finding]:
        """Takes one window, which is a whole number of the smallest blocks and divides the rest."""
        fresh = _counts(marks.starts, marks.cells, self.scored, SCALES[0].block, self.uses)
        self.scored += len(marks.starts) - 1
        found = self._test(0, fresh)
        if self.scored % SCALES[1].block == 0:
            found += self._test(1, _summed(self.counts[0], self.scored, *(s.block for s in SCALES)))
        yield from self._tell(found, vocabulary)

    def state(self) -> Any:
        return self.scored, self.counts, self.uses, self.starts, self.opened, self.named, self.held

    def restore(self, state: Any) -> None:
        self.scored, self.counts, self.uses, self.starts, self.opened, self.named, held = state
        self.held = [Found(*found) for found in held]

    def _test(self, number: int, fresh: Array) -> list[Found]:
        (block, blocks), old = SCALES[number], self.counts[number]
        end = self.scored // block
        first = max(end - blocks, 0)
        kept = old[np.searchsorted(old["block"], first) :]
        counts = self.counts[number] = np.frombuffer(
            bytearray().join([kept.data, fresh.data]), COUNT
        )
        found = []
        for test in _discoveries(_tests(counts, self.starts, block, first, end)).tolist():
            label, change, since, later, _, _, before, after = test
            if self.starts[label] < self.scored:
                self.starts[label] = self.scored
                new = change == _USE and self.uses[label] - later <= 1
                name: Change = "new" if new else "use" if change == _USE else "accuracy"
                found.append(Found(label, name, since, before, after))
        return found

    def _tell(self, found: list[Found], vocabulary: Vocabulary) -> Iterator[Finding]:
        found, told = [one for one in found if one.label not in self.named], len(self.named)
        if found and not told:
            self.opened = self.scored
        self.named += [one.label for one in found]
        if len(self.named) <= FEW:
            yield from (self._finding([one], vocabulary) for one in found)
        elif told <= FEW:
            yield self._finding(found, vocabulary)
        else:
            self.held += found
        if self.named and self.scored >= self.opened + EVENT:
            if self.held:
                yield self._finding(self.held, vocabulary)
            if len(self.named) > FEW:
                # The stream as a whole has moved, so what came before is no guide for any heading.
                self.starts[:] = np.maximum(self.starts, self.opened)
            self.named, self.held = [], []

    def _finding(self, found: list[Found], vocabulary: Vocabulary) -> Finding:
        movers = [
            Mover(change, vocabulary.ids[label], vocabulary.names[label], before, after)
            for label, change, _, before, after in found[:LISTED]
        ]
        first, since = movers[0], sorted(one.since for one in found)[len(found) // 2]
        if len(found) > 1:
            names = "; ".join(mover.name for mover in movers[:3])
            summary = f"{len(found):,} headings changed, led by {names}"
        elif first.change == "accuracy":
            summary = f"{first.name}: F fell from {first.before:.2f} to {first.after:.2f}"
        elif first.change == "new":
            summary = f"{first.name} is new, and on {first.after:.1%} of citations"
        else:
            summary = f"{first.name} went from {first.before:.1%} to {first.after:.1%} of citations"
        return Finding("label", self.scored, since, summary, movers, first.before, first.after)


def _discoveries(tests: Array) -> Array:
    """Benjamini and Hochberg's, surest first. Commoner headings get more of the allowance."""
    log_p = tests["log_p"] + np.log(tests["weight"].sum() / tests["weight"])
    order = np.flatnonzero(log_p < np.log(FALSE_DISCOVERIES * len(tests) + 1e-9))
    order = order[np.argsort(log_p[order], kind="stable")]
    passing = log_p[order] <= np.log(FALSE_DISCOVERIES * np.arange(1, len(order) + 1))
    chosen: Array = tests[order[: np.flatnonzero(passing).max(initial=-1) + 1]]
    return chosen


@kernel
def _counts(starts: Array, cells: Array, scored: int, block: int, uses: Array) -> Array:
    counts, size = np.zeros(len(cells), COUNT), 0
    for i in range(len(starts) - 1):
        for cell in cells[starts[i] : starts[i + 1]]:
            true, said = cell.marks >> TRUTH & 1, cell.marks >> MULE & 1
            if true or said:
                count = counts[size]
                count.block, count.label = (scored + i) // block, cell.label
                count.hits, count.predicted, count.actual = true & said, said, true
                uses[cell.label] += true
                size += 1
    return counts[:size]


def _summed(counts: Array, scored: int, small: int, large: int) -> Array:
    """The last large block, from the small ones."""
    counts = counts[np.searchsorted(counts["block"], (scored - large) // small) :]
    labels = np.flatnonzero(np.bincount(counts["label"]))
    sums = np.zeros(len(labels), COUNT)
    sums["block"], sums["label"] = scored // large - 1, labels
    for field in "hits", "predicted", "actual":
        sums[field] = np.bincount(counts["label"], counts[field])[labels]
    return sums


@kernel
def _tests(counts: Array, starts: Array, block: int, first: int, end: int) -> Array:
    """Two tests for each heading that is common enough: of its use, and of its accuracy."""
    totals = np.zeros(MAX_LABELS, np.int32)
    for count in counts:
        totals[count.label] += count.predicted + count.actual - count.hits
    labels = np.flatnonzero(totals >= _RAREST)
    rows = np.full(MAX_LABELS, len(labels), np.int32)
    for row in range(len(labels)):
        rows[labels[row]] = row
    # For each test, the successes and the trials in each block.
    table = np.zeros((len(labels) + 1, 2, 2, end - first), np.int32)
    for count in counts:
        row, at = rows[count.label], count.block - first
        table[row, _USE, 0, at] += count.actual
        table[row, _ACCURACY, 0, at] += count.hits
        table[row, _ACCURACY, 1, at] += count.predicted + count.actual - count.hits
    table[:, _USE, 1] = block
    tests = np.zeros(2 * len(labels), TEST)
    for k in range(len(tests)):
        test, label, change = tests[k], labels[k // 2], k % 2
        test.label, test.change, test.weight = label, change, totals[label]
        skipped = max(-(-starts[label] // block) - first, 0)
        series = table[k // 2, change]
        cut = _best_cut(series[0, skipped:], series[1, skipped:], change == _ACCURACY, test)
        test.since = (first + skipped + cut) * block
        if change == _ACCURACY:  # From hits among hits and errors, to F.
            test.before = 2 * test.before / (1 + test.before)
            test.after = 2 * test.after / (1 + test.after)
    return tests


@step
def _likelihood(successes: int, trials: int) -> float:
    if successes == 0 or successes == trials:
        return 0.0
    rate = successes / trials
    return float(successes * np.log(rate) + (trials - successes) * np.log1p(-rate))


@step
def _best_cut(successes: Array, trials: Array, falls: bool, test: Any) -> int:
    """Finds where a rate most likely changed. Fills in the rates, and the G-test's p-value."""
    total, size = 0, 0
    for at in range(len(trials)):
        total, size = total + successes[at], size + trials[at]
    early, span, best, surest = 0, 0, 0, 0.0
    for cut in range(1, len(trials) - LASTING + 1):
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
                test.before, test.after = early / span, (total - early) / (size - span)
    if best:
        g = surest / _dispersion(successes, trials, best, test)
        cuts = len(trials) - LASTING - FOLLOWING + 1
        # The normal tail, times the tries: neighbouring cuts are far from independent.
        tries = (1.0 if falls else 2.0) * min(cuts, 1 + np.sqrt(g) * np.log(cuts))
        test.log_p = min(np.log(tries / np.sqrt(2 * np.pi * g)) - g / 2, 0.0)
    return best


@step
def _dispersion(successes: Array, trials: Array, cut: int, test: Any) -> float:
    """How much more the blocks vary than chance would have it, as when citations come by issue."""
    largest = 1.0
    for start, end, rate in ((0, cut, test.before), (cut, len(trials), test.after)):
        squares, expected = 0.0, 0.0
        for at in range(start, end):
            squares += (successes[at] - rate * trials[at]) ** 2
            expected += trials[at] * rate * (1 - rate)
        largest = max(largest, (squares + 1) / (expected + 1))
    return largest
