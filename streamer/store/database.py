"""Connections, migrations and bulk writes, for SQLite and Postgres alike."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from streamer import migrations
from streamer.errors import SettingsError, StateError
from streamer.settings import Settings

FILE = "streamer.db"
_MIGRATIONS = Path(migrations.__file__).parent
# Migrations are named after their revisions, so the newest is known without loading Alembic.
_REVISIONS = sorted(path.name.partition("_")[0] for path in _MIGRATIONS.glob("versions/v*.py"))


class Database:
    def __init__(self, settings: Settings, folder: Path) -> None:
        try:
            named = settings.database_url and sa.make_url(settings.database_url.get_secret_value())
            url = named or sa.URL.create("sqlite", database=str(folder / FILE))
            self.engine = sa.create_engine(url)
        except (ArgumentError, ValueError):
            raise SettingsError(
                "setting database_url: not a URL like postgresql://HOST/NAME"
            ) from None
        self.embedded = url.get_backend_name() == "sqlite"
        self.name = str(url.database if self.embedded else url)
        if self.embedded:
            sa.event.listen(self.engine, "connect", _configure_sqlite)
            sa.event.listen(self.engine, "begin", lambda c: c.exec_driver_sql("BEGIN"))

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise StateError(f"{self.name}: {str(error.orig).splitlines()[0]}") from error

    def revision(self) -> str | None:
        with self.transaction() as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            found: str | None = connection.scalar(
                sa.text("SELECT version_num FROM alembic_version")
            )
        if found not in (None, *_REVISIONS):
            raise StateError(f"{self.name}: written by a newer release of mesh-streamer")
        return found

    def migrate(self) -> None:
        if self.revision() == _REVISIONS[-1]:
            return
        from alembic import command, config

        with self.transaction() as connection:
            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            command.upgrade(options, "head")

    def close(self) -> None:
        self.engine.dispose()


def insert(connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Adds whole rows of plain values, several times as fast as `Table.insert` does."""
    if rows:
        mark = "?" if connection.dialect.name == "sqlite" else "%s"
        marks = ", ".join([mark] * len(table.columns))
        connection.exec_driver_sql(f"INSERT INTO {table.name} VALUES ({marks})", list(rows))


def _configure_sqlite(connection: Any, _: object) -> None:
    # The driver would start transactions late, and leave reads and DDL outside them.
    connection.isolation_level = None
    connection.execute("PRAGMA page_size = 16384")
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA journal_size_limit = 67108864")
    connection.execute("PRAGMA cache_size = -32768")
