import json
import random

import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from streamer.citation import Citation, Deletion
from streamer.errors import InputError
from streamer.mesh.descriptor import Descriptor
from streamer.monitoring.evaluation import evaluate
from streamer.monitoring.hierarchy import Hierarchy, edges_of
from streamer.monitoring.measures import Scorecard, compare

OFFICIAL = {"Mi": "micro", "Ma": "macro", "EB": "example", "h": "hierarchical", "LCA-": "lca"}


@pytest.mark.parametrize("case", ["task-a-tiny", "task-a-200"])
def test_figures_match_the_official_evaluator(streamer, data, case):
    folder = data / "measures" / case
    files = folder / "gold.json", folder / "predicted.json"
    done = streamer("evaluate", *files, "--hierarchy", folder / "hierarchy.txt", "--json")
    ours, expected = json.loads(done.stdout), json.loads((folder / "expected.json").read_text())
    official = expected["flat"] | expected["hierarchical"]
    assert ours["accuracy"] == pytest.approx(official["accuracy"], abs=1e-12)
    for prefix, kind in OFFICIAL.items():
        tolerance = {"hierarchical": 5e-7, "lca": 0.006}.get(kind, 1e-12)
        for letter, name in zip("PRF", ("precision", "recall", "f"), strict=True):
            assert ours[f"{kind}_{name}"] == pytest.approx(official[prefix + letter], abs=tolerance)


def noisy(gold, chance, kept, labels=40):
    return [
        {label for label in one if chance.random() < kept} | {str(chance.randrange(labels))}
        for one in gold
    ]


def documents(chance, count, labels=40):
    return [{str(chance.randrange(labels)) for _ in range(5)} for _ in range(count)]


def test_flat_measures_agree_with_scikit_learn():
    chance = random.Random(0)
    gold = documents(chance, 60)
    predicted = [*noisy(gold[:-1], chance, 0.6, labels=50), set()]
    ours = Scorecard(gold, [[*one, *one] for one in predicted]).measures()
    binary = MultiLabelBinarizer().fit(gold + predicted)
    true, guess = binary.transform(gold), binary.transform(predicted)

    def theirs(score, average, **options):
        return pytest.approx(score(true, guess, average=average, zero_division=0, **options))

    in_gold, in_predicted = np.flatnonzero(true.sum(0)), np.flatnonzero(guess.sum(0))
    assert ours["micro_f"] == theirs(metrics.f1_score, "micro")
    assert ours["example_precision"] == theirs(metrics.precision_score, "samples")
    assert ours["accuracy"] == theirs(metrics.jaccard_score, "samples")
    assert ours["macro_f"] == theirs(metrics.f1_score, "macro", labels=in_gold)
    assert ours["macro_precision"] == theirs(metrics.precision_score, "macro", labels=in_predicted)


@pytest.mark.parametrize(
    ("gold", "predicted", "hierarchical", "lca"),
    [
        ("c", "c", 1, 1),
        ("c", "d", 3 / 4, 1 / 2),  # Siblings meet at their parent.
        ("c", "b", 6 / 7, 2 / 3),
        ("bc", "c", 1, 1),  # An ancestor of another label adds nothing.
        ("c", "z", 1 / 3, 1 / 3),  # An unknown label meets the others at the root.
        ("xy", "xy", 1, 1),
        ("x", "c", 0, 1 / 4),  # No root lies above a cycle.
        ("c", "", 0, 0),
    ],
)
def test_hierarchical_measures_worked_by_formula(gold, predicted, hierarchical, lca):
    hierarchy = Hierarchy(map(tuple, ["ab", "bc", "bd", "xy", "yx"]), "z")
    measures = Scorecard([gold], [predicted], hierarchy).measures()
    assert (measures["hierarchical_f"], measures["lca_f"]) == pytest.approx((hierarchical, lca))


RELEASE = [
    Descriptor("D000001", "Heart", ("Heart", "Cor"), ("A07",)),
    Descriptor("D000002", "Valves", (), ("A07.1", "C01.5.2")),
    Descriptor("D000003", "Infections", (), ("C01",)),
]


def test_a_release_becomes_bioasqs_hierarchy():
    assert set(edges_of(RELEASE)) >= {
        ("MeSH", "category A"),
        ("category A", "D000001"),
        ("D000001", "D000002"),
        ("D000003", "D000002"),
        ("category M", "D008297"),
    }


def test_the_bootstrap_finds_a_planted_gain():
    chance = random.Random(0)
    gold = documents(chance, 300)
    worse, better = (Scorecard(gold, noisy(gold, chance, kept)) for kept in (0.6, 0.7))
    found = compare(worse, better)["micro_f"]
    assert found.significant
    assert 0 < found.low < found.difference < found.high
    assert {same.p_value for same in compare(worse, worse).values()} == {1}


def test_one_document_proves_nothing():
    found = compare(Scorecard(["a"], ["b"]), Scorecard(["a"], ["a"]))["micro_f"]
    assert (found.difference, found.significant) == (1, False)


@pytest.mark.parametrize("measure", ["micro_f", "macro_f"])
def test_equal_systems_seldom_differ_significantly(measure):
    chance, alarms = random.Random(0), 0
    for _ in range(100):
        gold = documents(chance, 100, labels=300)
        cards = [Scorecard(gold, noisy(gold, chance, 0.6, labels=300)) for _ in range(2)]
        alarms += compare(*cards, resamples=200)[measure].significant
    assert 1 <= alarms <= 11


def names(pmid, *headings, **fields):
    return Citation(pmid, mesh_names=headings, **fields)


def micro_f(gold, predicted, *arguments, **options):
    return evaluate(gold, [predicted], *arguments, **options).results[0].measures["micro_f"]


def test_names_and_ids_are_one_label_wherever_that_can_be_told():
    by_id = [Citation("1", mesh_ids=("D000001",))]
    assert micro_f([names("1", "HEART")], [names("1", "Heart", mesh_ids=("D000001",))]) == 1
    assert micro_f([names("1", "cor")], by_id, RELEASE) == 1
    assert micro_f([names("1", "d000001")], by_id) == 1
    with pytest.raises(InputError, match="give --mesh"):
        micro_f([names("1", "Heart")], by_id)
    with pytest.raises(InputError, match="give --mesh"):
        micro_f([names("1", "Heart")], [names("1", "Heart")], edges=edges_of(RELEASE))


def test_gold_is_each_pmids_final_state_and_a_prediction_its_first():
    gold = [names("1", "b"), names("1", "a", version=2), names("1", "c"), names("1", version=3)]
    gold += [names("2", "a"), Deletion("2")]
    assert micro_f(gold, [names("1", "a"), names("1", "b"), names("2", "b")]) == 1


def test_pmids_are_paired_and_the_missing_reported():
    gold, predicted = [names("1", "a"), names("2", "b")], [names("3", "c"), names("2", "b")]
    [result] = evaluate(gold, [predicted]).results
    assert (result.missing, result.without_gold) == (["1"], ["3"])
    assert result.measures["micro_recall"] == 0.5
    assert micro_f(gold, predicted, paired_only=True) == 1
    with pytest.raises(InputError, match="no predicted PMID"):
        micro_f(gold, predicted[:1])


def test_the_command_compares_predictions_with_a_submission(streamer, tmp_path):
    pmids = range(1, 31)
    humans = {"id": "D006801", "name": "Humans", "score": 1, "member": "m"}
    files = {
        "gold": "".join(f"PMID- {n}\nTI  - T\nMH  - Humans\nMH  - *Cats/blood\n\n" for n in pmids),
        "a": "".join(json.dumps({"pmid": n, "labels": [humans]}) + "\n" for n in pmids[1:]),
        "b": json.dumps({"documents": [{"pmid": n, "labels": ["D006801", "cats"]} for n in pmids]}),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    report = json.loads(streamer("evaluate", *files, "--json", cwd=tmp_path).stdout)
    assert (report["missing"], report["other"]["micro_f"]) == (["1"], 1)
    assert report["comparison"]["micro_f"]["difference"] == pytest.approx(1 - 58 / 89)
    done = streamer("evaluate", *files, cwd=tmp_path)
    assert "a: missing predictions" in done.stderr
    assert "0.001  significant" in done.stdout
