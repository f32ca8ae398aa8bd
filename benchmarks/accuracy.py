"""Where the accuracy comes from and how far it travels: `accuracy.py DATA [PART...]`."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from streams import (
    STREAMER,
    TEST_SIZE,
    best_cut,
    by_pmid,
    collections,
    mesh_file,
    score,
    streams,
    table,
    timed,
    trained,
    write,
)

from streamer.settings import MEMBERS


def parts(data):
    return [(name, c[:-TEST_SIZE], c[-TEST_SIZE:]) for name, c in streams(data)]


def ranked(model, test):
    return [[(id, p[True]) for id, p in model.predict_proba_one(c).items()] for c in test]


def members(data):
    """Each member alone, calibration, and descriptors that were never a label."""
    for name, train, test in parts(data):
        model = trained(train, data)
        table([name, "micro-F"], [(m, score(model, test, m)) for m in (*MEMBERS, "mule")])

        pairs = zip(test, ranked(model, test), strict=True)
        chance, right = np.array([(p, id in c.mesh_ids) for c, row in pairs for id, p in row]).T
        tenths = [np.minimum(chance * 10, 9).astype(int) == tenth for tenth in range(10)]
        rows = [
            (f"{k / 10}", t.sum(), chance[t].mean(), right[t].mean()) for k, t in enumerate(tenths)
        ]
        table(["scores from", "predictions", "mean score", "share right"], rows)

        used = {id for citation in train for id in citation.mesh_ids}
        true = {(c.pmid, id) for c in test for id in c.mesh_ids if id not in used}
        said = {
            (p.pmid, h.id) for p in model.predict_many(test) for h in p.labels if h.id not in used
        }
        hits = len(true & said)
        row = (name, len(true), len(said), hits / max(len(said), 1), hits / len(true))
        table(["never a label", "true", "predicted", "precision", "recall"], [row])


def ablation(data):
    columns, rows = parts(data), []
    for left_out in ("", "tuned,metalabeler", "vanilla,tuned,metalabeler", *MEMBERS[3:]):
        kept = [member for member in MEMBERS if member not in left_out.split(",")]
        scores = (score(trained(train, data, members=kept), test) for _, train, test in columns)
        rows.append((left_out or "nothing", *scores))
    rows.append(("the MeSH file", *(score(trained(train, ""), test) for _, train, test in columns)))
    table(["left out", *(name for name, *_ in columns)], rows)


def travel(data):
    """Our cut against the best one in hindsight, on citations unlike those learnt."""

    def row(name, model, test):
        best = best_cut([set(c.mesh_ids) for c in test], ranked(model, test))
        return name, score(model, test), best

    found, rows = collections(data), []
    for name, own in found.items():
        model = trained(by_pmid(part for part in found.values() if part is not own), data)
        rows.append(row(f"{name}, left out of training", model, own[:: len(own) // 1500]))
    (_, old, old_test), (_, new, new_test) = parts(data)
    model = trained(new, data)
    rows.append(row("modern, no journal", model, [replace(c, journal="") for c in new_test]))
    rows.append(row("modern, no abstract", model, [replace(c, abstract="") for c in new_test]))
    rows.append(row("baseline, having learnt modern", model, old_test))
    rows.append(row("modern, having learnt baseline", trained(old, data), new_test))
    table(["test citations", "micro-F", "at the best cut"], rows)


def curve(data):
    import matplotlib.pyplot as plt

    found = dict(streams(data))
    figure, axes = plt.subplots(
        1, len(found), figsize=(10, 3.8), sharey=True, squeeze=False, layout="constrained"
    )
    for axis, (name, citations) in zip(axes[0], found.items(), strict=True):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
            mesh = ["--mesh", mesh_file(data)] if mesh_file(data) else []
            timed(
                STREAMER,
                "replay",
                write(Path(folder, "all.jsonl"), citations),
                "--json",
                *mesh,
                output=output,
            )
            output.seek(0)
            report = json.load(output)
        print(name, "routing:", report["routing"])
        for member in ("mule", *MEMBERS[:-1]):
            points = [
                (w["from"] + w["citations"], w["members"][member]["micro_f"])
                for w in report["windows"]
            ]
            style = {"color": "black", "linewidth": 2} if member == "mule" else {"linewidth": 1}
            axis.plot(*zip(*points, strict=True), label=member, **style)
        axis.set(title=name, xlabel="citations learnt")
        axis.grid(alpha=0.3)
    axes[0, 0].set(ylabel="micro-F, test-then-train, by 1,000")
    figure.legend(*axis.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs/img/learning-curve.png", dpi=110)


if __name__ == "__main__":
    for part in members, ablation, travel, curve:
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(sys.argv[1])
