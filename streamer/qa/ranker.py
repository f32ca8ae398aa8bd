"""Reranks candidates by a weighted sum of their features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from streamer.qa.answers import Scored
from streamer.qa.evidence import Evidence
from streamer.qa.features import COLUMNS, Table
from streamer.qa.supervision import gold_keys

PENALTY = 0.01
NEAR_MISS = 0.5  # The credit for a right name in a wording that the gold lacks.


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
    def fit(cls, questions: Sequence[tuple[Evidence, Table]]) -> "Ranker":
        """Each candidate is right or wrong by itself; a factoid's also compete in a softmax."""
        ranker = cls()
        usable = [
            (e, table, credit) for e, table in questions if (credit := _credit(e, table)).any()
        ]
        if not usable:
            return ranker
        rows = torch.from_numpy(np.concatenate([table.rows for _, table, _ in usable]))
        credits = [credit for _, _, credit in usable]
        right = torch.cat(credits)
        owner = torch.repeat_interleave(torch.tensor([len(credit) for credit in credits]))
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


def _credit(evidence: Evidence, table: Table) -> Tensor:
    exact = {name.lower() for entry in evidence.question.entries for name in entry}
    keys = gold_keys(evidence)
    return torch.tensor(
        [
            1.0 if evidence.wording(span) in exact else NEAR_MISS * (evidence.key(span) in keys)
            for span in table.spans
        ]
    )
