"""A deleted descriptor is never predicted again: its place goes to its successor, if any."""

import numpy as np

from streamer.mesh.vocabulary import GONE
from streamer.models.batch import Ranking, holds
from streamer.models.kernels import Array, kernel


def redirected(ranking: Ranking, successors: Array) -> Ranking:
    """`successors` gives each label itself, the label that took over from it, or GONE."""
    if np.array_equal(successors[ranking.labels], ranking.labels):
        return ranking
    out = Ranking(*map(np.zeros_like, ranking))
    _redirect(ranking, successors, out)
    return out


@kernel
def _redirect(ranking: Ranking, successors: Array, out: Ranking) -> None:
    for i in range(len(ranking.sizes)):
        for rank in range(ranking.sizes[i]):
            label, size = successors[ranking.labels[i, rank]], out.sizes[i]
            if label != GONE and not holds(out.labels[i, :size], label):
                out.labels[i, size], out.scores[i, size] = label, ranking.scores[i, rank]
                for e in range(out.evidence.shape[2]):
                    out.evidence[i, size, e] = ranking.evidence[i, rank, e]
                out.sizes[i] += 1
                out.chosen[i] += rank < ranking.chosen[i]
