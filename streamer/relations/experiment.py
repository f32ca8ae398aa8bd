"""Learning curves of each selection strategy, and their differences from random selection."""

import logging
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from msgspec import Struct
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import DescrStatsW

from streamer.errors import InputError
from streamer.relations import committee
from streamer.relations.corpus import Corpus
from streamer.relations.options import Strategy
from streamer.relations.svm import Floats, Instances, fit, measure

log = logging.getLogger(__name__)

SIZES = (0, 25, 50, 100, 250, 500, 1000)
MEASURES = ("f1", "auc")


class Curve(Struct):
    """One strategy's scores at each size: their mean and 95% confidence band over the seeds.

    The differences are means over all sizes above 0. `p` is that of a paired t-test against
    random, corrected by Holm's method for the panel's five comparisons.
    """

    strategy: Strategy
    mean: list[float]
    low: list[float]
    high: list[float]
    over_seed_set: float
    over_random: float
    p: float | None = None


class Panel(Struct):
    train: str
    test: str
    measure: str
    sizes: list[int]
    curves: list[Curve]


def run(
    seed_sets: Sequence[Corpus], tests: Sequence[Corpus], pool: Instances, seeds: int
) -> Iterator[Panel]:
    """A panel for each seed set, test corpus and measure."""
    held_out = [Instances.of(corpus.pairs) for corpus in tests]
    for corpus, test in zip(tests, held_out, strict=True):
        if test.labels.all() or not test.labels.any():
            raise InputError(f"{corpus.name}: a test corpus needs pairs of both classes")
    for corpus in seed_sets:
        seed_set = Instances.of(corpus.pairs)
        sizes = [size for size in SIZES if size <= committee.capacity(seed_set, pool)]
        if len(sizes) < 2:
            raise InputError(
                f"the pool is too small to add {SIZES[1]} instances; give more citations"
            )
        log.info("training on %s, over %d seeds", corpus.name, seeds)
        scores = np.array([_trial(seed_set, pool, held_out, sizes, seed) for seed in range(seeds)])
        for (t, tested), (m, name) in product(enumerate(tests), enumerate(MEASURES)):
            yield Panel(corpus.name, tested.name, name, sizes, curves(scores[..., t, m]))


def _trial(
    seed_set: Instances, pool: Instances, tests: list[Instances], sizes: list[int], seed: int
) -> Floats:
    """Scores by strategy, size, test corpus and measure."""

    def scores(training: Instances) -> list[list[float]]:
        svm = fit(training)
        results = [measure(test.labels, svm.scores(test.vectors)) for test in tests]
        return [[getattr(result, name) for name in MEASURES] for result in results]

    random = np.random.default_rng(seed)
    agreed, alone = committee.agreement(seed_set, pool, random), scores(seed_set)
    rows = []
    for strategy in Strategy:
        ranking = committee.rank(agreed, strategy, random)
        added = (committee.select(seed_set, pool, ranking, size) for size in sizes[1:])
        rows.append([alone, *(scores(seed_set.plus(chosen)) for chosen in added)])
    return np.array(rows)


def curves(scores: Floats) -> list[Curve]:
    """From scores by seed, strategy and size."""
    by_strategy = dict(zip(Strategy, scores.swapaxes(0, 1), strict=True))
    found, chances = [], []
    for strategy, runs in by_strategy.items():
        mean, (low, high) = runs.mean(axis=0), DescrStatsW(runs).tconfint_mean()
        gains = (runs - by_strategy[Strategy.RANDOM])[:, 1:].mean(axis=1)
        rise = float(mean[1:].mean() - mean[0])
        found.append(
            Curve(strategy, mean.tolist(), low.tolist(), high.tolist(), rise, float(gains.mean()))
        )
        if strategy is not Strategy.RANDOM:
            # Seeds that all agree leave no variance to test with.
            chances.append(DescrStatsW(gains).ttest_mean()[1] if np.ptp(gains) else 1.0)
    rivals = (curve for curve in found if curve.strategy is not Strategy.RANDOM)
    for curve, p in zip(rivals, multipletests(chances, method="holm")[1], strict=True):
        curve.p = float(p)
    return found
