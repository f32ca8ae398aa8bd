"""What the dashboard's pages show. A replay's report is the same, in one file."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from streamer.monitoring.alarms import Kind
from streamer.monitoring.charts import Chart, Sample, Series, mean, thinned
from streamer.monitoring.report import render
from streamer.store import drift, history_tables
from streamer.store.drift import EVER, Quality, RecordedAlarm, Span

# "Now" and "before" mean the windows that hold this many citations.
RECENT = 1_000


class Event(NamedTuple):
    """Alarms with one cause, and micro-F before it, at its lowest, and last before the next."""

    number: int
    alarms: list[RecordedAlarm]
    before: float | None
    lowest: float | None
    latest: float | None


class History(NamedTuple):
    """One heading over time."""

    periods: list[drift.LabelPeriod]
    alarms: list[RecordedAlarm]
    use: Chart
    accuracy: Chart
    given: int
    share: float | None
    f: float | None


class View:
    """The stream within a span. Templates ask for what they show, so each page queries no more."""

    def __init__(
        self, connection: sa.Connection, span: Span = EVER, *, frozen: int | None = None
    ) -> None:
        self._connection, self._span, self._frozen = connection, span, frozen

    @cached_property
    def windows(self) -> list[Quality]:
        return self._quality(member="mule")

    @cached_property
    def marks(self) -> Sequence[Any]:
        """Every alarm, without its movers."""
        table = history_tables.alarms
        query = sa.select(*table.c["position", "since", "event", "kind", "summary"])
        query = query.where(*self._span.of(table)).order_by(table.c.number)
        return self._connection.execute(query).all()

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The first and the last position. `input` alarms may run ahead of the headings."""
        first = self.windows[0] if self.windows else None
        starts = [mark.position for mark in self.marks[:1]]
        starts += [first.position - first.citations] if first else []
        ends = [each.position for each in (*self.windows[-1:], *self.marks[-1:])]
        return min(starts, default=0) if self._span.since else 0, max(ends, default=0)

    @cached_property
    def scores(self) -> list[Sample]:
        return self._samples(self.windows)

    @cached_property
    def published(self) -> list[Sample]:
        return self._samples(self._quality(member="published"))

    def figures(self) -> dict[str, Any]:
        recent = _recent(self.scores)
        earlier = _recent(self.scores[: len(self.scores) - len(recent)])
        now, before = self._micro_f(recent), self._micro_f(earlier)
        return {
            "now": now,
            "recent": int(sum(sample.weight for sample in recent)),
            "change": None if now is None or before is None else now - before,
            "published": self._micro_f(self.published, "published"),
            "scored": sum(window.citations for window in self.windows),
            "alarms": Counter(mark.kind for mark in self.marks),
            "events": len({mark.event for mark in self.marks}),
        }

    def quality_chart(self) -> Chart:
        series = [Series("MULE", "mule", self.scores)]
        if self.published != self.scores:
            series.append(Series("as published", "published", self.published))
        untagged = self._samples(self._quality(member="mule", split="no-check-tags"))
        series.append(Series("without check tags", "untagged", untagged))
        return self._chart(series, alarms=self.marks, height=250)

    def members_chart(self) -> Chart:
        rows = defaultdict[str, list[Quality]](list)
        for row in self._quality():
            rows[row.member].append(row)
        series = [Series(name, self.style(name), self._samples(rows[name])) for name in self.names]
        return self._chart(series, alarms=self.marks, height=300)

    @cached_property
    def names(self) -> list[str]:
        return drift.members(self._connection)[1:]

    def style(self, member: str | None) -> str:
        """The class that gives a member its colour on every page."""
        return f"m{(self.names.index(member) - 1) % 7}" if member in self.names[1:] else "mule"

    def totals(self, split: drift.Split = "all", limit: int | None = None) -> list[Quality]:
        member = None if split in ("all", "no-check-tags") else "mule"
        return self._quality(split=split, member=member, total=True, limit=limit)

    def events(self, limit: int, kind: Kind | None = None) -> list[Event]:
        """Those of the last `limit` alarms, the latest first."""
        found = drift.alarms(self._connection, self._span, kind=kind, limit=limit)
        starts: dict[int, int] = {}
        for mark in self.marks:
            starts.setdefault(mark.event, mark.since)
        bounds = [0, *starts.values(), float("inf")]
        around = {event: bounds[k : k + 3] for k, event in enumerate(starts)}
        events = []
        for number, alarms in groupby(found, lambda alarm: alarm.event):
            before, after = (
                [sample for sample in self.scores if start < sample.end <= end]
                for start, end in pairwise(around[number])
            )
            lowest = min((sample.value for sample in after), default=None)
            scores = _mean(_recent(before)), lowest, _mean(_recent(after))
            events.append(Event(number, list(alarms), *scores))
        return events[::-1]

    def drifting(self, limit: int) -> list[drift.DriftingLabel]:
        return drift.drifting_labels(self._connection, self._span, limit=limit)

    def named_like(self, text: str) -> Sequence[Any]:
        """The ids and names of some headings that hold a text, the shortest first."""
        names = history_tables.label_names.c
        holding = names.name.icontains(text.replace("\0", "").strip()[:200], autoescape=True)
        query = sa.select(names.id, names.name).where(holding)
        query = query.order_by(sa.func.length(names.name), names.name)
        return self._connection.execute(query.limit(40)).all()

    def history(self, label: str, height: int = 200) -> History:
        periods = drift.label_history(self._connection, label, self._span)
        alarms = drift.alarms(self._connection, self._span, label=label, limit=100)
        use, accuracy, end = list[Sample](), list[Sample](), float(self.extent[0])
        for period in periods:
            start = max(end, self._position(self._scored(period.position) - period.citations))
            if start > end + 1:  # A time in which it was neither given nor predicted has no row.
                use.append(Sample(end, start, 0, start - end))
            end = period.position
            use.append(Sample(start, end, period.share, period.citations, period.day))
            if period.f is not None:
                weight = period.predicted + period.actual
                accuracy.append(Sample(start, end, period.f, weight, period.day))
        if periods and end < self.extent[1]:
            use.append(Sample(end, self.extent[1], 0, self.extent[1] - end))
        options: dict[str, Any] = {"alarms": alarms, "steps": True, "height": height}
        given, scored = sum(p.actual for p in periods), sum(w.citations for w in self.windows)
        return History(
            periods,
            alarms,
            self._chart([Series("share of citations", "untagged", use)], form=".1%", **options),
            self._chart([Series("F", "mule", accuracy)], **options),
            given,
            given / scored if scored else None,
            _mean(accuracy),
        )

    @cached_property
    def routings(self) -> list[drift.Routing]:
        return drift.routings(self._connection, self._span)

    def routes(self, label: str | None = None) -> list[drift.Route]:
        """Those in force at the span's end or, for one heading, its changes."""
        span = self._span if label else Span(until=self._span.until)
        return drift.routes(self._connection, span, label=label, changes=bool(label))

    def routing_chart(self) -> Chart:
        starts = [*map(self._position, (routing.learnt for routing in self.routings))]
        spans = zip(self.routings, pairwise([*starts, self.extent[1]]), strict=True)
        moved = [Sample(*ends, routing.moved) for routing, ends in spans]
        series = [Series("headings moved", "mule", moved)]
        return self._chart(series, form=",.0f", steps=True, height=160)

    def reigns(self) -> list[tuple[str, int]]:
        """Each baseline in turn, with the citations learnt when it took over."""
        runs = groupby(self.routings, lambda routing: routing.baseline)
        return [(baseline, next(routings).learnt) for baseline, routings in runs]

    def _quality(self, **options: Any) -> list[Quality]:
        return drift.quality(self._connection, self._span, **options)

    def _micro_f(self, run: Sequence[Sample], member: str = "mule") -> float | None:
        """Over a run of windows. The mean of theirs is close, but would not match the tables."""
        ends = {sample.end for sample in run}
        rows = [counts for by, end, *counts in self._counts if by == member and end in ends]
        return 2 * sum(hits for hits, _ in rows) / sum(size for _, size in rows) if rows else None

    @cached_property
    def _counts(self) -> Sequence[Any]:
        """By member and window: the labels right, and those predicted plus those true."""
        counts, windows = history_tables.quality_counts.c, history_tables.windows
        # Not a join, which Postgres plans badly until it has analysed the tables.
        spanned = windows.select().where(*self._span.of(windows))
        ends = {row.number: row.position for row in self._connection.execute(spanned)}
        query = sa.select(
            *counts["member", "last_window", "hits"], counts.predicted + counts.actual
        )
        query = query.where(counts.split == "all", counts.member.in_(["mule", "published"]))
        rows = self._connection.execute(query).all()
        return [(by, ends[window], *sums) for by, window, *sums in rows if window in ends]

    def _samples(self, rows: Iterable[Quality]) -> list[Sample]:
        samples, start = [], self.extent[0]
        for row in rows:
            if row.micro_f is not None:
                samples.append(Sample(start, row.position, row.micro_f, row.citations, row.day))
            start = row.position
        return thinned(samples, 0)  # Late headings can fill several windows at one position.

    def _chart(self, series: list[Series], **options: Any) -> Chart:
        frozen = None if self._frozen is None else self._position(self._frozen)
        return Chart(series, *self.extent, frozen=frozen, **options)

    @cached_property
    def _clocks(self) -> Any:
        """Where the windows end: in labelled citations, and in all."""
        first = self.windows[0].scored - self.windows[0].citations if self.windows else 0
        ends = [(window.scored, window.position) for window in self.windows]
        return np.array([(first, self.extent[0]), *ends], float).T.copy()

    def _position(self, scored: float) -> float:
        return float(np.interp(scored, self._clocks[0], self._clocks[1]))

    def _scored(self, position: float) -> float:
        return float(np.interp(position, self._clocks[1], self._clocks[0]))


def report(connection: sa.Connection, sources: Sequence[str], frozen: int | None = None) -> str:
    """A state's whole history. `frozen` is how many citations it had learnt when it stopped."""
    view = View(connection, frozen=frozen)
    return render("report", view=view, sources=sources, frozen=frozen, now=datetime.now(UTC))


def _recent(samples: Sequence[Sample]) -> Sequence[Sample]:
    first, held = len(samples), 0.0
    while first and held < RECENT:
        first -= 1
        held += samples[first].weight
    return samples[first:]


def _mean(samples: Sequence[Sample]) -> float | None:
    return mean(samples) if samples else None
