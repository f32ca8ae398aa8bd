"""The table that `fused` reads: a row for each label that some member proposes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.models.batch import Ranking
from streamer.models.kernels import Array, single, step

MAX_CANDIDATES = 96
# What is known of a label in any member's ranking, before that member's own evidence.
COMMON = 5


class Offers(NamedTuple):
    """The members' rankings, side by side."""

    labels: Array  # -1 past the end of a ranking.
    scores: Array
    evidence: Array
    chosen: Array  # (members, citations)
    shapes: Array  # By member: the width of its ranking, and its columns of evidence.
    turns: Array  # The order in which to take the labels.


def columns(evidence: Sequence[int]) -> int:
    return sum(COMMON + count for count in evidence)


def offers(rankings: Sequence[Ranking]) -> Offers:
    shapes = np.array([r.evidence.shape[1:] for r in rankings])
    # Members take turns, each at a pace that goes through its whole ranking.
    pace = np.concatenate([np.arange(1, width + 1) / width for width in shapes[:, 0]])
    ranked = [np.arange(r.labels.shape[1]) < r.sizes[:, None] for r in rankings]
    return Offers(
        np.where(np.hstack(ranked), np.hstack([r.labels for r in rankings]), -1),
        np.hstack([r.scores for r in rankings]),
        np.hstack([r.evidence.reshape(len(r.sizes), r.evidence[:1].size) for r in rankings]),
        np.stack([r.chosen for r in rankings]),
        shapes,
        np.argsort(pace, kind="stable"),
    )


@step
def propose(offered: Offers, i: int, row_of: Array, labels: Array, table: Array) -> int:
    """Lists the members' best labels, with what each says of them first in a cleared `table`.

    Returns how many. `row_of` is zeros by label, and is left so.
    """
    size = 0
    for k in offered.turns:
        label = offered.labels[i, k]
        if label >= 0 and not row_of[label]:
            labels[size] = label
            row_of[label] = size = size + 1
            if size == len(labels):
                break
    table[:size] = 0
    first = fact = column = 0
    for member in range(len(offered.shapes)):
        width, facts = offered.shapes[member, 0], offered.shapes[member, 1]
        table[:size, column + 4] = np.sqrt(single(offered.chosen[member, i]))
        own, scores = offered.labels[i, first : first + width], offered.scores[i, first:]
        for rank in range(width):
            if own[rank] >= 0 and row_of[own[rank]]:
                out = table[row_of[own[rank]] - 1, column:]
                out[0], out[1], out[2] = 1, 2 * scores[rank], 2 * np.sqrt(scores[rank])
                out[3] = single(4) / np.sqrt(single(rank + 3))
                evidence = offered.evidence[i, fact + rank * facts :]
                for e in range(facts):
                    out[COMMON + e] = evidence[e]
        first, fact, column = first + width, fact + width * facts, column + COMMON + facts
    for label in labels[:size]:
        row_of[label] = 0
    return size
