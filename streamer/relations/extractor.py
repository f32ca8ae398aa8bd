"""A trained model: the SVM and the dictionary that it finds entities with."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
import xxhash
from msgspec import Struct
from numpy.typing import NDArray

from streamer.citation import Event
from streamer.errors import StateError
from streamer.relations.corpus import Corpus
from streamer.relations.dictionary import Dictionary
from streamer.relations.distant import candidates
from streamer.relations.features import vectorise
from streamer.relations.sentences import Entity, Sentence
from streamer.relations.svm import Instances, Measures, Svm, measure

FORMAT = 1
FILE = "relations.safetensors"
_BATCH = 500


class Mention(Struct, frozen=True):
    """`sentence[start:end]` is `text`."""

    id: str
    text: str
    start: int
    end: int


class Interaction(Struct, frozen=True):
    pmid: str
    sentence: str
    entities: tuple[Mention, Mention]
    score: float


class Extractor(Struct, frozen=True):
    svm: Svm
    dictionary: Dictionary

    def extract(self, events: Iterable[Event], threshold: float = 0.0) -> Iterator[Interaction]:
        pairs = candidates(self.dictionary, events)
        while batch := list(islice(pairs, _BATCH)):
            scores = self.svm.scores(vectorise(batch)).tolist()
            for pair, score in zip(batch, scores, strict=True):
                if score > threshold:
                    sentence = pair.sentence
                    both = _mention(sentence, pair.first), _mention(sentence, pair.second)
                    yield Interaction(sentence.pmid, sentence.text, both, round(score, 4))

    def evaluate(self, corpus: Corpus, threshold: float = 0.0) -> Measures:
        test = Instances.of(corpus.pairs)
        return measure(test.labels, self.svm.scores(test.vectors) - threshold)

    def save(self, folder: Path) -> None:
        dictionary = msgspec.json.encode(self.dictionary, order="deterministic")
        arrays = {
            "weights": self.svm.weights,
            "bias": np.array([self.svm.bias]),
            "dictionary": np.frombuffer(dictionary, np.uint8),
        }
        folder.mkdir(parents=True, exist_ok=True)
        aside = folder / f".{FILE}.{os.getpid()}"
        try:
            aside.write_bytes(safetensors.numpy.save(arrays | {"seal": _seal(arrays)}))
            aside.replace(folder / FILE)
        finally:
            aside.unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: Path) -> "Extractor":
        if not (folder / FILE).is_file():
            raise StateError(f"{folder}: no model here; make one with `streamer relations train`")
        try:
            arrays = safetensors.numpy.load((folder / FILE).read_bytes())
        except safetensors.SafetensorError:
            arrays = {}
        if not np.array_equal(arrays.pop("seal", ()), _seal(arrays)):
            raise StateError(f"{folder / FILE}: damaged, or of another version; train it again")
        dictionary = msgspec.json.decode(arrays["dictionary"].tobytes(), type=Dictionary)
        return cls(Svm(arrays["weights"], float(arrays["bias"][0])), dictionary)


def _mention(sentence: Sentence, entity: Entity) -> Mention:
    return Mention(entity.id, sentence.name(entity), *entity.spans[0])


def _seal(arrays: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8]:
    """A checksum that also tells this format's files from another's."""
    digest = xxhash.xxh3_64(seed=FORMAT)
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
