"""Extract protein interactions."""

import json
import math
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from streamer.cli.options import AsJson, Files
from streamer.errors import SettingsError
from streamer.relations.options import Filters, Selection, Strategy

if TYPE_CHECKING:
    from streamer.relations.experiment import Panel

app = typer.Typer(help=__doc__, no_args_is_help=True)


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise typer.BadParameter("must be a finite number")
    return value


def _files(text: str, *names: str) -> Any:
    return typer.Option(*names, metavar="FILE...", help=text)


Model = Annotated[Path, typer.Option(metavar="DIR", help="The model's folder.")]
Threshold = Annotated[
    float, typer.Option(callback=_finite, help="A pair interacts if its score is above this.")
]
Triggers = Annotated[
    bool,
    typer.Option(help="Drop weak positives with no trigger word, and negatives joined by one."),
]
Negation = Annotated[bool, typer.Option(help="Drop weak positives that are negated.")]
Enumerations = Annotated[bool, typer.Option(help="Drop weak positives that only share a list.")]
CITATIONS = _files("Citation files or folders to draw weak instances from.")
INTERACTIONS = typer.Option(metavar="FILE", help="A table of known interactions.")
DICTIONARY = typer.Option(metavar="FILE", help="HGNC's file, or a table of ids and names.")


class Command(TyperCommand):
    """Lets a FILE... option take all the files that follow it, as a shell's glob gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {name for p in self.params if p.metavar == "FILE..." for name in p.opts}
        spread: list[str] = []
        option = None
        for argument in args:
            if argument.startswith("-") and argument != "-":
                option = argument.partition("=")[0]
            elif option in lists and spread[-1] != option:
                spread.append(option)
            spread.append(argument)
        return super().parse_args(ctx, spread)

    def invoke(self, ctx: Any) -> Any:
        if not all(map(find_spec, ("matplotlib", "safetensors", "sklearn", "statsmodels"))):
            raise SettingsError("this command needs: pip install 'mesh-streamer[relations]'")
        return super().invoke(ctx)


@app.command(cls=Command)
def train(
    corpora: Annotated[
        list[Path], typer.Argument(metavar="CORPUS", help="Corpora in the unified PPI format.")
    ],
    model: Model,
    citations: Annotated[list[Path] | None, CITATIONS] = None,
    interactions: Annotated[Path | None, INTERACTIONS] = None,
    dictionary: Annotated[Path | None, DICTIONARY] = None,
    exclude: Annotated[list[Path] | None, _files("Test corpora to keep out of the pool.")] = None,
    strategy: Annotated[
        Strategy, typer.Option(help="Which weak instances to prefer.")
    ] = Selection.strategy,
    add: Annotated[int, typer.Option(min=1, help="Weak instances to add.")] = Selection.count,
    triggers: Triggers = Filters.triggers,
    negation: Negation = Filters.negation,
    enumerations: Enumerations = Filters.enumerations,
    seed: Annotated[int, typer.Option(min=0, help="The random seed.")] = Selection.seed,
) -> None:
    """Train on annotated corpora and, given citations, on weakly labelled pairs from them."""
    from streamer.relations import training

    weak = None
    if citations or interactions:
        if not (citations and interactions and dictionary):
            raise SettingsError("weak labels need --citations, --interactions and --dictionary")
        filters = Filters(triggers, negation, enumerations)
        weak = training.WeakSource(citations, interactions, filters, exclude or [])
    model.mkdir(parents=True, exist_ok=True)  # A bad place should fail before the work.
    selection = Selection(strategy=strategy, count=add, seed=seed)
    training.train(corpora, dictionary, weak, selection).save(model)


@app.command(cls=Command)
def extract(
    files: Files,
    model: Model,
    dictionary: Annotated[Path | None, DICTIONARY] = None,
    threshold: Threshold = 0.0,
) -> None:
    """Print the interactions that citations state, as JSON Lines."""
    import msgspec

    from streamer.formats import read
    from streamer.relations.dictionary import read_dictionary
    from streamer.relations.extractor import Extractor

    extractor = Extractor.load(model)
    if dictionary:
        extractor = Extractor(extractor.svm, read_dictionary(dictionary))
    for interaction in extractor.extract(read(*files), threshold):
        sys.stdout.buffer.write(msgspec.json.encode(interaction) + b"\n")


@app.command(cls=Command)
def evaluate(
    corpus: Annotated[Path, typer.Argument(help="A corpus in the unified PPI format.")],
    model: Model,
    threshold: Threshold = 0.0,
    as_json: AsJson = False,
) -> None:
    """Measure a model on a corpus's annotated pairs."""
    import msgspec

    from streamer.relations.corpus import read_corpus
    from streamer.relations.extractor import Extractor

    measures = msgspec.to_builtins(Extractor.load(model).evaluate(read_corpus(corpus), threshold))
    if as_json:
        print(json.dumps(measures))
        return
    for name, value in measures.items():
        print(f"{name:<10}", "undefined" if value is None else f"{value:.4f}")


@app.command(cls=Command)
def experiment(
    seed_sets: Annotated[list[Path], _files("Corpora to start from, one at a time.", "--train")],
    tests: Annotated[list[Path], _files("Corpora to test on.", "--test")],
    citations: Annotated[list[Path], CITATIONS],
    interactions: Annotated[Path, INTERACTIONS],
    dictionary: Annotated[Path, DICTIONARY],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where the plots go.")] = Path(),
    seeds: Annotated[int, typer.Option(min=2, help="Repeats of each curve.")] = 20,
    triggers: Triggers = Filters.triggers,
    negation: Negation = Filters.negation,
    enumerations: Enumerations = Filters.enumerations,
    as_json: AsJson = False,
) -> None:
    """Compare the strategies: plot scores against instances added, and test against random."""
    import msgspec

    from streamer.relations import experiment, plots, training
    from streamer.relations.corpus import read_corpus
    from streamer.relations.dictionary import read_dictionary

    starts, held_out = list(map(read_corpus, seed_sets)), list(map(read_corpus, tests))
    output.mkdir(parents=True, exist_ok=True)
    weak = training.WeakSource(citations, interactions, Filters(triggers, negation, enumerations))
    pool = weak.instances(read_dictionary(dictionary), starts + held_out)
    panels = list(experiment.run(starts, held_out, pool, seeds))
    plots.draw(panels, len(tests), output)
    print(msgspec.json.encode(panels).decode() if as_json else "\n\n".join(map(_table, panels)))


def _table(panel: "Panel") -> str:
    lines = [
        f"{panel.measure.upper()}: train on {panel.train}, test on {panel.test}",
        f"{'added':<9}{''.join(f'{size:>7}' for size in panel.sizes)}  vs none  vs random        p",
    ]
    for curve in panel.curves:
        means = "".join(f"{mean:7.3f}" for mean in curve.mean)
        test = "" if curve.p is None else f"{curve.over_random:+11.4f}{curve.p:9.2g}"
        lines.append(f"{curve.strategy:<9}{means}{curve.over_seed_set:+9.4f}{test}")
    return "\n".join(lines)
