"""Micro-F and wall time, ours beside the peers': `bench.py DATA [--peers A,B]`."""

import argparse
import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from streams import (
    FOUR,
    STREAMER,
    best_cut,
    mesh_file,
    micro_f,
    split,
    streams,
    table,
    timed,
    write,
)


def ours(train, test, truth, mesh, *options):
    state, said = train.with_name("state"), train.with_name("said.jsonl")
    shutil.rmtree(state, ignore_errors=True)
    mesh = ["--mesh", mesh] if mesh else []
    replay = timed(STREAMER, "replay", train, "--state", state, *mesh, *options)
    with said.open("wb") as output:
        predict = timed(STREAMER, "predict", test, "--state", state, output=output)
    lines = map(json.loads, said.read_bytes().splitlines())
    quality = micro_f(truth, [{label["id"] for label in line["labels"]} for line in lines])
    rate = len(train.read_bytes().splitlines()) / replay[0]
    wall, cpu = replay[0] + predict[0], replay[1] + predict[1]
    return quality, wall, cpu, replay[2], rate


def peer(name, train, test, truth):
    with tempfile.TemporaryFile() as output:
        script = Path(__file__).with_name("peers.py")
        wall, cpu, memory = timed(sys.executable, script, name, train, test, output=output)
        output.seek(0)
        return best_cut(truth, json.load(output)), wall, cpu, memory


def row(name, runs):
    quality, wall, cpu, memory, *rate = map(median, zip(*runs, strict=True))
    walls = [run[1] for run in runs]
    times = f"{wall:.1f}", f"{min(walls):.1f}-{max(walls):.1f}", f"{cpu:.1f}"
    return name, quality, *times, f"{memory:,.0f}", f"{rate[0]:,.0f}" if rate else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--peers", default="omikuji,napkinxc,vowpalwabbit", help="or liblinear")
    parser.add_argument("--runs", type=int, default=1, help="of each; the table gives medians")
    arguments = parser.parse_args()
    mesh = mesh_file(arguments.data)
    if not mesh:
        print(
            "There is no MeSH file in the data folder, so the vocabulary comes from the stream.\n"
        )
    for name, citations in streams(arguments.data):
        with tempfile.TemporaryDirectory() as folder:
            files = split(citations, Path(folder))
            timed(
                STREAMER,
                "replay",
                write(Path(folder, "warm.jsonl"), citations[:500]),
                *(["--mesh", mesh] if mesh else []),
            )
            systems = {
                "mesh-streamer": partial(ours, *files, mesh),
                "the talk's four members": partial(ours, *files, mesh, "--members", FOUR),
                **{p: partial(peer, p, *files) for p in arguments.peers.split(",") if p},
            }
            # They take turns, since a machine's speed drifts.
            rounds = [[run() for run in systems.values()] for _ in range(arguments.runs)]
        header = [
            name,
            "micro-F",
            "seconds",
            "range",
            "CPU seconds",
            "peak MB",
            "learnt a second",
        ]
        table(header, map(row, systems, zip(*rounds, strict=True)))


if __name__ == "__main__":
    main()
