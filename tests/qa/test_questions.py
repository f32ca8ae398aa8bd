import gzip
import json

import pytest

from streamer.errors import InputError
from streamer.qa.questions import read_questions, read_squad

QUESTION = {"id": "a", "type": "factoid", "body": "Which β-blocker?"}


@pytest.mark.parametrize(
    ("answer", "entries"),
    [
        (None, []),
        ("x", [["x"]]),
        (21, [["21"]]),
        (["x", "y"], [["x"], ["y"]]),
        ([["x", "y"], [], ["z"]], [["x", "y"], ["z"]]),
    ],
)
def test_answers_may_be_nested_to_any_depth(write, answer, entries):
    assert read_questions(write({**QUESTION, "exact_answer": answer}))[0].entries == entries


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_compressed_and_marked_files_read_the_same(tmp_path, write, encoding):
    text = json.dumps({"questions": [QUESTION]}, ensure_ascii=False)
    (tmp_path / "packed").write_bytes(gzip.compress(text.encode(encoding)))
    assert read_questions(tmp_path / "packed") == read_questions(write(QUESTION))


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ([QUESTION, QUESTION], "question a comes twice"),
        ([{**QUESTION, "type": "essay"}], "question a has the type 'essay'"),
        ([{**QUESTION, "body": " "}], 'question a has no "body"'),
        ([QUESTION, {"type": "list"}], r"missing required field `id`.*questions\[1\]"),
    ],
)
def test_bad_questions_are_named(write, questions, message):
    with pytest.raises(InputError, match=f"questions.json: .*{message}"):
        read_questions(write(*questions))


@pytest.mark.parametrize("content", [b"", b'{"questions": [', b"<xml/>", b'{"a": "\xe9"}'])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match="file: "):
        read_questions(tmp_path / "file")


def test_squad_keeps_the_sentence_of_the_answer(tmp_path):
    context = "It rained. The river rose by a metre. Nobody minded."
    answer = {"text": "a metre", "answer_start": context.index("a metre")}
    asked = [{"id": "1", "question": "How far?", "answers": [answer]}]
    squad = {"data": [{"paragraphs": [{"context": context, "qas": asked}]}]}
    (tmp_path / "squad").write_text(json.dumps(squad))
    [question] = read_squad(tmp_path / "squad", 10)
    assert question.sources[0].text.strip() == "The river rose by a metre."
    assert question.entries == [["a metre"]]
