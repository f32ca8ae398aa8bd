"""Models on planted answers."""

import numpy as np
import pytest
from msgspec.structs import replace

from streamer.checks import planted
from streamer.citation import Citation
from streamer.mesh.descriptor import Descriptor
from streamer.models.text import new_tokens, pack, tokenise

RELEASE = [
    Descriptor("D000001", "Anemia, Hemolytic", ("Hemolytic Anemias",), ("C15.1.2",)),
    Descriptor("D000002", "Anemia", (), ("C15.1",)),
    Descriptor("D000003", "Acquired Immunodeficiency Syndrome", ("AIDS",)),
    Descriptor("D000004", "Interleukin-2", ("IL-2",)),
    Descriptor("D000005", "Amyloid beta-Peptides"),
    Descriptor("D000006", "Vitamin A"),
]


def size_of(memory):
    return memory.nbytes if isinstance(memory, np.ndarray) else sum(map(size_of, memory))


def words(text):
    tokens, letters = new_tokens()
    return tokens[: tokenise(pack([text]).data, tokens, 0, letters)]["word"].tolist()


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Tumours of the OESOPHAGUS", "tumor esophagus"),
        ("randomised studies, centres", "randomized study center"),
        ("Sjögren’s β-cells", "Sjogren beta cell"),
        ("IL2 rose 3.25", "IL-2 rose 3.9"),
        ("abscesses and reflexes", "abscess reflex"),
    ],
)
def test_spellings_fold(a, b):
    assert words(a) == words(b) != []


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Haemolytic anaemias in dogs", {"Anemia, Hemolytic", "Anemia"}),
        ("The blood was hemolytic. Anemia followed.", {"Anemia"}),
        ("IL2 in AIDS", {"Interleukin-2", "Acquired Immunodeficiency Syndrome"}),
        ("Hearing aids", set()),
        ("Amyloid β peptide and vitamin A", {"Amyloid beta-Peptides", "Vitamin A"}),
        ("A vitamin for a child", set()),
    ],
)
def test_lexical_finds_terms(indexer, ranked, text, found):
    assert set(ranked(indexer("lexical", RELEASE), "lexical", text)) == found


def test_lexical_learns_which_matches_to_trust(indexer, learn, ranked):
    model = indexer("lexical", RELEASE)
    learn(model, [Citation("1", "Anemia and IL-2", mesh_ids=("D000002",))] * 50)
    scores = ranked(model, "lexical", "Anemia, vitamin A and IL-2")
    assert scores["Anemia"] > 0.9 > scores["Vitamin A"] > 0.1 > scores["Interleukin-2"]


def test_a_descriptor_that_was_never_a_label_is_published(indexer, learn):
    names = [f"Zo{a}{b}{c}x" for a in "bcdfghk" for b in "bcdfghk" for c in "bcdfghklmnprt"]
    release = [Descriptor(f"D8{k:05}", name) for k, name in enumerate(names)]
    *stream, last = (
        replace(
            c,
            title=f"{d.name} in {c.title}",
            mesh_ids=(*c.mesh_ids, d.id),
            mesh_names=(*c.mesh_names, d.name),
        )
        for c, d in zip(planted(600), release, strict=False)
    )
    model = indexer("tuned,lexical,fused", release)
    learn(model, stream)
    assert {h.id for h in model.predict([last])[0].labels} == set(last.mesh_ids)


def test_llda_recovers_planted_topics_and_forgets_them(indexer, learn, ranked):
    topics = {
        "Liver": "hepatic bile ductx",
        "Heart": "cardiac valve aorta",
        "Lung": "alveolar air cough",
    }

    def stream(*groups):
        return [Citation("1", " ".join(topics[n] for n in g), mesh_names=g) for g in groups]

    model = indexer("llda", window=90)
    learn(model, stream(("Liver", "Heart"), ("Heart", "Lung"), ("Lung", "Liver")) * 30)
    memory = model.members["llda"].memory
    for name, text in topics.items():
        scores = ranked(model, "llda", text)
        assert max(scores, key=scores.get) == name
    # No citation had a single label, so only resampling can have sorted the words out.
    assert np.sort(memory.counts.values[:, 0])[-9:].sum() > 0.97 * memory.totals.sum()

    learn(model, stream(("Heart", "Lung")) * 89)
    assert "Liver" in ranked(model, "llda", topics["Liver"])
    learn(model, stream(("Heart", "Lung")))
    assert "Liver" not in ranked(model, "llda", topics["Liver"])
    assert memory.totals[model.vocabulary.find("Liver")] == 0


def test_fused_gives_the_planted_probability(indexer, learn):
    random = np.random.default_rng(0)
    stream = [
        replace(c, mesh_names=(), mesh_ids=c.mesh_ids + ("D800000",) * (random.random() < 0.3))
        for c in planted(2000)
    ]
    model = indexer("tuned,fused")
    ranking = learn(model, stream).rankings["fused"]
    scores = ranking.scores[1500:][ranking.labels[1500:] == model.vocabulary.find("D800000")]
    assert scores.mean() == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("memory", [60 * 10**6, 90 * 10**6, 4 * 10**9])
def test_the_arrays_follow_the_budget(indexer, memory):
    model = indexer("tuned,metalabeler,llda,neighbours,lexical,fused", memory=memory)
    arrays = size_of(
        [model.frequencies, model.lexicon, *(m.memory for m in model.members.values())]
    )
    assert 20 * 10**6 < memory - arrays < 30 * 10**6  # What is left is for MeSH.


def test_a_full_table_evicts_the_same_however_the_stream_is_cut(indexer, learn):
    from streamer.models.rows import new_rows

    def cramped(*parts):
        model = indexer()
        vanilla = model.members["vanilla"]
        vanilla.memory = vanilla.memory._replace(rows=new_rows(model.settings.features, 2500, 3))
        for part in parts:
            learn(model, part)
        return model.predict(test)

    stream, test = planted(500), planted(30, seed=1)
    said = cramped(stream)
    assert said == cramped(stream[:77], stream[77:])
    assert all(p.labels[0].id in c.mesh_ids for p, c in zip(said, test, strict=True))


def test_an_old_citation_gets_the_habits_of_its_years(indexer, learn):
    old = [
        replace(c, year=1990, mesh_names=(), mesh_ids=(*c.mesh_ids, "D800000"))
        for c in planted(400)
    ]
    model, test = indexer("tuned,fused"), planted(1, seed=2)[0]
    learn(model, old + planted(4000, seed=1))
    ranking = model.rank([replace(test, year=1990), test]).rankings["fused"]
    then, now = ranking.scores[ranking.labels == model.vocabulary.find("D800000")]
    assert then > 100 * now
