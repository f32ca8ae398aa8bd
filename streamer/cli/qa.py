"""Answer BioASQ factoid and list questions."""

import atexit
import gc
import json
import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamer.cli.options import AsJson, progress_bar
from streamer.qa.system import ENCODER, EPOCHS, JUDGE, SQUAD_SAMPLE, System, require_extra

app = typer.Typer(help=__doc__, no_args_is_help=True)
log = logging.getLogger(__name__)

Mesh = Annotated[
    Path | None, Option(metavar="FILE", help="MeSH descriptors, for types and synonyms.")
]
Medline = Annotated[
    list[Path] | None,
    Option(metavar="PATH", help="Citations to count words in, in place of the built-in counts."),
]


@app.callback()
def _collect_on_exit() -> None:
    # main() freezes the collector, and torch's bindings would then print pages about leaks.
    atexit.register(gc.unfreeze)


@app.command()
def train(
    training: Annotated[list[Path], Argument(help="BioASQ questions with their exact answers.")],
    model: Annotated[Path, Option(metavar="DIR", help="The folder to train into.")],
    squad: Annotated[Path | None, Option(metavar="FILE", help="SQuAD, to pre-train on.")] = None,
    squad_sample: Annotated[int, Option(min=1, help="SQuAD questions to use.")] = SQUAD_SAMPLE,
    encoder: Annotated[str, Option(metavar="ID|DIR", help="A BERT-like model.")] = ENCODER,
    judge: Annotated[
        str | None,
        Option(
            metavar="ID|DIR|none",
            help=f"A T5-like model that reorders factoid answers. [default: {JUDGE}, or none if "
            "the encoder is a folder]",
        ),
    ] = None,
    epochs: Annotated[int, Option(min=1, help="Passes that each reader makes.")] = EPOCHS,
    mesh: Mesh = None,
    medline: Medline = None,
) -> None:
    """Train five readers and a ranker. Run it again to resume."""
    require_extra()
    from streamer.qa.knowledge import Knowledge
    from streamer.qa.questions import read_questions, read_squad

    questions = read_questions(*training)
    general = read_squad(squad, squad_sample) if squad else []
    knowledge = Knowledge().using(mesh, medline or ())

    if judge is None and not Path(encoder).is_dir():
        judge = JUDGE
    elif judge == "none":
        judge = None
    if not squad:
        log.info("No --squad file: the readers are not pre-trained.")

    from streamer.qa.training import train

    with progress_bar() as bar:
        task = bar.add_task("", total=1, note="")

        def progress(stage: str, share: float) -> None:
            bar.update(task, completed=share, note=stage)

        outcome = train(questions, general, knowledge, model, encoder, judge, epochs, progress)
    print(f"{'On held-out folds':<18}{'factoid MRR':>12}{'list F1':>9}{'threshold':>11}")
    rows = {"one reader": outcome.reader, "with the ranker": outcome.ranker}
    if judge:
        rows["and the judge"] = outcome.combined
    for name, row in rows.items():
        print(f"{name:<18}{row.factoid_mrr:>12.3f}{row.list_f1:>9.3f}{row.threshold:>11.2f}")


@app.command()
def answer(
    questions: Annotated[list[Path], Argument(help="Phase B questions, or - for stdin.")],
    model: Annotated[Path | None, Option(metavar="DIR", help="A trained model.")] = None,
    system: Annotated[
        System | None, Option(help="[default: combined with a model, else scorers]")
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="SUM", help="The scorers' sum, such as 'P + WP + S + 0.5*TCQ'.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each answer's score and snippet.")
    ] = False,
    mesh: Mesh = None,
    medline: Medline = None,
) -> None:
    """Print a phase B submission."""
    from streamer.qa.answering import Answerer
    from streamer.qa.answers import submission
    from streamer.qa.questions import ANSWERED, read_questions
    from streamer.qa.scorers import Scores

    asked = read_questions(*questions)
    taken = [question for question in asked if question.type in ANSWERED]
    summed = None if weights is None else Scores.parse(weights)
    answerer = Answerer(model, system, summed, mesh, medline or ())
    with progress_bar() as bar:
        task, found = bar.add_task("", total=len(taken), note="answering"), {}
        for question, answers in zip(taken, answerer.answer(taken), strict=True):
            found[question.id] = answers
            bar.advance(task)
    print(json.dumps(submission(asked, found, explain), indent=2))
    answered = sum(map(bool, found.values()))
    log.info(
        "Answered %d of %d questions with the %s system.", answered, len(asked), answerer.system
    )
    if len(taken) < len(asked):
        log.info("Left %d yes/no and summary questions unanswered.", len(asked) - len(taken))
    if answered < len(taken):
        log.info("Left %d with no snippets, or no candidate in them.", len(taken) - answered)


@app.command()
def evaluate(
    gold: Annotated[Path, Argument(help="Questions with their exact answers.")],
    answers: Annotated[Path, Argument(help="A submission, or - for stdin.")],
    as_json: AsJson = False,
) -> None:
    """Print the official phase B measures."""
    from streamer.qa.measures import NAMES, evaluate
    from streamer.qa.questions import read_answers, read_questions

    figures = evaluate(read_questions(gold, bodies=False), read_answers(answers))
    if as_json:
        print(json.dumps(figures))
        return
    for key, name in NAMES.items():
        print(f"{name:<26}{figures[key]:.4f}")
