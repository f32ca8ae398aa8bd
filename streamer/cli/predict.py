"""`predict`: headings from a saved model."""

import sys
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from itertools import islice
from typing import Annotated

import typer
from typer import Option

from streamer.cli.files import Skipped, counted, first_few, say
from streamer.cli.options import Assignments, Files, StateFolder, settings_from
from streamer.errors import SettingsError

app = typer.Typer()


class Format(StrEnum):
    jsonl = "jsonl"
    bioasq = "bioasq"


@app.command()
def predict(
    files: Files,
    state: StateFolder = None,
    member: Annotated[str, Option(metavar="NAME", help="Whose predictions to print.")] = "mule",
    format: Annotated[Format, Option(help="JSON Lines, or a BioASQ submission.")] = Format.jsonl,
    explain: Annotated[
        bool, Option("--explain", help="Add the evidence for each heading.")
    ] = False,
    assignments: Assignments = None,
) -> None:
    """Predict headings with a saved model. It learns nothing, even from headings in the files."""
    from streamer import formats
    from streamer.citation import Citation, Prediction
    from streamer.formats import bioasq, jsonl

    if explain and format == Format.bioasq:
        raise SettingsError("a BioASQ submission has no room for --explain")
    settings, skipped = settings_from(assignments, state=state), Skipped()
    citations = (e for e in formats.read(*files, on_bad=skipped) if isinstance(e, Citation))

    from streamer.engine import STRIDE, Engine
    from streamer.models.indexer import Indexer

    answer: Callable[[Indexer, list[Citation], str], Iterable[Prediction]] = Indexer.predict
    if explain:
        from streamer.models import explain as explanations

        answer = explanations.explain

    def predictions() -> Iterator[Prediction]:
        learnt: list[str] = []
        with Engine(settings, write=False) as engine:
            if not engine.indexer.learnt:
                raise engine.state.empty()
            while batch := list(islice(citations, STRIDE)):
                yield from answer(engine.indexer, batch, member)
                with engine.transaction() as journal:
                    learnt += map(str, journal.learnt({int(citation.pmid) for citation in batch}))
        if learnt:
            some = first_few(learnt)
            say(f"warning: the model has already learnt {counted(len(learnt), 'PMID')} ({some})")

    if format == Format.bioasq:
        sys.stdout.buffer.write(bioasq.submission(predictions()) + b"\n")
    else:
        sys.stdout.buffer.writelines(jsonl.encode(p) + b"\n" for p in predictions())
    sys.stdout.buffer.flush()
    if skipped.count:
        say(f"{counted(skipped.count, 'bad record')} skipped")
