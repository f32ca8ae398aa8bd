from random import Random

import pytest
from msgspec.structs import replace

from streamer.checks import planted
from streamer.citation import Deletion
from streamer.engine import Engine
from streamer.settings import Settings

# Small enough that a short stream slides the windows, rolls the buffer and moves labels.
SMALL = {
    "memory": "60MB",
    "window": 300,
    "mule_period": 200,
    "mule_buffer": 400,
    "mule_test": "none",
    "mule_baseline": "metalabeler",
}


@pytest.fixture
def small():
    """Those settings, as arguments."""
    return [f"--set={key}={value}" for key, value in SMALL.items()]


@pytest.fixture
def opened(tmp_path):
    def open_engine(name="state", write=True, **settings):
        return Engine(Settings(state=tmp_path / name, **SMALL | settings), write=write)

    return open_engine


@pytest.fixture(scope="session")
def messy():
    """Makes a noisy stream with every kind of event, and labels that turn up late."""

    def make(count):
        random, citations, events = Random(0), planted(count), []
        for number, citation in enumerate(citations):
            if random.random() < 0.4:
                rare = random.randrange(number // 10 + 1)
                citation = replace(
                    citation,
                    title=f"{citation.title} with factor {rare}",
                    mesh_ids=(*citation.mesh_ids[1:], f"D7{rare:05}"),
                    mesh_names=(*citation.mesh_names[1:], f"Factor {rare}"),
                )
            earlier = citations[random.randint(max(0, number - 500), number)]
            others = earlier, earlier.unlabelled(), Deletion(earlier.pmid), citation.unlabelled()
            events += [*random.sample(others, random.random() < 0.2), citation]
        return events

    return make


@pytest.fixture(scope="session")
def feed():
    def process(engine, events, **options):
        with engine.transaction() as journal:
            return engine.process(journal, events, **options)

    return process


@pytest.fixture(scope="session")
def opinion():
    """What every member says of some new citations, and the routing."""

    def ask(engine):
        indexer, test = engine.indexer, planted(40, seed=9, first=900_000)
        said = [indexer.predict(test, member) for member in ("mule", *indexer.members)]
        return said, indexer.routing.baseline, indexer.routing.moves.tolist()

    return ask
