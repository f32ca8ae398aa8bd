"""MULE (Papanikolaou et al., 2014): each label goes to the member that is best at it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS
from streamer.models.batch import Ranking
from streamer.models.kernels import Array, kernel, record
from streamer.models.marks import FIRST_MEMBER, TRUTH, Marks, Picks, picks
from streamer.settings import ModelSettings

MOVE = record(label=np.int32, member=np.int32, gain=np.float64, p=np.float64)


class Routing(NamedTuple):
    """The member that predicts most labels, and the labels that go to others."""

    baseline: int
    moves: Array

    @property
    def routes(self) -> Array:
        """By label: its member."""
        routes = np.full(MAX_LABELS, self.baseline, np.uint8)
        routes[self.moves["label"]] = self.moves["member"]
        return routes


def first_routing(settings: ModelSettings) -> Routing:
    """Before there is a buffer, the baseline is the member that is usually best."""
    likely = (settings.mule_baseline, "fused", "tuned", "metalabeler", settings.members[0])
    baseline = next(name for name in likely if name in settings.members)
    return Routing(settings.members.index(baseline), np.zeros(0, MOVE))


def next_routing(learnt: int, period: int) -> int:
    """The count of learnt citations at which to route next: sooner while the model is young."""
    due = (learnt // period + 1) * period
    while learnt < due // 2 and due // 2 >= 100 and learnt < period:
        due //= 2
    return due


def mcnemar(wins: Array, losses: Array) -> Array:
    """The exact two-sided p-value, from the citations on which only one of two was right."""
    from scipy.special import bdtr  # Slow to import, and predicting does not need it.

    return np.asarray(np.minimum(1, 2 * bdtr(np.minimum(wins, losses), wins + losses, 0.5)))


def route(buffer: Marks, settings: ModelSettings) -> Routing:
    members = len(settings.members)
    labels, marks = (np.ascontiguousarray(buffer.cells[field]) for field in ("label", "marks"))
    true, right, said = _tally(labels, marks, members, int(labels.max(initial=0)) + 1)
    quality = right.sum(0) / np.maximum(said.sum(0) + true.sum(), 1)
    named = settings.mule_baseline
    baseline = int(quality.argmax()) if named == "best" else settings.members.index(named)
    wins, losses = _duels(labels, marks, members, len(true), baseline)
    label, member = np.nonzero(wins + losses)
    wins, losses = wins[label, member], losses[label, member]

    own, theirs = (label, baseline), (label, member)
    total_right, total = right[:, baseline].sum(), said[:, baseline].sum() + true.sum()
    swapped = (total_right + right[theirs] - right[own]) / np.maximum(
        total + said[theirs] - said[own], 1
    )
    gain = merit = 2 * (swapped - quality[baseline])
    if settings.mule_criterion == "label_f":
        label_f = 2 * right / np.maximum(said + true[:, None], 1)
        merit = label_f[theirs] - label_f[own]

    moving, p = merit > 0, np.ones(len(merit))
    p[moving] = mcnemar(wins[moving], losses[moving])
    if settings.mule_test != "none":
        moving &= (wins > losses) & (p <= settings.mule_alpha)
    if settings.mule_test == "guarded":
        # Benjamini and Hochberg, over the duels long enough to have passed at all.
        tests = np.count_nonzero(0.5 ** (wins + losses - 1.0) <= settings.mule_alpha)
        ordered = np.sort(p[moving])
        passing = ordered * tests <= settings.mule_alpha * np.arange(1, len(ordered) + 1)
        moving &= p <= ordered[passing].max(initial=-1)

    best_first = np.flatnonzero(moving)[np.argsort(-merit[moving], kind="stable")]
    chosen = best_first[np.unique(label[best_first], return_index=True)[1]]
    moves = np.zeros(len(chosen), MOVE)
    for field, values in zip(
        ("label", "member", "gain", "p"), (label, member, gain, p), strict=True
    ):
        moves[field] = values[chosen]
    return Routing(baseline, moves)


def combine(routing: Routing, rankings: Sequence[Ranking], scorer: Ranking | None) -> Picks:
    """Each member's word on its own labels, best first, with the `scorer`'s scores if given."""
    routes, baseline = routing.routes, rankings[routing.baseline]
    parts = []
    for member in {routing.baseline, *routing.moves["member"].tolist()}:
        said = picks(rankings[member])
        parts.append(said.where(routes[said.labels] == member))
    # No citation goes without a heading.
    bare = baseline.sizes > 0
    for part in parts:
        bare[part.rows] = False
    rows, labels, scores = map(np.concatenate, zip(*parts, picks(baseline, bare), strict=True))
    if scorer is not None:
        # A label that the scorer left out is no likelier than the last that it ranked.
        listed = scorer.labels[rows] == labels[:, None]
        last = np.maximum(scorer.sizes[rows] - 1, 0)
        scores = scorer.scores[
            rows, np.where(listed.any(1), np.minimum(listed.argmax(1), last), last)
        ]
    return Picks(rows, labels, scores).where(np.lexsort((labels, -scores, rows)))


@kernel
def _tally(labels: Array, marks: Array, members: int, size: int) -> tuple[Array, Array, Array]:
    true = np.zeros(size, np.int32)
    right, said = np.zeros((size, members), np.int32), np.zeros((size, members), np.int32)
    for k in range(len(labels)):
        true[labels[k]] += marks[k] >> TRUTH & 1
        for member in range(members):
            bit = marks[k] >> FIRST_MEMBER + member & 1
            said[labels[k], member] += bit
            right[labels[k], member] += bit & marks[k] >> TRUTH
    return true, right, said


@kernel
def _duels(
    labels: Array, marks: Array, members: int, size: int, baseline: int
) -> tuple[Array, Array]:
    """By label and member: how often it alone was right, and how often the baseline alone."""
    wins, losses = np.zeros((size, members), np.int32), np.zeros((size, members), np.int32)
    for k in range(len(labels)):
        fault = (marks[k] >> FIRST_MEMBER + baseline ^ marks[k] >> TRUTH) & 1
        for member in range(members):
            wrong = (marks[k] >> FIRST_MEMBER + member ^ marks[k] >> TRUTH) & 1
            wins[labels[k], member] += fault > wrong
            losses[labels[k], member] += fault < wrong
    return wins, losses
