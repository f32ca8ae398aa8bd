"""The table that `fused` reads: a row for each label that some member proposes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS
from streamer.models.batch import Ranking
from streamer.models.kernels import Array, kernel, single

MAX_CANDIDATES = 96
# What is known of a label in any member's ranking, before that member's own evidence.
COMMON = 5


class Candidates(NamedTuple):
    labels: Array
    sizes: Array
    table: Array  # (citations, MAX_CANDIDATES, columns)


def columns(evidence: Sequence[int]) -> int:
    return sum(COMMON + count for count in evidence)


def candidates(rankings: Sequence[Ranking], width: int) -> Candidates:
    """The members' best labels, with what each member says of them in the first columns."""
    count = len(rankings[0].sizes)
    out = Candidates(
        np.zeros((count, MAX_CANDIDATES), np.int32),
        np.zeros(count, np.int32),
        np.zeros((count, MAX_CANDIDATES, width), np.float32),
    )
    # Members take turns, each at a pace that goes through its whole ranking.
    turns = np.concatenate([np.arange(1, (w := r.labels.shape[1]) + 1) / w for r in rankings])
    offers = [
        np.where(np.arange(r.labels.shape[1]) < r.sizes[:, None], r.labels, -1) for r in rankings
    ]
    _collect(np.hstack(offers), np.argsort(turns, kind="stable"), out)
    column = 0
    for ranking in rankings:
        _describe(ranking, column, out)
        column += COMMON + ranking.evidence.shape[2]
    return out


@kernel
def _collect(offers: Array, order: Array, out: Candidates) -> None:
    taken = np.zeros(MAX_LABELS, np.bool_)
    for i in range(len(offers)):
        size = 0
        for k in order:
            label = offers[i, k]
            if label >= 0 and size < MAX_CANDIDATES:
                out.labels[i, size] = label
                size += not taken[label]
                taken[label] = True
        out.sizes[i] = size
        for k in range(size):
            taken[out.labels[i, k]] = False


@kernel
def _describe(ranking: Ranking, column: int, out: Candidates) -> None:
    rank_of = np.zeros(MAX_LABELS, np.int16)
    for i in range(len(out.sizes)):
        for rank in range(ranking.sizes[i]):
            rank_of[ranking.labels[i, rank]] = rank + 1
        for k in range(out.sizes[i]):
            rank = rank_of[out.labels[i, k]] - 1
            if rank >= 0:
                out.table[i, k, column] = 1
                out.table[i, k, column + 1] = 2 * ranking.scores[i, rank]
                out.table[i, k, column + 2] = 2 * np.sqrt(ranking.scores[i, rank])
                out.table[i, k, column + 3] = 4 / np.sqrt(single(rank + 3))
                for e in range(ranking.evidence.shape[2]):
                    out.table[i, k, column + COMMON + e] = ranking.evidence[i, rank, e]
            out.table[i, k, column + 4] = np.sqrt(single(ranking.chosen[i]))
        for rank in range(ranking.sizes[i]):
            rank_of[ranking.labels[i, rank]] = 0
