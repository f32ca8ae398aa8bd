"""See how quality, the citations and the headings have changed."""

import csv
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from streamer.cli.files import counted, say
from streamer.cli.options import AsJson, StateFolder, settings_from
from streamer.errors import SettingsError

if TYPE_CHECKING:
    from pathlib import Path

    from sqlalchemy import Connection

    from streamer.monitoring.alarms import Alarm, Mover

app = typer.Typer(help=__doc__, no_args_is_help=True)

# A table on a screen shows this many rows unless told otherwise. JSON and CSV have them all.
ROWS = 50
EVENTS = 6
_WHEN = "A position, a completion day (2024-03-01), a time (2024-03-01T09:00) or an age (12h, 7d)."
Since = Annotated[str | None, Option(metavar="WHEN", help=_WHEN)]
Until = Annotated[str | None, Option(metavar="WHEN", help="The same, for the end.")]
Label = Annotated[str | None, Option(metavar="HEADING", help="An id, a name or a former name.")]
Limit = Annotated[int | None, Option(min=1, max=10**9, metavar="N", help="At most N rows.")]
AsCsv = Annotated[bool, Option("--csv", help="Print CSV.")]


@app.command()
def alarms(
    state: StateFolder = None,
    since: Since = None,
    until: Until = None,
    kind: Annotated[Literal["quality", "input", "label"] | None, Option(help="Only these.")] = None,
    label: Label = None,
    details: Annotated[bool, Option("--details", help="List all that moved.")] = False,
    limit: Limit = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Alarms, oldest first, grouped by event."""
    from streamer.store import drift

    output = _Output(as_json, as_csv, limit)
    with _reading(state) as connection:
        span = drift.Span.parse(since, until)
        found = drift.alarms(connection, span, kind=kind, label=label, limit=output.limit)
    output.show(drift.RecordedAlarm, found, lambda: _print_alarms(found, details))


@app.command()
def quality(
    state: StateFolder = None,
    since: Since = None,
    until: Until = None,
    by: Annotated[
        Literal["window", "member", "method", "journal"], Option(help="What a row stands for.")
    ] = "window",
    member: Annotated[
        str | None, Option(metavar="NAME", help="A member, mule or published. Tables show mule.")
    ] = None,
    journal: Annotated[str | None, Option(metavar="TITLE", help="Only this journal.")] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="Only manual, curated or automated indexing.")
    ] = None,
    check_tags: Annotated[bool, Option(help="Count Humans, Male and the like.")] = True,
    label: Label = None,
    limit: Limit = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Micro and macro precision, recall and F."""
    from streamer.store import drift

    asked: dict[drift.Split, bool] = {
        "journal": by == "journal" or journal is not None,
        "method": by == "method" or method is not None,
        "no-check-tags": not check_tags,
    }
    splits = [split for split in asked if asked[split]]
    if len(splits) > 1:
        raise SettingsError(f"quality is split one way at a time, not by {' and '.join(splits)}")
    if label:
        if splits or by != "window" or member not in (None, "mule"):
            raise SettingsError("a heading's history is kept only for mule, on all citations")
        return labels(state, since, until, label, limit, as_json, as_csv)
    output = _Output(as_json, as_csv, limit)
    with _reading(state) as connection:
        rows = drift.quality(
            connection,
            drift.Span.parse(since, until),
            split=splits[0] if splits else "all",
            part=method if journal is None else journal,
            member=member or ("mule" if output.table and by != "member" else None),
            total=by != "window",
            limit=output.limit,
        )
    keys = {"window": "position day member", "member": "member"}.get(by, "part member")
    scores = "micro_precision micro_recall micro_f macro_precision macro_recall macro_f"
    names = {name: name.replace("precision", "P").replace("recall", "R") for name in scores.split()}
    columns = f"{keys} citations {scores}"
    output.show(drift.Quality, rows, lambda: _print_table(rows, columns, part=by, **names))
    return None


@app.command()
def labels(
    state: StateFolder = None,
    since: Since = None,
    until: Until = None,
    label: Label = None,
    limit: Limit = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """The headings that alarms have named or, with --label, one heading's history."""
    from streamer.store import drift

    output, span = _Output(as_json, as_csv, limit), drift.Span.parse(since, until)
    with _reading(state) as connection:
        if label:
            periods = drift.label_history(connection, label, span)[-(output.limit or 0) :]
            columns = "label name position day citations actual share precision recall f"
            output.show(drift.LabelPeriod, periods, lambda: _print_table(periods, columns))
        else:
            rows = drift.drifting_labels(connection, span, limit=output.limit)
            columns = "label name change before after f_since since position day"
            output.show(drift.DriftingLabel, rows, lambda: _print_table(rows, columns))


@app.command()
def routes(
    state: StateFolder = None,
    since: Since = None,
    until: Until = None,
    label: Label = None,
    changes: Annotated[bool, Option("--changes", help="Every change of route.")] = False,
    limit: Limit = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """The headings that MULE gives to a member other than its baseline."""
    from streamer.store import drift

    output, span = _Output(as_json, as_csv, limit), drift.Span.parse(since, until)
    with _reading(state) as connection:
        rows = drift.routes(connection, span, label=label, changes=changes, limit=output.limit)
        routings = drift.routings(connection, drift.Span(until=span.until))
    if output.table and routings:
        last = routings[-1]
        print(
            f"At {last.learnt:,} citations learnt, the baseline is {last.baseline}, "
            f"and MULE moves {counted(last.moved, 'heading')} away from it."
        )
    columns = "learnt label name member gain p_value"
    output.show(drift.Route, rows, lambda: _print_table(rows, columns))


def print_events(raised: "Sequence[Alarm]") -> None:
    """The last few events of a replay."""
    events = sorted({alarm.event for alarm in raised})
    print(f"\nDrift: {counted(len(raised), 'alarm')}, in {counted(len(events), 'event')}.", end="")
    print(f" The last {EVENTS}:" if len(events) > EVENTS else "")
    _print_alarms([alarm for alarm in raised if alarm.event in events[-EVENTS:]], False)


class _Output:
    def __init__(self, as_json: bool, as_csv: bool, limit: int | None) -> None:
        if as_json and as_csv:
            raise SettingsError("choose either --json or --csv")
        self.as_json, self.table, self.given = as_json, not (as_json or as_csv), limit
        self.limit = limit or (ROWS if self.table else None)

    def show(self, kind: Any, rows: Sequence[Any], print_table: Callable[[], None]) -> None:
        import msgspec

        if self.as_json:
            print(msgspec.json.encode(rows).decode())
        elif not self.table:
            writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(kind.__struct_fields__)
            writer.writerows([_cell(v) for v in msgspec.structs.astuple(r)] for r in rows)
        elif not rows:
            say("Nothing to show.")
        else:
            print_table()
            if len(rows) == self.limit and not self.given:
                say(f"These are {ROWS} rows; --limit, --json or --csv gives more.")


@contextmanager
def _reading(state: "Path | None") -> "Iterator[Connection]":
    from streamer.store.drift import reading

    with reading(settings_from(state=state)) as connection:
        yield connection


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, list):
        value = "; ".join(map(_moved, value))
    # A spreadsheet would run this as a formula. The apostrophe keeps it text.
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+@-]", value) else value


def _moved(mover: "Mover") -> str:
    style = ".2f" if mover.change == "accuracy" else ".1%"
    return f"{mover.name} ({mover.change} {mover.before:{style}} to {mover.after:{style}})"


def _print_alarms(found: "Sequence[Alarm]", details: bool) -> None:
    for number, group in groupby(found, lambda alarm: alarm.event):
        event = list(group)
        day = f" ({event[0].day})" if event[0].day else ""
        print(f"\nEvent {number}, since about citation {event[0].since:,}{day}")
        for alarm in event:
            print(_plain(f"{alarm.position:>11,}  {alarm.kind:8} {alarm.summary}"))
            for mover in alarm.movers if details else ():
                print(_plain(f"{'':24}{_moved(mover)}"))


def _print_table(rows: Sequence[Any], columns: str, **titles: str) -> None:
    lines = []
    for name in columns.split():
        values = [getattr(row, name) for row in rows]
        title = re.sub(r"(^|_)f(?=$|_)", r"\1F", titles.get(name, name)).replace("_", " ")
        cells = [title, *map(_shown, values)]
        align = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
        lines.append([align(text, max(map(len, cells))) for text in cells])
    for line in zip(*lines, strict=True):
        print("  ".join(line).rstrip())


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < value < 0.001 else f"{value:.3f}"
    if isinstance(value, int):
        return f"{value:,}"
    text = _plain(value or "-")
    return text if len(text) <= 60 else text[:59] + "…"


def _plain(text: str) -> str:
    """A journal's title must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
