"""`metalabeler`: predict how many headings there are, and take that many from `vanilla`."""

import numpy as np

from streamer.models.batch import LEARN, Batch, Documents, Ranking, Tasks, truth
from streamer.models.kernels import Array, kernel
from streamer.models.member import Member, Upstream
from streamer.settings import ModelSettings

WEIGHT, VARIANCE = 0, 1
# The variance of a count around its prediction, relative to that of a weight.
NOISE = 2.0
# The overall level follows the stream with this memory.
LEVEL_MEMORY = 200


class MetaLabeler(Member):
    """Recursive least squares with a diagonal covariance, on the words and the journal."""

    needs = ("vanilla",)
    evidence = 1

    def __init__(self, settings: ModelSettings) -> None:
        # A row for each feature but the pairs of words, and a last one for the level.
        self.memory = np.zeros((settings.features // 4 + 1, 2), np.float32)
        self.memory[:, VARIANCE] = 1

    def run(self, batch: Batch, upstream: Upstream) -> Ranking:
        vanilla = upstream["vanilla"]
        counts = predict_counts(self.memory, batch.todo, batch.documents)
        chosen = np.minimum(np.maximum(np.rint(counts), 1).astype(np.int32), vanilla.sizes)
        evidence = np.repeat(counts[:, None, None], vanilla.labels.shape[1], axis=1)
        return vanilla._replace(chosen=chosen, evidence=evidence)


@kernel
def predict_counts(weights: Array, todo: Tasks, documents: Documents) -> Array:
    counts, level = np.zeros(len(todo.tasks), np.float32), len(weights) - 1
    for i in range(len(todo.tasks)):
        own = range(documents.starts[i], documents.starts[i + 1])
        count, confidence = np.float64(weights[level, WEIGHT]), NOISE
        for k in own:
            feature = documents.features[k]
            if feature < level:
                count += weights[feature, WEIGHT] * documents.values[k]
                confidence += weights[feature, VARIANCE] * documents.values[k] ** 2
        counts[i] = count
        if todo.tasks[i].action == LEARN:
            error = len(truth(todo, i)) - count
            weights[level, WEIGHT] += error / min(todo.tasks[i].learnt + 1, LEVEL_MEMORY)
            for k in own:
                feature = documents.features[k]
                if feature < level and todo.tasks[i].learnt:
                    push = weights[feature, VARIANCE] * documents.values[k]
                    weights[feature, WEIGHT] += error * push / confidence
                    weights[feature, VARIANCE] -= push * push / confidence
    return counts
