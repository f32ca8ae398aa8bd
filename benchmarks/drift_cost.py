"""Monitoring's cost to a replay, and its queries at a million citations: `drift_cost.py DATA`."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import sqlalchemy as sa
from streams import STREAMER, TEST_SIZE, baseline, mesh_file, table, timed, write

from streamer.citation import Citation
from streamer.mesh.vocabulary import Vocabulary
from streamer.models.marks import CELL, Marks
from streamer.monitoring.alarms import Alarm, Mover
from streamer.monitoring.records import Records
from streamer.monitoring.tally import WINDOW, Scored, Tally
from streamer.settings import MEMBERS, Settings
from streamer.store import drift, history, history_tables, tables
from streamer.store.state import State

# The command, with an engine that never loads its monitor.
UNWATCHED = """
import streamer.cli, streamer.engine as engine
engine._monitor, engine.Engine._watch = lambda *_: None, lambda *_: []
streamer.cli.main()
"""
WATCHED = "import streamer.cli, streamer.engine; streamer.cli.main()"
LABELS, JOURNALS, STEP = 30_000, 5_300, 2_000
QUERIES = {
    "alarms, the last 50": lambda c: drift.alarms(c, limit=50),
    "alarms, all": drift.alarms,
    "alarms of one heading": lambda c: drift.alarms(c, label="Heading 7"),
    "quality by window, every member": drift.quality,
    "quality by member": lambda c: drift.quality(c, total=True),
    "quality by method and window": lambda c: drift.quality(c, split="method"),
    "quality of every journal": lambda c: drift.quality(c, split="journal", total=True),
    "quality of one journal": lambda c: drift.quality(c, split="journal", part="Journal 7"),
    "drifting headings, the last 50": lambda c: drift.drifting_labels(c, limit=50),
    "drifting headings, all": drift.drifting_labels,
    "one heading's history": lambda c: drift.label_history(c, "Heading 7"),
    "routes in force": drift.routes,
    "changes of route": lambda c: drift.routes(c, changes=True),
}


def replay_cost(data, folder, repeats):
    train, mesh = write(folder / "train.jsonl", baseline()[:-TEST_SIZE]), mesh_file(data)
    command = ["replay", train, "--state", folder / "state", *(["--mesh", mesh] if mesh else [])]
    times = {UNWATCHED: [], WATCHED: []}
    for _ in range(repeats):
        for program, taken in times.items():
            shutil.rmtree(folder / "state", ignore_errors=True)
            taken.append(timed(sys.executable, "-c", program, *command)[:2])
    without, full = (np.min(taken, axis=0) for taken in times.values())
    costs = [f"{cost:.1%}" for cost in 1 - without / full]
    rows = [("unwatched", *without), ("watched", *full), ("rate lost", *costs)]
    table(["baseline replay", "seconds", "CPU seconds"], rows)


def skewed(random, count, size):
    """Numbers below `count`, each as frequent as Zipf's law has it."""
    return (count ** random.random(size)).astype(int) - 1


def fill(state, citations):
    """Random marks go through the real tally, writer and roll-up, with alarms and routes added."""
    random, tally, vocabulary = np.random.default_rng(0), Tally(MEMBERS), Vocabulary()
    for n in range(LABELS):
        vocabulary.admit(Citation("1", mesh_ids=(f"D9{n:05}",), mesh_names=(f"Heading {n}",)))

    def heading(n):
        return vocabulary.ids[n], vocabulary.names[n]

    for end in range(STEP, citations + 1, STEP):
        records = Records()
        for scored in range(end - STEP + WINDOW, end + 1, WINDOW):
            cells = np.zeros(20 * WINDOW, CELL)
            cells["label"] = skewed(random, LABELS, len(cells))
            cells["marks"] = random.integers(1, 512, len(cells))
            marks = Marks(np.arange(0, len(cells) + 1, 20), cells)
            journals = [f"Journal {n}" for n in skewed(random, JOURNALS, WINDOW)]
            methods = random.choice(["manual", "curated", "automated"], WINDOW).tolist()
            tally.add(Scored(marks, marks, journals, methods, [""] * WINDOW), vocabulary, records)
            records.windows.append((scored // WINDOW - 1, scored, scored, scored, None))
        # About as many alarms and headings in them as *modern* raises, with its 50 years of change.
        for number in range(end // 500 - 3, end // 500 + 1):
            named = np.unique(skewed(random, LABELS, 100 if number % 10 == 0 else 3)).tolist()
            movers = [Mover("use", *heading(n), 0.01, 0.05) for n in named]
            about = "label", *heading(named[0]), number, end - 500, None, 0.01, 0.05, "Changed"
            records.alarms.append(Alarm(number, end, *about, movers, end))
        moved = np.unique(skewed(random, LABELS, 30)).tolist()
        with state.transaction() as journal:
            journal.add_routing(
                end, "fused", 99, [(*heading(n), "llda", 1e-4, 0.01) for n in moved]
            )
            journal.connection.execute(tables.snapshots.update().values(learnt=end))
            history.write(journal.connection, records, vocabulary)


def query_times(settings, citations):
    with State(settings, write=True) as state:
        fill(state, citations)
    rows = []
    for name, query in QUERIES.items():
        taken = []
        for _ in range(3):
            started = perf_counter()
            with drift.reading(settings) as connection:
                found = query(connection)
            taken.append(perf_counter() - started)
        rows.append((name, f"{len(found):,}", round(1000 * min(taken))))
    with drift.reading(settings) as connection:
        counted = history_tables.quality_counts, history_tables.label_counts, tables.route_changes
        for each in counted:
            size = connection.scalar(sa.select(sa.func.count()).select_from(each))
            print(f"{each.name}: {size:,} rows")
    if not settings.database_url:
        seconds = timed(STREAMER, "drift", "quality", "--state", settings.state)[0]
        rows.append(("`streamer drift quality`, with Python's start", 50, round(1000 * seconds)))
    print()
    table([f"after {citations:,} citations", "rows", "ms"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--repeats", type=int, default=3, help="of each replay; 0 skips them")
    parser.add_argument("--citations", type=int, default=1_000_000, help="0 skips the queries")
    parser.add_argument("--database-url", help="an empty Postgres database, in place of SQLite")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.repeats:
            replay_cost(arguments.data, Path(folder), arguments.repeats)
        if arguments.citations:
            settings = Settings(state=Path(folder, "million"), database_url=arguments.database_url)
            query_times(settings, arguments.citations)


if __name__ == "__main__":
    main()
