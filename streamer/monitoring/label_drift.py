"""Has one heading's use changed, or its accuracy fallen? And which changes are one event?"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS, Vocabulary
from streamer.models.kernels import Array
from streamer.models.marks import Marks
from streamer.monitoring.alarms import Change, Finding, Mover
from streamer.monitoring.label_tests import (
    COUNT,
    MUTUAL,
    STAYING,
    USE,
    changes,
    confusions,
    counts_of,
    summed,
)

# The share of false discoveries allowed at one test of all headings.
FALSE_DISCOVERIES = 0.02
# Headings found within this many citations of the first belong to one event,
EVENT = 1_000
# in which so many get an alarm each. More share one, which lists the surest.
FEW, LISTED = 5, 100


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
        # The open event: when it began or grew broad, what is in it, and how much of that is told.
        self.opened, self.event, self.told = 0, list[Found](), 0
        # For the model's trades that are yet to be told: the count scored, and the two labels.
        self.traded: list[list[int]] = []

    def add(self, marks: Marks, vocabulary: Vocabulary) -> Iterator[Finding]:
        """Takes one window, which is a whole number of the smallest blocks and divides the rest."""
        fresh = counts_of(marks.starts, marks.cells, self.scored, self.uses)
        self.scored += len(marks.starts) - 1
        found = self._test(0, fresh)
        if self.scored % SCALES[1].block == 0:
            found += self._test(1, summed(self.counts[0], self.scored - SCALES[1].block))
        if len(self.event) + len(found) <= FEW:
            found += self._replacements(self.event + found)
        self._join([*self._trades(), *found])
        yield from self._tell(vocabulary)

    def state(self) -> Any:
        events = self.opened, self.event, self.told, self.traded
        return self.scored, self.counts, self.uses, self.starts, events

    def restore(self, state: Any) -> None:
        self.scored, self.counts, self.uses, self.starts, events = state
        self.opened, event, self.told, self.traded = events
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
        for test in _discoveries(changes(counts, self.starts, block, first, end)).tolist():
            label, _, change, since, later, _, _, before, after = test
            new = self.uses[label] - later <= 1
            name: Change = "accuracy" if change != USE else "new" if new else "use"
            found.append(Found(label, name, since, before, after))
        return found

    def _replacements(self, named: list[Found]) -> Iterator[Found]:
        (block, blocks), counts = SCALES[0], self.counts[0]
        end = self.scored // block
        fallen = {one.label for one in named if one.change == "accuracy"}
        for test in confusions(counts, self.starts, block, max(end - blocks, 0), end).tolist():
            label, other, change, since, _, log_p, weight, before, after = test
            # The pairs of a heading whose F fell are few, so each may take more of the risk.
            allowance = (weight / 2) ** 0.5 if fallen & {label, other} else weight
            if change == STAYING and other not in fallen:
                continue  # A new subject, on which the members guess wrong, looks like this.
            if log_p <= np.log(FALSE_DISCOVERIES * allowance):
                yield Found(label, "replaces", since, before, after, other)
                f_before, f_after = _f_around(counts, other, since)
                if change == MUTUAL:
                    yield Found(other, "replaces", since, before, after, label)
                elif f_after < f_before:
                    yield Found(other, "accuracy", since, f_before, f_after)

    def _trades(self) -> Iterator[Found]:
        """The model may mend a swap before any test sees it, and the operator must still hear."""
        block = SCALES[0].block
        while self.traded and self.traded[0][0] <= self.scored:
            at, a, b = self.traded.pop(0)
            since = max(at // block - 2, 0) * block
            for label, other in (a, b), (b, a):
                before, after = _f_around(self.counts[0], label, since)
                yield Found(label, "accuracy", since, before, after, other)

    def _join(self, found: list[Found]) -> None:
        named = {one.label for one in self.event}
        before = len(named)
        for one in found:
            self.starts[one.label] = self.scored
            if one.label not in named:
                named.add(one.label)
                self.event.append(one)
        # A broad change gets its whole time, even if it falls in the event of a stray heading.
        if before == 0 < len(named) or before <= FEW < len(named):
            self.opened = self.scored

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
        elif first.change == "accuracy" and found[0].replaced >= 0:
            other = vocabulary.names[found[0].replaced]
            summary = f"{first.name} was swapped with {other}, and the model has traded them"
        elif first.change == "accuracy":
            summary = f"{first.name}: F fell from {first.before:.2f} to {first.after:.2f}"
        elif first.change == "replaces":
            other = vocabulary.names[found[0].replaced]
            summary = f"{first.name} is now given where {other} is predicted"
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


def _f_around(counts: Array, label: int, since: int) -> Iterator[float]:
    own = counts[counts["label"] == label]
    for part in own[own["at"] < since], own[own["at"] >= since]:
        yield 2 * int(part["hits"].sum()) / max(int((part["predicted"] + part["actual"]).sum()), 1)
