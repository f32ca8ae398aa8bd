"""Latency through each interface, and the model under a tight budget: `resources.py DATA`."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from bench import ours
from streams import STREAMER, TEST_SIZE, mesh_file, split, streams, table, timed, write

from streamer import Model


def milliseconds(call, citations):
    times = []
    for citation in citations:
        started = time.perf_counter()
        call(citation)
        times.append(1000 * (time.perf_counter() - started))
    return [f"{x:.2f} ms" for x in np.percentile(times[1:], [50, 99])]


def shell(*arguments):
    return f"{np.median([timed(STREAMER, *arguments)[0] for _ in range(3)]):.2f} s", ""


def main(data):
    *_, (name, citations) = streams(data)
    test = [citation for citation in citations[-TEST_SIZE:] if citation.abstract]
    with tempfile.TemporaryDirectory() as folder:
        files, state = split(citations, Path(folder)), Path(folder, "state")

        def budgeted(memory):
            quality, _, _, peak, _ = ours(*files, mesh_file(data), "--set", f"memory={memory}")
            size = max(path.stat().st_size for path in state.glob("snapshots/*"))
            return size, (f"{memory / 1e6:,.0f}", f"{size / 1e6:,.0f}", peak, f"{quality:.4f}")

        needed, full = budgeted(4 * 10**9)
        model, one = Model.load(state), write(Path(folder, "one.jsonl"), test[:1])
        rows = [
            ("`Model.predict_one`", *milliseconds(model.predict_one, test)),
            ("`Model.learn_one`", *milliseconds(model.learn_one, test[:500])),
            ("`streamer predict`, one citation", *shell("predict", one, "--state", state)),
            ("`streamer predict`, 3,000", *shell("predict", files[1], "--state", state)),
            ("`streamer replay`, one citation", *shell("replay", one)),
            ("`streamer --help`", *shell("--help")),
        ]
        table([name, "median", "99th percentile"], rows)
        table(["budget MB", "model MB", "process MB", "micro-F"], [full, budgeted(needed // 4)[1]])


if __name__ == "__main__":
    main(sys.argv[1])
