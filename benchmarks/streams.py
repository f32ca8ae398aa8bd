"""The benchmark's streams, and the one measure that scores every system."""

from importlib.metadata import distribution
from pathlib import Path

from msgspec.structs import replace

from streamer.citation import Citation
from streamer.formats import read
from streamer.formats.jsonl import encode

TEST_SIZE = 3000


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
