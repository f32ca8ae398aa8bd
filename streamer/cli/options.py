"""What the commands share: the options that name settings, and progress on standard error."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from streamer.errors import SettingsError

if TYPE_CHECKING:
    from rich.progress import Progress

    from streamer.settings import Settings

Files = Annotated[list[str], Argument(metavar="FILE...", help="Files, folders, or - for stdin.")]
StateFolder = Annotated[
    Path | None, Option("--state", metavar="DIR", help="The model's folder. [env: STREAMER_STATE]")
]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. May be repeated.")
]
NlmUrl = Annotated[
    str | None, Option("--url", help="Holds baseline/ and updatefiles/. Default: NLM.")
]
MeshUrl = Annotated[str | None, Option(help="Holds the MeSH file. Default: NLM, or URL/mesh.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def given(assignments: list[str] | None, **options: Any) -> dict[str, Any]:
    """The settings on a command line."""
    values = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise SettingsError(f"--set takes KEY=VALUE, not {assignment!r}")
        values[key.strip().lower().replace("-", "_")] = value
    return values | {key: value for key, value in options.items() if value is not None}


def settings_from(assignments: list[str] | None = None, **options: Any) -> "Settings":
    from streamer.settings import load_settings

    return load_settings(given(assignments, **options))


def progress_bar() -> "Progress":
    """A bar with a `note` field, which shows only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = BarColumn(), TimeRemainingColumn(), TextColumn("{task.fields[note]}", markup=False)
    return Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
