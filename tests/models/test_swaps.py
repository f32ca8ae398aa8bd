"""Headings that indexers begin to give in each other's place."""

from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from streamer.checks import planted
from streamer.models.explain import explain
from streamer.models.meanings import Meanings
from streamer.store import snapshot

LIVER, KIDNEY = "D900000", "D900001"
SWAP = {LIVER: KIDNEY, KIDNEY: LIVER}
MEMBERS = "llda,neighbours,lexical,tuned,fused"


def swapped(citations):
    return [
        replace(c, mesh_names=(), mesh_ids=[SWAP.get(i, i) for i in c.mesh_ids]) for c in citations
    ]


STREAM = planted(1500) + swapped(planted(160, seed=1, first=2000))


def recall(predictions, citations):
    pairs = zip(predictions, citations, strict=True)
    return np.mean(
        [i in {h.id for h in p.labels} for p, c in pairs for i in c.mesh_ids if i in SWAP]
    )


def test_adapting_relearns_a_swap_at_once(indexer, learn):
    on, off = (
        recall(learn(indexer(adapt=adapt), STREAM).predictions(range(1580, 1660)), STREAM[1580:])
        for adapt in (True, False)
    )
    assert on > 0.9 > 0.6 > off


@pytest.mark.parametrize("member", MEMBERS.split(","))
def test_every_member_follows_a_swap_and_its_undoing(indexer, learn, member):
    model, test = indexer(MEMBERS), planted(60, seed=2)
    learn(model, STREAM)
    assert recall(model.predict(test, member), swapped(test)) == 1
    learn(model, planted(160, seed=3, first=3000))
    assert recall(model.predict(test, member), test) == 1
    assert not model.meanings.pairs


def test_batches_and_snapshots_change_nothing(indexer, learn, tmp_path):
    whole, single, reopened = (indexer(MEMBERS) for _ in range(3))
    said = list(learn(whole, STREAM).predictions(range(1500, 1660)))
    learn(single, STREAM[:1500])
    assert said == [p for c in STREAM[1500:] for p in learn(single, [c]).predictions([0])]
    checksum = snapshot.write(tmp_path / "model", single.state())
    reopened.restore(snapshot.read(tmp_path / "model", checksum), learning=False)
    for member in MEMBERS.split(","):
        assert whole.predict(STREAM[:60], member) == reopened.predict(STREAM[:60], member)


def test_an_explanation_gives_the_evidence_of_the_new_meaning(indexer, learn):
    model = indexer(MEMBERS)
    learn(model, STREAM)
    about_liver = {c.pmid for c in STREAM if "Liver" in c.title}
    citation = next(c for c in planted(60, seed=2) if set(c.mesh_ids) & set(SWAP) == {LIVER})
    (heading,) = (h for h in next(explain(model, [citation])).labels if h.id in SWAP)
    assert heading.id == KIDNEY
    assert [term.text for term in heading.terms] == ["Liver"]
    assert heading.words[0].text.lower().startswith("liv")
    assert heading.similar
    assert {near.pmid for near in heading.similar} <= about_liver


def test_trades_compose_as_a_permutation():
    random, meanings, plain = Random(0), Meanings(), list(range(6))
    for _ in range(50):
        a, b = random.sample(range(6), 2)
        meanings, plain[a], plain[b] = meanings.traded(a, b), plain[b], plain[a]
        assert [meanings.of(label) for label in range(6)] == plain


def test_a_model_that_is_lost_trades_nothing(indexer, learn):
    pairs = zip(planted(300, seed=1), planted(300, seed=2), strict=True)
    stream = planted(1200) + [replace(a, mesh_names=(), mesh_ids=b.mesh_ids) for a, b in pairs]
    assert not any(batch.trades.any() for batch in learn(indexer(), stream).batches)
