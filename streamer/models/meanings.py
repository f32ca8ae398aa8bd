"""After a swap, members go on knowing each concept by the label that they first learnt it under.

All that they know of it, from its terms and its place in the tree to its journals, stays true.
Only the labels on the way in and out are translated.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS
from streamer.models.batch import Batch, Ranking, joined
from streamer.models.kernels import Array
from streamer.models.member import Member, Upstream


class Meanings:
    """For each label that has been traded, the label whose first meaning it now has."""

    def __init__(self, pairs: Iterable[tuple[int, int]] = ()) -> None:
        self.pairs = {label: meaning for label, meaning in pairs if label != meaning}

    def of(self, label: int) -> int:
        return self.pairs.get(label, label)

    def traded(self, a: int, b: int) -> "Meanings":
        return Meanings((self.pairs | {a: self.of(b), b: self.of(a)}).items())

    def run(self, member: Member, batch: Batch, upstream: Upstream) -> Ranking:
        if not self.pairs:
            return member.run(batch, upstream)
        inward, outward = self._tables
        todo = batch.todo._replace(labels=inward[batch.todo.labels])
        heard = {name: r._replace(labels=inward[r.labels]) for name, r in upstream.items()}
        ranking = member.run(replace(batch, todo=todo), heard)
        return ranking._replace(labels=outward[ranking.labels])

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        inward, outward = np.tile(np.arange(MAX_LABELS, dtype=np.int32), (2, 1))
        labels, meanings = list(self.pairs), list(self.pairs.values())
        inward[labels], outward[meanings] = meanings, labels
        return inward, outward


class Spell(NamedTuple):
    """The meanings that hold from one citation of a batch on."""

    start: int
    meanings: Meanings


def spells(batch: Batch, meanings: Meanings) -> Iterator[Spell]:
    """A trade holds straight after the citation that proved it."""
    yield Spell(0, meanings)
    for row in np.flatnonzero(batch.trades.any(1)).tolist():
        meanings = meanings.traded(*batch.trades[row].tolist())
        yield Spell(row + 1, meanings)


def run_through(spells: list[Spell], member: Member, batch: Batch, upstream: Upstream) -> Ranking:
    if len(spells) == 1:
        return spells[0].meanings.run(member, batch, upstream)
    ends, parts = [*(spell.start for spell in spells[1:]), len(batch)], []
    for (start, meanings), end in zip(spells, ends, strict=True):
        own = {name: Ranking(*(x[start:end] for x in r)) for name, r in upstream.items()}
        parts.append(meanings.run(member, batch[start:end], own))
    return joined(parts)
