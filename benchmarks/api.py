"""The API over HTTP: pages and queries after a million citations, and predictions: `api.py`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from time import perf_counter
from urllib.parse import urlencode

from drift_cost import fill
from services_rig import Process, until
from streams import STREAMER, baseline, table, write

from streamer.formats.jsonl import encode
from streamer.settings import Settings
from streamer.store import tables
from streamer.store.state import State

CPU = "process_cpu_seconds_total"
COLUMNS = "ms", "the service's CPU ms", "kB"
PATHS = """
/ /?since=900000 /quality /alarms /headings /headings?label=Heading+7 /routing
/api/drift/alarms /api/drift/quality /api/drift/quality?split=method
/api/drift/quality?split=journal&total=true /api/drift/labels /api/drift/labels/Heading%207
/api/drift/routes /api/drift/routes?changes=true /api/drift/routings
"""


@contextmanager
def serving(state, probe, database_url=None):
    """Gives a function that times a request: the median of its runs, their mean CPU, the size."""
    command = [STREAMER, "serve", "api", "--state", state, "--port=0", "--set=health_port=0"]
    env = os.environ | {"STREAMER_DATABASE_URL": database_url or ""}
    with tempfile.TemporaryDirectory() as folder:
        process = Process(command, Path(folder, "log"), env)
        try:
            address = process.says("listening")["url"].removeprefix("http://")
            with closing(HTTPConnection(address)) as connection:
                until(lambda: ask(connection, probe)[0] == 200)
                yield lambda *request, runs=5: timed(process, connection, runs, *request)
        finally:
            process.stop()


def ask(connection, path, body=None):
    connection.request("POST" if body else "GET", path, body)
    reply = connection.getresponse()
    return reply.status, reply.read()


def timed(process, connection, runs, path, body=None):
    taken, used = [], process.metric(CPU)
    for _ in range(runs):
        started = perf_counter()
        status, content = ask(connection, path, body)
        taken.append(perf_counter() - started)
        if status != 200:
            sys.exit(f"{path}: {status} {content[:200]}")
    used = (process.metric(CPU) - used) / runs
    return f"{1000 * median(taken):.0f}", f"{1000 * used:.0f}", f"{len(content) / 1000:,.0f}"


def queries(settings, citations, database_url):
    if not (settings.state / "snapshots").exists():
        with State(settings, write=True) as state:
            fill(state, citations)
            with state.transaction() as journal:  # These rows have no model behind them.
                journal.connection.execute(tables.snapshots.update().values(learnt=0))
    with serving(settings.state, "/api/drift/routings", database_url) as time:
        rows = [(f"`{path}`", *time(path)) for path in PATHS.split()]
    table([f"after {citations:,} citations", *COLUMNS], rows)


def predictions(folder):
    citations = [citation for citation in baseline() if citation.abstract]
    train, test = write(folder / "train.jsonl", citations[:-1000]), citations[-1000:]
    subprocess.check_output([STREAMER, "replay", train, "--state", folder / "model"])
    posted = [json.loads(encode(citation.unlabelled())) for citation in test]
    with serving(folder / "model", "/ready") as time:
        rows = [
            (name, *time(f"/api/predict{query}", json.dumps(body), runs=runs))
            for name, query, body, runs in (
                ("one citation", "", posted[0], 50),
                ("one, explained", "?explain=true", posted[0], 50),
                ("1,000 citations", "", posted, 3),
                ("100, explained", "?explain=true", posted[:100], 3),
            )
        ]
        rows.append(("the Explain page", *time("/explain", urlencode(posted[0]))))
    table([f"a model of {len(citations) - 1000:,} abstracts", *COLUMNS], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["queries", "predictions"])
    parser.add_argument("--citations", type=int, default=1_000_000)
    parser.add_argument("--state", type=Path, help="keeps the rows, for the next run")
    parser.add_argument("--database-url", help="an empty Postgres database, in place of SQLite")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "predictions":
            state, url = arguments.state or Path(folder, "million"), arguments.database_url
            queries(Settings(state=state, database_url=url), arguments.citations, url)
        if arguments.only != "queries":
            predictions(Path(folder))


if __name__ == "__main__":
    main()
