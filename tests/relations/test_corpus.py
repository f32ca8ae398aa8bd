import gzip

import pytest

from streamer.errors import InputError
from streamer.relations.context import context
from streamer.relations.corpus import read_corpus

CORPUS = """<?xml version="1.0" encoding="utf-8"?>
<corpus><document origId="7"><sentence text="α and β catenin bind actin">
<entity id="e0" charOffset="21-25" text="actin"/>
<entity id="e1" charOffset="0-0,8-14" text="α catenin"/>
<entity id="e2" charOffset="6-14" text="β catenin"/>
<pair id="p0" e1="e0" e2="e1" interaction="True"/>
<pair id="p1" e1="e1" e2="e2" interaction="False"/>
</sentence></document></corpus>"""


@pytest.mark.parametrize(
    "content",
    [
        CORPUS.encode(),
        gzip.compress(CORPUS.encode()),
        CORPUS.replace("\n", "\r\n").encode("utf-8-sig"),
        CORPUS.replace("utf-8", "UTF-16").encode("utf-16"),
    ],
    ids=["plain", "gzip", "windows", "utf-16"],
)
def test_offsets_are_inclusive_and_may_be_discontinuous(tmp_path, content):
    (tmp_path / "c.xml").write_bytes(content)
    binding, siblings = read_corpus(tmp_path / "c.xml").pairs
    assert binding.first.spans == ((0, 1), (8, 15))
    assert binding.sentence.name(binding.first) == "α catenin"
    assert binding.sentence.name(binding.second) == "actin"
    assert (binding.sentence.pmid, binding.interacts, siblings.interacts) == ("7", True, False)
    assert context(binding).between.words == ["bind"]
    assert context(siblings).enumerated


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("21-25", "21-26", "line 3: entity 'e0'.*do not fit.*inclusive"),
        ("6-14", "6-15", "line 5: entity 'e2'.*cover 'β catenin '.*inclusive"),
        ("21-25", "22-25", "cover 'ctin', not 'actin'"),
        ("21-25", "25-21", "do not fit"),
        ("21-25", "21", "charOffset '21' is not like"),
        ('id="e2"', 'id="e1"', "used twice"),
        ('e1="e0"', 'e1="e9"', "line 6: pair 'p0'.*no entity 'e9'"),
        ('"True"', '"maybe"', "interaction must be"),
        ("<pair", "<link", "no pairs"),
        ("</corpus>", "", "not well-formed"),
    ],
)
def test_faults_are_named_with_their_place(tmp_path, old, new, message):
    (tmp_path / "c.xml").write_text(CORPUS.replace(old, new))
    with pytest.raises(InputError, match=rf"c\.xml.*{message}"):
        read_corpus(tmp_path / "c.xml")


def test_the_public_corpora_have_their_published_counts(data):
    corpora = map(read_corpus, (data / "ppi/corpora").iterdir())
    assert {c.name: (len(c.pairs), sum(p.interacts for p in c.pairs)) for c in corpora} == {
        "AIMed": (5834, 1000),
        "BioInfer": (9666, 2534),
        "HPRD50": (433, 163),
        "IEPA": (817, 335),
        "LLL": (330, 164),
    }
