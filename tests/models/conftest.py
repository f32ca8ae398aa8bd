from itertools import pairwise

import pytest

from streamer.citation import Citation
from streamer.models.batch import LEARN
from streamer.models.indexer import Indexer, Plan
from streamer.settings import ModelSettings


@pytest.fixture
def indexer():
    def make(members="tuned", release=(), **settings):
        made = Indexer(ModelSettings(members=members, **{"memory": "100MB"} | settings))
        if release:
            made.load_mesh(release)
        return made

    return make


@pytest.fixture
def learn():
    def run(indexer, citations):
        plan = Plan()
        for citation in citations:
            indexer.plan(plan, LEARN, citation)
        return indexer.run(plan)

    return run


@pytest.fixture
def ranked():
    """A member's scores for a text, by name."""

    def ask(indexer, member, title, abstract=""):
        ranking = indexer.rank([Citation("1", title, abstract)]).rankings[member]
        pairs = zip(ranking.labels[0, : ranking.sizes[0]], ranking.scores[0], strict=False)
        return {indexer.vocabulary.names[label]: score for label, score in pairs}

    return ask


@pytest.fixture
def vectors():
    """A result's citations, as {feature: value}."""

    def unpack(result):
        for batch in result.batches:
            starts, features, values, *_ = batch.documents
            for a, b in pairwise(starts):
                yield dict(zip(features[a:b].tolist(), values[a:b].tolist(), strict=True))

    return lambda result: list(unpack(result))
