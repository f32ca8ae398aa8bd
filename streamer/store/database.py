"""Connections, migrations and bulk writes, for SQLite and Postgres alike."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from streamer.errors import SettingsError, StateError
from streamer.settings import Settings

Rows = Sequence[tuple[Any, ...]]

FILE = "streamer.db"
_MIGRATIONS = Path(str(files("streamer.migrations")))
# Migrations are named after their revisions, so the newest is known without loading Alembic.
_REVISIONS = sorted(path.name.partition("_")[0] for path in _MIGRATIONS.glob("versions/v*.py"))
# Left to itself, libpq waits for hours on a server that has vanished. A URL may override these.
_PATIENCE = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}


class Unavailable(StateError):
    """The database cannot be reached or used just now."""


class Database:
    def __init__(self, settings: Settings, folder: Path, *, write: bool = False) -> None:
        url = _url(settings, folder)
        self.embedded = url.get_backend_name() == "sqlite"
        # A password may also stand in the query.
        self.name = str(url.database if self.embedded else url.set(query={}))
        self.engine = _sqlite(url) if self.embedded else _postgres(url, write)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """A reader sees the database as it was at its first query."""
        with self.failures(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Words the driver's errors in one line."""
        try:
            yield
        except DBAPIError as error:
            away = isinstance(error, OperationalError | InterfaceError) and not self.embedded
            cause = str(error.orig).partition("\n")[0]
            raise (Unavailable if away else StateError)(f"{self.name}: {cause}") from error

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


def insert(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """Adds whole rows of plain values, several times as fast as `Table.insert` does."""
    _write(connection, table, rows, "INSERT", _copy)


def upsert(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """The same, in place of any rows with the same key."""
    _write(connection, table, rows, "REPLACE", _unnest)


def _write(
    connection: sa.Connection,
    table: sa.Table,
    rows: Rows,
    sqlite: str,
    postgres: Callable[[sa.Connection, sa.Table, Rows], None],
) -> None:
    if rows and connection.dialect.name == "sqlite":
        marks = ", ".join("?" * len(table.columns))
        connection.exec_driver_sql(f"{sqlite} INTO {table.name} VALUES ({marks})", list(rows))
    elif rows:
        postgres(connection, table, rows)


def _unnest(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    arrays = ", ".join(f"%s::{column.type.compile(connection.dialect)}[]" for column in table.c)
    keys = table.primary_key.columns.keys()
    updates = ", ".join(f"{name} = excluded.{name}" for name in table.c.keys()[len(keys) :])
    connection.exec_driver_sql(
        f"INSERT INTO {table.name} SELECT * FROM unnest({arrays})"
        f" ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {updates}",
        tuple(map(list, zip(*rows, strict=True))),
    )


def _copy(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    statement, errors = f"COPY {table.name} FROM STDIN", connection.dialect.loaded_dbapi.Error
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except errors as error:
        connection.invalidate()
        raise DBAPIError.instance(statement, None, error, errors) from error


def among(connection: sa.Connection, column: sa.ColumnElement[Any], keys: Collection[Any]) -> Any:
    """`column IN keys`. One array is much faster than thousands of parameters."""
    if connection.dialect.name == "sqlite":
        listed = sa.func.json_each(sa.literal(list(keys), sa.JSON)).table_valued("value")
        return column.in_(sa.select(listed.c.value))
    return sa.any_(sa.literal(list(keys), sa.ARRAY(column.type))) == column


def _url(settings: Settings, folder: Path) -> sa.URL:
    if not settings.database_url:
        return sa.URL.create("sqlite", database=str(folder / FILE))
    with suppress(ArgumentError, ValueError):
        url = sa.make_url(settings.database_url.get_secret_value())
        # A bare @ in a password would leave the rest of it in the host's name, and in messages.
        if url.get_backend_name() in ("postgres", "postgresql", "sqlite") and "@" not in (
            url.host or ""
        ):
            return url
    raise SettingsError(
        "setting database_url: not a URL like postgresql://USER:PASSWORD@HOST/NAME"
        " (write an @ in the password as %40)"
    )


def _postgres(url: sa.URL, write: bool) -> sa.Engine:
    try:
        from psycopg.types.string import StrDumperUnknown
    except ImportError:
        raise SettingsError("Postgres needs: pip install 'mesh-streamer[services]'") from None

    class Text(StrDumperUnknown):
        """Postgres cannot store NUL, and one in a journal's title must not stop the stream."""

        def dump(self, obj: str) -> Any:
            return super().dump(obj.replace("\0", "\ufffd"))

    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg", query={**_PATIENCE, **url.query}),
        isolation_level="READ COMMITTED" if write else "REPEATABLE READ",
        pool_pre_ping=not write,
        # A plan prepared while a table was empty would go on scanning all of it.
        connect_args={"prepare_threshold": None},
    )
    sa.event.listen(engine, "connect", lambda c, _: c.adapters.register_dumper(str, Text))
    return engine


def _sqlite(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url)
    sa.event.listen(engine, "connect", _configure_sqlite)
    sa.event.listen(engine, "begin", lambda c: c.exec_driver_sql("BEGIN"))
    return engine


def _configure_sqlite(connection: Any, _: object) -> None:
    # The driver would start transactions late, and leave reads and DDL outside them.
    connection.isolation_level = None
    connection.execute("PRAGMA page_size = 16384")
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA journal_size_limit = 67108864")
    connection.execute("PRAGMA cache_size = -32768")
