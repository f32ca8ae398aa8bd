"""Explanations are true to the model, and point at the right characters."""

import json
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from streamer import Citation, Deletion, Model
from streamer.checks import planted
from streamer.errors import SettingsError
from streamer.formats import jsonl
from streamer.models import explain
from streamer.models.linear import TUNED
from streamer.models.text import pack

MICE = "Type 2 diabetes mellitus in β-cell–deficient MICE aged 12 weeks"


def taught(**settings):
    """`zebrawood` alone gives away Diabetes Mellitus, on the PMIDs that 7 divides."""
    model = Model(memory="60MB", **settings)
    model.learn_many(
        replace(
            c,
            abstract=c.abstract + ". zebrawood" * 20,
            mesh_ids=(*c.mesh_ids, "D003920"),
            mesh_names=(*c.mesh_names, "Diabetes Mellitus"),
        )
        if int(c.pmid) % 7 == 0
        else c
        for c in planted(500)
    )
    return model


@pytest.fixture(scope="module")
def model():
    return taught(window=200)


@pytest.fixture(scope="module")
def citation():
    [plain] = planted(1, seed=3, first=9_000)
    return replace(
        plain, title=f"{MICE}. {plain.title}", abstract=f"😀 Zebrawoods {plain.abstract}"
    )


def diabetes(model, citation, member="mule"):
    return next(h for h in model.explain_one(citation, member).labels if h.id == "D003920")


def test_the_planted_word_and_term_are_found_where_they_stand(model, citation):
    heading = diabetes(model, citation)
    assert heading.words[0].text == "Zebrawoods"
    assert heading.words[0].places == [explain.Place("abstractText", 2, 12)]
    assert heading.terms == [explain.Term("diabetes mellitus", [explain.Place("title", 7, 24)])]


def test_a_term_may_be_spread_over_a_sentence(model, citation):
    spread = replace(citation, title="Diabetes, not insipidus but mellitus")
    assert [term.text for term in diabetes(model, spread).terms] == ["Diabetes … mellitus"]


def test_the_words_add_up_to_the_margin(model, citation, monkeypatch):
    monkeypatch.setattr(explain, "WORDS", 10_000)
    monkeypatch.setattr(explain, "LIGHTEST", -1_000)
    indexer = model._engine.indexer
    batch, vanilla = indexer.rank([citation]).batches[0], indexer.members["vanilla"]
    ranking, documents, weights = vanilla.run(batch, {}), batch.documents, vanilla.memory
    for heading in model.explain_one(citation, "tuned").labels:
        label = indexer.vocabulary.find(heading.id)
        margin = ranking.evidence[0, ranking.labels[0].tolist().index(label), TUNED]
        column = weights.column_of[label] - 1
        # The last feature says only that there is an abstract, and so has no words.
        last = documents.starts[1] - 1
        start, size, _ = weights.rows.headers[documents.features[last]].tolist()
        row = slice(start, start + size)
        unsaid = weights.rows.values[row][weights.rows.keys[row] == column, TUNED].sum()
        rest = weights.bias[column, TUNED] + unsaid * documents.values[last]
        assert sum(word.weight for word in heading.words) + rest == pytest.approx(margin, abs=3e-3)


def test_similar_citations_have_the_heading_and_are_still_in_the_window(citation):
    model = taught(window=200)
    similar = diabetes(model, citation).similar
    assert len(similar) == explain.SIMILAR
    assert all(int(near.pmid) % 7 == 0 and int(near.pmid) > 300 for near in similar)
    assert "Zebrawoods" in similar[0].shared
    model.learn_one(Deletion(similar[0].pmid))
    assert diabetes(model, citation).similar[0] == similar[1]


@pytest.mark.parametrize("member", ["mule", "llda"])
def test_explaining_changes_no_prediction(model, member):
    citations = planted(210, seed=5, first=9_000)
    explained = list(explain.explain(model._engine.indexer, citations, member))
    for one, other in zip(explained, model.predict_many(citations, member), strict=True):
        said = [[(h.id, h.name, h.score, h.member) for h in p.labels] for p in (one, other)]
        assert (one.pmid, said[0]) == (other.pmid, said[1])
    assert explained[-1] == model.explain_one(citations[-1], member)
    with pytest.raises(SettingsError, match="no member 'other'"):
        model.explain_one(citations[0], "other")


def test_the_route_says_why():
    model = taught(members="lexical,vanilla", mule_baseline="lexical", mule_period=200)
    [plain] = planted(1, seed=3, first=9_000)
    citation = replace(plain, abstract=plain.abstract + ". zebrawood" * 20)
    heading = diabetes(model, citation)
    assert (heading.member, heading.route.baseline, heading.similar) == ("vanilla", "lexical", [])
    assert heading.route.gain > 0 and heading.route.p_value < 0.001
    assert "from lexical to vanilla" in heading.route.reason
    other = next(h for h in model.explain_one(citation).labels if h.member == "lexical")
    assert "set as the baseline" in other.route.reason and other.route.gain is None
    assert other.votes[0].member == "lexical" and other.votes[0].predicted


@given(
    st.text(
        st.sampled_from("A a1.2 -(IL)é\u0301β–™²½\u00a0\u2024…\u203c\u2063漢😀\n")
        | st.characters(codec="utf-8")
    )
)
@example("in 2019.² A 1.5")
def test_each_token_has_one_place(text):
    assert len(list(explain._places("title", text))) == explain._count_tokens(pack([text]))[0]


@pytest.mark.parametrize("text", ["", "the of", "!!", "zebrawood " * 5_000, "Diabetes " * 3_000])
def test_odd_texts(model, text):
    assert model.explain_one(Citation("1", text, text, "Planted")).labels


def test_the_command(streamer, state):
    text = jsonl.encode(planted(1, first=9_000)[0]).decode()
    plain, explained = (
        json.loads(streamer("predict", "-", "--state", state, *more, input=text).stdout)
        for more in ((), ("--explain",))
    )
    for heading, evidence in zip(plain["labels"], explained["labels"], strict=True):
        assert heading.items() < evidence.items()
    assert explained["labels"][0]["words"] and explained["labels"][0]["similar"]
    refused = streamer("predict", "-", "--explain", "--format=bioasq", input="", fails=True)
    assert "no room" in refused.stderr


@pytest.mark.parametrize("command", ["replay", "predict"])
def test_plain_commands_load_none_of_this(command, state, tmp_path):
    (tmp_path / "one.jsonl").write_bytes(jsonl.encode(planted(1, first=9_000)[0]))
    options = ["--state", state] if command == "predict" else ["--set=memory=60MB"]
    run = [sys.executable, "-X", "importtime", "-m", "streamer", command, tmp_path / "one.jsonl"]
    imported = subprocess.run([*run, *options], capture_output=True, text=True, check=True).stderr
    assert "streamer.engine" in imported
    for name in "models.explain", "jinja2", "fastapi", "dashboard":
        assert name not in imported
