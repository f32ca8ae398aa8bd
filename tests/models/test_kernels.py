"""Each kernel against a plain formula."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from streamer.checks import planted
from streamer.citation import Citation
from streamer.models import candidates, linear, llda, metalabeler, neighbours, network, rows
from streamer.models.batch import LEARN, TASK, Tasks, new_ranking
from streamer.models.cut import BINS, PERIOD, apply_cut, new_cut
from streamer.models.matrices import product
from streamer.models.selection import best, workspace
from streamer.models.text import word_hash


@given(
    st.integers(0, 5000), st.integers(1, 90), st.sampled_from([2, 30, 10**6]), st.integers(0, 99)
)
def test_best_is_a_stable_sort(size, wanted, distinct, seed):
    scores = np.random.default_rng(seed).integers(0, distinct, size).astype(np.float32)
    out = np.empty(wanted, np.int32)
    found = best(scores, 0.0, out, workspace(size))
    expected = [k for k in np.argsort(-scores, kind="stable") if scores[k] > 0][:wanted]
    assert out[:found].tolist() == expected


def contents(table):
    return {
        (row, int(table.keys[entry])): float(table.values[entry, 0])
        for row in np.flatnonzero(table.headers["size"]).tolist()
        for entry in range(*rows.span(table, row))
    }


@pytest.mark.parametrize("arena", [300, 30_000])
def test_rows_are_a_dictionary_that_drops_its_smallest_values(arena):
    random, table, plain, dropped = np.random.default_rng(0), rows.new_rows(20, arena, 2), {}, 0
    for row, key in zip(random.zipf(1.5, 3000) % 20, random.integers(600, size=3000), strict=True):
        entry = rows.find(table, row, key)
        assert (entry >= 0) == ((row, key) in plain)
        if entry >= 0:
            rows.remove(table, row, entry)
            del plain[row, key]
        elif (entry := rows.append(table, row, key)) >= 0:
            table.values[entry] = plain[row, key] = float(np.float32(random.normal()))
        else:
            rows.evict(table)
            kept = contents(table)
            lost = [abs(value) for place, value in plain.items() if place not in kept]
            assert kept.items() <= plain.items()
            assert max(lost, default=0) < min(map(abs, kept.values()))
            plain, dropped = kept, dropped + len(lost)
    assert contents(table) == plain
    assert bool(dropped) == (arena == 300)


@pytest.mark.parametrize("size", [40, 256])
def test_pruning_drops_the_weakest_quarter(size):
    table, values = rows.new_rows(1, 1000, 3), np.random.default_rng(size).normal(size=size)
    for key, value in enumerate(values):
        table.values[rows.append(table, 0, key)] = value
    rows.prune(table, 0, np.empty(size, np.float32))
    kept = contents(table)
    assert 0.73 * size <= len(kept) <= 0.75 * size
    strongest = np.argsort(-abs(values))[: len(kept)]
    assert kept == pytest.approx({(0, key): values[key] for key in strongest})


def test_candidates_are_taken_in_turn_with_what_each_member_says():
    random, rankings = np.random.default_rng(0), [new_ranking(2, 4, 2), new_ranking(2, 2)]
    for ranking, labels in zip(rankings, ([7, 3, 0, 9], [5, 7]), strict=True):
        ranking.labels[1], ranking.sizes[1], ranking.chosen[1] = labels, len(labels), 2
        ranking.scores[:] = random.random(ranking.scores.shape)
        ranking.evidence[:] = random.random(ranking.evidence.shape)
    offered, row_of = candidates.offers(rankings), np.zeros(10, np.uint8)
    labels, table = np.empty(4, np.int32), np.ones((4, candidates.columns([2, 0])), np.float32)
    assert candidates.propose(offered, 0, row_of, labels, table) == 0
    assert candidates.propose(offered, 1, row_of, labels, table) == 4
    assert (labels.tolist(), row_of.any()) == ([7, 3, 5, 0], False)
    for label, row in zip(labels, table, strict=True):
        plain = []
        for ranking in rankings:
            said, evidence = [0] * 4, [0] * ranking.evidence.shape[2]
            for rank in np.flatnonzero(ranking.labels[1] == label):
                score, evidence = ranking.scores[1, rank], ranking.evidence[1, rank]
                said = [1, 2 * score, 2 * score**0.5, 4 / (rank + 3) ** 0.5]
            plain += [*said, 2**0.5, *evidence]
        assert_allclose(row, plain, rtol=1e-6)


def test_features_are_running_tf_idf(indexer, learn, vectors):
    texts = ["rat, rat, cat", "cat, dog", "rat, dog, dog, dog, hen"]
    model, seen = indexer(), Counter()
    result = learn(model, [Citation("1", "hen", text, mesh_ids=("D000001",)) for text in texts])
    for learnt, (text, vector) in enumerate(zip(texts, vectors(result), strict=True)):
        counts = Counter(["hen", "hen", *text.split(", "), "has an abstract"])
        plain = {
            w: (1 + np.log(n)) * np.log((learnt + 2) / (seen[w] + 1)) for w, n in counts.items()
        }
        length = np.linalg.norm(list(plain.values()))
        assert len(vector) == len(plain)
        for word in counts.keys() & {"rat", "cat", "dog", "hen"}:
            feature = word_hash(word) % (model.settings.features // 8)
            assert vector[feature] == pytest.approx(plain[word] / length, rel=1e-5)
        seen.update(counts.keys())


def test_the_linear_members_are_diagonal_arow(indexer, learn, vectors):
    model, stream = indexer(), planted(80)
    result = learn(model, stream)
    ranking = linear.Vanilla(model.settings).run(result.batches[0], {})
    weights, bias, positives = {}, {}, Counter()
    for i, (citation, x) in enumerate(zip(stream, vectors(result), strict=True)):
        true = set(model.vocabulary.known(citation))
        positives.update(true)
        ranked = ranking.labels[i, : ranking.sizes[i]].tolist()
        assert set(ranked) == set(bias)
        for label in true | set(ranked):
            # A weight is [tuned, vanilla, variance].
            b = bias.setdefault(label, np.array([-1, -1, linear.BIAS_VARIANCE]))
            w = np.array([weights.get((f, label), (0, 0, 1)) for f in x], float)
            values, sign = np.array(list(x.values())), 1 if label in true else -1
            margins = b[:2] + values @ w[:, :2]
            if label in ranked:
                assert_allclose(ranking.evidence[i, ranked.index(label)], margins, atol=1e-3)
            loss, confidence = np.maximum(1 - sign * margins, 0), b[2] + values**2 @ w[:, 2]
            if not loss.any():
                continue
            cost = linear.MISS_COST + linear.RARITY / positives[label] if sign > 0 else 1
            step = sign * loss / (confidence + np.array([linear.TUNED_R / cost, linear.VANILLA_R]))
            shrink, push = linear.SHRINK / (confidence + linear.VANILLA_R), w[:, 2] * values
            b += [*(step * b[2]), -shrink * b[2] ** 2]
            w[:, :2] += np.outer(push, step)
            w[:, 2] += linear.PLASTICITY * values**2 * (1 - w[:, 2]) - shrink * push**2
            for (feature, value), new in zip(x.items(), w, strict=True):
                if (feature, label) in weights or abs(step[0]) * value >= linear.ADMISSION:
                    weights[feature, label] = new
    assert (ranking.chosen == (ranking.evidence[:, :, linear.VANILLA] > 0).sum(1)).all()


def test_the_count_is_recursive_least_squares(indexer, learn, vectors):
    stream = [
        Citation(c.pmid, c.title, c.abstract, mesh_ids=c.mesh_ids[: 1 + k % 3])
        for k, c in enumerate(planted(60))
    ]
    model = indexer("metalabeler")
    result, level = learn(model, stream), 0.0
    ranking = metalabeler.MetaLabeler(model.settings).run(result.batches[0], result.rankings)
    w, variance = defaultdict(float), defaultdict(lambda: 1.0)
    for i, (citation, x) in enumerate(zip(stream, vectors(result), strict=True)):
        x = {f: v for f, v in x.items() if f < model.settings.features // 4}
        count = level + sum(w[f] * v for f, v in x.items())
        assert ranking.evidence[i, 0, 0] == pytest.approx(count, abs=1e-4)
        assert ranking.chosen[i] == min(max(round(count), 1), ranking.sizes[i])
        error = len(citation.mesh_ids) - count
        confidence = metalabeler.NOISE + sum(variance[f] * v * v for f, v in x.items())
        level += error / (i + 1)
        for f, v in x.items() if i else ():
            w[f] += error * variance[f] * v / confidence
            variance[f] -= (variance[f] * v) ** 2 / confidence


def test_neighbours_vote_by_cosine(indexer, learn, vectors):
    model, stream = indexer("neighbours", window=50), planted(130)
    result = learn(model, stream)
    *past, query = (
        {f: v for f, v in x.items() if f < model.settings.features // 4} for x in vectors(result)
    )
    similar = np.array([sum(v * x.get(f, 0) for f, v in query.items()) for x in past[-50:]])
    near, votes = np.argsort(-similar)[: neighbours.NEIGHBOURS], Counter()
    for k in near:
        for label in model.vocabulary.known(stream[-51:][k]):
            votes[label] += similar[k] ** 1.5 / (similar[near] ** 1.5).sum()
    labels, scores, sizes, *_ = (part[-1] for part in result.rankings["neighbours"])
    assert dict(zip(labels[:sizes], scores, strict=False)) == pytest.approx(votes, abs=1e-5)


def test_llda_counts_its_window_and_infers_by_em(indexer, learn, vectors):
    model = indexer("llda", window=60)
    learn(model, planted(200))
    topics, counts = model.members["llda"].memory, Counter()
    for words, size, labels, assigned in zip(*topics.window[:3], topics.assigned, strict=True):
        counts.update(zip(words[:size].tolist(), labels[assigned[:size]].tolist(), strict=True))
    assert contents(topics.counts) == counts

    result = model.rank(planted(1, seed=5))
    words = [f for f in vectors(result)[0] if f < model.settings.features // 8]
    n = np.array([[counts[word, label] for label in range(20)] for word in words])
    totals = np.bincount([label for _, label in counts], list(counts.values()))
    share = llda.ALPHA * topics.uses[:20] / 180
    prior, phi = share + llda.ALPHA_EACH, (n + llda.BETA) / (totals + llda.BETA_SUM)

    def taken(joint):
        return (joint / (joint.sum(1, keepdims=True) + llda.REST)).sum(0)

    theta = prior + 0.1 * share + taken(n / (totals + llda.BETA_SUM) * prior)
    for _ in range(llda.ROUNDS):
        theta = prior + taken(phi * theta)
    expected = np.sqrt((theta - prior) / (len(words) + llda.ALPHA / 2) + 0.6 * prior / llda.ALPHA)
    ranking = result.rankings["llda"]
    assert_allclose(ranking.scores[0, :20], expected[ranking.labels[0, :20]], rtol=1e-4)


def test_gibbs_samples_the_collapsed_conditional(indexer, learn):
    """One word is shared by two labels, of which the first has it three times as often."""
    model = indexer("llda", llda_resampled=0)
    a, b = ("D000001",), ("D000002",)
    learn(model, [Citation("1", "word", mesh_ids=ids) for ids in (a, a, a, b, a + b)])
    topics, scratch, first = model.members["llda"].memory, llda.new_scratch(), 0
    for seed in range(4000):
        llda.sample(topics, 4, seed, scratch)
        first += topics.assigned[4, 0] == 0
    odds = [(n + llda.BETA) / (n + llda.BETA_SUM) for n in (3, 1)]
    assert first / 4000 == pytest.approx(odds[0] / sum(odds), abs=0.02)


def test_the_network_steps_along_the_true_gradient():
    random, net = np.random.default_rng(0), network.new_network(6, 8, 4)
    inputs = random.normal(size=(9, 6)).astype(np.float32)
    errors = random.normal(size=(9, 1)).astype(np.float32)

    def logits(weights):
        units = inputs.astype(float)
        for layer in weights[:2]:
            units = np.maximum(units @ layer, 0)
            units[:, -1] = 1
        return units @ weights[2]

    weights = [layer[network.WEIGHTS].astype(float) for layer in net[:3]]
    seen = network.forward(net, inputs, network.WEIGHTS)
    assert_allclose(seen.logits, logits(weights), atol=1e-5)
    network.backward(net, seen, errors)
    for layer, plain in zip(net[:3], weights, strict=True):
        for place in np.ndindex(plain.shape):
            before = logits(weights)
            plain[place] += 1e-6
            slope = ((logits(weights) - before) * errors).sum() / 1e-6
            assert layer[network.MOMENTUM][place] == pytest.approx(0.1 * slope, abs=1e-4)


def test_the_cut_maximises_micro_f():
    random, ranking = np.random.default_rng(0), new_ranking(PERIOD + 1, 10)
    ranking.labels[:], ranking.sizes[:] = np.arange(10), 10
    ranking.scores[:] = -np.sort(-random.random(ranking.scores.shape))
    true = random.random(ranking.scores.shape) < ranking.scores**2
    ends = true.sum(1).cumsum()
    tasks = np.array(
        [(LEARN, k, k, ends[k] - true[k].sum(), ends[k]) for k in range(len(true))], TASK
    )
    apply_cut(new_cut(), Tasks(tasks, np.nonzero(true)[1].astype(np.int32)), ranking)
    scores, true = ranking.scores[:-1], true[:-1]
    cut = max(
        np.arange(BINS)[::-1] / BINS,
        key=lambda c: true[scores >= c].sum() / ((scores >= c).sum() + true.sum()),
    )
    assert ranking.chosen[-1] == (ranking.scores[-1] >= cut).sum()


@pytest.mark.parametrize("height", [0, 1, 6, 7, 41])
@pytest.mark.parametrize("width", [1, 16, 20, 64])
def test_a_product_matches_numpys(height, width):
    random = np.random.default_rng(height)
    left, right = (random.normal(size=shape).astype("f4") for shape in ((height, 23), (23, width)))
    for a, b in (left, right), (np.asfortranarray(left), right), (left, np.asfortranarray(right)):
        assert_allclose(product(a, b), left @ right, atol=1e-5)
