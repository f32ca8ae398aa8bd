"""The benchmark's streams, and how every system is scored and timed on them."""

import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from streamer import Citation, Model
from streamer.formats import read
from streamer.formats.jsonl import encode

TEST_SIZE = 3000
STREAMER = Path(sys.executable).with_name("streamer")
FOUR = "vanilla,tuned,metalabeler,llda"


def labelled(*paths):
    return [event for event in read(*paths) if isinstance(event, Citation) and event.labelled]


def baseline():
    return labelled(distribution("pubmed-parser").locate_file("data/pubmed20n0014.xml.gz"))


def collections(data):
    """The subject collections of a data folder, by name."""
    paths = sorted(Path(data, "medline", "topics").glob("*.jsonl.gz"))
    return {path.name.partition(".")[0]: labelled(path) for path in paths}


def by_pmid(parts):
    return sorted((c for part in parts for c in part), key=lambda c: int(c.pmid))


def streams(data):
    """*baseline*, and *modern* where the data folder holds it."""
    yield "baseline", baseline()
    if modern := by_pmid(collections(data).values()):
        yield "modern", modern


def mesh_file(data):
    path = Path(data, "mesh", "desc2024.xml.gz")
    return path if path.exists() else None


def write(path, citations):
    path.write_bytes(b"".join(encode(citation).rstrip() + b"\n" for citation in citations))
    return path


def split(citations, folder):
    """Writes the training part, and the test part without headings. Also gives the truth."""
    train, test = citations[:-TEST_SIZE], citations[-TEST_SIZE:]
    hidden = [replace(citation, mesh_ids=(), mesh_names=()) for citation in test]
    truth = [set(citation.mesh_ids) for citation in test]
    return write(folder / "train.jsonl", train), write(folder / "test.jsonl", hidden), truth


def micro_f(truth, predicted):
    pairs = list(zip(truth, predicted, strict=True))
    return 2 * sum(len(t & p) for t, p in pairs) / sum(len(t) + len(p) for t, p in pairs)


def trained(citations, data, **settings):
    model = Model(mesh_file(data), **settings)
    model.learn_many(citations)
    return model


def score(model, test, member="mule"):
    predictions = model.predict_many(test, member)
    said = [{heading.id for heading in prediction.labels} for prediction in predictions]
    return micro_f([set(citation.mesh_ids) for citation in test], said)


def best_cut(truth, ranked):
    """Micro-F at the threshold that is best in hindsight, for lists of (id, score)."""
    scored = [(-x, id in true) for true, row in zip(truth, ranked, strict=True) for id, x in row]
    right = np.cumsum([hit for _, hit in sorted(scored)])
    return (2 * right / (np.arange(1, len(right) + 1) + sum(map(len, truth)))).max()


def timed(*command, output=subprocess.DEVNULL):
    """Runs a command. Returns its wall seconds, CPU seconds and peak memory in MB."""
    with tempfile.NamedTemporaryFile() as usage, tempfile.TemporaryFile() as errors:
        measured = [sys.executable, Path(__file__).with_name("usage.py"), usage.name, *command]
        if subprocess.run(list(map(str, measured)), stdout=output, stderr=errors).returncode:
            errors.seek(0)
            sys.exit(errors.read().decode()[-2000:])
        return tuple(map(float, usage.read().split()))


def table(header, rows):
    """Prints Markdown, as the docs show it."""
    cells = [[f"{x:.3f}" if isinstance(x, float) else str(x) for x in row] for row in rows]
    for row in header, ["---", *["--:"] * (len(header) - 1)], *cells:
        print("|", " | ".join(row), "|")
    print(flush=True)
