"""Commands that work on files alone."""

import gc
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from streamer.cli.options import MeshUrl, NlmUrl, settings_from
from streamer.errors import SettingsError

if TYPE_CHECKING:
    from streamer.formats import BadRecord
    from streamer.monitoring.evaluation import Evaluation

app = typer.Typer(help=__doc__, no_args_is_help=True)

SHOWN = 20


class Skipped:
    """Counts bad records, and shows the first few."""

    count = 0

    def __call__(self, bad: "BadRecord") -> None:
        self.count += 1
        if self.count <= SHOWN:
            say(f"skipped {bad}")
        elif self.count == SHOWN + 1:
            say("further bad records are only counted")


def say(message: str) -> None:
    print(message, file=sys.stderr)


def first_few(items: list[str]) -> str:
    return ", ".join(items[:5]) + (", ..." if items[5:] else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@app.command()
def convert(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Files, folders, or - for stdin.")
    ],
    since: Annotated[
        str | None, Option(metavar="DATE", help="From this YYYY, YYYY-MM or YYYY-MM-DD.")
    ] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="To the end of this one.")] = None,
    journal: Annotated[
        list[str] | None, Option(metavar="TITLE", help="In this journal. May be repeated.")
    ] = None,
    indexing_method: Annotated[
        list[str] | None,
        Option(metavar="METHOD", help="manual, curated or automated. May be repeated."),
    ] = None,
    abstract: Annotated[
        bool | None,
        Option("--with-abstract/--without-abstract", help="Only those with one, or without."),
    ] = None,
    labelled: Annotated[
        bool | None, Option("--labelled/--unlabelled", help="Only those with headings, or without.")
    ] = None,
    drop_headings: Annotated[
        bool, Option("--drop-headings", help="Leave the headings out, to make a test set.")
    ] = False,
    sort: Annotated[bool, Option("--sort", help="Oldest first; sorts on disk.")] = False,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="The files' encoding, if not UTF-8.")
    ] = None,
) -> None:
    """Write citations from any readable format as JSON Lines.

    A citation's date is the day its indexing was completed, or else 1 January of its year.
    """
    from collections import Counter

    from msgspec.structs import replace

    from streamer import formats
    from streamer.citation import Citation, Event
    from streamer.formats import jsonl
    from streamer.formats.selection import Selection, by_date

    wanted = Selection(since, until, journal or (), indexing_method or (), abstract, labelled)
    skipped, tally = Skipped(), Counter[str]()

    def chosen() -> Iterator[Event]:
        for event in formats.read(*files, on_bad=skipped, encoding=encoding):
            if not isinstance(event, Citation):
                tally["deletions"] += 1
                yield event
            elif wanted(event):
                tally["citations"] += 1
                yield replace(event, mesh_names=(), mesh_ids=()) if drop_headings else event
            else:
                tally["left out"] += 1

    for line in by_date(chosen()) if sort else map(jsonl.encode, chosen()):
        sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
    summary = f"wrote {counted(tally['citations'], 'citation')}"
    if tally["deletions"]:
        summary += f" and {counted(tally['deletions'], 'deletion')}"
    if tally["left out"]:
        summary += f"; {tally['left out']:,} not selected"
    if skipped.count:
        summary += f"; {counted(skipped.count, 'bad record')} skipped"
    say(summary)


@app.command()
def evaluate(
    gold: Annotated[str, Argument(help="Citations with their headings, or a submission.")],
    predicted: Annotated[str, Argument(help="Predictions as JSON Lines, or a submission.")],
    other: Annotated[str | None, Argument(help="More predictions, to compare with those.")] = None,
    mesh: Annotated[
        Path | None, Option(metavar="FILE", help="NLM's descriptor XML, for names and hierarchy.")
    ] = None,
    hierarchy: Annotated[
        Path | None, Option(metavar="FILE", help="BioASQ's hierarchy: 'parent child' lines.")
    ] = None,
    paired_only: Annotated[
        bool, Option("--paired-only", help="Leave out gold citations that have no prediction.")
    ] = False,
    resamples: Annotated[int, Option(min=100, max=100_000, help="For a comparison.")] = 1000,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score predictions by BioASQ's Task A measures, or test two files' difference."""
    import msgspec

    from streamer.formats.labels import read_labels
    from streamer.formats.mesh import read_descriptors, read_hierarchy
    from streamer.monitoring import evaluation

    names = [predicted] if other is None else [predicted, other]
    if [gold, *names].count("-") > 1:
        raise SettingsError("only one of the files can be standard input")
    gc.disable()  # Millions of small containers and no cycles: collecting only takes time.
    skipped = Skipped()
    found = evaluation.evaluate(
        read_labels(gold, skipped),
        [read_labels(name, skipped) for name in names],
        read_descriptors(mesh) if mesh else (),
        read_hierarchy(hierarchy) if hierarchy else (),
        paired_only=paired_only,
        resamples=resamples,
    )
    fate = "left out" if paired_only else "scored as empty (see --paired-only)"
    for name, result in zip(names, found.results, strict=True):
        _note(f"{name}: missing predictions, {fate}", result.missing)
        _note(f"{name}: predictions without gold headings, left out", result.without_gold)
    _note("labels outside the hierarchy, hung from its root", found.outside_hierarchy)
    if skipped.count:
        say(f"{counted(skipped.count, 'bad record')} skipped")
    if as_json:
        print(msgspec.json.encode(_as_object(found, skipped.count)).decode())
    else:
        _print_table(found, names)


def _note(what: str, items: list[str]) -> None:
    if items:
        say(f"{what}: {len(items):,} ({first_few(items)})")


def _as_object(found: "Evaluation", bad_records: int) -> dict[str, Any]:
    first, *others = (
        {**result.measures, "missing": result.missing, "without_gold": result.without_gold}
        for result in found.results
    )
    report = {
        "documents": found.documents,
        **first,
        "outside_hierarchy": found.outside_hierarchy,
        "bad_records": bad_records,
    }
    return report | ({"other": others[0], "comparison": found.differences} if others else {})


def _print_table(found: "Evaluation", names: list[str]) -> None:
    print(counted(found.documents, "document"))
    if found.differences:
        print(f"A: {names[0]}\nB: {names[1]}\n")
        print(f"{'':22}{'A':>8}{'B':>8}{'B - A':>9}{'95% interval':>20}{'p':>7}")
    for measure in found.results[0].measures:
        row = f"{measure:22}" + "".join(f"{r.measures[measure]:8.4f}" for r in found.results)
        if d := found.differences.get(measure):
            row += f"{d.difference:+9.4f}  {d.low:+.4f} to {d.high:+.4f}{d.p_value:7.3f}"
            row += "  significant" if d.significant else "  not significant"
        print(row)


@app.command()
def fetch(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the mirror is kept.")],
    url: NlmUrl = None,
    mesh_url: MeshUrl = None,
    mesh: Annotated[bool, Option(help="Fetch the MeSH descriptors too.")] = True,
    after: Annotated[
        str | None, Option(metavar="NAME", help="Only files after, say, pubmed26n1200.xml.gz.")
    ] = None,
    verify: Annotated[bool, Option("--verify", help="Check again the files already here.")] = False,
    retries: Annotated[int, Option(min=0, help="For each file, with growing pauses.")] = 5,
) -> None:
    """Mirror NLM's baseline, update and MeSH files. Run it again to resume or to catch up."""
    from streamer.formats import nlm
    from streamer.services.mirror import Mirror, NotFound
    from streamer.settings import NLM_URL

    start = nlm.serial(Path(after).name) if after else None
    if after and not start:
        raise SettingsError(f"--after takes a name such as pubmed26n1200.xml.gz, not {after!r}")
    settings = settings_from(nlm_url=url, mesh_url=mesh_url)
    mirror = Mirror(folder, settings.nlm_url, settings.mesh_url, retries=retries)
    listed = mirror.listing(start)
    needed = [file for file in listed if verify or not mirror.has(file)]
    # A failure stops the run, so that the folder never has a gap for a replay to step over.
    for number, file in enumerate(needed, 1):
        say(f"[{number}/{len(needed)}] {file.section}/{file.name}")
        mirror.download(file, verify=verify)
    print(f"{counted(len(listed), 'citation file')} in {folder}, {len(needed):,} verified just now")
    if listed and (old := mirror.superseded(listed[0].serial.year)):
        say(f"a newer baseline supersedes {counted(len(old), 'file')}, such as {old[0]}")
    if mesh:
        try:
            print(f"MeSH: {mirror.download_mesh(verify=verify)}")
        except NotFound as error:
            if settings.mesh_url or mirror.url == NLM_URL:
                raise
            say(f"this server has no MeSH file ({error}); name one that has with --mesh-url")
