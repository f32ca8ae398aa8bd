"""Times `streamer evaluate`, with every measure, on real headings and made-up predictions.

python benchmarks/scoring.py desc2024.xml.gz CITATIONS... [--documents 100000]
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from streamer import formats
from streamer.citation import Citation, Heading, Prediction
from streamer.formats import jsonl


def predict(gold: Citation, pool: list[Citation], chance: random.Random) -> Prediction:
    """Keeps half of the headings and draws as many from other citations: a weak system."""
    labels = []
    for own in zip(gold.mesh_ids, gold.mesh_names, strict=True):
        other = chance.choice(pool)
        drawn = chance.choice(list(zip(other.mesh_ids, other.mesh_names, strict=True)))
        labels.append(Heading(*chance.choice([own, drawn]), score=0.5, member="made-up"))
    return Prediction(gold.pmid, 0, labels)


def evaluate(name: str, *arguments: Path | str) -> None:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wall, before = time.perf_counter(), cpu()
    command = [sys.executable, "-m", "streamer", "evaluate", "--json", *map(str, arguments)]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(
        f"{name}: {report['documents']:,} documents, LCA-F {report['lca_f']:.3f},"
        f" {time.perf_counter() - wall:.1f} s, {cpu() - before:.1f} CPU s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh", type=Path)
    parser.add_argument("citations", type=Path, nargs="+")
    parser.add_argument("--documents", type=int, default=100_000)
    arguments = parser.parse_args()

    chance = random.Random(0)
    pool = [
        event
        for event in formats.read(*arguments.citations)
        if isinstance(event, Citation) and 0 < len(event.mesh_ids) == len(event.mesh_names)
    ]
    gold = [replace(chance.choice(pool), pmid=str(n + 1)) for n in range(arguments.documents)]
    print(f"{sum(len(one.mesh_ids) for one in gold) / len(gold):.1f} headings a document")
    with tempfile.TemporaryDirectory() as folder:
        truth, *systems = (Path(folder, name) for name in ("gold", "a", "b"))
        truth.write_bytes(b"\n".join(map(jsonl.encode, gold)))
        for path in systems:
            path.write_bytes(b"\n".join(jsonl.encode(predict(one, pool, chance)) for one in gold))
        evaluate("one system", truth, systems[0], "--mesh", arguments.mesh)
        evaluate("two systems compared", truth, *systems, "--mesh", arguments.mesh)


if __name__ == "__main__":
    main()
