import os
from uuid import uuid4

import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """The setting `database_url`: none, and then an empty Postgres database."""
    if request.param == "sqlite":
        return None
    if not (server := os.environ.get("TEST_POSTGRES")):
        pytest.skip("TEST_POSTGRES names no server, such as postgresql://postgres@127.0.0.1:5432")
    import psycopg

    name = f"test_{uuid4().hex}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"
