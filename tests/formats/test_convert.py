import json

import pytest

from streamer.citation import Citation, Deletion
from streamer.errors import SettingsError
from streamer.formats import jsonl
from streamer.formats.selection import Selection, by_date

HUMANS = {"mesh_names": ("Humans",)}
CITATIONS = [
    Citation("1", "T", "A", "The Lancet", 2019, "2020-03-31", **HUMANS),
    Citation("2", "T", "", "Gut", 2021, "2021-07-01", "Automated", **HUMANS),
    Citation("3", "T", "A", "Gut", 2020),
    Citation("4", "T"),
]
LINES = "".join(jsonl.encode(event).decode() + "\n" for event in [Deletion("9"), *CITATIONS])


@pytest.mark.parametrize(
    ("conditions", "pmids"),
    [
        ({}, "1234"),
        ({"since": "2020-03-31"}, "12"),
        ({"until": "2020-03"}, "13"),
        ({"since": "2020-02", "until": "2020"}, "1"),
        ({"journals": ["the lancet."]}, "1"),
        ({"methods": ["Manual", "curated"]}, "1"),
        ({"methods": ["automated"]}, "2"),
        ({"abstract": True, "labelled": False}, "3"),
        ({"abstract": False}, "24"),
    ],
)
def test_selection(conditions, pmids):
    assert "".join(c.pmid for c in filter(Selection(**conditions), CITATIONS)) == pmids


@pytest.mark.parametrize(
    "conditions",
    [{"since": "2020-13"}, {"until": "20"}, {"since": "2021", "until": "2020"}, {"methods": ["x"]}],
)
def test_a_senseless_selection_is_refused(conditions):
    with pytest.raises(SettingsError):
        Selection(**conditions)


def test_sorting_keeps_the_order_of_one_pmids_records():
    old, new = Citation("1", "old", year=2005), Citation("1", "new", year=2001)
    other, gone = Citation("2", "T", year=2003), Citation("3", "T", year=2002)
    ordered = by_date([old, gone, Deletion("3"), new, other])
    assert list(map(jsonl.decode_event, ordered)) == [gone, other, old, new, Deletion("3")]


def test_convert_selects_sorts_and_counts(streamer):
    done = streamer(
        "convert", "-", "--sort", "--since", "2020", "--drop-headings", input=LINES + "junk\n"
    )
    written = [json.loads(line) for line in done.stdout.splitlines()]
    assert [record["pmid"] for record in written] == ["3", "1", "2", "9"]
    assert "Humans" not in done.stdout
    assert "standard input: line 6" in done.stderr
    assert "3 citations and 1 deletion; 1 not selected; 1 bad record" in done.stderr


def test_convert_keeps_what_came_before_a_fault(streamer):
    done = streamer("convert", "-", input=LINES + '{"pmid": "5", "ti', fails=True)
    assert done.stdout == LINES
    assert "error: standard input: line 6: the file is truncated" in done.stderr
