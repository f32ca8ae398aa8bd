"""`push` and `collect`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from streamer.cli.files import Skipped, counted, first_few, say
from streamer.cli.options import Assignments, Files, progress_bar, settings_from
from streamer.cli.predict import Format
from streamer.cli.serve import services_extra

app = typer.Typer()


@app.command("push")
def push_files(
    files: Files,
    test_set: Annotated[
        str | None, Option(metavar="NAME", help="Only predict them, for `collect NAME`.")
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Send citations to the topic. Fails unless every one was acknowledged."""
    from streamer.formats import source

    with services_extra():
        from streamer.services.broker import Broker
        from streamer.services.exchange import push

    broker, sources, skipped = Broker(settings_from(assignments)), source.sources(files), Skipped()
    sizes = [file.size for file in sources]
    with progress_bar() as bar:
        task = bar.add_task("", total=None if None in sizes else sum(filter(None, sizes)), note="")

        def show(sent: int) -> None:
            bar.update(task, completed=sum(f.consumed for f in sources), note=f"{sent:,} sent")

        sent = push(broker, source.events(sources, skipped), skipped, test_set, show)
    bad = f"; {counted(skipped.count, 'bad record')} skipped" if skipped.count else ""
    print(f"sent {counted(sent, 'message')} to {broker.citations}{bad}")


@app.command("collect")
def collect_test_set(
    name: Annotated[str, Argument(help="As given to `push --test-set`.")],
    timeout: Annotated[
        float, Option(min=0, metavar="SECONDS", help="Give up after so long without progress.")
    ] = 60,
    format: Annotated[Format, Option(help="A BioASQ submission, or JSON Lines.")] = Format.bioasq,
    assignments: Assignments = None,
) -> None:
    """Wait for all of a test set's predictions, and print them as a BioASQ submission."""
    from collections import Counter

    from streamer.formats import bioasq, jsonl

    with services_extra():
        from streamer.services.broker import Broker
        from streamer.services.exchange import collect

    answers = collect(Broker(settings_from(assignments)), name, timeout)
    lines = [bioasq.submission(answers)] if format == Format.bioasq else map(jsonl.encode, answers)
    sys.stdout.buffer.writelines(line + b"\n" for line in lines)
    sys.stdout.buffer.flush()
    for model, count in sorted(Counter(answer.model for answer in answers).items()):
        say(f"{counted(count, 'prediction')} from the model that had learnt {model:,}")
    if learnt := [answer.pmid for answer in answers if answer.already_learnt]:
        some = first_few(learnt)
        say(f"warning: the model had already learnt {counted(len(learnt), 'PMID')} ({some})")
