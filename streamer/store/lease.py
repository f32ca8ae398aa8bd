"""The right to write to a state, which one process holds at a time."""

from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event, Thread

import sqlalchemy as sa
from filelock import FileLock, Timeout
from sqlalchemy.exc import SQLAlchemyError

from streamer.errors import StateError
from streamer.store import tables
from streamer.store.database import Database, Unavailable

_LOCK = int.from_bytes(b"streamer")
_EVICT = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_database d ON d.oid = database"
    " WHERE datname = current_database() AND relation = 'lease'::regclass"
    " AND mode = 'RowShareLock'"
)


class Held(StateError):
    """Another process has the lease."""


class FileLease:
    """A lock on the state folder. The system frees it when its process ends, however it ends."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._lock = FileLock(folder / "writer.lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise Held(f"{folder}: another process is writing to this state") from None
        with ExitStack() as stack:
            stack.callback(self.release)
            database.migrate()
            stack.pop_all()

    def check(self, connection: sa.Connection) -> None:
        """A file lock cannot be lost."""

    def release(self) -> None:
        self._lock.release()


class PostgresLease:
    """An advisory lock elects the writer, and an epoch fences the one before it.

    The lock goes with its connection: at once if the process dies, and by the server's own idle
    timeout if the process is paused or cut off. No two clocks are compared.
    """

    def __init__(self, database: Database, seconds: float) -> None:
        self._name, self._over = database.name, Event()
        with ExitStack() as stack, database.failures():
            self._session = database.engine.connect()
            stack.callback(self._session.close)
            self._session.execution_options(isolation_level="AUTOCOMMIT").detach()
            self._session.exec_driver_sql(f"SET idle_session_timeout = {round(seconds * 1000)}")
            if not self._session.scalar(sa.select(sa.func.pg_try_advisory_lock(_LOCK))):
                raise Held(f"{self._name}: another process is writing to this state")
            self._renewing = Thread(target=self._renew, args=[seconds / 5], daemon=True)
            self._renewing.start()
            stack.callback(self.release)
            database.migrate()
            with database.transaction() as connection:
                # A paused writer may be inside a transaction, which must never commit.
                connection.execute(_EVICT)
                connection.exec_driver_sql("SET LOCAL lock_timeout = '3s'")
                epoch = tables.lease.c.epoch
                bump = tables.lease.update().values(epoch=epoch + 1).returning(epoch)
                self._epoch = connection.scalar(bump)
            stack.pop_all()

    def check(self, connection: sa.Connection) -> None:
        """Opens each writing transaction. The epoch cannot move on until that has ended."""
        epoch = connection.scalar(tables.lease.select().with_for_update(read=True))
        if epoch != self._epoch or self._over.is_set():
            raise Unavailable(f"{self._name}: this process has lost the right to write")

    def release(self) -> None:
        self._over.set()
        self._renewing.join()
        with suppress(SQLAlchemyError):
            # Closing would free it too, but only some moments after this returns.
            self._session.execute(sa.select(sa.func.pg_advisory_unlock_all()))
        self._session.invalidate()

    def _renew(self, period: float) -> None:
        with suppress(SQLAlchemyError):
            while not self._over.wait(period):
                self._session.exec_driver_sql("SELECT 1")
        self._over.set()


def acquire(database: Database, folder: Path, seconds: float) -> FileLease | PostgresLease:
    """Takes the lease and, under it, brings the database's tables up to date."""
    return FileLease(database, folder) if database.embedded else PostgresLease(database, seconds)
