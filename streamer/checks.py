"""The contract that every member keeps. `check_member("module:Class")` runs it on yours.

The checks drive a real indexer over a small stream in which each label has words of its own.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

from streamer.citation import Citation, Deletion
from streamer.models.batch import CORRECT, FORGET, LEARN
from streamer.models.indexer import Indexer, Plan
from streamer.settings import ModelSettings, validated
from streamer.store import snapshot

Said = list[list[tuple[str, float]]]
TOPICS = """Liver Kidney Heart Lung Brain Spleen Insulin Glucose Calcium Sodium Aspirin Morphine
Asthma Malaria Measles Anemia Rats Mice Dogs Sheep"""


def planted(count: int, seed: int = 0, first: int = 1) -> list[Citation]:
    """Made-up citations, each with three labels, whose names and marker words are in its text."""
    random, topics, citations = Random(seed), TOPICS.split(), []

    def word(stem: str, kinds: int) -> str:
        return f"{stem.lower()}{'bcdfghjklmnpqrtvwz'[random.randrange(kinds)]}x"

    for pmid in range(first, first + count):
        labels = random.sample(range(len(topics)), 3)
        names = tuple(topics[label] for label in labels)
        words = [word(name[:3], 6) for name in names * 5] + [word("noi", 18) for _ in range(10)]
        random.shuffle(words)
        ids = tuple(f"D9{label:05}" for label in labels)
        text = " and ".join(names), " ".join(words)
        citations.append(
            Citation(str(pmid), *text, "Planted", 2000, mesh_names=names, mesh_ids=ids)
        )
    return citations


def _indexer(member: str) -> Indexer:
    return Indexer(validated(ModelSettings, {"members": [member], "memory": "100MB"}))


def _learn(indexer: Indexer, citations: Sequence[Citation]) -> Said:
    """Returns what the member predicted for each citation before it learnt it."""
    plan = Plan()
    for citation in citations:
        indexer.plan(plan, LEARN, citation)
    predictions = indexer.run(plan).predictions(range(len(citations)), indexer.settings.members[0])
    return [[(heading.id, heading.score) for heading in p.labels] for p in predictions]


def check_learns_a_planted_answer(member: str) -> None:
    indexer, test = _indexer(member), planted(50, seed=1)
    _learn(indexer, planted(600))
    predictions = indexer.predict(test, member)
    pairs = [
        ({h.id for h in p.labels}, {*c.mesh_ids}) for p, c in zip(predictions, test, strict=True)
    ]
    micro_f = 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)
    assert micro_f > 0.8, f"micro-F is {micro_f:.2f} on a stream with an obvious answer"


def check_ranks_soundly_whatever_the_text(member: str) -> None:
    indexer = _indexer(member)
    odd = [
        Citation("1"),
        Citation("2", "the of"),
        Citation("3", "β 肝臓 \0"),
        Citation("4", "ab 1 " * 9000),
    ]
    for stream in (), planted(100) + [replace(c, mesh_ids=("D900001",)) for c in odd]:
        _learn(indexer, stream)
        ranking = indexer.rank(odd + planted(5)).rankings[member]
        for labels, scores, size, chosen, _ in zip(*ranking, strict=True):
            assert 0 <= chosen <= size, "it chose more labels than it ranked"
            assert len(set(labels[:size])) == size, "a label is ranked twice"
            assert np.all(labels[:size] < len(indexer.vocabulary)), "a label is unknown"
            assert np.all(np.diff([1, *scores[:size], 0]) <= 0), "scores must fall from 1 to 0"


def check_ignores_how_the_stream_is_cut(member: str) -> None:
    stream, pieces = planted(450), _indexer(member)
    said = [
        row
        for a, b in ((0, 1), (1, 3), (3, 230), (230, 450))
        for row in _learn(pieces, stream[a:b])
    ]
    assert said == _learn(_indexer(member), stream), "predictions depend on batches or on chance"


def check_predicting_changes_nothing(member: str) -> None:
    stream, asked = planted(200), _indexer(member)
    _learn(asked, stream[:100])
    asked.predict(planted(30, seed=1), member)
    same = _learn(asked, stream[100:]) == _learn(_indexer(member), stream)[100:]
    assert same, "predicting changed the model"


def check_predicts_before_it_sees_the_headings(member: str) -> None:
    *stream, last = planted(150)
    last = replace(last, title=f"{last.title} in the pancreas")
    other = replace(last, mesh_names=("Pancreas",), mesh_ids=("D800000",))
    a, b = (_learn(_indexer(member), [*stream, citation]) for citation in (last, other))
    assert a == b, "a citation's headings reached a prediction made before they came"


def check_takes_a_new_label_at_any_time(member: str) -> None:
    indexer = _indexer(member)
    _learn(indexer, planted(300))
    new = [
        replace(
            c,
            title=f"Zika {c.title}",
            abstract=f"zikv flavivirus {c.abstract}",
            mesh_names=(*c.mesh_names, "Zika"),
            mesh_ids=(*c.mesh_ids, "D800000"),
        )
        for c in planted(100, seed=1)
    ]
    said = _learn(
        indexer, [c for pair in zip(new, planted(100, seed=2), strict=True) for c in pair]
    )
    assert sum("D800000" in dict(row) for row in said[-40::2]) > 10, "a new label is not predicted"


def check_takes_corrections_and_deletions(member: str) -> None:
    indexer, stream, plan = _indexer(member), planted(300), Plan()
    _learn(indexer, stream)
    indexer.plan(plan, CORRECT, replace(stream[7], mesh_names=(), mesh_ids=("D800000",)), 7)
    indexer.plan(plan, FORGET, Deletion(stream[8].pmid), 8)
    indexer.run(plan)
    assert all(_learn(indexer, planted(5, seed=1))), "it stopped predicting"


def check_goes_on_from_a_snapshot(member: str) -> None:
    stream, first, second = planted(300), _indexer(member), _indexer(member)
    _learn(first, stream[:200])
    with TemporaryDirectory() as folder:
        path = Path(folder, "member.snapshot")
        second.restore(snapshot.read(path, snapshot.write(path, first.state())), learning=True)
    assert _learn(second, stream[200:]) == _learn(first, stream[200:]), "a snapshot lost something"


CHECKS: list[Callable[[str], None]] = [
    check for name, check in list(globals().items()) if name.startswith("check_")
]


def check_member(member: str) -> None:
    """Raises AssertionError, with the reason, at the first rule that the member breaks."""
    for check in CHECKS:
        check(member)
