"""The measures of BioASQ Task A, and a paired bootstrap test between two systems."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from streamer.monitoring.hierarchy import Hierarchy

Floats = NDArray[np.float64]
LabelSets = Sequence[Collection[str]]

LEVEL = 0.05
_WEIGHTS_AT_ONCE = 4_000_000


class Scorecard:
    """One system's hits and misses on each document, from which every measure follows."""

    def __init__(
        self, gold: LabelSets, predicted: LabelSets, hierarchy: Hierarchy | None = None
    ) -> None:
        labels = dict.fromkeys(chain.from_iterable(chain(gold, predicted)))
        columns = {label: column for column, label in enumerate(labels)}
        truth, guess = _matrix(gold, columns), _matrix(predicted, columns)
        self.documents = len(gold)
        self._tables = [table.T for table in (truth.multiply(guess), truth, guess)]
        hits, true, guessed = (table.sum(axis=0) for table in self._tables)
        self._averaged = {
            "accuracy": _ratio(hits, true + guessed - hits),
            **_scores("example", hits, true, guessed),
        }
        if hierarchy:
            number = hierarchy.numbers.__getitem__
            overlaps = np.array(
                [
                    hierarchy.overlaps(set(map(number, one)), set(map(number, other)))
                    for one, other in zip(gold, predicted, strict=True)
                ],
                dtype=np.float64,
            )
            self._averaged |= _scores("hierarchical", *overlaps[:, 0].T)
            self._averaged |= _scores("lca", *overlaps[:, 1].T)

    def measures(self) -> dict[str, float]:
        weighted = self.weighted(np.ones((self.documents, 1)))
        return {name: float(values[0]) for name, values in weighted.items()}

    def weighted(self, weights: Floats) -> dict[str, Floats]:
        """Each measure once a column of `weights`, which says how often each document counts."""
        hits, true, guessed = (table @ weights for table in self._tables)
        measures = _scores("micro", hits.sum(axis=0), true.sum(axis=0), guessed.sum(axis=0))
        for name, by_label in _scores("macro", hits, true, guessed).items():
            # As in BioASQ, precision is over the labels predicted; recall and F, over the gold's.
            present = guessed if name == "macro_precision" else true
            measures[name] = _ratio(by_label.sum(axis=0), (present > 0).sum(axis=0))
        total = weights.sum(axis=0)
        return measures | {name: each @ weights / total for name, each in self._averaged.items()}


@dataclass(frozen=True)
class Difference:
    """The second system's figure less the first's, with its 95% interval."""

    difference: float
    low: float
    high: float
    p_value: float
    significant: bool


def compare(
    first: Scorecard, second: Scorecard, resamples: int = 1000, seed: int = 0
) -> dict[str, Difference]:
    """Scores both systems on the same resamples of the documents (a paired bootstrap).

    The two-sided p-value is the share of resamples whose difference strays from the observed one
    by at least the observed one's size.
    """
    random, size = np.random.default_rng(seed), first.documents
    step = min(64, max(1, _WEIGHTS_AT_ONCE // size))
    batches = []
    for done in range(0, resamples, step):
        draws = random.integers(size, size=(min(step, resamples - done), size))
        weights = np.stack([np.bincount(d, minlength=size) for d in draws], 1, dtype=np.float64)
        before, after = first.weighted(weights), second.weighted(weights)
        batches.append({name: after[name] - before[name] for name in before})
    # However alike n documents are, all of them favour one system by chance this often.
    floor = 0.5 ** (size - 1)
    differences, baseline = {}, first.measures()
    for name, figure in second.measures().items():
        observed = figure - baseline[name]
        resampled = np.concatenate([batch[name] for batch in batches])
        # Rare labels drop out of a resample, which shifts the macro measures.
        resampled += observed - resampled.mean()
        strays = np.sum(np.abs(resampled - observed) >= abs(observed) - 1e-12)
        p_value = max(floor, float(strays + 1) / (resamples + 1))
        low, high = np.quantile(resampled, [LEVEL / 2, 1 - LEVEL / 2]).tolist()
        differences[name] = Difference(observed, low, high, p_value, p_value < LEVEL)
    return differences


def _matrix(sets: LabelSets, columns: dict[str, int]) -> sparse.csr_array:
    indices = np.fromiter(map(columns.__getitem__, chain.from_iterable(sets)), np.int64)
    starts = np.cumsum([0, *map(len, sets)])
    matrix = sparse.csr_array((np.ones(len(indices)), indices, starts), (len(sets), len(columns)))
    matrix.sum_duplicates()
    return matrix.sign()


def _scores(kind: str, hits: Floats, true: Floats, guessed: Floats) -> dict[str, Floats]:
    return {
        f"{kind}_precision": _ratio(hits, guessed),
        f"{kind}_recall": _ratio(hits, true),
        f"{kind}_f": _ratio(2 * hits, true + guessed),
    }


def _ratio(part: Floats, whole: Floats) -> Floats:
    """Of counts. Nothing out of nothing is 0, where the official evaluator gives NaN."""
    return part / np.maximum(whole, 1)
