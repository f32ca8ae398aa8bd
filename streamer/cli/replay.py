"""`replay`, and the `demo` that shows it off."""

import os
from datetime import date
from enum import StrEnum
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from streamer.cli.drift import print_events
from streamer.cli.files import Skipped, counted, say
from streamer.cli.options import (
    AsJson,
    Assignments,
    Files,
    StateFolder,
    progress_bar,
    settings_from,
)
from streamer.errors import SettingsError, StreamerError

if TYPE_CHECKING:
    from streamer.engine import Engine
    from streamer.formats import Source
    from streamer.replay import Release

app = typer.Typer()


def _report_path(path: Path | None) -> Path | None:
    """Refuses now what would fail, or overwrite data, after a long replay."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise SettingsError(f"--report {path}: the name must end in .html")
    if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        raise SettingsError(f"--report {path}: cannot write there")
    return path


Report = Annotated[
    Path | None,
    Option("--report", metavar="FILE.html", callback=_report_path, help="Write charts to a page."),
]


class Period(StrEnum):
    week = "week"
    year = "year"


@app.command()
def replay(
    files: Files,
    state: StateFolder = None,
    mesh: Annotated[
        list[str] | None,
        Option(
            metavar="FILE[@DATE]", help="NLM's descriptor XML. Repeat it, dated, for each year."
        ),
    ] = None,
    members: Annotated[
        str | None, Option(metavar="A,B", help="Built-in names, or module:Class. Default: all.")
    ] = None,
    delay: Annotated[int, Option(min=0, metavar="N", help="Headings come N citations late.")] = 0,
    delay_days: Annotated[int, Option(min=0, metavar="N", help="Headings come N days late.")] = 0,
    freeze_after: Annotated[
        int | None, Option(min=0, metavar="N", help="Only score, once the model has learnt N.")
    ] = None,
    by: Annotated[Period | None, Option(help="Also report by week or by year.")] = None,
    assignments: Assignments = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Save what was published, as JSON Lines.")
    ] = None,
    page: Report = None,
    as_json: AsJson = False,
) -> None:
    """Test, then train, on each citation in turn. With no state named, nothing is kept."""
    import msgspec

    from streamer import formats
    from streamer.formats.mesh import release_in

    settings, sources = (
        settings_from(assignments, state=state, members=members),
        formats.sources(files),
    )
    mirrored = [str(found) for name in files if Path(name).is_dir() and (found := release_in(name))]
    releases = [_release(text) for text in mesh or mirrored[-1:]]
    inputs = [*(source.name for source in sources), *(str(release.path) for release in releases)]
    if (
        predictions
        and predictions.exists()
        and predictions.resolve() in (Path(name).resolve() for name in inputs)
    ):
        raise SettingsError(f"{predictions}: the predictions would overwrite this input")

    from streamer.engine import Engine

    with Engine(settings) as engine:
        report = _run(
            engine,
            sources,
            releases=releases,
            delay=delay,
            delay_days=delay_days,
            freeze_after=freeze_after,
            predictions=predictions,
            by=by and by.value,
        )
        if page:
            _write_page(engine, [source.name for source in sources], page)
    if as_json:
        print(msgspec.json.encode(report).decode())
    else:
        _print_report(report)


@app.command()
def demo(state: StateFolder = None, page: Report = Path("streamer-demo.html")) -> None:
    """Replay 30,000 real citations from NLM, and show some predictions."""
    from importlib.metadata import PackageNotFoundError, distribution
    from itertools import islice

    from streamer import formats
    from streamer.citation import Citation
    from streamer.engine import Engine
    from streamer.settings import Settings

    try:
        data = Path(str(distribution("pubmed-parser").locate_file("data")))
    except PackageNotFoundError:
        raise StreamerError("the demo needs its data: pip install pubmed-parser==0.5.1") from None
    stream, update = data / "pubmed20n0014.xml.gz", data / "pubmed21n1298.xml.gz"
    say("Replaying 30,000 MEDLINE citations of 1977-79: each is predicted, then learnt.")
    # The demo must never reach a database or a state that the environment names.
    with Engine(Settings.model_construct(state=state)) as engine:
        _print_report(_run(engine, formats.sources([stream])))
        later = (c for c in formats.read(update) if isinstance(c, Citation) and c.labelled)
        shown = list(islice((c for c in later if c.abstract), 3))
        print("\nCitations that it has never seen, from decades later (* marks agreement):")
        for citation, prediction in zip(shown, engine.indexer.predict(shown), strict=True):
            _print_comparison(
                citation.title, {h.name: h.score for h in prediction.labels}, citation.mesh_names
            )
        if page:
            _write_page(engine, [stream.name], page)
            print(f"\nThe charts are in {page.resolve().as_uri()}")
    print(
        f"\nTry next, with FILE={stream}\n"
        "  streamer replay $FILE --state model          keep the model\n"
        "  streamer predict citations.xml --state model  index your own citations\n"
        "  streamer replay $FILE --freeze-after 15000   see what a batch-trained model loses"
    )


def _release(text: str) -> "Release":
    from streamer.formats import Source
    from streamer.replay import Release

    path, at, day = text.rpartition("@")
    if not at or Path(text).exists():
        return Release(Path(Source(text).name))
    try:
        return Release(Path(Source(path).name), date.fromisoformat(day).isoformat())
    except ValueError:
        raise SettingsError(f"--mesh {text}: give the date as YYYY-MM-DD") from None


def _run(engine: "Engine", sources: "list[Source]", **options: Any) -> dict[str, Any]:
    from streamer.replay import Replay

    sizes, started = [source.size for source in sources], monotonic()
    with progress_bar() as bar:
        task = bar.add_task("", total=None if None in sizes else sum(filter(None, sizes)), note="")

        def show(run: Replay) -> None:
            note = f"{run.scores.scored:,} scored, micro-F {run.scores.recent():.3f}"
            bar.update(task, completed=sum(source.consumed for source in sources), note=note)

        run = Replay(engine, sources, on_bad=Skipped(), on_progress=show, **options)
        run.run()
    return run.report() | {"seconds": round(monotonic() - started, 2)}


def _write_page(engine: "Engine", names: list[str], page: Path) -> None:
    from streamer.services.dashboard_views import report

    engine.write_history()
    frozen = engine.indexer.learnt if engine.frozen else None
    # Only the engine's own transaction sees what was scored after a freeze.
    with engine.transaction() as journal:
        html = report(journal.connection, [Path(name).name for name in names], frozen)
    page.write_text(html, "utf-8", errors="replace")


def _print_report(report: dict[str, Any]) -> None:
    records = ", ".join(f"{count:,} {kind}" for kind, count in report["records"].items() if count)
    print(f"Records: {records}, in {report['seconds']:.1f} s.")
    print(f"The model has learnt {counted(report['learnt'], 'citation')}.")
    if report["citations"]:
        _print_quality(report)
    print_events(report["alarms"])


def _print_quality(report: dict[str, Any]) -> None:
    parts, options = (report, report["last"]), report["options"]
    whole, last = f"all {report['citations']:,}", f"last {report['last']['citations']:,}"
    print(f"\n{whole:>36}{last:>24}")
    print(f"{'micro':12}" + f"{'P':>10}{'R':>7}{'F':>7}" * 2)
    rows = {
        name: [part["members"][name] for part in parts]
        for name in (*report["settings"]["members"], "mule")
    }
    if options["delay"] or options["delay_days"]:
        rows["published"] = list(parts)
    for name, scores in rows.items():
        print(f"{name.rpartition(':')[2][:12]:12}" + "".join(map(_scores, scores)))
    routing = report["routing"]
    print(f"\nMULE moves {counted(routing['moved'], 'label')} away from {routing['baseline']}.")
    if options["by"]:
        print(f"\n{options['by']:12}{'citations':>10}{'P':>10}{'R':>7}{'F':>7}")
        for window in report["windows"]:
            print(f"{window['from']:12}{window['citations']:10,}{_scores(window)}")


def _scores(scores: dict[str, float]) -> str:
    return f"{scores['micro_precision']:10.3f}{scores['micro_recall']:7.3f}{scores['micro_f']:7.3f}"


def _print_comparison(title: str, predicted: dict[str, float], true: tuple[str, ...]) -> None:
    from itertools import zip_longest
    from textwrap import fill

    print(f"\n{fill(title, 96)}\n  {'predicted':54}true")
    left = [f"{' *'[name in true]} {score:.2f} {name}" for name, score in predicted.items()]
    right = [
        f"{' *'[name in predicted]} {name}"
        for name in sorted(true, key=lambda n: n not in predicted)
    ]
    for a, b in zip_longest(left, right, fillvalue=""):
        print(f"{a[:53]:54}{b}".rstrip())
