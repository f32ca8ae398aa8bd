"""Where to cut a ranking: the score that has lately given the best micro-F."""

import numpy as np

from streamer.models.batch import LEARN, Ranking, Tasks, holds, truth
from streamer.models.kernels import Array, Record, kernel, record, step

BINS = 200
# The cut moves this often, and remembers about 3,000 citations.
PERIOD, DECAY = 25, 1 - 25 / 3000
CUT = record(right=(np.float64, BINS), all=(np.float64, BINS), true=np.float64, score=np.float64)


def new_cut() -> Array:
    return np.zeros(1, CUT)


@step
def _move(cut: Record) -> None:
    right, predicted, highest = 0.0, 0.0, 0.0
    for i in range(BINS - 1, -1, -1):
        right, predicted = right + cut.right[i], predicted + cut.all[i]
        f = right / (predicted + cut.true)
        if f > highest:
            highest, cut.score = f, i / BINS
        cut.right[i] *= DECAY
        cut.all[i] *= DECAY
    cut.true *= DECAY


@kernel
def apply_cut(cuts: Array, todo: Tasks, ranking: Ranking) -> None:
    """Sets how many labels are chosen for each citation, and learns from the labelled ones."""
    cut = cuts[0]
    for i in range(len(todo.tasks)):
        scores = ranking.scores[i, : ranking.sizes[i]]
        for score in scores:
            ranking.chosen[i] += score >= cut.score
        if todo.tasks[i].action == LEARN:
            labels = truth(todo, i)
            cut.true += len(labels)
            for rank in range(len(scores)):
                place = min(int(scores[rank] * BINS), BINS - 1)
                cut.all[place] += 1
                cut.right[place] += holds(labels, ranking.labels[i, rank])
            if todo.tasks[i].learnt % PERIOD == PERIOD - 1:
                _move(cut)
