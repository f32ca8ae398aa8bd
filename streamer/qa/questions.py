"""BioASQ Task B's JSON, be it a test set, a gold file or a submission; and SQuAD's."""

import random
import re
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from streamer.errors import InputError
from streamer.formats import Source
from streamer.formats.unpack import naming

T = TypeVar("T")

ANSWERED = ("factoid", "list")
TYPES = (*ANSWERED, "yesno", "summary")


class Snippet(Struct, frozen=True):
    text: str | None = None
    document: str | None = None


class Question(Struct, frozen=True):
    id: str | int
    type: str = ""
    body: str = ""
    snippets: list[Snippet | str] | None = None
    exact_answer: str | int | list[str | int | list[str | int]] | None = None

    @property
    def sources(self) -> list[Snippet]:
        return [Snippet(s) if isinstance(s, str) else s for s in self.snippets or ()]

    @property
    def entries(self) -> list[list[str]]:
        """The exact answer as lists of synonyms, however deep the file nests it."""
        if self.exact_answer is None:
            return []
        entries = (_listed(entry) for entry in _listed(self.exact_answer))
        return [[str(name) for name in entry] for entry in entries if entry]


def _listed(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]


class _File(Struct):
    questions: list[Question]


def read_answers(*paths: str | Path) -> list[Question]:
    """The entries of submissions, which need only an id. An id may come once."""
    return [question for _, question in _read(paths)]


def read_questions(*paths: str | Path, bodies: bool = True) -> list[Question]:
    """Test or gold questions, each with a known type and, if `bodies`, a text."""
    questions = []
    for place, question in _read(paths):
        kind = re.sub(r"[^a-z]", "", question.type.lower())
        if kind not in TYPES:
            raise InputError(f"{place} has the type {question.type!r}, not {', '.join(TYPES)}")
        if bodies and kind in ANSWERED and not question.body.strip():
            raise InputError(f'{place} has no "body"')
        questions.append(msgspec.structs.replace(question, type=kind))
    return questions


def _read(paths: tuple[str | Path, ...]) -> list[tuple[str, Question]]:
    found: dict[str, tuple[str, Question]] = {}
    for path in paths:
        for name, file in _decode(path, _File, "BioASQ Task B"):
            for question in file.questions:
                place = f"{name}: question {question.id}"
                if str(question.id) in found:
                    raise InputError(f"{place} comes twice")
                found[str(question.id)] = place, question
    return list(found.values())


def _decode(path: str | Path, layout: type[T], what: str) -> list[tuple[str, T]]:
    files = []
    for document in Source(path).documents():
        with naming(document.name):
            # Taken as it comes, since the whole file may be longer than a record may be.
            data = bytearray()
            while document.more():
                data += document.take(len(document.data))
            try:
                files.append((document.name, msgspec.json.decode(data.decode(), type=layout)))
            except UnicodeDecodeError as error:
                line = data.count(b"\n", 0, error.start) + 1
                raise InputError(f"line {line}: the text is not UTF-8; save it as UTF-8") from None
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(f"not {what} JSON: {error}") from None
    return files


class _SquadAnswer(Struct):
    text: str
    answer_start: int


class _SquadQuestion(Struct):
    id: str
    question: str
    answers: list[_SquadAnswer]


class _SquadParagraph(Struct):
    context: str
    qas: list[_SquadQuestion]


class _SquadArticle(Struct):
    paragraphs: list[_SquadParagraph]


class _Squad(Struct):
    data: list[_SquadArticle]


_SENTENCE_BREAK = re.compile(r"(?<=[a-z)][.?!])\s+(?=[A-Z])")


def read_squad(path: str | Path, sample: int) -> list[Question]:
    """A fixed sample of SQuAD as factoids. The one snippet is the answer's sentence."""
    asked = [
        (paragraph.context, question)
        for _, file in _decode(path, _Squad, "SQuAD")
        for article in file.data
        for paragraph in article.paragraphs
        for question in paragraph.qas
        if question.answers
    ]
    random.Random(0).shuffle(asked)
    questions = []
    for context, question in asked[:sample]:
        answer = question.answers[0]
        breaks = [match.end() for match in _SENTENCE_BREAK.finditer(context)]
        start = max((at for at in breaks if at <= answer.answer_start), default=0)
        stop = min(
            (at for at in breaks if at >= answer.answer_start + len(answer.text)), default=None
        )
        snippet = Snippet(context[start:stop])
        questions.append(
            Question(question.id, "factoid", question.question, [snippet], answer.text)
        )
    return questions
