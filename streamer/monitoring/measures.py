"""The measures of BioASQ Task A, and a paired bootstrap test between two systems."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from streamer.monitoring.hierarchy import Hierarchy

Floats = NDArray[np.float64]
Figure = TypeVar("Figure", float, Floats)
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
        self.gold, self.predicted = gold, predicted
        self._tables = [table.T for table in (truth.multiply(guess), truth, guess)]
        self._counts = np.array([table.sum(axis=0) for table in self._tables])
        hits, true, guessed = self._counts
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
        once = np.ones((self.documents, 1))
        found = self.micro(once) | self.macro(once) | self.averaged(once)
        return {name: float(values[0]) for name, values in found.items()}

    # Each of these scores once a column of `weights`, which says how often each document counts.

    def micro(self, weights: Floats) -> dict[str, Floats]:
        return _scores("micro", *(self._counts @ weights))

    def macro(self, weights: Floats) -> dict[str, Floats]:
        hits, true, guessed = (table @ weights for table in self._tables)
        measures = {}
        for name, by_label in _scores("macro", hits, true, guessed).items():
            # As in BioASQ, precision is over the labels predicted; recall and F, over the gold's.
            present = guessed if name == "macro_precision" else true
            measures[name] = _ratio(by_label.sum(axis=0), (present > 0).sum(axis=0))
        return measures

    def averaged(self, weights: Floats) -> dict[str, Floats]:
        total = weights.sum(axis=0)
        return {name: each @ weights / total for name, each in self._averaged.items()}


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

    The two-sided p-value is the share of resamples in which chance moves the difference by at
    least its own size. Rare labels drop out of a resample, which makes the bootstrap too sure of
    macro measures; for those, chance swaps the systems' predictions instead.
    """
    random, size = np.random.default_rng(seed), first.documents
    observed = _gains(first.measures(), second.measures())
    both = Scorecard([*first.gold, *second.gold], [*first.predicted, *second.predicted])
    step = min(64, max(1, _WEIGHTS_AT_ONCE // size))
    noise: dict[str, list[Floats]] = {name: [] for name in observed}
    for done in range(0, resamples, step):
        draws = random.integers(size, size=(min(step, resamples - done), size))
        weights = np.stack([np.bincount(d, minlength=size) for d in draws], 1, dtype=np.float64)
        resampled = (card.micro(weights) | card.averaged(weights) for card in (first, second))
        for name, gains in _gains(*resampled).items():
            noise[name].append(gains - observed[name])
        swaps = random.integers(2, size=weights.shape).astype(np.float64)
        mixed = np.vstack([swaps, 1 - swaps])
        for name, gains in _gains(both.macro(mixed), both.macro(1 - mixed)).items():
            noise[name].append(gains)
    return {
        name: _judge(gain, np.concatenate(noise[name]), size) for name, gain in observed.items()
    }


def _gains(first: dict[str, Figure], second: dict[str, Figure]) -> dict[str, Figure]:
    return {name: second[name] - first[name] for name in first}


def _judge(gain: float, noise: Floats, documents: int) -> Difference:
    as_large = int(np.sum(np.abs(noise) >= abs(gain) - 1e-12))
    # By chance alone, all the documents favour one system this often.
    p_value = max((as_large + 1) / (len(noise) + 1), 0.5 ** (documents - 1))
    low, high = (gain + np.quantile(noise, [LEVEL / 2, 1 - LEVEL / 2])).tolist()
    return Difference(gain, low, high, p_value, p_value < LEVEL)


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
