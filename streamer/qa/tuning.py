"""What the held-out rankings decide: the lists' threshold, and the judge's weight."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp

from streamer.qa.answers import Scored, choose
from streamer.qa.evidence import Evidence
from streamer.qa.folder import Tuning
from streamer.qa.judge import log_chances
from streamer.qa.measures import quality
from streamer.qa.supervision import marks

Rankings = Sequence[tuple[Evidence, Sequence[Scored]]]

THRESHOLDS = [step / 20 for step in range(1, 21)]


def tune(rankings: Rankings) -> Tuning:
    """Finds the list threshold with the best mean F1."""
    lists, factoids = ([r for r in rankings if r[0].is_list == kind] for kind in (True, False))
    # Ties, as when there is no list question, go to a threshold that usually does well.
    best = max(THRESHOLDS, key=lambda t: (mean_quality(lists, t), -abs(t - 0.3)))
    return Tuning(best, mean_quality(factoids, best), mean_quality(lists, best))


def mean_quality(rankings: Rankings, threshold: float) -> float:
    return fmean(
        [
            quality(e.question, [e.text(span) for span in choose(e, ranked, threshold)])
            for e, ranked in rankings
        ]
        or [0]
    )


def judge_weight(rankings: Rankings, opinions: dict[int, list[float]]) -> float:
    """The judge's say against the ranker's 1, where the right finalists become likeliest.

    Likelihood is far steadier than MRR, which only a few close questions would decide.
    """
    contests = []
    for i, likelihoods in opinions.items():
        evidence, ranked = rankings[i]
        finalists = ranked[: len(likelihoods)]
        says = np.column_stack([log_chances(finalists), likelihoods])
        contests.append((says, marks(evidence, (span for span, _ in finalists))))

    def loss(weights: NDArray[np.float64]) -> float:
        odds = ((says @ weights, right) for says, right in contests)
        penalty = np.square(weights - (1, 0)).sum() / 2
        return float(penalty + sum(logsumexp(x) - logsumexp(x, b=right) for x, right in odds))

    ranker, judge = minimize(loss, (1, 0), bounds=[(0.1, None), (0, None)]).x
    return round(float(judge / ranker), 2)
