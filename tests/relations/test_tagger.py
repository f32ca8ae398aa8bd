import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.citation import Citation
from streamer.errors import InputError
from streamer.relations.dictionary import read_dictionary
from streamer.relations.sentences import split
from streamer.relations.tagger import mentions, tag

GENES = """hgnc_id	symbol	name	locus_group	alias_symbol	prev_name
1	CAT	catalase	coding
2	WAS	WASP actin nucleation promoting factor	coding		Wiskott-Aldrich syndrome
3	IL6	interleukin 6	coding	IL-6|HGF|SHARED1
4	HGF	hepatocyte growth factor	coding	SHARED1
5	TGFB1	transforming growth factor beta 1	coding	TGF-beta1
6	IL6R	interleukin 6 receptor	coding
7	TP53	tumor protein p53	coding	p53
8	IMPACT	impact RWD domain protein	coding
9	PROS1	protein S	coding
10	AGTR1	angiotensin II receptor type 1	coding	AT1
11	SIGA	sigma(A)	coding
12	ACE	angiotensin I converting enzyme	coding
"""


@pytest.fixture(scope="module")
def dictionary(tmp_path_factory):
    path = tmp_path_factory.mktemp("genes") / "genes.tsv"
    path.write_text(GENES)
    return read_dictionary(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("IL-6, IL6 and Il6 activate TGF-β1.", "IL-6=3|IL6=3|Il6=3|TGF-β1=5"),
        ("The Interleukin-6 receptor and HGF bind.", "Interleukin-6 receptor=6|HGF=4"),
        ("Catalase (CAT) fell. CAT then rose.", "Catalase=1|CAT=1|CAT=1"),
        ("Angiotensin-converting enzyme (ACE) fell.", "ACE=12"),
        ("The WAS gene is short, and WAS is old.", "WAS=2|WAS=2"),
        ("Inflammatory cytokines (IL-6) rose.", "IL-6=3"),
        ("It binds sigma(A) and p53-bound catalase ", "sigma(A)=11|p53=7|catalase=1"),
        ("A computerised axial tomography (CAT) scan showed CAT protein.", ""),
        ("Adverse childhood experiences (ACE) alter gene expression.", ""),
        ("The cat was given proteins at 1 h. Was protein bound?", ""),
        ("THE IMPACT OF PROTEIN WAS SMALL. Impact on gene expression.", ""),
        ("In the ACE trial, a receptor was blocked.", ""),
        ("SHARED1 protein is low in Wiskott-Aldrich syndrome.", ""),
    ],
)
def test_mentions(dictionary, text, expected):
    found = mentions(dictionary, text)
    assert "|".join(f"{text[start:end]}={gene}" for start, end, gene in found) == expected


@given(st.lists(st.sampled_from(["IL-6", "catalase", "İ", "β", " ", ". ", "(", ")", "\n", "-"])))
def test_offsets_point_at_the_names(dictionary, parts):
    text = "".join(parts)
    for sentence in tag(dictionary, Citation("1", text, "İ catalase binds IL-6. " + text)):
        for entity in sentence.entities:
            assert dictionary.find(sentence.name(entity)).id == entity.id
            assert sentence.name(entity) in ("IL-6", "catalase")


def test_sentences():
    sentences = [
        "Ito et al. (2001) grew E. coli, e.g. K12, at pH 7.4 (Fig. 2).",
        "p53 was lost vs. Control.",
        "Why (ref. 3)?",
        "β-catenin binds protein A.",
        "mTOR does not",
    ]
    text = " ".join(sentences)
    assert [text[start:end] for start, end in split(text)] == sentences


@pytest.mark.parametrize(
    "table",
    [
        "7\tTP53\n7\tp53\n",
        "7,TP53,p53\n",
        "7\u00a0,TP53\u00a0,p53\n",
        "\ufeffMy genes;;\r\n\r\nName;ID;Synonyms\r\n TP53 ;7;p53\r\n;;\r\n",
        "HGNC ID\tApproved symbol\tAlias symbols\n7\tTP53\tp53\n",
        'id,label\n7,"TP53|p53"\n',
    ],
)
def test_any_table_of_ids_and_names(tmp_path, table):
    (tmp_path / "genes").write_text(table, newline="")
    terms = read_dictionary(tmp_path / "genes").terms
    assert {term.spelling: term.id for term in terms.values()} == {"TP53": "7", "p53": "7"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"TP53\nIL6\n", "no rows with two columns"),
        (b"id\tname\n", "no names"),
        (b"1\tA1\n2\tcaf\xe9\n", "line 2: not UTF-8"),
        (b'1,"TP53\n2,IL6\n', "line 2"),
    ],
)
def test_bad_tables(tmp_path, content, message):
    (tmp_path / "genes").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_dictionary(tmp_path / "genes")
