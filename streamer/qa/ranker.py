"""Reranks candidates by a weighted sum of their features."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from streamer.qa.answers import Scored
from streamer.qa.evidence import Evidence
from streamer.qa.features import COLUMNS, Table, tabulate
from streamer.qa.reader import Found
from streamer.qa.supervision import marks

PENALTY = 0.005
THINNINGS = 3


class Lesson(NamedTuple):
    evidence: Evidence
    table: Table
    credit: Tensor  # For each of the table's candidates.

    @classmethod
    def of(cls, evidence: Evidence, read: Sequence[Found], pointed: Sequence[Found]) -> "Lesson":
        table = tabulate(evidence, read, pointed)
        return cls(evidence, table, torch.tensor(marks(evidence, table.spans)))


class Ranker(nn.Module):
    """Factoids and lists share one set of weights, and a second holds their difference."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(2, COLUMNS))
        self.bias = nn.Parameter(torch.full((2,), -3.0))
        self.centre = nn.Parameter(torch.zeros(COLUMNS), requires_grad=False)
        self.scale = nn.Parameter(torch.ones(COLUMNS), requires_grad=False)

    def forward(self, rows: Tensor, is_list: Tensor) -> Tensor:
        sums = nn.functional.linear((rows - self.centre) / self.scale, self.weights, self.bias)
        shared, difference = sums.unbind(1)
        return shared + (is_list - 0.5) * difference / 2

    @torch.inference_mode()
    def rank(self, evidence: Evidence, table: Table) -> list[Scored]:
        logits = self(torch.from_numpy(table.rows), torch.tensor(float(evidence.is_list)))
        chances = logits.sigmoid() if evidence.is_list else logits.softmax(0)
        order = logits.argsort(descending=True, stable=True).tolist()
        return [Scored(table.spans[i], float(chances[i])) for i in order]

    @classmethod
    def fit(cls, lessons: Sequence[Lesson]) -> "Ranker":
        """Each candidate is right or wrong by itself; a factoid's also compete in a softmax."""
        ranker = cls()
        usable = [lesson for lesson in lessons if lesson.credit.any()]
        if not usable:
            return ranker
        rows = torch.from_numpy(np.concatenate([table.rows for _, table, _ in usable]))
        right = torch.cat([credit for _, _, credit in usable])
        owner = torch.repeat_interleave(torch.tensor([len(credit) for _, _, credit in usable]))
        is_list = torch.tensor([float(evidence.is_list) for evidence, _, _ in usable])
        ranker.centre.copy_(rows.mean(0))
        ranker.scale.copy_(rows.std(0, correction=0).clamp(min=0.02))

        def by_question(values: Tensor) -> Tensor:
            return torch.zeros(len(usable)).index_add(0, owner, values)

        # A list is all single judgements, and a long one must not drown out the rest.
        share = (0.15 + 0.35 * is_list) / by_question(right).clamp(min=1).sqrt()
        optimizer = torch.optim.LBFGS(
            [ranker.weights, ranker.bias], max_iter=60, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            logits = ranker(rows, is_list[owner])
            alone = nn.functional.binary_cross_entropy_with_logits(logits, right, reduction="none")
            odds = logits.clamp(-30, 30).exp()
            contest = by_question(odds).log() - by_question(odds * right).log()
            total: Tensor = (share * by_question(alone) + (1 - is_list) * contest).mean()
            total = total + PENALTY * ranker.weights.square().sum()
            torch.autograd.backward(total)
            return total

        optimizer.step(loss)  # type: ignore[no-untyped-call]
        return ranker


def variants(
    evidence: Evidence, read: Sequence[Found], pointed: Sequence[Found], chance: Random
) -> Iterator[Lesson]:
    """A question's table, then those of a few of its passages, since many questions have few."""
    yield Lesson.of(evidence, read, pointed)
    count = len(evidence.passages)
    for _ in range(THINNINGS if count > 2 else 0):
        kept = sorted(chance.sample(range(count), chance.randint(1, min(8, count * 2 // 3))))
        yield Lesson.of(evidence.keeping(kept), _within(kept, read), _within(kept, pointed))


def _within(kept: list[int], found: Sequence[Found]) -> list[Found]:
    return [
        item._replace(span=item.span._replace(passage=kept.index(item.span.passage)))
        for item in found
        if item.span.passage in kept
    ]
