"""Choosing weakly labelled instances by the agreement of a committee (Bobić and Klinger)."""

import numpy as np

from streamer.relations.options import Strategy
from streamer.relations.svm import Floats, Instances, Rows, fit, require_both_classes

MEMBERS = 10
_VARIANCES = {Strategy.NOISE_01: 0.1, Strategy.NOISE_05: 0.5, Strategy.NOISE_10: 1.0}


def agreement(seed: Instances, pool: Instances, random: np.random.Generator) -> Floats:
    """The members' mean vote for each weak label: 1 if all are sure of it, −1 if of its opposite.

    Each member learns a bootstrap sample of the seed set. Votes are soft, since most hard votes
    would be unanimous and leave nothing to rank by.
    """
    require_both_classes(seed)
    classes = [np.flatnonzero(seed.labels == label) for label in (False, True)]
    votes = np.zeros(len(pool))
    for _ in range(MEMBERS):
        # Drawn class by class, so that no member of a small seed set sees only one.
        sample = np.concatenate([random.choice(rows, len(rows)) for rows in classes])
        votes += np.tanh(fit(seed[sample]).scores(pool.vectors))
    return np.where(pool.labels, votes, -votes) / MEMBERS


def rank(agreed: Floats, strategy: Strategy, random: np.random.Generator) -> Rows:
    """The pool's rows, most preferred first."""
    if strategy is Strategy.RANDOM:
        return random.permutation(len(agreed))
    if strategy is Strategy.LOW:
        return np.argsort(np.abs(agreed), kind="stable")
    noise = random.normal(0, _VARIANCES.get(strategy, 0) ** 0.5, len(agreed))
    return np.argsort(-(agreed + noise), kind="stable")


def select(seed: Instances, pool: Instances, ranking: Rows, count: int) -> Instances:
    """The best `count` instances in the seed set's class ratio; fewer if a class runs out.

    Without the ratio a strategy would change the balance of the classes, and be judged on that.
    """
    positive, negative = ranking[pool.labels[ranking]], ranking[~pool.labels[ranking]]
    count = min(count, capacity(seed, pool))
    positives = round(count * float(seed.labels.mean()))
    return pool[np.concatenate([positive[:positives], negative[: count - positives]])]


def capacity(seed: Instances, pool: Instances) -> int:
    """How many instances the pool can give in the seed set's class ratio."""
    require_both_classes(seed)
    have, want = (np.bincount(part.labels, minlength=2) for part in (pool, seed))
    return int((have * len(seed) // want).min())
