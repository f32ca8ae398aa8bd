from itertools import permutations

import pytest
from msgspec.structs import replace

from streamer.checks import planted
from streamer.citation import Citation
from streamer.errors import InputError
from streamer.mesh.descriptor import Descriptor
from streamer.mesh.vocabulary import MAX_LABELS, Vocabulary

WHITE = Descriptor("D044465", "White People", ("Whites", "European Continental Ancestry Group"))
FORMS = [
    Citation("1", mesh_ids=("d044465",)),
    Citation("1", mesh_names=("WHITE  people",)),
    Citation("1", mesh_names=("whites",)),
    Citation("1", mesh_ids=("D044465",), mesh_names=("European Continental Ancestry Group",)),
]


def test_every_form_is_one_label_whenever_the_release_is_loaded():
    for order in permutations([*FORMS, WHITE]):
        vocabulary, numbers = Vocabulary(), []
        for item in order:
            if item is WHITE:
                vocabulary.load([WHITE])
            else:
                numbers += vocabulary.admit(item)[0]
        (label,) = vocabulary.current(numbers) if vocabulary.successors else set(numbers)
        assert (vocabulary.ids[label], vocabulary.names[label]) == (WHITE.id, WHITE.name)
        assert all(list(vocabulary.current(vocabulary.known(form))) == [label] for form in FORMS)


def test_a_name_that_came_first_gains_its_id():
    vocabulary = Vocabulary()
    first = vocabulary.admit(Citation("1", mesh_names=("Rats",)))
    assert (first, vocabulary.ids) == (([0], [(0, "Rats")]), ["Rats"])
    second = vocabulary.admit(Citation("1", mesh_names=("rats",), mesh_ids=("D051381",)))
    assert (second, vocabulary.ids) == (([0], []), ["D051381"])


def test_a_full_vocabulary_refuses_only_new_labels():
    vocabulary = Vocabulary()
    vocabulary.load([Descriptor(f"D{k:06}", f"Name {k}") for k in range(MAX_LABELS)])
    vocabulary.check(Citation("1", mesh_names=("name 7",)))
    with pytest.raises(InputError, match="65535 labels at most"):
        vocabulary.check(Citation("1", mesh_names=("Another",)))


def test_a_new_release_renames_deletes_and_adds(indexer, learn):
    stream = planted(500)
    old = {
        i: Descriptor(i, n) for c in stream for i, n in zip(c.mesh_ids, c.mesh_names, strict=True)
    }
    model = indexer("tuned,llda,neighbours,lexical,fused", list(old.values()))
    learn(model, stream)
    numbers = {id: model.vocabulary.find(id) for id in old}
    liver, kidney, heart, lung = (f"D90000{k}" for k in range(4))
    new = old | {liver: Descriptor(liver, "Hepar"), lung: Descriptor(lung, "Lung", ("Heart",))}
    del new[kidney], new[heart]
    changes = model.load_mesh([*new.values(), Descriptor("D800000", "Zika")])

    assert changes.added == {"D800000": "Zika"}
    assert changes.renamed == {liver: ("Liver", "Hepar")}
    assert changes.deleted == {kidney: ("Kidney", None), heart: ("Heart", lung)}
    assert {id: model.vocabulary.find(id) for id in old} == numbers
    assert model.vocabulary.find("Liver") == model.vocabulary.find("Hepar")
    test = planted(100, seed=1)
    for member in "mule", *model.members:
        assert not {h.id for p in model.predict(test, member) for h in p.labels} & {kidney, heart}
    for said, citation in zip(model.predict(test, "tuned"), test, strict=True):
        expected = {lung if id == heart else id for id in citation.mesh_ids} - {kidney}
        assert expected <= {h.id for h in said.labels}
    assert (
        model.rank([replace(test[0], title="Zika", abstract="")]).rankings["lexical"].sizes[0] == 1
    )


@pytest.mark.parametrize(("given", "id"), [("d051381", "D051381"), ("local-7", "local-7")])
def test_an_id_is_its_own_name_until_it_gets_one(given, id):
    vocabulary = Vocabulary()
    vocabulary.admit(Citation("1", mesh_ids=(given,)))
    assert vocabulary.ids == vocabulary.names == [id]
    vocabulary.admit(Citation("1", mesh_ids=(given,), mesh_names=("Rats",)))
    assert (vocabulary.ids, vocabulary.names) == ([id], ["Rats"])


@pytest.mark.parametrize("missing", ["mesh_ids", "mesh_names"])
def test_a_prediction_shows_no_id_or_name_that_came_later(indexer, learn, missing):
    stream = [replace(c, **{missing: ()}) for c in planted(100)] + planted(50, seed=1, first=200)
    single = indexer()
    said = list(learn(indexer(), stream).predictions(range(len(stream))))
    assert said == [p for citation in stream for p in learn(single, [citation]).predictions([0])]
    assert all(heading.id == heading.name for heading in said[99].labels)
    assert all(heading.id != heading.name for heading in said[-1].labels)
