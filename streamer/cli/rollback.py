"""`rollback`: as if some events had never come."""

from datetime import datetime
from typing import Annotated

import typer
from typer import Option

from streamer.cli.files import counted
from streamer.cli.options import Assignments, StateFolder, settings_from
from streamer.errors import SettingsError, StateError

app = typer.Typer()

POINT = "POSITION|TIME"


@app.command()
def rollback(
    to: Annotated[str, Option(metavar=POINT, help="The last good point of the log.")],
    until: Annotated[
        str | None, Option(metavar=POINT, help="The last bad one. Default: the log's end.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    state: StateFolder = None,
    assignments: Assignments = None,
) -> None:
    """Return to an earlier snapshot, and relearn the log without a range of events.

    A time is written 2026-03-04T09:30, and is local unless it ends in Z or an offset.
    """
    from streamer.engine import Engine
    from streamer.rollback import find, roll_back
    from streamer.store.lease import Held
    from streamer.store.state import State

    settings = settings_from(assignments, state=state)
    points = _point(to), None if until is None else _point(until)
    with State(settings, write=False) as found:
        unwanted = find(found, *points)
    outcome = "Nothing was changed."
    if not dry_run:
        try:
            engine = Engine(settings)
        except Held as error:
            raise StateError(f"{error}; stop the learner and its standbys first") from None
        with engine:
            roll_back(engine, unwanted := find(engine.state, *points))
            outcome = f"The model has now learnt {counted(engine.indexer.learnt, 'citation')}."
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(unwanted.verdicts.items()))
    print(
        f"{'Would take' if dry_run else 'Took'} out positions {unwanted.start + 1} to"
        f" {unwanted.end} ({kinds}), keeping {counted(unwanted.later, 'later event')}.\n{outcome}"
    )


def _point(text: str) -> int | datetime:
    if (digits := text.replace(",", "")).isdecimal() and len(digits) < 19:
        return int(digits)
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise SettingsError(f"{text!r} is no position, nor a time like 2026-03-04T09:30") from None
