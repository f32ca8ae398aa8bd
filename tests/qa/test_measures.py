import json

import pytest

from streamer.qa.measures import list_scores, reciprocal_rank


def test_matches_the_official_evaluator(streamer, data):
    folder = data / "measures" / "task-b"
    done = streamer("qa", "evaluate", folder / "gold.json", folder / "answers.json", "--json")
    assert json.loads(done.stdout) == json.loads((folder / "expected.json").read_text())["figures"]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (["cftr"], 1),
        (["x", "y", "ABCC7"], 1 / 3),
        (["CFTR "], 0),
        ([*"abcde", "CFTR"], 1 / 6),
        ([], 0),
    ],
)
def test_factoids_fold_case_and_nothing_else(answer, expected):
    assert reciprocal_rank([["CFTR"], ["ABCC7"]], answer) == expected


def test_naming_an_item_twice_costs_precision():
    assert list_scores([["adenine", "A"], ["guanine"]], ["Adenine", "a"]) == (0.5, 0.5, 0.5)


def test_a_repeated_gold_item_is_forgiven_once():
    assert list_scores([["a"], ["a"]], ["a"])[1] == 1
    assert list_scores([["a"], ["a"], ["a"]], ["a"])[1] == 0.5


def test_unsubmitted_questions_are_reported_and_unanswered_ones_score_zero(streamer, write):
    gold = write(*({"id": n, "type": "factoid", "exact_answer": ["x"]} for n in "abc"), name="gold")
    done = streamer(
        "qa", "evaluate", gold, write({"id": "a", "exact_answer": [["X"]]}, {"id": "b"})
    )
    assert "Factoid MRR 0.5000" in " ".join(done.stdout.split())
    assert "1 of 3 gold questions were not submitted" in done.stderr


def test_files_that_do_not_belong_together_are_refused(streamer, write):
    gold = write({"id": "a", "type": "list", "exact_answer": [["x"]]}, name="gold")
    other = write({"id": "b", "type": "list"})
    assert "share no question id" in streamer("qa", "evaluate", gold, other, fails=True).stderr
    assert "no exact answers" in streamer("qa", "evaluate", other, gold, fails=True).stderr
