"""What members take and give: a run of citations as arrays, and ranked labels for each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamer.citation import Event
from streamer.mesh.vocabulary import Vocabulary
from streamer.models.kernels import Array, inline, record, step
from streamer.models.lexicon import Lexicon

# What to do with a citation: predict it; predict and then learn it; learn its changed headings;
# or take it out of the windows.
PREDICT, LEARN, CORRECT, FORGET = range(4)
TASK = np.dtype(
    [
        ("action", np.int64),
        ("learnt", np.int64),  # How many citations the model has learnt before this one.
        ("serial", np.int64),  # That count when this PMID was first learnt: its place in a window.
        ("first", np.int64),  # Its true labels are `Tasks.labels[first:end]`.
        ("end", np.int64),
    ]
)
CONTEXT = record(
    journal=np.int64,
    year=np.int64,
    tokens=np.int64,
    title=np.int64,
    matches=np.int64,
    novelty=np.float64,
)


class Tasks(NamedTuple):
    tasks: Array
    labels: Array


class Documents(NamedTuple):
    """Hashed tf-idf vectors of unit length. Features below `words` are single stems."""

    starts: Array
    features: Array
    values: Array
    in_title: Array
    context: Array
    matches: Array  # (citations, MAX_MATCHES)
    words: int


@dataclass(frozen=True)
class Batch:
    """Citations in stream order. The vocabulary may already hold labels of later ones."""

    events: Sequence[Event]
    todo: Tasks
    documents: Documents
    lexicon: Lexicon
    vocabulary: Vocabulary
    # By citation: two labels that `vanilla` found swapped on learning it, or else zeros.
    trades: Array

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, part: slice) -> "Batch":
        own = self.documents
        starts = own.starts[part.start : part.stop + 1]
        documents = own._replace(
            starts=starts, context=own.context[part], matches=own.matches[part]
        )
        todo = self.todo._replace(tasks=self.todo.tasks[part])
        return replace(
            self, events=self.events[part], todo=todo, documents=documents, trades=self.trades[part]
        )


class Ranking(NamedTuple):
    """For each citation `sizes` labels, best first, of which the first `chosen` are predicted."""

    labels: Array
    scores: Array  # Between 0 and 1.
    sizes: Array
    chosen: Array
    evidence: Array  # (citations, labels, any): what else `fused` should know of each label.


def new_ranking(citations: int, width: int, evidence: int = 0) -> Ranking:
    return Ranking(
        np.zeros((citations, width), np.int32),
        np.zeros((citations, width), np.float32),
        np.zeros(citations, np.int32),
        np.zeros(citations, np.int32),
        np.zeros((citations, width, evidence), np.float32),
    )


def plain(ranking: Ranking) -> Ranking:
    """Without the evidence, which is most of its size."""
    return ranking._replace(evidence=ranking.evidence[:, :, :0])


def joined(rankings: Iterable[Ranking]) -> Ranking:
    return Ranking(*map(np.concatenate, zip(*rankings, strict=True)))


@inline
def truth(todo: Tasks, i: int) -> Array:
    return todo.labels[todo.tasks[i].first : todo.tasks[i].end]


@step
def holds(labels: Array, label: int) -> bool:
    found = False
    for i in range(len(labels)):
        found |= labels[i] == label
    return found
