"""The tables of docs/qa.md: each system on the test batches, with bootstrap intervals.

python benchmarks/qa.py MODEL GOLD...         the tables
python benchmarks/qa.py MODEL GOLD --time     the wall time of `streamer qa answer` on one file
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from streamer.qa.answers import answers
from streamer.qa.evidence import Evidence
from streamer.qa.features import Votes
from streamer.qa.folder import Folder
from streamer.qa.knowledge import Knowledge
from streamer.qa.measures import quality
from streamer.qa.neural import Model
from streamer.qa.questions import ANSWERED, read_questions
from streamer.qa.reader import encoder_spans
from streamer.qa.scorers import THRESHOLD, WEIGHTS, Scorer, Scores
from streamer.qa.supervision import gold_spans
from streamer.qa.system import System

TALK = {
    "P": 0.16,
    "WP": 0.25,
    "S": 0.11,
    "P + WP + S": 0.35,
    "P + WP + S + TCLAT": 0.31,
    "P + WP + S + TCLAT × 0.5": 0.35,
    "P + WP + S + TCQ": 0.33,
    "P + WP + S + TCQ × 0.5": 0.36,
    "P + WP + S + TCQ × 0.5 + TCLAT": 0.32,
    "P + WP + S + TCQ + TCLAT × 0.5": 0.35,
}
UNTUNED_THRESHOLD = 0.35  # The best on the training questions.


def measure(cases, rankings, threshold):
    """Each factoid's reciprocal rank, and each list's F1."""
    values = np.array(
        [
            quality(e.question, [item.answer for item in answers(e, ranked, threshold)])
            for e, ranked in zip(cases, rankings, strict=True)
        ]
    )
    is_list = np.array([evidence.is_list for evidence in cases])
    return values[~is_list], values[is_list]


def interval(values, sign=""):
    means = np.random.default_rng(0).choice(values, (10_000, len(values))).mean(1)
    low, high = np.percentile(means, [2.5, 97.5])
    return f"{values.mean():{sign}.3f} ({low:{sign}.3f} to {high:{sign}.3f})"


def row(name, ranks, last):
    print(f"| {name} | {np.mean(ranks == 1):.3f} | {np.mean(ranks > 0):.3f} |", end=" ")
    print(f"{interval(ranks)} | {last} |")


def tables(folder, paths):
    questions = [question for question in read_questions(*paths) if question.type in ANSWERED]
    knowledge = folder.read_knowledge()
    cases = [Evidence(question, knowledge) for question in questions]
    scorers = [Scorer(evidence) for evidence in cases]
    print("| Sum | Strict | Lenient | MRR | The talk's MRR |\n|---|--:|--:|--:|--:|")
    for name, theirs in TALK.items():
        ranks, _ = measure(cases, [s.rank(Scores.parse(name)) for s in scorers], THRESHOLD)
        row(name, ranks, theirs)

    bare = Knowledge()
    plain = [Evidence(question, bare) for question in questions]
    model = Model(folder)
    pairs = list(zip(cases, model.examples(cases), strict=True))
    untuned = [Votes(evidence, encoder_spans(examples)).rank() for evidence, examples in pairs]
    results = {
        "scorers, no MeSH": measure(plain, [Scorer(e).rank(WEIGHTS) for e in plain], THRESHOLD),
        "scorers": measure(cases, [scorer.rank(WEIGHTS) for scorer in scorers], THRESHOLD),
        "untuned encoder": measure(cases, untuned, UNTUNED_THRESHOLD),
    }
    for system in (System.SINGLE, System.ENSEMBLE, System.COMBINED):
        rankings = [model.rank(system, *pair) for pair in pairs]
        results[system] = measure(cases, rankings, model.threshold(system))
    model.judge = None
    rankings = [model.rank(System.COMBINED, *pair) for pair in pairs]
    results["combined, no judge"] = measure(cases, rankings, model.threshold(System.COMBINED))
    print("\n| System | Strict | Lenient | Factoid MRR | List F1 |\n|---|--:|--:|--:|--:|")
    for name, (ranks, f1) in results.items():
        row(name, ranks, interval(f1))

    print("\n| Paired difference | Factoid MRR | List F1 |\n|---|--:|--:|")
    for one, other in (
        ("ensemble", "single"),
        ("combined", "ensemble"),
        ("combined", "combined, no judge"),
        ("combined", "untuned encoder"),
    ):
        gains = (interval(a - b, "+") for a, b in zip(results[one], results[other], strict=True))
        print(f"| {one} − {other} | {' | '.join(gains)} |")

    factoids = [evidence for evidence in cases if not evidence.is_list]
    print(f"\n{sum(map(is_quotable, factoids))} of {len(factoids)} factoids have a quotable answer")


def is_quotable(evidence):
    """Whether some span of the snippets is exactly a gold answer."""
    return quality(evidence.question, [evidence.text(span) for span in gold_spans(evidence)]) > 0


def timings(model, path):
    for system in System:
        command = [sys.executable, "-m", "streamer", "qa", "answer", path, "--model", model]
        start = time.perf_counter()
        subprocess.run([*command, "--system", system], check=True, capture_output=True)
        print(f"{system}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("gold", nargs="+")
    parser.add_argument("--time", action="store_true")
    options = parser.parse_args()
    if options.time:
        timings(options.model, options.gold[0])
    else:
        tables(Folder(options.model), options.gold)
