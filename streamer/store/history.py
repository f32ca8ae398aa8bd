"""Writes the monitor's records, and merges old ones so that the tables level off."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from msgspec.structs import astuple

from streamer.mesh.vocabulary import Vocabulary
from streamer.monitoring.records import Records, Row
from streamer.store import tables
from streamer.store.database import insert, upsert
from streamer.store.history_tables import (
    alarms,
    label_counts,
    label_names,
    movers,
    quality_counts,
    settled,
    windows,
)

# From an age on, in citations scored: how many one row covers, of the totals, and of a journal or a
# heading. Each width divides the next, and the one beside it.
TIERS = (50_000, 2_500, 50_000), (250_000, 12_500, 250_000), (1_000_000, 50_000, 1_000_000)
# Rows older than this merge into one, and alarms and routings go: about four years of MEDLINE.
MEMORY = 5_000_000
# MULE's routes keep every change this long.
ROUTE_MEMORY = 250_000


def write(connection: sa.Connection, records: Records, vocabulary: Vocabulary) -> None:
    now = datetime.now(UTC)
    if records.windows:
        # An open window is written again as it fills.
        connection.execute(windows.delete().where(windows.c.number >= records.windows[0][0]))
        connection.execute(windows.insert(), _named(windows, records.windows, now))
    upsert(connection, quality_counts, records.quality)
    upsert(connection, label_counts, sorted(records.labels))
    if records.labels:
        listed = connection.scalars(sa.select(label_names.c.number)).all()
        new = sorted({row[1] for row in records.labels}.difference(listed))
        names = [(number, vocabulary.ids[number], vocabulary.names[number], None) for number in new]
        insert(connection, label_names, names)
    if records.alarms:
        rows = [(*astuple(alarm)[:-2], alarm.log_position) for alarm in records.alarms]
        connection.execute(alarms.insert(), _named(alarms, rows, now))
        moved = [(a.number, k, *astuple(m)) for a in records.alarms for k, m in enumerate(a.movers)]
        insert(connection, movers, moved)
    for scored in records.periods:
        _roll_up(connection, scored)


def catch_up(connection: sa.Connection, unfinished: Records, vocabulary: Vocabulary) -> None:
    """Writes the rows that are still growing, and drops what no recovery can need."""
    rename_labels(connection, vocabulary)
    write(connection, unfinished, vocabulary)
    oldest = sa.select(sa.func.min(tables.snapshots.c.position)).scalar_subquery()
    connection.execute(settled.delete().where(settled.c.log_position <= oldest))


def rename_labels(connection: sa.Connection, vocabulary: Vocabulary) -> None:
    """Follows a change of MeSH, or a heading's getting the id or the name that it lacked."""
    ids, names = vocabulary.ids, vocabulary.names
    listed = connection.execute(label_names.select().where(label_names.c.number < len(ids)))
    changed = [
        (number, ids[number], names[number], name if id in (name, ids[number]) else None)
        for number, id, name, _ in listed.all()
        if id != ids[number] or name != names[number]
    ]
    upsert(connection, label_names, changed)


def settle(connection: sa.Connection, published: Mapping[int, bytes | None]) -> None:
    insert(connection, settled, list(published.items()))


def settled_after(connection: sa.Connection, start: int, size: int) -> dict[int, bytes | None]:
    query = settled.select().where(settled.c.log_position.between(start + 1, start + size))
    return {row.log_position: row.labels for row in connection.execute(query)}


def forget_after(connection: sa.Connection, log_position: int) -> None:
    """Removes what came of the log after a position. The next checkpoint rewrites the open rows."""
    later = sa.select(windows.c.number).where(windows.c.log_position > log_position)
    for counts in quality_counts, label_counts:
        connection.execute(counts.delete().where(counts.c.last_window.in_(later)))
    _drop_alarms(connection, alarms.c.log_position > log_position)
    for table in windows, settled:
        connection.execute(table.delete().where(table.c.log_position > log_position))


def _named(table: sa.Table, rows: Sequence[Row], now: datetime) -> list[dict[str, Any]]:
    return [dict(zip(table.c.keys(), (*row, now), strict=True)) for row in rows]


def _roll_up(connection: sa.Connection, scored: int) -> None:
    """Merges the rows that have just reached a tier's age. It goes by counts, not by the clock."""
    widest = TIERS[-1][2]
    for age, fine, coarse in TIERS:
        if (end := scored - age) > 0 and end % coarse == 0:
            _merge(connection, end - coarse, end, fine)
    if (end := scored - MEMORY) > 0 and end % widest == 0:
        _merge(connection, 0, end, end)
        position = sa.select(windows.c.position).where(windows.c.scored == end).scalar_subquery()
        _drop_alarms(connection, alarms.c.position <= position)
    _merge_routes(connection, scored - ROUTE_MEMORY)


def _merge(connection: sa.Connection, start: int, end: int, fine: int) -> None:
    """Leaves one row a journal or heading between two counts, and of the totals one each `fine`."""
    inside = windows.c.scored.between(start + 1, end)
    ends = sa.select(windows.c.scored, windows.c.number).where(inside)
    numbers = {row.scored: row.number for row in connection.execute(ends)}
    journal = quality_counts.c.split == "journal"
    for table, width, which in (
        (quality_counts, fine, ~journal),
        (quality_counts, end - start, journal),
        (label_counts, end - start, sa.true()),
    ):
        keys = list(table.primary_key)[1:]
        sums = [sa.cast(sa.func.sum(c), c.type) for c in list(table.c)[len(keys) + 2 :]]
        for first in range(start, end, width):
            wanted = which & table.c.start.between(first, first + width - 1)
            rows = connection.execute(sa.select(*keys, *sums).where(wanted).group_by(*keys)).all()
            connection.execute(table.delete().where(wanted))
            if (last := numbers.get(first + width)) is not None:
                merged = [(first, *row[: len(keys)], last, *row[len(keys) :]) for row in rows]
                insert(connection, table, merged)
    connection.execute(windows.delete().where(inside, windows.c.scored % fine != 0))


def _merge_routes(connection: sa.Connection, learnt: int) -> None:
    """Of the routings before a count, keeps only the routes that were still in force there."""
    changes, routings, later = tables.route_changes, tables.routings, tables.route_changes.alias()
    # A rollback to a kept snapshot must find the routes as they were.
    learnt = min(learnt, connection.scalar(sa.select(sa.func.min(tables.snapshots.c.learnt))) or 0)
    if learnt <= 0:
        return
    latest = sa.select(later.c.label, sa.func.max(later.c.learnt)).where(later.c.learnt < learnt)
    in_force = sa.tuple_(changes.c.label, changes.c.learnt).in_(latest.group_by(later.c.label))
    spent = ~in_force | changes.c.member.is_(None)
    connection.execute(changes.delete().where(changes.c.learnt < learnt, spent))
    unused = routings.c.learnt.not_in(sa.select(changes.c.learnt))
    connection.execute(routings.delete().where(routings.c.learnt < learnt - MEMORY, unused))


def _drop_alarms(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    numbers = sa.select(alarms.c.number).where(which)
    connection.execute(movers.delete().where(movers.c.alarm.in_(numbers)))
    connection.execute(alarms.delete().where(which))
