"""Choosing citations, and putting them in order of date, for a replay of history."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from streamer.citation import Citation, Event, day_of
from streamer.errors import SettingsError, StreamerError
from streamer.formats import jsonl
from streamer.formats.fields import fold

METHODS = ("manual", "curated", "automated")


@dataclass(frozen=True)
class Selection:
    """Conditions that a citation must all meet. Dates are YYYY, YYYY-MM or YYYY-MM-DD."""

    since: str | None = None
    until: str | None = None
    journals: Collection[str] = ()
    methods: Collection[str] = ()
    abstract: bool | None = None
    labelled: bool | None = None

    def __post_init__(self) -> None:
        for bound in (self.since, self.until):
            if bound is not None and not _is_period(bound):
                raise SettingsError(f"{bound!r} is not a date: give YYYY, YYYY-MM or YYYY-MM-DD")
        if self.since and self.until and self.since[: len(self.until)] > self.until:
            raise SettingsError(f"nothing lies between {self.since} and {self.until}")
        for method in self.methods:
            if method.lower() not in METHODS:
                raise SettingsError(f"{method!r} is no indexing method: give {', '.join(METHODS)}")

    def __call__(self, citation: Citation) -> bool:
        if self.since or self.until:
            day = day_of(citation)
            if not day or day < (self.since or ""):
                return False
            if self.until and day[: len(self.until)] > self.until:
                return False
        if self.journals and fold(citation.journal) not in self._journals:
            return False
        if self.methods:
            # NLM leaves the method out where a person did the indexing.
            method = citation.indexing_method or ("manual" if citation.labelled else "")
            if method.lower() not in map(str.lower, self.methods):
                return False
        has_abstract = bool(citation.abstract)
        return self.abstract in (None, has_abstract) and self.labelled in (None, citation.labelled)

    @cached_property
    def _journals(self) -> set[str]:
        return set(map(fold, self.journals))


def by_date(events: Iterable[Event]) -> Iterator[bytes]:
    """Encodes events, oldest first, spilling to SQLite's temporary files.

    Ties keep their order, and deletions come last. One PMID's records never overtake each other,
    or an old revision could undo a new one.
    """
    rows = (
        (int(e.pmid), (day_of(e) or "") if isinstance(e, Citation) else "9999", jsonl.encode(e))
        for e in events
    )
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute("PRAGMA temp_store = FILE")
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("PRAGMA cache_size = -32000")
            database.execute("CREATE TABLE events (pmid INTEGER, day TEXT, json BLOB)")
            database.executemany("INSERT INTO events VALUES (?, ?, ?)", rows)
            order = database.execute(
                "SELECT rowid, max(day) OVER (PARTITION BY pmid ORDER BY rowid) AS due"
                " FROM events ORDER BY due, rowid"
            )
            for row, _ in order:
                yield database.execute("SELECT json FROM events WHERE rowid = ?", [row]).fetchone()[
                    0
                ]
    except sqlite3.Error as error:
        raise StreamerError(f"cannot sort: {error}; set TMPDIR to a disk with room") from None


def _is_period(text: str) -> bool:
    day = text + "0000-01-01"[len(text) :]
    try:
        return len(text) in (4, 7, 10) and date.fromisoformat(day).isoformat() == day
    except ValueError:
        return False
