"""BioASQ's JSON: training files, test sets and submissions, each one long array of objects."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from streamer.citation import Prediction
from streamer.errors import InputError
from streamer.formats.record import Broken, excerpt, pmid_of
from streamer.formats.unpack import HEAD, Document
from streamer.mesh.descriptor import ID

_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
_SCALAR_FIELD = rb"%s\s*+:\s*+(?:%s|[\w.+-]++)" % (_STRING, _STRING)
# The 2013 file begins {'articles'=[ and an upload may begin with a user's name.
ARRAY = re.compile(
    rb"""\s*+(?:\{\s*+(?:%s\s*+,\s*+)*+["']?(?:articles|documents)["']?\s*+[:=]\s*+)?\["""
    % _SCALAR_FIELD,
    re.I,
)
_CLOSING = re.compile(rb"\](?:\s*+,\s*+%s)*+[\s,]*+\}?" % _SCALAR_FIELD)
_GAP = re.compile(rb"[\s,]*+")
_TOKEN = re.compile(rb'%s|[{}\[\]]|"[^\n]*+|\n(?=\{)' % _STRING)
MAX_DEPTH = 256

_syntax = msgspec.json.Decoder(msgspec.Raw)


def submission(predictions: Iterable[Prediction]) -> bytes:
    """A Task A submission. A PMID that comes twice keeps its first prediction."""
    documents: dict[int, list[str]] = {}
    for prediction in predictions:
        ids = [label.id.upper() for label in prediction.labels if ID.fullmatch(label.id)]
        if not ids:
            cause = (
                f"its headings, such as {excerpt(prediction.labels[0].name)}, are known only by"
                " name; load the vocabulary with `streamer mesh load`"
                if prediction.labels
                else "it has no predicted heading"
            )
            raise InputError(f"PMID {prediction.pmid} cannot go in a submission: {cause}")
        documents.setdefault(int(pmid_of(prediction.pmid)), list(dict.fromkeys(ids)))
    if not documents:
        raise InputError("there are no predictions to submit")
    listed = [{"pmid": pmid, "labels": ids} for pmid, ids in documents.items()]
    return msgspec.json.encode({"documents": listed})


def records(document: Document) -> Iterator[tuple[int, bytes]]:
    """The objects in arrays or between them, whatever the line breaks."""
    in_array = False
    while _skip_gap(document):
        data, start, line = document.data, document.start, document.line
        if not in_array and (opening := ARRAY.match(data, start)):
            in_array = True
            document.take(opening.end())
        elif data.startswith(b"{", start):
            yield line, document.take(_object_end(document))
        elif data.startswith(b"]", start):
            document.peek(HEAD)
            closing = _CLOSING.match(document.data, document.start)
            in_array = False
            document.take(closing.end() if closing else 1)
        else:
            found = excerpt(data[start : start + 40].decode(errors="replace"))
            raise Broken(line, f"malformed JSON: found {found}, not a record")
    if in_array:
        raise Broken(document.line, "the file is truncated: its array is never closed")


def _skip_gap(document: Document) -> bool:
    while True:
        if gap := _GAP.match(document.data, document.start):
            document.take(gap.end())
        if document.start < len(document.data):
            return True
        if not document.more():
            return False


def _object_end(document: Document) -> int:
    # Nearly always the first closing brace ends the object, and the decoder confirms it fastest.
    end = document.data.find(b"}", document.start) + 1
    try:
        _syntax.decode(document.data[document.start : end])
    except (ValueError, msgspec.DecodeError, RecursionError):
        while not (end := _scan(document)):
            if not document.more():
                raise Broken(document.line, "the file is truncated inside this record") from None
    return end


def _scan(document: Document) -> int:
    """Finds an object's end by its brackets; a damaged one ends with its line. 0 if cut short."""
    depth = 0
    for token in _TOKEN.finditer(document.data, document.start):
        text = token[0]
        if text in b"{[":
            depth += 1
            if depth > MAX_DEPTH:
                raise Broken(document.line, f"JSON nested over the limit of {MAX_DEPTH} deep")
        elif text in b"}]":
            depth -= 1
            if not depth:
                return token.end()
        elif text == b"\n":
            if depth == 1:
                return token.end()
        elif not re.fullmatch(_STRING, text):
            return token.end() if token.end() < len(document.data) else 0
    return 0
