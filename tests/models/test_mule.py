import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from statsmodels.stats.contingency_tables import mcnemar

from streamer.models import mule
from streamer.models.batch import new_ranking
from streamer.models.marks import Marks, Picks
from streamer.settings import ModelSettings

NAMES = ("metalabeler", "tuned", "llda")
A, B1, B2 = range(3)


def marks(truth, *members):
    said = [Picks(*np.nonzero(matrix), None) for matrix in (truth, members[0], *members)]
    return Marks.unpack(Marks.of(said, np.ones(len(truth), bool)).pack())


def routed(buffer, **settings):
    routing = mule.route(buffer, ModelSettings(members=NAMES, **settings))
    return routing.baseline, {label: member for label, member, *_ in routing.moves.tolist()}


def the_talks_example():
    """Male, Female, Animals, and a fourth label on which A is so good that it is the baseline."""
    truth = np.ones((200, 4), bool)
    misses = (40, 40, 40, 0), (20, 60, 25, 100), (60, 38, 15, 100)
    return marks(truth, *(np.arange(200)[:, None] >= np.array(counts) for counts in misses))


@pytest.mark.parametrize("test", ["guarded", "mcnemar"])
def test_the_talks_example(test):
    assert routed(the_talks_example(), mule_test=test) == (A, {0: B1, 2: B2})


def test_without_the_test_female_moves_too():
    assert routed(the_talks_example(), mule_test="none") == (A, {0: B1, 1: B2, 2: B2})


def test_the_baseline_can_be_named():
    assert routed(the_talks_example(), mule_baseline="llda") == (B2, {0: B1, 3: A})


@given(st.integers(0, 300), st.integers(1, 300))
def test_mcnemar_agrees_with_statsmodels(wins, losses):
    expected = mcnemar([[0, wins], [losses, 0]], exact=True).pvalue
    assert mule.mcnemar(np.array([wins]), np.array([losses]))[0] == pytest.approx(expected)


def noisy(labels):
    random = np.random.default_rng(0)
    truth = random.random((400, labels)) < 0.2
    return truth, [truth ^ (random.random(truth.shape) < 0.1) for _ in NAMES]


@pytest.mark.parametrize("criterion", ["micro_f", "label_f"])
def test_gains_and_choices_are_those_of_swapping_one_label(criterion):
    truth, members = noisy(25)
    settings = ModelSettings(members=NAMES, mule_test="none", mule_criterion=criterion)
    routing = mule.route(marks(truth, *members), settings)
    base, moves = members[routing.baseline], {m["label"]: m for m in routing.moves}
    for label in range(25):
        swaps = [np.where(np.arange(25) == label, member, base) for member in members]
        micro = [f1_score(truth.ravel(), swap.ravel()) for swap in swaps]
        merit = (
            micro
            if criterion == "micro_f"
            else [f1_score(truth[:, label], m[:, label]) for m in members]
        )
        assert max(merit) == pytest.approx(merit[routing.routes[label]])
        if label in moves:
            assert moves[label]["gain"] == pytest.approx(
                micro[moves[label]["member"]] - micro[routing.baseline]
            )


def test_the_guard_stops_moves_made_by_chance():
    truth, members = noisy(1000)
    assert len(routed(marks(truth, *members), mule_test="mcnemar")[1]) > 30
    assert routed(marks(truth, *members))[1] == {}


def test_counts_are_those_of_the_matrices():
    truth, members = noisy(10)
    expected = [[(m & truth).sum(1), m.sum(1), truth.sum(1)] for m in (members[0], *members)]
    assert (marks(truth, *members).counts(3) == np.transpose(expected, (2, 0, 1))).all()


def test_each_member_speaks_for_its_own_labels_in_the_scorers_scores():
    baseline, other = new_ranking(2, 3), new_ranking(2, 3)
    baseline.labels[:], baseline.scores[:], baseline.sizes[:], baseline.chosen[:] = (
        [5, 6, 7],
        [0.9, 0.5, 0.25],
        3,
        [2, 0],
    )
    other.labels[:], other.scores[:], other.sizes[:], other.chosen[:] = [7, 8, 6], 1, 3, [2, 0]
    routing = mule.Routing(0, np.array([(6, 1, 0, 0), (7, 1, 0, 0)], mule.MOVE))
    rows, labels, scores = mule.combine(routing, [baseline, other], baseline)
    assert (rows.tolist(), labels.tolist()) == ([0, 0, 1], [5, 7, 5])
    assert scores.tolist() == pytest.approx([0.9, 0.25, 0.9])
