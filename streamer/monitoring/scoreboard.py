"""One run's micro precision, recall and F: over the whole, its last part, and by window."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np

from streamer.models.kernels import Array

BLOCK = 100
WINDOW = 1_000
LAST_SHARE = 0.1


def micro(counts: Array) -> dict[str, float]:
    """From labels right, predicted and true."""
    right, predicted, true = counts.tolist()
    return {
        "micro_precision": right / max(predicted, 1),
        "micro_recall": right / max(true, 1),
        "micro_f": 2 * right / max(predicted + true, 1),
    }


def period_of(day: str | None, by: str) -> str:
    if day is None:
        return "undated"
    return day[:4] if by == "year" else "{}-W{:02}".format(*date.fromisoformat(day).isocalendar())


class Scoreboard:
    def __init__(self, members: Sequence[str]) -> None:
        self.names = ("published", "mule", *members)
        self.scored = 0
        self._blocks: defaultdict[Any, Array] = defaultdict(self._zeros)
        self._windows: defaultdict[Any, Array] = defaultdict(self._zeros)

    def add(self, published: Array, validation: Array, periods: Sequence[str] | None) -> None:
        """Takes each citation's counts. Windows go by `periods`, or else by number."""
        citations = np.ones_like(published)[:, None]
        counts = np.concatenate([published[:, None], validation, citations], axis=1)
        numbers = np.arange(self.scored, self.scored + len(counts))
        windows = numbers // WINDOW * WINDOW if periods is None else np.array(periods)
        for sums, keys in (self._blocks, numbers // BLOCK), (self._windows, windows):
            for key in np.unique(keys).tolist():
                sums[key] += counts[keys == key].sum(0)
        self.scored += len(counts)

    def whole(self) -> dict[str, Any]:
        return self._scores(sum(self._blocks.values(), self._zeros()))

    def last(self) -> dict[str, Any]:
        """About the last tenth."""
        first = round(self.scored * (1 - LAST_SHARE) / BLOCK) if self.scored >= 10 * BLOCK else 0
        blocks = (counts for block, counts in self._blocks.items() if block >= first)
        return self._scores(sum(blocks, self._zeros()))

    def recent(self) -> float:
        """Published micro-F over the latest window."""
        last = (self.scored - 1) // BLOCK
        blocks = (self._blocks[block] for block in range(max(last - 9, 0), last + 1))
        return micro(sum(blocks, self._zeros())[0])["micro_f"]

    def windows(self) -> list[dict[str, Any]]:
        return [{"from": key} | self._scores(self._windows[key]) for key in sorted(self._windows)]

    def _zeros(self) -> Array:
        return np.zeros((len(self.names) + 1, 3), np.int64)

    def _scores(self, counts: Array) -> dict[str, Any]:
        scores = dict(zip(self.names, map(micro, counts), strict=False))
        return {"citations": int(counts[-1, 0]), **scores.pop("published"), "members": scores}
