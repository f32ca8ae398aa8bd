"""A model's folder. Each file appears whole or not at all, which is what lets training resume."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, TypeVar

import msgspec
from msgspec import Struct

from streamer.errors import StateError
from streamer.qa.knowledge import Knowledge

T = TypeVar("T")

FOLDS = 5


class Plan(Struct, frozen=True):
    """What a training run was begun with."""

    encoder: str
    judge: str | None
    epochs: int
    inputs: str  # A hash of the questions and the knowledge.


class Tuning(Struct, frozen=True):
    """What the folds chose for one system, and how it did on them."""

    threshold: float
    factoid_mrr: float
    list_f1: float


class Outcome(Struct, frozen=True):
    """Written last: a folder that has it holds a trained model."""

    best_fold: Annotated[int, msgspec.Meta(ge=0, lt=FOLDS)]
    reader: Tuning
    ranker: Tuning
    combined: Tuning
    judge_weight: float


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan = path / "plan.json"
        self.knowledge = path / "knowledge.json"
        self.pretrained = path / "pretrained.safetensors"
        self.ranker = path / "ranker.safetensors"
        self.outcome = path / "outcome.json"

    def reader(self, fold: int) -> Path:
        return self.path / f"reader-{fold}.safetensors"

    def vectors(self, chunk: int) -> Path:
        return self.path / f"vectors-{chunk}.npy"

    def trained(self) -> "Folder":
        if not self.outcome.exists():
            state = "training is unfinished" if self.plan.exists() else "no trained model here"
            raise StateError(
                f"{self.path}: {state}; run `streamer qa train TRAINING --model {self.path}`"
            )
        return self

    def read_knowledge(self) -> Knowledge:
        return read_json(self.trained().knowledge, Knowledge)


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    aside = path.with_name(f"{path.name}.part")
    with aside.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    aside.replace(path)


@contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Blames `faults` on the file."""
    faults += (FileNotFoundError,)
    try:
        yield
    except faults as error:
        raise StateError(f"{path} is missing or damaged; train into a new folder") from error


def write_json(path: Path, value: Struct) -> None:
    with writing(path) as file:
        file.write(msgspec.json.encode(value))


def read_json(path: Path, layout: type[T]) -> T:
    with reading(path, msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(path.read_bytes(), type=layout)
