"""Quality over time, as sums: by window, by indexing method, by journal and by heading."""

from typing import Any, NamedTuple, Self

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS, Vocabulary
from streamer.models.kernels import Array, kernel, step
from streamer.models.marks import MULE, TRUTH, Marks
from streamer.monitoring.check_tags import is_check_tag
from streamer.monitoring.records import Records, Row

WINDOW = 250
# A heading's or a journal's row is complete once it holds this much, or at the end of a period.
LABEL_ROW, JOURNAL_ROW, PERIOD = 30, 50, 25_000
# citations, hits, predicted, actual, labels, and the sums of those labels' precision, recall and F.
_SUMS = 8
_NONE = np.zeros(MAX_LABELS, np.bool_)


class Scored(NamedTuple):
    """A run of scored citations."""

    validation: Marks
    published: Marks  # With no cells for a citation that had no published prediction.
    journals: list[str]
    methods: list[str]
    days: list[str]

    def joined(self, other: Self) -> "Scored":
        texts = (a + b for a, b in zip(self[2:], other[2:], strict=True))
        return Scored(_joined(self[0], other[0]), _joined(self[1], other[1]), *texts)

    def part(self, start: int, end: int) -> "Scored":
        texts = (each[start:end] for each in self[2:])
        return Scored(_part(self[0], start, end), _part(self[1], start, end), *texts)


def _joined(a: Marks, b: Marks) -> Marks:
    return Marks(np.append(a.starts, b.starts[1:] + a.starts[-1]), np.append(a.cells, b.cells))


def _part(marks: Marks, start: int, end: int) -> Marks:
    starts = marks.starts[start : end + 1]
    return Marks(starts - starts[0], marks.cells[starts[0] : starts[-1]])


class Tally:
    def __init__(self, members: tuple[str, ...]) -> None:
        self.names = ("published", "mule", *members)
        self.scored = 0
        # The rows that are not complete. By label: hits, predicted, actual, and the row's start.
        self.labels = np.zeros((MAX_LABELS, 4), np.int64)
        # By journal, numbered afresh in each period: the sums, and the row's start and last window.
        self.journals: dict[str, int] = {}
        self.sums, self.spans = np.zeros((0, 2, _SUMS)), np.zeros((0, 2), np.int64)
        self._tags, self._looked_up = _NONE.copy(), 0

    def add(
        self, window: Scored, vocabulary: Vocabulary, rows: Records, *, last: bool = False
    ) -> None:
        """Adds the rows that a window completes or, if it is the `last` for now, all of them."""
        size, start = len(window.days), self.scored
        self.scored += size
        closing = last or self.scored % PERIOD == 0
        if size:
            self._totals(window, vocabulary, start, rows)
            self._journals(window, start)
        done = np.flatnonzero(self.sums[:, 1, 0] >= (1 if closing else JOURNAL_ROW))
        journals = list(self.journals) if len(done) else []
        names = [journals[k] for k in done.tolist()]
        rows.quality.extend(self._rows("journal", names, self.sums[done], self.spans[done]))
        self.sums[done] = 0
        complete = _count_labels(window.validation.cells, self.labels, start, self.scored, closing)
        rows.labels.extend(zip(*complete.T.tolist(), strict=True))
        if closing:
            rows.periods.extend([self.scored] * (not last))
            self.journals, self.sums, self.spans = {}, self.sums[:0], self.spans[:0]

    def state(self) -> Any:
        return self.scored, self.labels, self.journals, self.sums, self.spans

    def restore(self, state: Any) -> None:
        self.scored, self.labels, self.journals, self.sums, self.spans = state

    def _totals(self, window: Scored, vocabulary: Vocabulary, start: int, rows: Records) -> None:
        methods, everything = dict[str, int](), np.zeros(len(window.days), np.int64)
        by_method = np.array([methods.setdefault(name, len(methods)) for name in window.methods])
        whole = _sums(window, everything, len(self.names), _NONE)
        tags = self._check_tags(vocabulary)
        splits = {
            "all": ([""], whole),
            "no-check-tags": ([""], _sums(window, everything, len(self.names), tags)),
            "method": (
                list(methods),
                _sums(window, by_method, len(self.names), _NONE) if len(methods) > 1 else whole,
            ),
        }
        for split, (parts, sums) in splits.items():
            spans = np.full((len(parts), 2), (start, start // WINDOW))
            rows.quality.extend(self._rows(split, parts, sums, spans))

    def _check_tags(self, vocabulary: Vocabulary) -> Array:
        new = slice(self._looked_up, len(vocabulary))
        self._tags[new] = list(map(is_check_tag, vocabulary.ids[new]))
        self._looked_up = new.stop
        return self._tags

    def _journals(self, window: Scored, start: int) -> None:
        journals = self.journals
        numbers = [journals.setdefault(name, len(journals)) for name in window.journals]
        present, groups = np.unique(numbers, return_inverse=True)
        if new := len(journals) - len(self.sums):
            self.sums = np.concatenate([self.sums, np.zeros((new, 2, _SUMS))])
            self.spans = np.concatenate([self.spans, np.zeros((new, 2), np.int64)])
        self.spans[present[self.sums[present, 1, 0] == 0], 0] = start
        self.spans[present, 1] = start // WINDOW
        self.sums[present] += _sums(window, groups, 2, _NONE)

    def _rows(self, split: str, parts: list[str], sums: Array, spans: Array) -> list[Row]:
        part, member = np.nonzero(sums[:, :, 0])
        sums, (starts, windows) = sums[part, member].T, spans[part].T.tolist()
        keys = [split] * len(part), [parts[k] for k in part.tolist()]
        by = [self.names[k] for k in member.tolist()]
        counts = sums[:5].astype(np.int64).tolist()
        return list(zip(starts, *keys, by, windows, *counts, *sums[5:].tolist(), strict=True))


def _sums(window: Scored, groups: Array, names: int, omitted: Array) -> Array:
    """(group, who predicted, sum), as published and then for the first of the others."""
    sums = np.zeros((groups.max() + 1, names, _SUMS))
    order = np.argsort(groups, kind="stable")
    _add_sums(*window.published, order, groups, omitted, sums, 0, 1)
    _add_sums(*window.validation, order, groups, omitted, sums, 1, names - 1)
    return sums


@kernel
def _add_sums(
    starts: Array,
    cells: Array,
    order: Array,
    groups: Array,
    omitted: Array,
    sums: Array,
    first: int,
    size: int,
) -> None:
    # The labels of the group at hand, each with who predicted it how often, and how often rightly.
    slots, labels = np.zeros(MAX_LABELS, np.uint16), np.empty(len(cells), np.int64)
    counts, used = np.empty((len(cells), 2, 16), np.int16), 0
    for k, i in enumerate(order):
        out = sums[groups[i], first : first + size]
        out[:, 0] += starts[i + 1] > starts[i]
        for cell in cells[starts[i] : starts[i + 1]]:
            if omitted[cell.label] or not cell.marks & (1 << MULE + size) - 1:
                continue
            if not slots[cell.label]:
                labels[used], counts[used] = cell.label, 0
                slots[cell.label] = used = used + 1
            slot, true = slots[cell.label] - 1, cell.marks >> TRUTH & 1
            for bit in range(16):
                counts[slot, 0, bit] += cell.marks >> bit & 1
                counts[slot, 1, bit] += cell.marks >> bit & true
        if k + 1 < len(order) and groups[order[k + 1]] == groups[i]:
            continue
        for slot in range(used):
            slots[labels[slot]], actual = 0, counts[slot, 0, TRUTH]
            for who in range(size):
                predicted, hits = counts[slot, 0, MULE + who], counts[slot, 1, MULE + who]
                out[who, 2] += predicted
                out[who, 3] += actual
                out[who, 4] += predicted + actual > 0
                if hits:
                    out[who, 1] += hits
                    out[who, 5] += hits / predicted
                    out[who, 6] += hits / actual
                    out[who, 7] += 2 * hits / (predicted + actual)
        used = 0


@kernel
def _count_labels(cells: Array, labels: Array, start: int, end: int, closing: bool) -> Array:
    """Adds MULE's marks in one window, and takes out the rows that are complete."""
    own = np.zeros(MAX_LABELS, np.uint8)
    for cell in cells:
        own[cell.label] += cell.marks & (1 << TRUTH | 1 << MULE) > 0
    rows, size = np.empty((len(cells) + MAX_LABELS, 6), np.int64), 0
    for cell in cells:
        row, count = labels[cell.label], np.int64(own[cell.label])
        # A sudden rise begins a row, or the quiet time before it would blur it.
        sudden = count * (start - row[3]) > 4 * WINDOW * (row[1] + row[2] - row[0])
        if sudden and 3 * count >= LABEL_ROW and end - start == WINDOW:
            size = _take(labels, np.int64(cell.label), start, rows, size)
        true, said = cell.marks >> TRUTH & 1, cell.marks >> MULE & 1
        row[0], row[1], row[2] = row[0] + (true & said), row[1] + said, row[2] + true
    for k in range(MAX_LABELS if closing else len(cells)):
        label = k if closing else np.int64(cells[k].label)
        if labels[label, 1] + labels[label, 2] - labels[label, 0] >= (1 if closing else LABEL_ROW):
            size = _take(labels, label, end, rows, size)
    if closing:
        labels[:, 3] = end
    return rows[:size]


@step
def _take(labels: Array, label: Any, end: int, rows: Array, size: int) -> int:
    rows[size, 0], rows[size, 1], rows[size, 2] = labels[label, 3], label, (end - 1) // WINDOW
    for k in range(3):
        rows[size, 3 + k], labels[label, k] = labels[label, k], 0
    labels[label, 3] = end
    return size + 1
