"""Logged citations and their marks in; histories and alarms out.

What it gives depends on the log alone, however that is cut into batches. It does no I/O.
"""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from itertools import chain
from typing import Any, Protocol

import numpy as np

from streamer.citation import Citation, day_of
from streamer.mesh.vocabulary import Vocabulary
from streamer.models.indexer import Indexer
from streamer.models.kernels import Array
from streamer.models.marks import CELL, MULE, TRUTH, Marks, Picks
from streamer.monitoring.alarms import Alarm, Finding
from streamer.monitoring.input_drift import InputWatch
from streamer.monitoring.label_drift import SCALES, LabelWatch
from streamer.monitoring.quality_drift import QualityWatch
from streamer.monitoring.records import Records
from streamer.monitoring.tally import WINDOW, Scored, Tally

# An alarm joins an event if its change began before the event was this many citations old.
OVERLAP = 250
_BLOCK = SCALES[0].block
_MILESTONES = max(scale.block * scale.blocks for scale in SCALES) // _BLOCK + 1_000
_LONGEST_NAME = 500


class Logged(Protocol):
    """An entry of the log."""

    @property
    def position(self) -> int: ...
    @property
    def verdict(self) -> str: ...
    @property
    def first(self) -> bool: ...
    @property
    def event(self) -> Any: ...


class Monitor:
    def __init__(self, members: tuple[str, ...]) -> None:
        self.input, self.quality, self.labels = InputWatch(), QualityWatch(), LabelWatch()
        self.tally = Tally(members)
        nothing = Marks(np.zeros(1, np.int64), np.zeros(0, CELL))
        self.open = Scored(nothing, nothing, [], [], [])  # The window that is not yet full.
        self.end = (0, 0)  # Its last citation's position, and place in the log.
        self.day: str | None = None
        # The position just before each recent block of scored citations.
        self.milestones = np.zeros(_MILESTONES, np.int64)
        self.raised = 0
        self.event = (0, -OVERLAP)  # The latest one's number and position.
        self._thread = ThreadPoolExecutor(1)  # The members may be idle while the monitor works.

    def add(
        self,
        entries: Sequence[Logged],
        marks: Marks,
        published: Mapping[int, bytes | None],
        indexer: Indexer,
        trades: Array,
        editions: Mapping[int, int],
    ) -> Records:
        """Takes entries, and the marks and `trades` of the new citations among them.

        `published` has, by place in the log, what went out if MULE's present word did not.
        `editions` has the vocabulary's at each place, since an alarm must not show a later id.
        """
        firsts = [entry for entry in entries if entry.first]
        new = [entry for entry in entries if entry.verdict == "new"]
        places = np.array([entry.position for entry in new], np.int64)
        seen, scored, vocabulary = self.input.seen, self.quality.scored, indexer.vocabulary
        positions = seen + np.searchsorted([entry.position for entry in firsts], places, "right")
        starting = np.arange(-scored % _BLOCK, len(new), _BLOCK)
        self.milestones[(scored + starting) // _BLOCK % _MILESTONES] = positions[starting] - 1

        def end_of(count: int) -> tuple[int, int]:
            return int(positions[count - scored - 1]), int(places[count - scored - 1])

        def names_at(place: int) -> Vocabulary:
            return vocabulary.as_of(editions.get(place, vocabulary.edition))

        def then(first: int) -> tuple[int, Vocabulary]:
            place = firsts[first].position
            count = scored + int(np.searchsorted(places, place))
            return min(count, indexer.learnt), names_at(place)

        for k in np.flatnonzero(trades.any(1)).tolist():
            self.labels.traded.append([scored + k + 1, *trades[k].tolist()])
        windows = self._windows(_scored(new, marks, published))
        ends = places[WINDOW - 1 - scored % WINDOW :: WINDOW].tolist()
        testing = self._thread.submit(self._test, marks, windows, map(names_at, ends))
        on_text = self.input.add([entry.event for entry in firsts], indexer.lexicon, then)
        found = [(firsts[finding.at - seen - 1].position, finding) for finding in on_text]
        records, days = Records(), {0: self.day}
        for window in windows:
            self.tally.add(window, vocabulary, records)
            end = end_of(self.tally.scored)
            self.day = days[end[1]] = _median(window.days)
            records.windows.append(_window(self.tally.scored, end, self.day))
        self.end = end_of(scored + len(new)) if new else self.end
        for finding in testing.result():
            position, place = end_of(finding.at)
            since = int(self.milestones[finding.since // _BLOCK % _MILESTONES])
            found.append((place, finding._replace(at=position, since=since)))
        for place, finding in sorted(found, key=lambda pair: pair[0]):
            day = days[max(end for end in days if end <= place)]
            records.alarms.append(self._alarm(finding, day, place))
        return records

    def unfinished(self, vocabulary: Vocabulary) -> Records:
        """The rows that are still growing, as they stand."""
        tally, records = deepcopy(self.tally), Records()
        tally.add(self.open, vocabulary, records, last=True)
        if self.open.days:
            records.windows.append(_window(tally.scored, self.end, _median(self.open.days)))
        return records

    def state(self) -> dict[str, Any]:
        own = self.open, self.end, self.day, self.milestones, self.raised, self.event
        return {"own": own} | {name: getattr(self, name).state() for name in _PARTS}

    def restore(self, state: dict[str, Any]) -> None:
        state = deepcopy(state)  # Its arrays are mapped from a file that will be deleted.
        window, self.end, self.day, self.milestones, self.raised, self.event = state["own"]
        self.open = Scored(Marks(*window[0]), Marks(*window[1]), *window[2:])
        for name in _PARTS:
            getattr(self, name).restore(state[name])

    def _test(
        self, marks: Marks, windows: list[Scored], names: Iterable[Vocabulary]
    ) -> list[Finding]:
        on_labels = map(self.labels.add, (window.validation for window in windows), names)
        return [*self.quality.add(marks), *chain.from_iterable(on_labels)]

    def _windows(self, more: Scored) -> list[Scored]:
        """Those that are now full."""
        held = self.open.joined(more) if self.open.days else more
        full = len(held.days) // WINDOW * WINDOW
        self.open = held.part(full, len(held.days))
        return [held.part(start, start + WINDOW) for start in range(0, full, WINDOW)]

    def _alarm(self, finding: Finding, day: str | None, place: int) -> Alarm:
        kind, position, since, summary, movers, before, after = finding
        self.raised += 1
        if since >= self.event[1] + OVERLAP:
            self.event = self.raised, position
        label, name = (movers[0].label, movers[0].name) if kind == "label" else (None, None)
        about = kind, label, name, self.event[0], since, day, before, after
        return Alarm(self.raised, position, *about, summary, movers, place)


_PARTS = "input", "quality", "labels", "tally"


def _window(scored: int, end: tuple[int, int], day: str | None) -> tuple[Any, ...]:
    return (scored - 1) // WINDOW, scored, *end, day


def _median(days: list[str]) -> str | None:
    dated = sorted(filter(None, days))
    return dated[len(dated) // 2] if dated else None


def _scored(new: Sequence[Logged], marks: Marks, published: Mapping[int, bytes | None]) -> Scored:
    citations: list[Citation] = [entry.event for entry in new]
    others = {k: published[e.position] for k, e in enumerate(new) if e.position in published}
    return Scored(
        marks,
        _as_published(marks, others) if others else marks,
        [c.journal[:_LONGEST_NAME].replace("\0", "\ufffd") for c in citations],
        # NLM leaves the method out when people did the indexing.
        [(c.indexing_method or "manual")[:_LONGEST_NAME].lower() for c in citations],
        [day_of(c) or "" for c in citations],
    )


def _as_published(marks: Marks, others: dict[int, bytes | None]) -> Marks:
    size, cells = len(marks.starts) - 1, marks.cells
    rows = np.repeat(np.arange(size), np.diff(marks.starts))
    said = {row: labels for row, labels in others.items() if labels is not None}
    direct, judged = np.ones(size, np.bool_), np.ones(size, np.bool_)
    direct[list(others)] = judged[list(others.keys() - said.keys())] = False
    true = (cells["marks"] >> TRUTH & 1).astype(np.bool_) & judged[rows]
    mule = (cells["marks"] >> MULE & 1).astype(np.bool_) & direct[rows]
    owners = np.repeat(np.array(list(said), np.int64), [len(b) // 2 for b in said.values()])
    labels = np.append(cells["label"][mule], np.frombuffer(b"".join(said.values()), "<u2"))
    truth = Picks(rows[true], cells["label"][true], np.zeros(0))
    predicted = Picks(np.append(rows[mule], owners), labels, np.zeros(0))
    return Marks.of([truth, predicted], np.ones(size, np.bool_))
