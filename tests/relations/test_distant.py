import pytest

from streamer.citation import Citation, Deletion
from streamer.errors import InputError
from streamer.relations.dictionary import read_dictionary
from streamer.relations.distant import candidates, read_interactions, weak_pool
from streamer.relations.options import Filters
from streamer.relations.sentences import Sentence

KNOWN = {frozenset("XY")}
OFF = Filters(False, False, False)


@pytest.fixture
def sound(pair):
    return [pair("[Y] binds [X].", pmid="8"), pair("[X] and [Z] were seen.", pmid="9")]


def test_labels_come_from_the_table_and_repeats_count_once(sound):
    assert [each.interacts for each in weak_pool(sound * 2, KNOWN, Filters())] == [True, False]


@pytest.mark.parametrize(
    ("name", "marked"),
    [
        ("triggers", "[X] was seen near [Y]."),
        ("triggers", "[X] binds to [Z]."),
        ("negation", "[X] does not bind [Y]."),
        ("enumerations", "It activates [X], {Z}, and [Y]."),
    ],
)
def test_each_filter_drops_its_own_noise(pair, sound, name, marked):
    pairs = [*sound, pair(marked)]
    assert len(weak_pool(pairs, KNOWN, Filters())) == 2
    assert len(weak_pool(pairs, KNOWN, Filters(**{name: False}))) == 3


def test_no_test_sentence_enters_the_pool(pair, sound):
    long = "[X] binds [Y] in the nuclei of all the cell lines that we have examined so far."
    tests = [pair("[X] activates [Y] ( weakly )").sentence, pair(long, pmid="").sentence]
    tests.append(Sentence("5", "Another sentence of the abstract.", ()))
    leaks = [
        pair("[X] activates [Y] (weakly).", pmid="2"),
        pair(f"RESULTS: {long}", pmid="3"),
        pair("[X] cleaves [Y].", pmid="5"),
    ]
    assert len(weak_pool(sound + leaks, KNOWN, OFF)) == 5
    assert [each.sentence.pmid for each in weak_pool(sound + leaks, KNOWN, OFF, tests)] == [
        "8",
        "9",
    ]


def test_a_pool_needs_pairs_of_both_classes(sound):
    with pytest.raises(InputError, match="the pool has no pairs"):
        weak_pool([], KNOWN, OFF)
    with pytest.raises(InputError, match="0 of those are known"):
        weak_pool(sound, set(), OFF)


def test_candidates_are_different_genes_in_one_sentence(world, caplog):
    events = [
        Deletion("1"),
        Citation("2", "QRX10", "QRX11 is odd. QRX12 binds QRX13, and QRX12."),
        Citation("3", ", ".join(["QRX10", "QRX11"] * 26)),
    ]
    found = candidates(read_dictionary(world.dictionary), events)
    assert [(p.first.id, p.second.id) for p in found] == [("G:12", "G:13"), ("G:13", "G:12")]
    assert "PMID 3: skipped a sentence" in caplog.text


@pytest.mark.parametrize(
    "table",
    [
        "G:10\tG:11\n",
        "a\ta_symbol\tb\tb_symbol\nG:11\tQRX11\tG:10\tQRX10\nG:10\tQRX10\tG:99\tOTHER\n",
        "row,first,second\n1,QRX10,qrx11\n2,QRX12,QRX12\n",
    ],
)
def test_interactions_by_id_or_name_in_any_columns(tmp_path, world, table):
    (tmp_path / "known").write_text(table)
    known = read_interactions(tmp_path / "known", read_dictionary(world.dictionary))
    assert known == {frozenset(["G:10", "G:11"])}


def test_interactions_of_other_genes_are_refused(tmp_path, world):
    (tmp_path / "known").write_text("P04637\tQ00987\n")
    with pytest.raises(InputError, match="no row has two genes"):
        read_interactions(tmp_path / "known", read_dictionary(world.dictionary))
