"""Read-only questions about drift. They need a connection, and neither the model nor numba."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from streamer.errors import SettingsError
from streamer.monitoring.alarms import Alarm, Change, Kind, Mover
from streamer.settings import ModelSettings, Settings
from streamer.store import history_tables as history
from streamer.store import tables
from streamer.store.state import State

Split = Literal["all", "no-check-tags", "method", "journal"]
# A position; a day on the citations' own calendar; or a time on the clock.
Bound = int | date | datetime
_AGES = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_SUMS = ("citations", "hits", "predicted", "actual", "labels")
_SUMS_OF_RATIOS = ("precision_sum", "recall_sum", "f_sum")


class Span(NamedTuple):
    """A part of the stream, with both of its ends."""

    since: Bound | None = None
    until: Bound | None = None

    @classmethod
    def parse(cls, since: str | None, until: str | None) -> "Span":
        return cls(_bound(since), _bound(until))

    def of(self, table: sa.Table) -> list[sa.ColumnElement[bool]]:
        """Conditions on a table of windows or of alarms."""
        conditions = []
        for bound, compare in (self.since, sa.sql.operators.ge), (self.until, sa.sql.operators.le):
            if isinstance(bound, datetime):
                conditions.append(compare(table.c.recorded_at, bound.astimezone(UTC)))
            elif isinstance(bound, date):
                recorded = sa.func.substr(sa.cast(table.c.recorded_at, sa.Text), 1, 10)
                conditions.append(compare(sa.func.coalesce(table.c.day, recorded), str(bound)))
            elif bound is not None:
                conditions.append(compare(table.c.position, sa.literal(bound, sa.BigInteger)))
        return conditions


EVER = Span()


class RecordedAlarm(Alarm, frozen=True):
    recorded_at: datetime


class Quality(Struct):
    """One member on one part of the citations, in a window or summed over several."""

    scored: int  # Where the window, or the last of them, ends: in labelled citations,
    position: int  # and in all.
    day: str | None
    recorded_at: datetime
    split: Split
    part: str  # The journal or the indexing method.
    member: str
    citations: int
    micro_precision: float | None
    micro_recall: float | None
    micro_f: float | None
    macro_precision: float | None
    macro_recall: float | None
    macro_f: float | None


class LabelPeriod(Struct):
    """MULE on one heading, over the `citations` that end at `position`."""

    label: str
    name: str
    position: int
    day: str | None
    recorded_at: datetime
    citations: int
    hits: int
    predicted: int
    actual: int
    share: float
    precision: float | None
    recall: float | None
    f: float | None


class DriftingLabel(Struct):
    """A heading's latest alarm. `f_since` is its F in the periods that ended after that."""

    label: str
    name: str
    change: Change
    before: float
    after: float
    f_since: float | None
    since: int
    position: int
    day: str | None
    alarm: int
    alarms: int


class Route(Struct):
    """A heading goes to `member` from when the model had `learnt` so many; None is the baseline."""

    label: str
    name: str
    member: str | None
    gain: float | None
    p_value: float | None
    learnt: int
    routed_at: datetime


class Routing(Struct):
    learnt: int
    baseline: str
    moved: int
    routed_at: datetime


@contextmanager
def reading(settings: Settings) -> Iterator[sa.Connection]:
    """A connection to a state's database. It does not wait for the learner, nor hold it up."""
    with State(settings, write=False) as state, state.database.transaction() as connection:
        yield connection


def alarms(
    connection: sa.Connection,
    span: Span = EVER,
    *,
    kind: Kind | None = None,
    label: str | None = None,
    after: int = 0,
    limit: int | None = None,
) -> list[RecordedAlarm]:
    """Oldest first: the last `limit` of those that are numbered above `after`."""
    table, movers = history.alarms, history.movers
    query = table.select().where(table.c.number > after, *span.of(table))
    if kind:
        query = query.where(table.c.kind == kind)
    if label:
        naming = sa.select(movers.c.alarm).where(_is_label(connection, movers, label))
        query = query.where(table.c.number.in_(naming))
    query = query.order_by(table.c.number.desc()).limit(limit)
    moved, numbers = defaultdict(list), query.with_only_columns(table.c.number)
    listed = movers.select().where(movers.c.alarm.in_(numbers)).order_by(*movers.primary_key)
    rows = connection.execute(query).all()  # First, since an alarm commits with its movers.
    for alarm, _, *mover in connection.execute(listed).all():
        moved[alarm].append(Mover(*mover))
    fields: Any = [row._asdict() | {"recorded_at": _utc(row.recorded_at)} for row in rows]
    return [RecordedAlarm(**each, movers=moved[each["number"]]) for each in reversed(fields)]


def members(connection: sa.Connection) -> list[str]:
    """The names that `quality` knows."""
    settings = connection.execute(sa.select(tables.model.c.settings)).scalar_one()
    return ["published", "mule", *ModelSettings.model_validate_json(settings).members]


def quality(
    connection: sa.Connection,
    span: Span = EVER,
    *,
    split: Split = "all",
    part: str | None = None,
    member: str | None = None,
    total: bool = False,
    limit: int | None = None,
) -> list[Quality]:
    """The last `limit` rows by window or, with `total`, the largest parts over the whole span."""
    counts, known = history.quality_counts, members(connection)
    if split == "journal":
        known = known[:2]
    if member and member not in known:
        raise SettingsError(f"split {split!r} has no member {member!r}, but {', '.join(known)}")
    conditions = [counts.c.split == split]
    if span != EVER:
        conditions.append(counts.c.last_window.in_(_windows(span)))
    if member:
        conditions.append(counts.c.member == member)
    if part is not None:
        conditions.append(_same(counts.c.part, part))
    keys, last = (counts.c.part, counts.c.member), counts.c.last_window
    order = sa.case({name: n for n, name in enumerate(known)}, value=counts.c.member)
    if total:
        sums = [sa.func.sum(counts.c[name]).label(name) for name in (*_SUMS, *_SUMS_OF_RATIOS)]
        chosen = sa.select(sa.func.max(last).label(last.name), *keys, *sums).group_by(*keys)
        chosen = chosen.order_by(sums[0].desc(), counts.c.part, order)
    else:
        chosen = sa.select(last, *keys, *(counts.c[name] for name in (*_SUMS, *_SUMS_OF_RATIOS)))
        chosen = chosen.order_by(last.desc(), counts.c.part.desc(), order.desc())
    rows = connection.execute(chosen.where(*conditions).limit(limit)).all()
    ends = _ends(connection)
    return [
        Quality(
            *ends[window],
            split,
            name,
            by,
            int(citations),
            *_micro(int(hits), int(predicted), int(actual)),
            *(_ratio(ratio, int(labels)) for ratio in ratios),
        )
        for window, name, by, citations, hits, predicted, actual, labels, *ratios in (
            rows if total else reversed(rows)
        )
        if window in ends
    ]


def label_history(connection: sa.Connection, label: str, span: Span = EVER) -> list[LabelPeriod]:
    """By id, name or former name. A rare heading has longer periods."""
    counts, found = history.label_counts, _find(connection, label)
    if found is None:
        raise SettingsError(f"no heading {label!r} has been given or predicted")
    query = counts.select().where(counts.c.label == found.number).order_by(counts.c.start)
    rows = connection.execute(query.where(counts.c.last_window.in_(_windows(span)))).all()
    ends = _ends(connection)
    return [
        LabelPeriod(
            found.id,
            found.name,
            *ends[window][1:],
            ends[window][0] - start,
            hits,
            predicted,
            actual,
            actual / (ends[window][0] - start),
            *_micro(hits, predicted, actual),
        )
        for start, _, window, hits, predicted, actual in rows
        if window in ends
    ]


def drifting_labels(
    connection: sa.Connection, span: Span = EVER, *, limit: int | None = None
) -> list[DriftingLabel]:
    """The headings that label alarms named, the latest and then the surest first."""
    table, movers = history.alarms, history.movers
    named = (
        sa.select(movers.c.label, sa.func.max(movers.c.alarm).label("alarm"))
        .add_columns(sa.func.count().label("alarms"))
        .join(table, table.c.number == movers.c.alarm)
        .where(table.c.kind == "label", *span.of(table))
        .group_by(movers.c.label)
        .subquery()
    )
    latest = (
        sa.select(*movers.c["label", "name", "change", "before", "after"])
        .add_columns(*table.c["since", "position", "day"], named.c.alarm, named.c.alarms)
        .join(named, (named.c.alarm == movers.c.alarm) & (named.c.label == movers.c.label))
        .join(table, table.c.number == movers.c.alarm)
        .order_by(movers.c.alarm.desc(), movers.c.place)
        .limit(limit)
    )
    later = _f_since(connection, latest.subquery())
    rows = (row._asdict() for row in connection.execute(latest).all())
    return [DriftingLabel(**row, f_since=later.get(row["label"])) for row in rows]


def routings(connection: sa.Connection, span: Span = EVER) -> list[Routing]:
    """MULE's baseline, and how many headings went elsewhere, at each routing."""
    table = tables.routings
    query = table.select().where(*_routed(connection, span)).order_by(table.c.learnt)
    return [Routing(n, best, moved, _utc(at)) for n, best, moved, at in connection.execute(query)]


def routes(
    connection: sa.Connection,
    span: Span = EVER,
    *,
    label: str | None = None,
    changes: bool = False,
    limit: int | None = None,
) -> list[Route]:
    """The routes in force at the span's end that were set within it, or else all `changes`."""
    table, times = tables.route_changes, tables.routings
    conditions = _routed(connection, span)
    if label:
        conditions.append(_is_label(connection, table, label))
    query = sa.select(*table.c["label", "name", "member", "gain", "p_value", "learnt"])
    query = query.add_columns(times.c.routed_at).join(times, times.c.learnt == table.c.learnt)
    query = query.where(*conditions)
    if changes:
        query = query.order_by(table.c.learnt.desc(), table.c.label.desc())
    else:
        latest = query.with_only_columns(table.c.label, sa.func.max(table.c.learnt))
        in_force = sa.tuple_(table.c.label, table.c.learnt).in_(latest.group_by(table.c.label))
        query = query.where(in_force, table.c.member.is_not(None))
        query = query.order_by(table.c.gain.desc(), table.c.label)
    rows = connection.execute(query.limit(limit)).all()
    found = [Route(*row[:-1], _utc(row.routed_at)) for row in rows]  # type: ignore[call-arg]
    return found[::-1] if changes else found


def _bound(text: str | None) -> Bound | None:
    if text is None:
        return None
    text = text.strip()
    try:
        if re.fullmatch(r"\d[\d,_]{0,17}", text):
            return int(text.replace(",", ""))
        if age := re.fullmatch(r"(\d+) ?([mhdw])", text):
            return datetime.now(UTC) - timedelta(**{_AGES[age[2]]: int(age[1])})
        if len(text) <= len("YYYY-MM-DD"):
            return date.fromisoformat(text)
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SettingsError(
            f"{text!r} is not a position (12000), a day (2024-03-01), "
            "a time (2024-03-01T09:00) or an age (12h, 7d)"
        ) from None


def _windows(span: Span) -> sa.Select[Any]:
    return sa.select(history.windows.c.number).where(*span.of(history.windows))


def _ends(connection: sa.Connection) -> dict[int, tuple[int, int, str | None, datetime]]:
    """By window: the citations scored, the position, the day and the time at its end."""
    return {
        number: (scored, position, day, _utc(at))
        for number, scored, position, _, day, at in connection.execute(history.windows.select())
    }


def _f_since(connection: sa.Connection, named: sa.Subquery) -> dict[str, float | None]:
    """Each heading's F in the periods that ended after its position."""
    counts, names, windows = history.label_counts, history.label_names, history.windows
    wanted = (
        sa.select(names.c.number, named.c.label, named.c.position)
        .join(named, named.c.label == names.c.id)
        .cte("wanted")
        .prefix_with("MATERIALIZED")
    )
    sums = sa.func.sum(2 * counts.c.hits), sa.func.sum(counts.c.predicted + counts.c.actual)
    query = (
        sa.select(wanted.c.label, *sums)
        .join_from(counts, wanted, wanted.c.number == counts.c.label)
        .join(windows, windows.c.number == counts.c.last_window)
        .where(windows.c.position > wanted.c.position)
        .group_by(wanted.c.label)
    )
    rows = connection.execute(query).all()
    return {label: _ratio(int(right), int(total)) for label, right, total in rows}


def _routed(connection: sa.Connection, span: Span) -> list[sa.ColumnElement[bool]]:
    """Conditions on routings, which know positions and days only through the windows."""
    table, windows, conditions = tables.routings, history.windows, []
    for bound, end, compare, part in (
        (span.since, sa.func.min, sa.sql.operators.ge, Span(since=span.since)),
        (span.until, sa.func.max, sa.sql.operators.le, Span(until=span.until)),
    ):
        if isinstance(bound, datetime):
            conditions.append(compare(table.c.routed_at, bound.astimezone(UTC)))
        elif bound is not None:
            learnt = connection.scalar(sa.select(end(windows.c.scored)).where(*part.of(windows)))
            conditions.append(sa.false() if learnt is None else compare(table.c.learnt, learnt))
    return conditions


def _find(connection: sa.Connection, label: str) -> sa.Row[Any] | None:
    names = history.label_names
    for column in names.c.id, names.c.name, names.c.former_name:
        if found := connection.execute(names.select().where(_same(column, label))).first():
            return found
    return None


def _is_label(connection: sa.Connection, table: sa.Table, label: str) -> sa.ColumnElement[bool]:
    """A heading may since have been renamed, or been given the id that it lacked."""
    found = _find(connection, label)
    keys: Sequence[str] = list(filter(None, found[1:] if found else ()))
    return table.c.label.in_(keys) | _same(table.c.label, label) | _same(table.c.name, label)


def _same(column: sa.ColumnElement[str], text: str) -> sa.ColumnElement[bool]:
    return sa.func.lower(column) == sa.func.lower(" ".join(text.replace("\0", "").split()))


def _micro(
    hits: int, predicted: int, actual: int
) -> tuple[float | None, float | None, float | None]:
    return _ratio(hits, predicted), _ratio(hits, actual), _ratio(2 * hits, predicted + actual)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _utc(moment: datetime) -> datetime:
    """SQLite keeps no time zone."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
