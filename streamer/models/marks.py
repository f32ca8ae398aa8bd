"""Who said which label of which citation: the rows of the validation buffer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from streamer.models.batch import Ranking
from streamer.models.kernels import Array, record

# The bits of a mark. Members follow in the order of the `members` setting.
TRUTH, MULE, FIRST_MEMBER = range(3)
CELL = record(label="<u2", marks="<u2")


class Picks(NamedTuple):
    """Labels, each with its citation's number and its score, citation by citation."""

    rows: Array
    labels: Array
    scores: Array

    def where(self, keep: Array) -> "Picks":
        return Picks(self.rows[keep], self.labels[keep], self.scores[keep])


def picks(ranking: Ranking, counts: Array | None = None) -> Picks:
    """The labels that a ranking chose, or else its first `counts`."""
    counts = ranking.chosen if counts is None else counts
    rows, ranks = np.nonzero(np.arange(ranking.labels.shape[1]) < counts[:, None])
    return Picks(rows, ranking.labels[rows, ranks], ranking.scores[rows, ranks])


class Marks(NamedTuple):
    """For each citation, the labels that are true or that anyone predicted, a bit for each."""

    starts: Array
    cells: Array

    @classmethod
    def of(cls, said: Sequence[Picks], wanted: Array) -> Self:
        """From what each bit's owner said, for the citations that are `wanted`."""
        keys = np.concatenate(
            [p.rows << 20 | p.labels.astype(np.int64) << 4 | bit for bit, p in enumerate(said)]
        )
        keys = np.sort(keys[wanted[keys >> 20]])
        firsts = np.flatnonzero(np.diff(keys >> 4, prepend=-1))
        cells = np.empty(len(firsts), CELL)
        cells["label"] = keys[firsts] >> 4 & 0xFFFF
        cells["marks"] = np.bitwise_or.reduceat(1 << (keys & 15), firsts)
        starts = np.searchsorted(keys[firsts] >> 20, np.flatnonzero(wanted))
        return cls(np.append(starts, len(cells)), cells)

    @classmethod
    def unpack(cls, rows: Sequence[bytes]) -> Self:
        starts = np.cumsum([0, *map(len, rows)]) // CELL.itemsize
        return cls(starts, np.frombuffer(bytearray().join(rows), CELL))

    def pack(self) -> list[bytes]:
        data = self.cells.tobytes()
        return [data[a:b] for a, b in pairwise((self.starts * CELL.itemsize).tolist())]

    def counts(self, members: int) -> Array:
        """(citations, MULE and then the members, 3): labels right, predicted and true."""
        marks, bits = self.cells["marks"], np.arange(FIRST_MEMBER + members, dtype=np.uint16)
        said = np.zeros((2, len(bits), len(marks) + 1), np.int32)
        np.cumsum(marks >> bits[:, None] & 1, axis=1, out=said[1, :, 1:])
        np.cumsum(marks >> bits[:, None] & marks & 1, axis=1, out=said[0, :, 1:])
        right, predicted = np.diff(said[:, :, self.starts]).transpose(0, 2, 1)
        true = np.broadcast_to(right[:, :1], right.shape)
        return np.stack([right, predicted, true], axis=2)[:, MULE:]
