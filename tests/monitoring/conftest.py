from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import pytest


@pytest.fixture(scope="session")
def postgres():
    from streamer.services import servers

    if "postgresql" in (lacking := servers.missing() or ""):
        pytest.skip(lacking)
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o711)  # Under root, the server runs as another user.
        with servers.Postgres(Path(folder, "pg")) as server:
            yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """The setting `database_url`: none, and then an empty Postgres database."""
    if request.param == "sqlite":
        return None
    psycopg = pytest.importorskip("psycopg")
    server, name = request.getfixturevalue("postgres"), f"test_{uuid4().hex}"
    with psycopg.connect(server.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return server.url(name)
