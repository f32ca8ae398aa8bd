"""The linear SVM, and its measures."""

from collections.abc import Sequence
from math import comb

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, vstack
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from streamer.errors import InputError
from streamer.relations.features import vectorise
from streamer.relations.sentences import Pair

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]


class Instances(Struct, frozen=True):
    """Labelled pairs as vectors, each with its weight in training."""

    vectors: csr_matrix
    labels: NDArray[np.bool_]
    weights: Floats

    @classmethod
    def of(cls, pairs: Sequence[Pair]) -> "Instances":
        # A sentence with ten entities has 45 pairs, but not 45 times the evidence.
        siblings = np.array([max(comb(len(pair.sentence.entities), 2), 1) for pair in pairs])
        return cls(vectorise(pairs), np.array([pair.interacts for pair in pairs]), siblings**-0.5)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Rows) -> "Instances":
        return Instances(self.vectors[rows], self.labels[rows], self.weights[rows])

    def plus(self, other: "Instances") -> "Instances":
        return Instances(
            vstack([self.vectors, other.vectors], format="csr"),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.weights, other.weights]),
        )


class Svm(Struct, frozen=True):
    """A pair interacts if its score is above 0."""

    weights: Floats
    bias: float

    def scores(self, vectors: csr_matrix) -> Floats:
        return np.asarray(vectors @ self.weights + self.bias)


class Measures(Struct, frozen=True):
    """Over pairs of mentions. AUC is undefined where the pairs are all of one class."""

    precision: float
    recall: float
    f1: float
    auc: float | None


def require_both_classes(seed: Instances) -> None:
    if seed.labels.all() or not seed.labels.any():
        raise InputError(
            f"all {len(seed)} pairs of the seed set are marked "
            f'interaction="{bool(seed.labels[0])}"; training needs both classes'
        )


def fit(instances: Instances, cost: float = 100.0, cut: float = -0.2) -> Svm:
    """Fits with both classes weighing the same, then moves the boundary to `cut`.

    `cost` is the SVM's C for the mean loss, so one value serves corpora of any size.
    """
    require_both_classes(instances)
    vectors, labels = instances.vectors, instances.labels
    totals = np.bincount(labels, instances.weights)
    # LIBLINEAR's time grows with the width, and most hashed columns are empty.
    used = np.zeros(vectors.shape[1], bool)
    used[vectors.indices] = True
    machine = LinearSVC(C=cost, dual=True, tol=0.01, max_iter=10_000, random_state=0).fit(
        vectors[:, used], labels, instances.weights / (2 * totals[labels.astype(int)])
    )
    weights = np.zeros(len(used))
    weights[used] = machine.coef_[0]
    return Svm(weights, float(machine.intercept_[0]) - cut)


def measure(labels: NDArray[np.bool_], scores: Floats) -> Measures:
    right, found, true = int(labels[scores > 0].sum()), int((scores > 0).sum()), int(labels.sum())
    return Measures(
        precision=right / max(found, 1),
        recall=right / max(true, 1),
        f1=2 * right / max(found + true, 1),
        auc=float(roc_auc_score(labels, scores)) if 0 < true < len(labels) else None,
    )
