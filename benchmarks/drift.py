"""Alarms and recovery on streams with planted changes: `drift.py DATA [--plot FILE]`."""

import argparse
import inspect
import json
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import combinations, product
from pathlib import Path
from random import Random
from typing import NamedTuple

from msgspec.structs import replace
from streams import STREAMER, by_pmid, collections, micro_f, table, write

from streamer.formats.mesh import read_descriptors

SUBJECTS = "alzheimer", "drug-trials", "pharmacokinetics", "systematic-reviews"
COMMON = "D018592"  # Cross-Over Studies
RECOVERY = 2000
PAIR = "D000701", "D016229"  # Analgesics, Opioid and Amyloid beta-Peptides, which are as hard.
PARTS = "abrupt", "steady", "swapped", "online", "mesh"


class Run(NamedTuple):
    report: dict
    truth: list[set]
    said: list[set]

    def alarms(self, *kinds):
        return [alarm for alarm in self.report["alarms"] if alarm["kind"] in kinds]

    def naming(self, label):
        return [a for a in self.alarms("label") if label in (m["label"] for m in a["movers"])]

    def f(self, start, end=None, labels=None):
        parts = self.truth[start:end], self.said[start:end]
        return micro_f(*([row & labels if labels else row for row in part] for part in parts))


class Bench:
    def __init__(self, data, seeds, size, jobs):
        self.mesh = {year: Path(data, "mesh", f"desc{year}.xml.gz") for year in (2020, 2024)}
        self.collections, self.seeds, self.size = collections(data), seeds, size
        self.pool, self.runs = ThreadPoolExecutor(jobs), {}

    def abrupt_stream(self, seed):
        random = Random(seed)
        order = random.sample(SUBJECTS, len(SUBJECTS))
        return [c for name in order for c in random.sample(self.collections[name], self.size)]

    def steady_stream(self, seed):
        stream = self.abrupt_stream(seed)
        return Random(seed).sample(stream, len(stream))

    def replay(self, name, citations, *options, mesh=None, given=None):
        """Starts a replay, once. `given` is what the model sees, where that is not the truth."""

        def run():
            with tempfile.TemporaryDirectory() as folder:
                stream, said = Path(folder, "stream.jsonl"), Path(folder, "said.jsonl")
                command = ["replay", write(stream, given or citations), "--predictions", said]
                command += [f"--mesh={file}" for file in mesh or [self.mesh[2024]]]
                printed = subprocess.check_output([STREAMER, *command, "--json", *options])
                lines = map(json.loads, said.read_bytes().splitlines())
                predicted = [{label["id"] for label in line["labels"]} for line in lines]
            return Run(json.loads(printed), [set(c.mesh_ids) for c in citations], predicted)

        if (name, options) not in self.runs:
            self.runs[name, options] = self.pool.submit(run)
        return self.runs[name, options]

    def abrupt(self):
        """Citations from each of three changes to its first alarm, and the alarms in all."""
        runs = [
            (seed, delay, self.replay(("abrupt", seed), self.abrupt_stream(seed), *options))
            for seed in self.seeds
            for delay, options in ((0, ()), (5000, ("--delay=5000",)))
        ]
        yield ["seed", "delay", "input", "quality", "label", "alarms"]
        changes = range(self.size, len(SUBJECTS) * self.size, self.size)
        for seed, delay, run in finished(runs):
            kinds = ["input"] if delay else ["input", "quality", "label"]
            lags = [
                ", ".join(lag(run.alarms(kind), at, self.size) for at in changes) for kind in kinds
            ]
            yield seed, delay, *lags, *[""] * (3 - len(kinds)), len(run.report["alarms"])

    def steady(self):
        """Alarms on the same citations shuffled together, all of them false."""
        runs = [(s, self.replay(("steady", s), self.steady_stream(s))) for s in self.seeds]
        yield ["seed", "citations", "quality", "input", "label"]
        for seed, run in finished(runs):
            yield seed, len(run.truth), *(len(run.alarms(k)) for k in ("quality", "input", "label"))

    def swapped(self):
        """Two headings swapped in mid-stream: F in the 2,000 before, and from 1,000 to 2,000 on.

        The last column is less noisy. On all later citations, it compares the model frozen 2,000
        after the swap with the one frozen at it, each on the heading that then has this meaning.
        """
        yield [
            *("pair", "seed", "heading", "named after", "off"),
            *("F before", "after", "off", "regained", "of its meaning"),
        ]
        for kind, seed in product(("fixed", "alike", "any"), self.seeds):
            stream = self.steady_stream(seed)
            names = {i: n for c in stream for i, n in zip(c.mesh_ids, c.mesh_names, strict=False)}
            middle, end = len(stream) // 2, len(stream) // 2 + RECOVERY
            never = self.replay(("steady", seed), stream, f"--freeze-after={middle}").result()
            pairs = strangers(stream)
            if kind == "alike":
                pairs = alike(pairs, partial(never.f, middle - 4000, middle))
            a, b = PAIR if kind == "fixed" else Random(seed).choice(pairs)
            assert (a, b) in pairs
            swapped = stream[:middle] + [relabelled(c, {a: b, b: a}) for c in stream[middle:]]
            options = ((f"--freeze-after={end}", f"--set=adapt={x}") for x in ("on", "off"))
            runs = [self.replay(("swap", seed, a, b), swapped, *own) for own in options]
            on, off = (run.result() for run in runs)
            for label, other in (a, b), (b, a):
                lags = (lag(run.naming(label), middle, RECOVERY) for run in (on, off))
                before = on.f(middle - 2000, middle, {label})
                after = [run.f(end - 1000, end, {label}) for run in (on, off)]
                shares = after[0] / before, on.f(end, None, {label}) / never.f(end, None, {other})
                yield kind, seed, names[label], *lags, before, *after, *map("{:.0%}".format, shares)

    def online(self):
        """Micro-F after the point at which a frozen model stops learning."""
        runs = self.frozen_pairs()
        yield ["stream", "frozen after", "frozen", "online", "gain"]
        for name, point, online, frozen in runs:
            ours, theirs = online.result().f(point), frozen.result().f(point)
            yield name, point, theirs, ours, ours - theirs

    def frozen_pairs(self):
        modern = by_pmid(self.collections.values())
        streams = [("modern", "modern", modern, len(modern) // 2)] + [
            (f"abrupt, seed {s}", ("abrupt", s), self.abrupt_stream(s), self.size)
            for s in self.seeds
        ]
        return [
            (name, n, self.replay(key, stream), self.replay(key, stream, f"--freeze-after={n}"))
            for name, key, stream, n in streams
        ]

    def mesh_change(self):
        """Micro-F before MeSH 2024 is loaded in mid-stream and after, and after if it never is."""
        old, new = ({d.id: d.name for d in read_descriptors(f)} for f in self.mesh.values())
        renamed, deleted = {i for i in old if new.get(i, old[i]) != old[i]}, old.keys() - new.keys()
        runs, files = [], [self.mesh[2020], f"{self.mesh[2024]}@2024-01-01"]
        for seed in self.seeds:
            stream = self.steady_stream(seed)
            middle = len(stream) // 2
            # No citation has a descriptor that was deleted, so one stands in for a common heading.
            early = [
                as_of(relabelled(c, {COMMON: min(deleted)}), old, 2020) for c in stream[:middle]
            ]
            late = [as_of(c, new, 2024) for c in stream[middle:]]
            stream = [c for c in early + late if c.labelled]
            # Names alone are the harder case, since it is they that change.
            names = [replace(c, mesh_ids=()) for c in stream]
            moved = self.replay(("2024", seed), stream, mesh=files, given=names)
            kept = self.replay(("2020", seed), stream, mesh=files[:1])
            runs.append((seed, sum(c.labelled for c in early), moved, kept))
        yield ["seed", "headings", "before", "after", "after, on 2020"]
        for seed, middle, *pair in runs:
            moved, kept = (run.result() for run in pair)
            spans = (moved, middle - 3000, middle), (moved, middle, None), (kept, middle, None)
            for name, labels in ("all", None), ("renamed", renamed):
                yield seed, name, *(run.f(start, end, labels) for run, start, end in spans)
            counts = (sum(len(s & deleted) for s in run.said[a:b]) for run, a, b in spans)
            yield seed, "deleted: times predicted", *counts

    def plot(self, path):
        from matplotlib.figure import Figure

        figure = Figure(figsize=(10, 3.4), layout="constrained")
        for axes, (name, point, *pair) in zip(
            figure.subplots(1, 2, sharey=True), self.frozen_pairs(), strict=False
        ):
            online, frozen = (run.result() for run in pair)
            ends = range(500, len(online.truth) + 1, 250)
            for run, label, colour in (frozen, "frozen", "#c4622d"), (online, "online", "#1f5f8b"):
                axes.plot(ends, [run.f(end - 500, end) for end in ends], color=colour, label=label)
            marked = [alarm["position"] for alarm in online.alarms("input", "quality")]
            axes.plot(marked, [0.02] * len(marked), "k^", ms=5, label="input or quality alarm")
            axes.axvline(point, color="grey", ls=":", lw=1)
            axes.set(title=name, xlabel="citations", ylim=(0, 0.75))
            axes.spines[["top", "right"]].set_visible(False)
        figure.axes[0].set_ylabel("micro-F over 500 citations")
        figure.axes[0].legend(frameon=False, loc=(0.62, 0.1), fontsize="small")
        figure.savefig(path, dpi=110)


def finished(rows):
    return ((*row[:-1], row[-1].result()) for row in rows)


def lag(alarms, change, horizon):
    lags = (alarm["position"] - change for alarm in alarms)
    return str(min((lag for lag in lags if 0 < lag <= horizon), default="none"))


def strangers(stream):
    """Pairs of headings, each on 3% to 10% of citations, that meet half as often as by chance."""
    uses = Counter(label for c in stream for label in c.mesh_ids)
    common = {label for label, count in uses.items() if 0.03 <= count / len(stream) <= 0.1}
    met = Counter(p for c in stream for p in combinations(sorted(common & {*c.mesh_ids}), 2))
    pairs = combinations(sorted(common), 2)
    return [p for p in pairs if 2 * met[p] * len(stream) < uses[p[0]] * uses[p[1]]]


def alike(pairs, measure):
    """Each takes on the other's meaning, so both can regain their F only if the two are as hard."""
    f = {label: measure({label}) for label in {label for pair in pairs for label in pair}}
    return [(a, b) for a, b in pairs if min(f[a], f[b]) >= 0.95 * max(f[a], f[b])]


def relabelled(citation, swaps):
    return replace(
        citation, mesh_ids=tuple(swaps.get(i, i) for i in citation.mesh_ids), mesh_names=()
    )


def as_of(citation, names, year):
    """A citation as it would have been indexed with one year's MeSH."""
    ids = tuple(id for id in citation.mesh_ids if id in names)
    return replace(
        citation,
        mesh_ids=ids,
        mesh_names=tuple(names[id] for id in ids),
        date_completed=f"{year}-06-01",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--plot", help="draw online against frozen learning in this file")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--size", type=int, default=3600, help="citations from each collection")
    parser.add_argument("--jobs", type=int, default=2, help="replays at a time")
    arguments = parser.parse_args()
    bench = Bench(arguments.data, arguments.seeds, arguments.size, arguments.jobs)
    for part in arguments.only:
        measure = bench.mesh_change if part == "mesh" else getattr(bench, part)
        header, *rows = measure()
        print(inspect.getdoc(measure), end="\n\n")
        table(header, rows)
    if arguments.plot:
        bench.plot(arguments.plot)


if __name__ == "__main__":
    main()
