"""Each format's own rules, and that all formats agree."""

import csv
import json
from collections import Counter

import pytest
from msgspec.structs import replace

from streamer import formats
from streamer.citation import Citation, Deletion
from streamer.errors import InputError
from streamer.formats import BadRecord
from streamer.formats.mesh import read_descriptors, read_hierarchy, release_in

TITLE = "CO2 and E. coli in Ménière's disease."
ABSTRACT = 'AIM: To test x 2 & "y". RESULTS: None {yet}.'
NAMES = ("Humans", "Leukemia, Myelogenous, Chronic, BCR-ABL Positive")
EXPECTED = Citation("12", TITLE, ABSTRACT, "Gut", 2016, "2017-03-04", mesh_names=NAMES)

XML = """<?xml version="1.0"?>
<!DOCTYPE PubmedArticleSet PUBLIC "-//NLM//DTD PubMedArticle//EN" "absent.dtd">
<PubmedArticleSet><PubmedArticle><MedlineCitation Status="MEDLINE"><PMID>12</PMID>
<DateCompleted><Year>2017</Year><Month>03</Month><Day>4</Day></DateCompleted>
<Article><Journal><JournalIssue><PubDate><MedlineDate>Winter 2016</MedlineDate></PubDate>
</JournalIssue><Title>Gut</Title></Journal>
<ArticleTitle>CO<sub>2</sub> and <i>E.</i> <i>coli</i> in M&#xe9;nière's disease.</ArticleTitle>
<Abstract><AbstractText Label="AIM">To test <mml:math>
    <mml:mi>x</mml:mi>
    <mml:mn>2</mml:mn></mml:math> &amp; "y".</AbstractText>
<AbstractText Label="RESULTS">None {yet}.</AbstractText>
<CopyrightInformation>(c) Someone</CopyrightInformation></Abstract>
<AuthorList><Author><LastName>Li</LastName></Author></AuthorList></Article>
<CommentsCorrectionsList><CommentsCorrections><PMID>99</PMID></CommentsCorrections>
</CommentsCorrectionsList>
<MeshHeadingList><MeshHeading><DescriptorName>Humans</DescriptorName></MeshHeading>
<MeshHeading><DescriptorName>Leukemia, Myelogenous, Chronic, BCR-ABL Positive</DescriptorName>
<QualifierName>blood</QualifierName></MeshHeading></MeshHeadingList>
</MedlineCitation></PubmedArticle></PubmedArticleSet>
"""
MEDLINE = f"""
PMID- 12
OWN - NLM
DCOM- 20170304
DP  - Winter 2016
TI  - {TITLE}
AB  - AIM: To test x 2 & "y".
{" " * 6}
      RESULTS: None {{yet}}.
JT  - Gut
MH  - Humans
MH  - *Leukemia, Myelogenous, Chronic,
      BCR-ABL Positive/*blood/drug
      therapy
SO  - Gut. 2016.
"""
FIELDS = {
    "pmid": "12",
    "title": TITLE,
    "abstractText": ABSTRACT,
    "journal": "Gut",
    "year": "Winter 2016",
    "dateCompleted": "2017-03-04",
    "meshMajor": NAMES,
}
LINE = json.dumps(FIELDS, ensure_ascii=False)
QUOTED = ABSTRACT.replace('"', '""')
CSV = f"""PMID,Title,Abstract,Journal,Year,Date completed,MeSH terms
12,{TITLE},"{QUOTED}",Gut,2016.0,4-Mar-2017,"Humans; {NAMES[1]}/blood"
"""
SAME = {
    "xml": XML,
    "medline": MEDLINE,
    "jsonl": LINE + "\n",
    "other keys": LINE.replace("abstractText", "Abstract").replace('"pmid": "12"', '"PMID": 12'),
    "indented": json.dumps(FIELDS, indent=2),
    "array": json.dumps([FIELDS], indent=1),
    "bioasq": f'{{"articles":[\n{LINE}]}}',
    "bioasq 2013": f"{{'articles'=[\n{LINE},\n]}}\n",
    "bioasq tail": f"{LINE},\n]}}\n",
    "upload": json.dumps({"username": "a", "documents": [FIELDS], "system": "b"}),
    "csv": CSV,
    "csv under a title": "My search\n\n" + CSV + ",,,\n" + CSV.splitlines()[0],
    "tsv": "pmid\ttitle\tabstractText\tjournal\tyear\tdateCompleted\tmeshMajor\n"
    f"12\t{TITLE}\t{ABSTRACT}\tGut\t2016\t2017/03/04\t{list(NAMES)}\n",
}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", SAME)
def test_one_citation_is_the_same_in_every_format(load, name, encoding, ending):
    assert list(load(SAME[name].replace("\n", ending).encode(encoding))) == [EXPECTED]


@pytest.mark.parametrize("name", ["xml", "medline", "jsonl", "bioasq 2013", "indented", "csv"])
def test_files_joined_end_to_end(load, name):
    assert list(load(SAME[name] * 3)) == [EXPECTED] * 3


@pytest.mark.parametrize("name", SAME)
def test_another_encoding_is_refused_until_it_is_named(load, name):
    content = SAME[name].replace("\\u00e8", "è").encode("cp1252")
    line = content.count(b"\n", 0, content.index(b"\xe8")) + 1
    with pytest.raises(InputError, match=rf"input.dat: line {line}: byte 0xe[89] is not UTF-8"):
        list(load(content))
    assert list(load(content, encoding="cp1252")) == [EXPECTED]


def test_xml_may_declare_its_encoding(load):
    content = XML.replace('"1.0"', '"1.0" encoding="ISO-8859-1"').encode("latin-1")
    assert list(load(content)) == list(load(content, encoding="latin-1")) == [EXPECTED]


def article(body, pmid="<PMID>1</PMID>"):
    return f"<PubmedArticle><MedlineCitation>{pmid}{body}</MedlineCitation></PubmedArticle>\n"


def test_stand_ins_for_title_and_abstract(load):
    xml = article(
        "<Article><ArticleTitle>[Not Available].</ArticleTitle>"
        "<VernacularTitle>Le foie.</VernacularTitle></Article>"
        '<OtherAbstract Language="fre"><AbstractText>Oui.</AbstractText></OtherAbstract>'
        "<OtherAbstract><AbstractText>Yes.</AbstractText></OtherAbstract>"
    )
    text = (
        "PMID- 1\nTI  - [Not Available].\nTT  - Le foie.\n"
        "OAB - Oui.\nOABL- fre\nOAB - Yes.\nOABL- eng"
    )
    assert list(load(xml)) == list(load(text)) == [Citation("1", "Le foie.", "Yes.")]


def test_a_book_is_a_citation_without_headings(load):
    xml = """<PubmedBookArticle><BookDocument><PMID>1</PMID><Book><BookTitle>Genes</BookTitle>
    <PubDate><Year>1993</Year></PubDate><AuthorList/></Book><ArticleTitle>One</ArticleTitle>
    <AuthorList><Author/></AuthorList></BookDocument></PubmedBookArticle>"""
    text = "PMID- 1\nDP  - 1993\nTI  - One\nBTI - Genes\n"
    assert list(load(xml)) == list(load(text)) == [Citation("1", "One", "", "Genes", 1993)]


def test_ids_versions_methods_and_deletions(load):
    body = """<ArticleTitle>T</ArticleTitle><DescriptorName UI="D006801">Humans</DescriptorName>"""
    record = article(body, '<PMID Version="2">1</PMID>').replace(
        "<MedlineCitation>", '<MedlineCitation IndexingMethod="Curated">'
    )
    deletions = "<DeleteCitation><PMID>7</PMID><PMID>8</PMID></DeleteCitation>"
    citation = Citation("1", "T", mesh_names=("Humans",), mesh_ids=("D006801",), version=2)
    assert list(load(f"<PubmedArticleSet>{record}{deletions}</PubmedArticleSet>")) == [
        replace(citation, indexing_method="Curated"),
        Deletion("7"),
        Deletion("8"),
    ]


def test_tags_in_comments_and_cdata_are_text(load):
    body = """<!-- </PubmedArticle><AuthorList> --><ArticleTitle><![CDATA[a </PubmedArticle>]]>
    b</ArticleTitle><AuthorList></AuthorList>"""
    content = f"<!-- {article('')} -->" + article(body)
    assert list(load(content)) == [Citation("1", "a </PubmedArticle> b")]


def test_entities_are_never_expanded(load, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    (tmp_path / "set.dtd").write_text('<!ENTITY c "hidden">')
    doctype = f"""<!DOCTYPE PubmedArticleSet SYSTEM "{tmp_path}/set.dtd" [
    <!ENTITY a SYSTEM "file://{tmp_path}/secret"><!ENTITY b "hidden">]>"""
    records = [article(f"<ArticleTitle>&{e};</ArticleTitle>") for e in ("a", "b", "c", "amp")]
    *bad, good = load(doctype + "".join(records))
    assert ["not defined" in str(item) for item in bad] == [True] * 3
    assert good.title == "&"


GOOD = {
    "xml": article("<ArticleTitle>T</ArticleTitle><AuthorList></AuthorList>"),
    "json": '{"pmid":1,"title":"T"}\n',
    "bioasq": '{"pmid":1,"title":"T"},\n',
    "medline": "PMID- 1\nTI  - T\n\n",
    "csv": '1,"T",\n',
}
AROUND = {"bioasq": '{{"articles":[\n{}]}}', "csv": "pmid,title,mesh\n{}"}


@pytest.mark.parametrize(
    ("kind", "record", "cause"),
    [
        ("xml", article("<ArticleTitle>a & b</ArticleTitle>"), "malformed XML"),
        ("xml", "<PubmedArticle><MedlineCitation><PMID>5</PMID><AuthorList>", "malformed XML"),
        ("xml", article("<ArticleTitle>T</ArticleTitle><X><PMID>9</PMID></X>", ""), "no PMID"),
        ("xml", "<PMID>5</PMID>", "no <MedlineCitation>"),
        ("xml", article("<i>" * 300 + "</i>" * 300), "depth"),
        ("xml", article("<b/>" * 1_100_000), "limit of 4 MB"),
        ("json", '{"pmid":2}\n', "neither title nor abstract"),
        ("json", '{"pmid":2,"headline":"T","journal":"J"}\n', "neither title nor abstract"),
        ("json", '{"pmid":"x","title":"T"}\n', "not a whole number"),
        ("json", '{"pmid":2,"title":"T","meshMajor":"Humans"}\n', "meshMajor"),
        ("json", '{"pmid":2,"title":"T","dateCompleted":"01/02/2024"}\n', "YYYY-MM-DD"),
        ("json", '{"pmid":2,"title":"' + "x" * 200_001 + '"}\n', "200,000 characters"),
        ("json", '{"x":' + "[" * 100_000 + "\n", "nested"),
        ("json", '{"pmid":2,"tit\n', "JSON|truncated"),
        ("bioasq", '{"pmid":2,"title":"5" tall"},\n', "malformed"),
        ("bioasq", '{"pmid":2,"title":"T",\n', "truncated|malformed"),
        ("medline", "PMID- 2\nTI  - a\nunindented\n\n", "no tag"),
        ("medline", "PMID- 2\nTI  - a\n\nTI  - b\n\n", "two titles"),
        ("csv", "2,a,b,c\n", "4 cells under 3 columns"),
        ("csv", '2,"open,\n', "quote"),
        ("csv", "3.09E+07,T,\n", "rounded"),
        ("csv", '2,T,"Aged, Humans"\n', "semicolons"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_record_costs_only_itself(load, kind, record, cause):
    content = AROUND.get(kind, "{}").format(GOOD[kind] + record + GOOD[kind])
    before, bad, after = load(content)
    assert before == after == Citation("1", "T")
    line = (kind in AROUND) + GOOD[kind].count("\n") + 1
    assert isinstance(bad, BadRecord)
    with pytest.raises(InputError, match=rf"input.dat: line {line}: [^\n]*({cause})[^\n]*$"):
        raise InputError(str(bad))


@pytest.mark.parametrize(
    "typed", ["1234567.0", "1,234,567", "1.234.567", "1 234 567", "1.234567E+06", "PMID: 1234567"]
)
def test_pmids_as_spreadsheets_write_them(load, typed):
    assert list(load(f"Title;PMID\nT;{typed}\n")) == [Citation("1234567", "T")]


def test_quotes_in_unquoted_tsv_are_text(load):
    rows = list(load('pmid\ttitle\n1\t"Open\n2\t"Shut" cases\n'))
    assert [row.title for row in rows] == ['"Open', '"Shut" cases']


def test_ids_in_a_column_of_headings(load):
    [citation] = load("pmid,title,mesh_terms\n1,T,D000818:Animals; D006801:Humans\n")
    assert citation.mesh_ids == ("D000818", "D006801")
    assert citation.mesh_names == ("Animals", "Humans")


def test_the_real_files_give_their_counts(data):
    folder = data / "medline" / "files"
    with (folder / "SOURCES.tsv").open() as sources:
        rows = list(csv.DictReader(sources, delimiter="\t"))
    assert len(rows) >= 16
    for row in rows:
        if "true RIS" in row["special"]:
            with pytest.raises(InputError, match=r"RIS.*in PubMed, choose Save"):
                list(formats.read(folder / row["file"]))
            continue
        events = formats.read(folder / row["file"], on_bad=pytest.fail)
        labelled = [event.labelled for event in events if isinstance(event, Citation)]
        assert (len(labelled), sum(labelled)) == (int(row["citations"]), int(row["with_mesh"]))


def test_real_exports_of_one_search_agree(data):
    folder = data / "medline" / "files"
    text = {c.pmid: c for c in formats.read(folder / "pubmed_export_named_ris.ris")}
    table = list(formats.read(folder / "pubmed_export_bom.csv"))
    assert [(c.title, c.year) for c in table] == [
        (text[c.pmid].title.removesuffix("."), text[c.pmid].year) for c in table
    ]
    legacy = next(formats.read(folder / "pubmed_export_legacy.csv"))
    assert (legacy.pmid, legacy.journal, legacy.year) == ("31351358", "Gait Posture", 2019)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("pubmed20n0014.xml.gz", {True: 29_998, False: 2}),
        ("pubmed21n1298.xml.gz", {True: 335, False: 20_453, "deleted": 20}),
    ],
)
def test_whole_nlm_files(nlm, name, counts):
    events = formats.read(nlm / name, on_bad=pytest.fail)
    assert Counter(getattr(event, "labelled", "deleted") for event in events) == counts


def test_full_mesh_records_give_only_their_own_ids_and_terms(data):
    descriptors = read_descriptors(data / "mesh" / "nlm-samples" / "desc-samples.xml")
    first = descriptors[0]
    assert len({descriptor.id for descriptor in descriptors}) == 43
    assert (first.id, first.name, first.terms[0]) == ("D000001", "Calcimycin", "Calcimycin")
    assert "A23187" in first.terms
    assert not {"Anti-Bacterial Agents", "immunology"} & set(first.terms)
    assert [number[0] for number in first.tree_numbers] == ["D"]


@pytest.mark.parametrize(
    ("reader", "content", "cause"),
    [
        (read_descriptors, "", "no MeSH descriptor"),
        (read_descriptors, XML, "line 3: found '<PubmedArticleSet>'"),
        (read_descriptors, "<DescriptorRecordSet>\n", "truncated"),
        (read_descriptors, "<DescriptorRecord></DescriptorRecord>", "line 1: .*lacks its id"),
        (read_hierarchy, "a b\n\nc d e\n", "line 3: expected a parent"),
    ],
)
def test_a_faulty_vocabulary_is_refused(tmp_path, reader, content, cause):
    (tmp_path / "mesh").write_text(content)
    with pytest.raises(InputError, match=f"mesh: .*{cause}"):
        reader(tmp_path / "mesh")


def test_the_newest_release_in_a_mirror(tmp_path):
    assert release_in(tmp_path) is None
    (tmp_path / "mesh").mkdir()
    for name in ("desc2023.xml", "mesh/desc2024.gz", "mesh/desc2024.xml", "mesh/supp2025.gz"):
        (tmp_path / name).touch()
    assert release_in(tmp_path) == tmp_path / "mesh" / "desc2024.gz"
