import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import sem, t, ttest_rel
from sklearn.metrics import precision_recall_fscore_support

from streamer.relations import committee
from streamer.relations.context import context
from streamer.relations.corpus import read_corpus
from streamer.relations.experiment import curves
from streamer.relations.features import features
from streamer.relations.options import Strategy
from streamer.relations.svm import Instances, fit, measure


def test_names_are_blinded(pair):
    one, other = (
        pair("[Raf] binds [MEK] near {Ras}."),
        pair("[heat shock 70] binds [p53] near {B}."),
    )
    assert dict(features(one)) == dict(features(other))


def test_asides_and_lists_fold_away(pair):
    around = context(pair("[Raf] (a kinase) binds the {MEK1}, {MEK2} and [ERK] proteins."))
    assert (around.between.words, around.entities_between) == (["binds"], 2)


def test_measures_match_scikit_learn():
    random = np.random.default_rng(0)
    labels, scores = random.random(200) < 0.3, random.normal(size=200)
    found = measure(labels, scores)
    expected = precision_recall_fscore_support(labels, scores > 0, average="binary")[:3]
    assert (found.precision, found.recall, found.f1) == pytest.approx(expected)
    assert found.auc == pytest.approx((scores[labels, None] > scores[~labels]).mean())
    assert measure(np.ones(200, bool), scores).auc is None


def clean_shares(seed, truth, count):
    """Flips 30% of the labels, and gives the share of true labels in each strategy's choice."""
    random = np.random.default_rng(0)
    flipped = random.random(len(truth)) < 0.3
    # The weights only mark the rows here, since the pool is never trained on.
    pool = replace(truth, labels=truth.labels ^ flipped, weights=~flipped)
    agreed = committee.agreement(seed, pool, random)
    rankings = {strategy: committee.rank(agreed, strategy, random) for strategy in Strategy}
    return {
        strategy: committee.select(seed, pool, ranking, count).weights.mean()
        for strategy, ranking in rankings.items()
    }


def test_the_committee_prefers_clean_instances(invent):
    clean = clean_shares(Instances.of(invent(40, 1)), Instances.of(invent(1000, 2)), 300)
    assert clean["high"] == 1
    assert clean["high+0.1"] > clean["high+1.0"] > clean["random"] + 0.1
    assert clean["random"] == pytest.approx(0.7, abs=0.07)


def test_the_committee_prefers_clean_instances_of_real_text(data):
    seed, truth = (
        Instances.of(read_corpus(data / "ppi/corpora" / name).pairs)
        for name in ("LLL.xml", "IEPA.xml.gz")
    )
    clean = clean_shares(seed, truth, 200)
    assert clean["high"] > 0.9 > 0.8 > max(clean["random"], clean["low"])


def test_low_prefers_what_divides_the_committee():
    agreed, random = np.array([0.9, -0.8, 0.1, -0.2]), np.random.default_rng(0)
    assert committee.rank(agreed, Strategy.LOW, random).tolist() == [2, 3, 1, 0]
    assert committee.rank(agreed, Strategy.HIGH, random).tolist() == [0, 2, 3, 1]


def test_selection_keeps_the_class_ratio_until_a_class_runs_out(pair):
    yes, no = pair("[A] binds [B]", True), pair("[A] or [B]")
    seed, pool = Instances.of([yes, no, no, no]), Instances.of([no] * 50 + [yes] * 5)
    for count, expected in ((8, [6, 2]), (40, [15, 5])):
        chosen = committee.select(seed, pool, np.arange(55), count)
        assert np.bincount(chosen.labels).tolist() == expected


def test_bands_and_significance_match_scipy():
    scores = np.random.default_rng(0).normal(0.6, 0.01, (10, len(Strategy), 4))
    scores[:, 0, 1:] += 0.05
    high, *others, random = curves(scores)
    plain = ttest_rel(scores[:, 0, 1:].mean(axis=1), scores[:, -1, 1:].mean(axis=1)).pvalue
    assert high.p == pytest.approx(5 * plain, rel=1e-6, abs=0)
    assert high.high == pytest.approx(high.mean + t.ppf(0.975, 9) * sem(scores[:, 0]))
    assert all(curve.p > 0.05 for curve in others)
    assert random.p is None


def test_what_small_corpora_teach_carries_over_to_another(data):
    folder = data / "ppi/corpora"
    seed = read_corpus(folder / "LLL.xml").pairs + read_corpus(folder / "HPRD50.xml").pairs
    test = Instances.of(read_corpus(folder / "IEPA.xml.gz").pairs)
    found = measure(test.labels, fit(Instances.of(seed)).scores(test.vectors))
    assert found.f1 > 0.7
    assert found.auc > 0.83
