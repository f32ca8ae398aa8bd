"""`mesh`: the vocabulary of a state."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from streamer.cli.options import AsJson, Assignments, StateFolder, settings_from

app = typer.Typer(help="Change a model's MeSH vocabulary.", no_args_is_help=True)

# A first release adds some 30,000, and a yearly one a few hundred.
LISTED = 2_000


@app.command("load")
def load_release(
    file: Annotated[Path, Argument(metavar="FILE", help="NLM's descriptor XML.")],
    state: StateFolder = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Move to a MeSH release, and print what changed. A running learner does it between batches."""
    import msgspec

    from streamer.formats.mesh import read_descriptors
    from streamer.mesh.vocabulary import Changes
    from streamer.services.inbox import load

    changes = load(settings_from(assignments, state=state), read_descriptors(file))
    if as_json:
        print(msgspec.json.encode(changes or Changes()).decode())
        return
    if changes is None:
        print("This release is in force already; nothing changed.")
        return
    added, renamed, deleted = changes.added, changes.renamed, changes.deleted
    for id, name in added.items() if len(added) <= LISTED else ():
        print(f"added    {id:11}{name}")
    for id, (old, new) in renamed.items():
        print(f"renamed  {id:11}{old} -> {new}")
    for id, (name, successor) in deleted.items():
        print(f"deleted  {id:11}{name}" + (f" -> {successor}" if successor else ""))
    print(f"Descriptors: {len(added):,} added, {len(renamed):,} renamed, {len(deleted):,} deleted.")
