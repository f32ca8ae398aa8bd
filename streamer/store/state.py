"""A state: a database, and the folder of snapshots that it lists."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from uuid import uuid4

import sqlalchemy as sa

from streamer.errors import SettingsError, StateError
from streamer.settings import ModelSettings, Settings
from streamer.store import lease, snapshot, tables
from streamer.store.database import FILE, Database
from streamer.store.journal import Journal

log = logging.getLogger(__name__)


class NoFolder(SettingsError):
    def __init__(self) -> None:
        super().__init__("name the model's folder with --state or STREAMER_STATE")


class NoModel(StateError):
    """No writer has opened this state yet."""


class State:
    """Opens a state to read or, under its lease, to write. With no folder named, a scratch one."""

    def __init__(self, settings: Settings, *, write: bool) -> None:
        self.settings, self.durable = settings, settings.state is not None
        if settings.state is None and (settings.database_url or not write):
            raise NoFolder
        with ExitStack() as stack:
            self.folder = settings.state or Path(stack.enter_context(TemporaryDirectory()))
            if write:
                (self.folder / "snapshots").mkdir(parents=True, exist_ok=True)
            elif not (settings.database_url or (self.folder / FILE).exists()):
                raise self.empty()
            self.database = Database(settings, self.folder, write=write)
            stack.callback(self.database.close)
            self._lease = None
            if write:
                self._lease = lease.acquire(self.database, self.folder, settings.lease_seconds)
                stack.callback(self._lease.release)
            elif self.database.revision() is None:
                raise self.empty()
            self.id, self.model_settings = self._model()
            self.close = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def empty(self) -> NoModel:
        return NoModel(f"{self.folder}: no model here yet; make one with `streamer replay`")

    @contextmanager
    def transaction(self) -> Iterator[Journal]:
        with self.database.transaction() as connection:
            if self._lease:
                self._lease.check(connection)
            yield Journal(connection)

    def snapshots(self, journal: Journal) -> list[sa.Row[Any]]:
        """Newest first."""
        listed = tables.snapshots.select().order_by(tables.snapshots.c.position.desc())
        return list(journal.connection.execute(listed))

    def read(self, listed: sa.Row[Any]) -> Any:
        return snapshot.read(self.folder / "snapshots" / listed.file, listed.checksum)

    def newest(self, journal: Journal) -> tuple[int, Any]:
        """The newest sound snapshot's position and tree. A writer drops the damaged ones."""
        faults: dict[int, StateError] = {}
        for listed in self.snapshots(journal):
            try:
                tree = self.read(listed)
            except StateError as fault:
                faults[listed.position] = fault
                continue
            for position, damage in faults.items():
                log.warning("%s; going back to the one before it", damage)
                if self._lease:
                    self._unlist(journal, position)
            return listed.position, tree
        raise StateError(f"{faults[max(faults)]}, and no sound one is behind it")

    def keep_daily(self) -> None:
        """Keeps the newest snapshot for `keep_days`, unless one was so kept within the last day."""
        until, columns = datetime.now(UTC) + timedelta(self.settings.keep_days), tables.snapshots.c
        others = tables.snapshots.alias()
        newest = sa.select(sa.func.max(others.c.position)).scalar_subquery()
        done = sa.exists().where(others.c.keep_until > until - timedelta(1))
        keep = tables.snapshots.update().where(columns.position == newest, ~done)
        with self.transaction() as journal:
            journal.connection.execute(keep.values(keep_until=until))

    def save(self, position: int, learnt: int, tree: Any) -> None:
        """Adds a snapshot, and drops those, and the log and buffer, that are no longer needed."""
        row = self._write(position, learnt, tree)
        # Seen while the lease still holds, so none of these is a successor's.
        files = list((self.folder / "snapshots").glob(f"{self.id}-*"))
        with self.transaction() as journal:
            self._unlist(journal, position)
            journal.connection.execute(tables.snapshots.insert().values(row))
            columns, keep = tables.snapshots.c, self.settings.keep_snapshots
            newest = sa.select(columns.position).order_by(columns.position.desc()).limit(keep)
            expired = columns.keep_until.is_(None) | (columns.keep_until < datetime.now(UTC))
            journal.connection.execute(
                tables.snapshots.delete().where(expired & columns.position.not_in(newest))
            )
            kept = self.snapshots(journal)
            self.prune(journal, kept[-1].position, kept[-1].learnt)
        for path in files:
            if path.name not in (listed.file for listed in kept):
                path.unlink(missing_ok=True)

    def prune(self, journal: Journal, position: int, learnt: int) -> None:
        """Drops the log and buffer that going on from this point does not need."""
        first = learnt - self.model_settings.mule_buffer
        for table in tables.log, tables.former_pmids:
            journal.connection.execute(table.delete().where(table.c.position <= position))
        journal.connection.execute(tables.buffer.delete().where(tables.buffer.c.serial < first))

    def _write(self, position: int, learnt: int, tree: Any) -> tuple[Any, ...]:
        # Never a name used before: a writer that lost its lease must not replace a listed file.
        file = f"{self.id}-{position:012}-{uuid4().hex[:6]}.snapshot"
        checksum = snapshot.write(self.folder / "snapshots" / file, tree)
        return position, learnt, file, checksum, datetime.now(UTC), None

    def _unlist(self, journal: Journal, position: int) -> None:
        listed = tables.snapshots.c.position == position
        journal.connection.execute(tables.snapshots.delete().where(listed))

    def _model(self) -> tuple[str, ModelSettings]:
        chosen = self.settings.chosen()
        with self.transaction() as journal:
            row = journal.connection.execute(tables.model.select()).first()
            if row is None:
                return self._create(journal)
        stored = ModelSettings.model_validate_json(row.settings)
        for key, value in stored.model_dump(include=set(chosen)).items():
            if chosen[key] != value:
                old, new = (",".join(v) if key == "members" else v for v in (value, chosen[key]))
                raise SettingsError(f"{self.folder}: its model has {key}={old}, not {new}")
        return row.id, stored

    def _create(self, journal: Journal) -> tuple[str, ModelSettings]:
        if not self._lease:
            raise self.empty()
        if any((self.folder / "snapshots").glob("*-*[1-9]*-*.snapshot")):
            raise StateError(
                f"{self.folder}: its snapshots belong to another database than {self.database.name}"
            )
        self.id, settings = uuid4().hex[:12], self.settings.model()
        journal.connection.execute(
            tables.model.insert().values((self.id, settings.model_dump_json()))
        )
        # The model before any event, which the log leads on from until there are two snapshots.
        journal.connection.execute(tables.snapshots.insert().values(self._write(0, 0, None)))
        return self.id, settings
