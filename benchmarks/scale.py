"""Rate, memory and disk over a long stream, and a restart at its end: `scale.py DATA FILE`.

FILE comes from `synthetic.py`. Linux only, since it watches the replay through /proc.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from streams import STREAMER, mesh_file, table, timed


def query(state, sql):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{state}/streamer.db?mode=ro", uri=True)) as db,
    ):
        return db.execute(sql).fetchone()[0] or 0
    return 0


def sample(process, state):
    """Wall and CPU seconds, and MB of peak memory, of database and of snapshots."""
    stat = Path(f"/proc/{process.pid}/stat").read_text().split()
    status = Path(f"/proc/{process.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1e3
    disk = (
        sum(p.stat().st_size for p in state.glob(g)) / 1e6
        for g in ("streamer.db*", "snapshots/*.snapshot")
    )
    return time.monotonic(), (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK"), peak, *disk


def main(data, file, *options):
    with Path(file).open("rb") as lines:
        count = sum(1 for _ in lines)
    with tempfile.TemporaryDirectory() as folder, Path(file).open("rb") as lines:
        state, rows = Path(folder, "state"), []
        command = [STREAMER, "replay", file, "--state", state, "--mesh", mesh_file(data), *options]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            before, done = sample(process, state), 0
            for tenth in range(1, 11):
                # The kill comes just before the end, and so before the last snapshot.
                while (
                    learnt := query(state, "SELECT max(serial) FROM buffer")
                ) < count * tenth // 10 - 5000:
                    assert process.poll() is None, "the replay stopped"
                    time.sleep(0.2)
                now = sample(process, state)
                rates = ((learnt - done) / (now[k] - before[k]) for k in (0, 1))
                rows.append((tenth, *(f"{x:,.0f}" for x in (*rates, *now[2:]))))
                print(rows[-1], file=sys.stderr)
                before, done = now, learnt
            process.kill()
        table(["tenth", "a second", "a CPU second", "peak MB", "database MB", "snapshots MB"], rows)

        one = Path(folder, "one.jsonl")
        one.write_bytes(b"".join(islice(lines, 1)))
        behind = query(
            state, "SELECT max(position) - (SELECT max(position) FROM snapshots) FROM log"
        )
        seconds = timed(STREAMER, "replay", one, "--state", state)[0]
        print(f"Restart after kill -9, relearning {behind:,} and saving: {seconds:.1f} s")
        print(
            f"predict on one citation: {timed(STREAMER, 'predict', one, '--state', state)[0]:.1f} s"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
