"""Has one heading's use changed, or its accuracy fallen?

A detector a heading could not control false discoveries among 30,000. So this makes ADWIN's move,
trying every cut of the recent past, for all headings at once, and gets a p-value for each.
"""

from collections.abc import Iterator
from math import comb
from typing import Any, NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS, Vocabulary
from streamer.models.kernels import Array, kernel, step
from streamer.models.marks import MULE, TRUTH, Marks
from streamer.monitoring.alarms import Change, Finding, Mover

# The share of false discoveries allowed at one test of all headings.
FALSE_DISCOVERIES = 0.02
# Headings found within this many citations of the first belong to one event,
EVENT = 1_000
# in which so many get an alarm each. More share one, which lists the surest.
FEW, LISTED = 5, 100
# A change has to last, and to follow, this many blocks: one issue of a journal is no drift.
LASTING, FOLLOWING = 4, 8
SMALLEST_FALL = 0.05
_RAREST = 10
# The rates that are tested: uses among citations; MULE's hits among its hits and errors; and uses
# that any member noticed, which falls sharply even for a heading whose F was never high.
_USE, _ACCURACY, _NOTICE = range(3)

# One heading in the `at`th citation, or in the block that begins there.
_SUMS = "hits", "predicted", "actual", "noticed"
COUNT = np.dtype([("at", np.int32), *((name, np.uint16) for name in ("label", *_SUMS))], True)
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
    replaced: int = -1


class LabelWatch:
    def __init__(self) -> None:
        self.scored = 0
        self.counts = [np.zeros(0, COUNT) for _ in SCALES]
        # By label: its uses so far, and the citation from which it may be tested.
        self.uses, self.starts = np.zeros(MAX_LABELS, np.int64), np.zeros(MAX_LABELS, np.int64)
        # The open event: when it was first raised, what is in it, and how much of that is told.
        self.opened, self.event, self.told = 0, list[Found](), 0

    def add(self, marks: Marks, vocabulary: Vocabulary) -> Iterator[Finding]:
        """Takes one window, which is a whole number of the smallest blocks and divides the rest."""
        fresh = _counts(marks.starts, marks.cells, self.scored, self.uses)
        self.scored += len(marks.starts) - 1
        found = self._test(0, fresh)
        if self.scored % SCALES[1].block == 0:
            found += self._test(1, _summed(self.counts[0], self.scored - SCALES[1].block))
        if found and not self.event:
            self.opened = self.scored
        self._join(found)
        if len(self.event) <= FEW:
            fallen = [one for one in self.event if one.change == "accuracy"]
            self._join([other for one in fallen for other in _replacement(self.counts[0], one)])
        yield from self._tell(vocabulary)

    def state(self) -> Any:
        return self.scored, self.counts, self.uses, self.starts, self.opened, self.event, self.told

    def restore(self, state: Any) -> None:
        self.scored, self.counts, self.uses, self.starts, self.opened, event, self.told = state
        self.event = [Found(*found) for found in event]

    def _test(self, number: int, fresh: Array) -> list[Found]:
        (block, blocks), old = SCALES[number], self.counts[number]
        end = self.scored // block
        first = max(end - blocks, 0)
        kept = old[np.searchsorted(old["at"], first * block) :]
        counts = self.counts[number] = np.frombuffer(
            bytearray().join([kept.data, fresh.data]), COUNT
        )
        found = []
        for test in _discoveries(_tests(counts, self.starts, block, first, end)).tolist():
            label, change, since, later, _, _, before, after = test
            new = self.uses[label] - later <= 1
            name: Change = "accuracy" if change != _USE else "new" if new else "use"
            found.append(Found(label, name, since, before, after))
        return found

    def _join(self, found: list[Found]) -> None:
        named = {one.label for one in self.event}
        for one in found:
            if one.change != "replaces":
                self.starts[one.label] = self.scored
            if one.label not in named:
                named.add(one.label)
                self.event.append(one)

    def _tell(self, vocabulary: Vocabulary) -> Iterator[Finding]:
        """A broad event is told when it turns out so, and once more when it ends."""
        untold, broad = self.event[self.told :], len(self.event) > FEW
        ending = self.scored >= self.opened + EVENT
        if untold and (ending or self.told <= FEW):
            self.told = len(self.event)
            groups = [untold] if broad else [[one] for one in untold]
            yield from (self._finding(group, vocabulary) for group in groups)
        if ending:
            if broad:
                # The stream as a whole has moved, so what came before is no guide for any heading.
                np.maximum(self.starts, self.opened, out=self.starts)
            self.event, self.told = [], 0

    def _finding(self, found: list[Found], vocabulary: Vocabulary) -> Finding:
        movers = [
            Mover(change, vocabulary.ids[label], vocabulary.names[label], before, after)
            for label, change, _, before, after, _ in found[:LISTED]
        ]
        first, since = movers[0], sorted(one.since for one in found)[len(found) // 2]
        if len(found) > 1:
            names = "; ".join(mover.name for mover in movers[:3])
            summary = f"{len(found):,} headings changed, led by {names}"
        elif first.change == "accuracy":
            summary = f"{first.name}: F fell from {first.before:.2f} to {first.after:.2f}"
        elif first.change == "replaces":
            other = vocabulary.names[found[0].replaced]
            summary = f"{first.name} is now given to {first.after:.0%} of what looks like {other}"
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


def _replacement(counts: Array, fallen: Found) -> Iterator[Found]:
    """The heading, if any, that is now given where one whose accuracy fell is predicted.

    Its own tests may show nothing, if it was never predicted well.
    """
    said = counts["at"][(counts["label"] == fallen.label) & (counts["predicted"] > 0)]
    given = counts[np.isin(counts["at"], said) & (counts["actual"] > 0)]
    labels, numbers = np.unique(given["label"], return_inverse=True)
    new = int(np.count_nonzero(said >= fallen.since))
    if not (len(labels) and 0 < new < len(said)):
        return
    totals = np.bincount(numbers)
    later = np.bincount(numbers[given["at"] >= fallen.since], minlength=len(labels))
    before, after = (totals - later) / (len(said) - new), later / new
    best = int(np.argmax(after - before))
    # Fisher's exact test, allowing for all the headings tried.
    total, size = int(totals[best]), len(said)
    tail = sum(comb(total, k) * comb(size - total, new - k) for k in range(later[best], new + 1))
    p = tail / comb(size, new) * len(labels)
    if p <= FALSE_DISCOVERIES and after[best] > max(0.2, 4 * before[best]):
        rates = float(before[best]), float(after[best])
        yield Found(int(labels[best]), "replaces", fallen.since, *rates, fallen.label)


@kernel
def _counts(starts: Array, cells: Array, scored: int, uses: Array) -> Array:
    counts, size = np.zeros(len(cells), COUNT), 0
    for i in range(len(starts) - 1):
        for cell in cells[starts[i] : starts[i + 1]]:
            true, said = cell.marks >> TRUTH & 1, cell.marks >> MULE & 1
            if true or said:
                count = counts[size]
                count.at, count.label = scored + i, cell.label
                count.hits, count.predicted, count.actual = true & said, said, true
                count.noticed = true and cell.marks >> MULE > 0
                uses[cell.label] += true
                size += 1
    return counts[:size]


def _summed(counts: Array, start: int) -> Array:
    """The citations from `start` on, as one block."""
    counts = counts[np.searchsorted(counts["at"], start) :]
    labels = np.flatnonzero(np.bincount(counts["label"]))
    sums = np.zeros(len(labels), COUNT)
    sums["at"], sums["label"] = start, labels
    for field in _SUMS:
        sums[field] = np.bincount(counts["label"], counts[field])[labels]
    return sums


@kernel
def _tests(counts: Array, starts: Array, block: int, first: int, end: int) -> Array:
    """The tests of each heading that is common enough."""
    totals = np.zeros(MAX_LABELS, np.int32)
    for count in counts:
        totals[count.label] += count.predicted + count.actual - count.hits
    labels = np.flatnonzero(totals >= _RAREST)
    rows = np.full(MAX_LABELS, len(labels), np.int32)
    for row in range(len(labels)):
        rows[labels[row]] = row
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
        for change in _USE, _ACCURACY, _NOTICE:
            test = tests[row, change]
            successes = own[0 if change == _USE else 1 if change == _NOTICE else 2]
            trials = citations[skipped:] if change == _USE else own[0 if change == _NOTICE else 3]
            cut = _best_cut(successes, trials, change != _USE, test)
            test.label, test.change, test.weight = label, change, totals[label]
            test.since = (first + skipped + cut) * block
            if cut and change != _USE:
                test.before, test.after = _f(own[:, :cut]), _f(own[:, cut:])
                test.log_p *= test.after < test.before - SMALLEST_FALL
    return tests.reshape(-1)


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
def _best_cut(successes: Array, trials: Array, falls: bool, test: Any) -> int:
    """Finds where a rate most likely changed. Fills in the rates, and the G-test's p-value."""
    total, size = 0, 0
    for at in range(len(trials)):
        total, size = total + successes[at], size + trials[at]
    early, span, best, surest, inflation = 0, 0, 0, 0.0, 1.0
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
                # Williams's correction: on few trials, G runs higher than chi-squared.
                sides = size / span + size / (size - span) - 1
                inflation = 1 + sides * (size / total + size / (size - total) - 1) / (6 * size)
                test.before, test.after = early / span, (total - early) / (size - span)
    if best:
        g = surest / _dispersion(successes, trials, best, test) / inflation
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
