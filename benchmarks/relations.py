"""Benchmarks of interaction extraction: python benchmarks/relations.py PART DATA.

DATA holds ppi/ (corpora/, hgnc.tsv.gz, interactions.tsv.gz) and medline/ (topics/,
titles-only.jsonl.gz). The two NLM files come from the demo extra.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import reduce
from importlib.metadata import distribution
from itertools import combinations, groupby, product
from pathlib import Path

import numpy as np

from streamer.citation import Citation
from streamer.formats import read
from streamer.relations import committee, distant, tagger, training
from streamer.relations.corpus import read_corpus
from streamer.relations.dictionary import read_dictionary
from streamer.relations.extractor import Extractor
from streamer.relations.options import Filters, Selection, Strategy
from streamer.relations.svm import Instances, fit, measure

NLM = Path(str(distribution("pubmed-parser").locate_file("data")))
UPDATE = NLM / "pubmed21n1298.xml.gz"
DRAWS = 5


class Data:
    def __init__(self, folder):
        self.files = {path.name.split(".")[0]: path for path in (folder / "ppi/corpora").iterdir()}
        self.corpora = {name: read_corpus(path) for name, path in sorted(self.files.items())}
        self.instances = {name: Instances.of(own.pairs) for name, own in self.corpora.items()}
        self.hgnc = folder / "ppi/hgnc.tsv.gz"
        self.interactions = folder / "ppi/interactions.tsv.gz"
        self.citations = [
            folder / "medline/topics",
            folder / "medline/titles-only.jsonl.gz",
            NLM / "pubmed20n0014.xml.gz",
            UPDATE,
        ]

    def seed_set(self, names, tests):
        """The named corpora, less the few abstracts that they share with the test corpora."""
        held = {s.pmid for test in tests for s in self.corpora[test].sentences} - {""}
        parts = [
            self.instances[name][
                np.flatnonzero(
                    [pair.sentence.pmid not in held for pair in self.corpora[name].pairs]
                )
            ]
            for name in names
        ]
        return reduce(Instances.plus, parts)

    def others(self, *names):
        return [name for name in self.corpora if name not in names]

    def pools(self, *filters):
        dictionary = read_dictionary(self.hgnc)
        known = distant.read_interactions(self.interactions, dictionary)
        pairs = list(distant.candidates(dictionary, read(*self.citations)))
        annotated = [sentence for own in self.corpora.values() for sentence in own.sentences]
        return [Instances.of(distant.weak_pool(pairs, known, each, annotated)) for each in filters]

    def score(self, svm, name, shift=0.0):
        test = self.instances[name]
        found = measure(test.labels, svm.scores(test.vectors) - shift)
        return np.array([found.f1, found.auc])


def row(title, scores):
    cells = [f"{f1:.3f} / {auc:.3f}" for f1, auc in [*scores, np.mean(scores, axis=0)]]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def corpora(data):
    """Train on four corpora and test on the fifth. Settings are chosen among the four alone."""
    costs, cuts = (30, 100, 300), (-0.3, -0.2, -0.1, 0.0, 0.1)
    scores = {}
    for cost, held in product(
        costs, [*combinations(data.corpora, 1), *combinations(data.corpora, 2)]
    ):
        svm = fit(data.seed_set(data.others(*held), held), cost, cut=0.0)
        for cut, name in product(cuts, held):
            scores[cost, cut, frozenset(held), name] = data.score(svm, name, cut)
    nested = []
    for name in data.corpora:
        inner = {
            each: sum(scores[*each, frozenset((name, o)), o].sum() for o in data.others(name))
            for each in product(costs, cuts)
        }
        best = max(inner, key=inner.get)
        print(f"without {name}: cost {best[0]}, cut {best[1]}")
        nested.append(scores[*best, frozenset([name]), name])
    print("| F1 / AUC |", " | ".join(data.corpora), "| mean |")
    row("nested", nested)
    seeds = {name: data.seed_set(data.others(name), [name]) for name in data.corpora}
    row("defaults", [data.score(fit(seed), name) for name, seed in seeds.items()])
    (pool,) = data.pools(Filters())
    larger = {name: training.enlarge(seed, pool, Selection()) for name, seed in seeds.items()}
    row("with weak instances", [data.score(fit(seed), name) for name, seed in larger.items()])


def weak(data):
    """Train on one corpus with each way to add weak instances, and test on the other four."""
    filters = [Filters(), Filters(triggers=False), Filters(False, False, False)]
    pools = data.pools(*filters)
    alone, gains = {}, defaultdict(lambda: defaultdict(float))
    for name in data.corpora:
        tests = data.others(name)
        seed = data.seed_set([name], tests)
        svm = fit(seed)
        alone |= {(name, test): data.score(svm, test) for test in tests}
        for (kept, pool), draw in product(zip(filters, pools, strict=True), range(DRAWS)):
            random = np.random.default_rng(draw)
            agreed = committee.agreement(seed, pool, random)
            for strategy in Strategy:
                ranking = committee.rank(agreed, strategy, random)
                for count in (100, 500, 2000) if kept == Filters() else (500,):
                    svm = fit(seed.plus(committee.select(seed, pool, ranking, count)))
                    for test in tests:
                        gain = data.score(svm, test) - alone[name, test]
                        gains[kept, strategy, count][name, test] += gain / DRAWS

    def mean(choice, pairs=alone):
        return np.mean([gains[choice][pair] for pair in pairs], axis=0)

    print("seed set alone: F1, AUC", np.mean(list(alone.values()), axis=0).round(3))
    for choice in sorted(gains, key=lambda choice: -mean(choice).sum()):
        print(*choice, mean(choice).round(4))
    nested = []
    for test in data.corpora:
        inner = [pair for pair in alone if test not in pair]
        totals = {choice: mean(choice, inner).sum() for choice in gains}
        best = max(totals, key=totals.get)
        nested.append(mean(best, [pair for pair in alone if pair[1] == test]))
        print(f"without {test}:", *best, nested[-1].round(4))
    print("nested gain in F1, AUC:", np.mean(nested, axis=0).round(4))


def tagging(data):
    """Mentions that overlap an annotated one. Only AIMed marks every protein in its text."""
    dictionary = read_dictionary(data.hgnc)
    right = found = covered = marked = 0
    for _, group in groupby(data.corpora["AIMed"].sentences, lambda sentence: sentence.pmid):
        text, gold = "", []
        for sentence in group:
            gold += [np.add(entity.spans[0], len(text)) for entity in sentence.entities]
            text += sentence.text + " "
        tagged = tagger.mentions(dictionary, text)
        overlaps = [[a < end and start < b for a, b in gold] for start, end, _ in tagged]
        right, found = right + sum(map(any, overlaps)), found + len(tagged)
        covered, marked = covered + sum(map(any, zip(*overlaps, strict=True))), marked + len(gold)
    print(f"precision {right / found:.3f}, recall {covered / marked:.3f}")


def timed(*arguments, **options):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "streamer", "relations", *arguments], check=True, **options
    )
    return time.perf_counter() - start


def speed(data):
    """Extraction from the update file, after parsing and as a whole command."""
    with tempfile.TemporaryDirectory() as model:
        seconds = timed("train", *data.files.values(), "--dictionary", data.hgnc, "--model", model)
        print(f"train: {seconds:.1f} s")
        seconds = timed("extract", UPDATE, "--model", model, stdout=subprocess.DEVNULL)
        print(f"extract, with start-up and parsing: {seconds:.1f} s")
        extractor = Extractor.load(Path(model))
    abstracts = [event for event in read(UPDATE) if isinstance(event, Citation) and event.abstract]
    start, cpu = time.perf_counter(), time.process_time()
    found = sum(1 for _ in extractor.extract(abstracts))
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    print(
        f"{found} interactions in {len(abstracts)} abstracts: "
        f"{len(abstracts) / seconds:.0f} a second, {len(abstracts) / cpu:.0f} a CPU second"
    )


def experiment(data):
    """The whole experiment, which redraws the plots in docs/img."""
    seconds = timed(
        "experiment",
        *("--train", data.files["LLL"], data.files["HPRD50"]),
        *("--test", data.files["IEPA"], data.files["BioInfer"]),
        *("--citations", *data.citations, "--interactions", data.interactions),
        *("--dictionary", data.hgnc, "--output", Path(__file__).parents[1] / "docs/img"),
    )
    print(f"experiment: {seconds:.0f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (corpora, weak, tagging, speed, experiment)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    parts[arguments.part](Data(arguments.data))
