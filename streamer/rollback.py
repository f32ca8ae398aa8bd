"""Takes a range of events out of the log, and out of everything that was learnt from them.

It is all one transaction, so a kill at any moment leaves the state as it was or as it should be.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter

import sqlalchemy as sa

from streamer.engine import STRIDE, Engine
from streamer.errors import SettingsError
from streamer.store import history, tables
from streamer.store.journal import Journal, Known, Verdict
from streamer.store.state import State

Point = int | datetime
# The events to go through again wait in the log itself, this far below their positions.
_ASIDE = 1 << 62

log = tables.log


@dataclass
class Range:
    """The events after `start`, up to and including `end`."""

    start: int
    end: int
    verdicts: dict[str, int]
    later: int  # How many events come after it.


def find(state: State, to: Point, until: Point | None) -> Range:
    with state.transaction() as journal:
        oldest = state.snapshots(journal)[-1]
        taken_at = oldest.taken_at.replace(tzinfo=oldest.taken_at.tzinfo or UTC)
        last = max(journal.last_position(), oldest.position)
        if to < oldest.position if isinstance(to, int) else oldest.position and to < taken_at:
            raise SettingsError(
                f"the oldest snapshot is at position {oldest.position}, from"
                f" {taken_at.isoformat(timespec='seconds')}; there is no going back before it"
            )
        start = _position(journal, to) or oldest.position
        end = last if until is None else min(last, _position(journal, until))
        if end <= start:
            raise SettingsError(f"no event is in that range; the log ends at position {last}")
        inside = sa.select(log.c.verdict, sa.func.count()).group_by(log.c.verdict)
        counts = journal.connection.execute(inside.where(log.c.position.between(start + 1, end)))
        return Range(start, end, dict(counts.all()), last - end)


def roll_back(engine: Engine, unwanted: Range) -> None:
    with engine.transaction() as journal:
        execute, position = journal.connection.execute, log.c.position
        oldest = engine.state.snapshots(journal)[-1].position
        base = max(oldest, _run_before(journal, unwanted.start))
        _undo_pmids(journal, base)
        execute(log.delete().where(position.between(unwanted.start + 1, unwanted.end)))
        execute(log.update().where(position > base).values(position=position - _ASIDE))
        execute(tables.snapshots.delete().where(tables.snapshots.c.position > base))
        engine.rewind(journal)
        learnt = engine.indexer.learnt
        execute(tables.buffer.delete().where(tables.buffer.c.serial >= learnt))
        for table in tables.routings, tables.route_changes:
            execute(table.delete().where(table.c.learnt > learnt))
        history.forget_after(journal.connection, base)
        _redo(engine, journal)
    engine.write_history()
    engine.checkpoint()


def _position(journal: Journal, point: Point) -> int:
    if isinstance(point, int):
        return point
    by_then = sa.select(sa.func.max(log.c.position)).where(log.c.logged_at <= point.timestamp())
    return journal.connection.scalar(by_then) or 0


def _run_before(journal: Journal, position: int) -> int:
    """The nearest end of a run at or before a position. A run's entries share their time."""
    moment = sa.select(log.c.logged_at).where(log.c.position == position + 1)
    run = log.c.logged_at == journal.connection.scalar(moment)
    first: int = journal.connection.scalar(sa.select(sa.func.min(log.c.position)).where(run)) or 1
    return first - 1


def _undo_pmids(journal: Journal, base: int) -> None:
    former, position = tables.former_pmids, base
    later = former.c.position > base
    rows = journal.connection.execute(
        former.select().where(later).order_by(former.c.position.desc())
    )
    restored = list({pmid: Known(*rest) for _, pmid, *rest in rows}.items())
    journal.connection.execute(former.delete().where(later))
    for start in range(0, len(restored), STRIDE):
        part = dict(restored[start : start + STRIDE])
        journal.remember(part, part)
    while entries := journal.entries(position, STRIDE):
        journal.forget([int(entry.event.pmid) for entry in entries if entry.first])
        position = entries[-1].position


def _redo(engine: Engine, journal: Journal) -> None:
    """Judges each event that was set aside anew. It keeps its time, to the second."""
    aside, position = log.c.position < 0, -_ASIDE
    while entries := [entry for entry in journal.entries(position, STRIDE) if entry.position < 0]:
        position = entries[-1].position
        page = log.c.position.between(entries[0].position, position)
        rows = journal.connection.execute(sa.select(log.c.position, log.c.logged_at).where(page))
        times = dict(rows.all())
        kinds = [(times[entry.position] // 1, entry.verdict == Verdict.MESH) for entry in entries]
        for (_, mesh), group in groupby(zip(kinds, entries, strict=True), itemgetter(0)):
            run = [entry for _, entry in group]
            journal.moment = times[run[-1].position]
            if mesh:
                for entry in run:
                    engine.load_mesh(journal, entry.event)
            else:
                engine.process(journal, [entry.event for entry in run])
    journal.connection.execute(log.delete().where(aside))
