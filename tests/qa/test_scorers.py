import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.errors import SettingsError
from streamer.qa.answers import Scored, choose
from streamer.qa.lexicon import Lexicon
from streamer.qa.passages import MAX_PASSAGE_WORDS, MAX_PASSAGES, key_of
from streamer.qa.scorers import WEIGHTS, Scorer, Scores
from streamer.qa.supervision import gold_spans

IMETELSTAT = {
    "id": "a",
    "type": "factoid",
    "body": "Which enzyme is inhibited by imetelstat?",
    "snippets": [
        {"text": "Imetelstat inhibits telomerase in myelofibrosis.", "document": "first"},
        {"text": "We found that telomerase was blocked in patients."},
    ],
}


def span_of(evidence, name):
    return evidence.mentions(key_of(name))[0]


def scores(evidence, name):
    return Scorer(evidence).score(span_of(evidence, name))


def test_the_five_scores(case):
    evidence = case(IMETELSTAT["body"], *(s["text"] for s in IMETELSTAT["snippets"]))
    right, near, far = (scores(evidence, n) for n in ("telomerase", "myelofibrosis", "patients"))
    assert (right.p, near.p, far.p) == (1, 0.5, 0.5)
    assert (right.wp, near.wp, far.wp) == (1, 1, 0)
    assert near.s > 3 * far.s
    assert (right.tclat, near.tclat) == (1, 0)


def test_a_type_elsewhere_in_the_question_counts_only_for_tcq(case):
    found = scores(case("Which target, an enzyme, is hit?", "It hits telomerase."), "telomerase")
    assert (found.tclat, found.tcq) == (0, 1)


@pytest.mark.parametrize(
    "text",
    ["The XK gene was lost.", "We lost genes such as ABC1, XK and Y2.", "XK is a rare gene."],
)
def test_the_text_gives_types_too(case, text):
    assert scores(case("Which genes code for it?", text), "XK").tclat == 1


def test_a_list_names_each_concept_once(case):
    evidence = case(
        "List the findings.",
        "Spleen tyrosine kinase (Syk), IL-6, il6, vitamin C and ascorbic acid.",
        kind="list",
    )
    names = ["Syk", "spleen tyrosine kinase", "vitamin C", "ascorbic acid"]
    spans = [*(span_of(evidence, name) for name in names), *evidence.mentions("il6")]
    ranked = [*(Scored(span, 1) for span in spans), Scored(span_of(evidence, "kinase"), 0.4)]
    chosen = [evidence.text(span) for span in choose(evidence, ranked, 0.5)]
    assert chosen == ["Syk", "vitamin C", "IL-6"]


def test_inverted_mesh_names_are_found(knowledge):
    assert "disease" in knowledge.thesaurus.types(key_of("sickle-cell anemia"))


def test_gold_names_are_found_in_their_other_forms(case):
    evidence = case("?", "Syk is spleen tyrosine-kinase.", gold="The spleen tyrosine kinase (SYK).")
    assert [evidence.text(s) for s in gold_spans(evidence)] == ["Syk", "spleen tyrosine-kinase"]


def test_markup_and_loose_accents_change_nothing(case):
    evidence = case("?", "Sjo\u0308gren&apos;s&nbsp;<i>TP53</i>\n<5 mg", "Sjögren's TP53 <5 mg")
    assert [passage.text for passage in evidence.passages] == ["Sjögren's TP53 <5 mg"]


def test_word_counts_can_come_from_other_citations():
    lexicon = Lexicon.count(["the zebra runs"] * 50 + ["the okapi runs"] * 5)
    assert lexicon.rarity("zebra") < lexicon.rarity("okapi") < lexicon.rarity("quagga") == 1


def test_weights_are_written_as_sums():
    assert Scores.parse("P + 2*wp + Specificity + TCQ × 0.5") == Scores(1, 2, 1, 0, 0.5)
    for text in ("", "P + Q", "P +", "nan*P", "P WP"):
        with pytest.raises(SettingsError, match="in the weights"):
            Scores.parse(text)


def test_a_very_long_snippet_keeps_its_relevant_part(case):
    filler = " ".join(f"Sample {n} was kept cold." for n in range(4000))
    evidence = case("What does imetelstat inhibit?", f"{filler} Imetelstat inhibits telomerase.")
    assert len(evidence.passages) == MAX_PASSAGES
    assert max(len(passage.words) for passage in evidence.passages) <= MAX_PASSAGE_WORDS
    assert evidence.passages[-1].text.endswith("Imetelstat inhibits telomerase.")


TEXT = st.lists(st.sampled_from([*"()[],.-/ _βA1\n\u200b", " the ", " of ", "gene", "IL", "🧬"]))


@given(TEXT.map("".join), st.lists(TEXT.map("".join), max_size=3))
def test_any_text_gives_bounded_scores_and_quoted_answers(case, body, snippets):
    evidence = case(body, *snippets)
    scorer = Scorer(evidence)
    for span, _ in scorer.rank(WEIGHTS):
        assert all(0 <= score <= 1 + 1e-9 for score in scorer.score(span))
        assert any(evidence.text(span) in " ".join(snippet.split()) for snippet in snippets)


def test_answers_before_any_training(streamer, write):
    others = (
        {"id": "b", "type": "yesno", "body": "Is it?"},
        {"id": "c", "type": "list", "body": "?"},
    )
    done = streamer("qa", "answer", write(IMETELSTAT, *others), "--explain")
    first, yesno, bare = json.loads(done.stdout)["questions"]
    assert first["exact_answer"][0] == ["telomerase"]
    assert first["explanation"][0]["snippet"] == IMETELSTAT["snippets"][0]["text"]
    assert first["explanation"][0]["document"] == "first"
    assert "exact_answer" not in yesno
    assert bare["exact_answer"] == []
    assert "Left 1 yes/no and summary" in done.stderr


def test_weights_change_the_ranking(streamer, write):
    done = streamer("qa", "answer", write(IMETELSTAT), "--weights", "-1*S")
    assert json.loads(done.stdout)["questions"][0]["exact_answer"][0] == ["patients"]


def test_a_real_test_set_gives_a_valid_submission(streamer, data):
    path = data / "qa" / "formats" / "BioASQ-task11bPhaseB-testset1.json"
    entries = json.loads(streamer("qa", "answer", path).stdout)["questions"]
    assert [e["id"] for e in entries] == [
        q["id"] for q in json.loads(path.read_text())["questions"]
    ]
    for entry in entries:
        if limit := {"factoid": 5, "list": 100}.get(entry["type"]):
            assert 1 <= len(entry["exact_answer"]) <= limit
            assert all(0 < len(name) <= 100 for [name] in entry["exact_answer"])


def test_a_missing_model_says_how_to_make_one(streamer, write, tmp_path):
    for options in (["--system", "single"], ["--model", tmp_path / "absent"]):
        done = streamer("qa", "answer", write(IMETELSTAT), *options, fails=True)
        assert "streamer qa train" in done.stderr


def test_without_the_extra_the_scorers_work_and_training_says_what_to_install(write, tmp_path):
    script = (
        "import sys; sys.modules.update(torch=None, transformers=None, safetensors=None);"
        "from streamer.cli import main; main()"
    )

    def run(*arguments):
        command = [sys.executable, "-c", script, "qa", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert "telomerase" in run("answer", write(IMETELSTAT)).stdout
    message = run("train", write(IMETELSTAT), "--model", tmp_path).stderr
    assert message == "error: the neural reader needs: pip install 'mesh-streamer[qa]'\n"
