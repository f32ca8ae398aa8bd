"""The right to write to a state, which one process holds at a time."""

from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from streamer.errors import StateError
from streamer.store.database import Database


class Lease:
    """A lock on the state folder. The system frees it when its process ends, however it ends."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._lock = FileLock(folder / "writer.lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise StateError(f"{folder}: another process is writing to this state") from None

    def check(self, connection: sa.Connection) -> None:
        """Called in each writing transaction. A file lock cannot be lost."""

    def release(self) -> None:
        self._lock.release()


def acquire(database: Database, folder: Path) -> Lease:
    """Takes the lease, and brings the database's tables up to date."""
    lease = Lease(database, folder)
    database.migrate()
    return lease
