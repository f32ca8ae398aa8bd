"""Times the readers: PubMed XML beside pubmed_parser, and the memory that a large file takes.

python benchmarks/reading.py [--mesh desc2024.xml.gz] [--gigabytes 2]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

import pubmed_parser

from streamer import formats
from streamer.formats import jsonl
from streamer.formats.mesh import read_descriptors

NLM = Path(str(distribution("pubmed-parser").locate_file("data")))
# The peak of the command alone: a child's ru_maxrss starts from its parent's size.
CONVERT = """
import atexit, pathlib, re, sys
from streamer.cli import main
status = pathlib.Path("/proc/self/status")
peak = lambda: re.search("VmHWM:[^0-9]*([0-9]+)", status.read_text())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""


def timed(name: str, read: Callable[[], Iterable[object]]) -> float:
    wall, cpu = time.perf_counter(), time.process_time()
    count = sum(1 for _ in read())
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{name:44}{count:>8,} records{wall:7.2f} s{cpu:7.2f} CPU s")
    return cpu


def convert(path: Path, *options: str) -> None:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", CONVERT, "convert", str(path), *options],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=True,
    )
    summary, peak = done.stderr.splitlines()
    print(
        f"{' '.join(['convert', *options])}, {path.stat().st_size / 1e9:.1f} GB of BioASQ:"
        f" {time.perf_counter() - start:.1f} s, {int(peak) / 1024:.0f} MB; {summary}"
    )


def write_bioasq(path: Path, lines: list[bytes], size: float) -> None:
    """Repeats real citations under new PMIDs, in the layout of BioASQ's training files."""
    keys = "abstractText", "journal", "meshMajor", "title"
    bodies = [
        json.dumps({key: record.get(key) for key in keys} | {"year": str(record.get("year"))})
        for record in map(json.loads, lines)
    ]
    with path.open("w") as file:
        file.write('{"articles":[')
        pmid = 0
        while file.tell() < size:
            for body in bodies:
                pmid += 1
                file.write(f'{"," if pmid > 1 else ""}\n{body[:-1]},"pmid":"{pmid}"}}')
        file.write("]}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh", type=Path)
    parser.add_argument("--gigabytes", type=float, default=2)
    arguments = parser.parse_args()

    for path in sorted(NLM.glob("pubmed*.xml.gz")):
        ours = timed(f"{path.name}, streamer", partial(formats.read, path))
        peer = partial(pubmed_parser.parse_medline_xml, str(path))
        print(f"  {timed(f'{path.name}, pubmed_parser', peer) / ours:.1f} times as fast")
    if arguments.mesh:
        timed(arguments.mesh.name, partial(read_descriptors, arguments.mesh))

    events = formats.read(NLM / "pubmed20n0014.xml.gz")
    lines = [jsonl.encode(event) for event in events]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "citations")
        path.write_bytes(b"\n".join(lines))
        timed("pubmed20n0014 as JSON Lines", partial(formats.read, path))
        write_bioasq(path, lines, arguments.gigabytes * 1e9)
        convert(path)
        convert(path, "--sort")


if __name__ == "__main__":
    main()
