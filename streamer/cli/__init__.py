"""The command line: arguments and printing only.

Commands import their machinery when they run, which keeps `--help` instant.
"""

import gc
import logging
import os
import sys

import typer

from streamer.cli import drift, files, kafka, mesh, predict, qa, relations, replay, rollback, serve
from streamer.errors import StreamerError

app = typer.Typer(
    help="Assign MeSH headings to MEDLINE citations, learning from the stream.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(replay.app)
app.add_typer(predict.app)
app.add_typer(files.app)
app.add_typer(kafka.app)
app.add_typer(rollback.app)
app.add_typer(serve.app, name="serve")
app.add_typer(mesh.app, name="mesh")
app.add_typer(drift.app, name="drift")
app.add_typer(relations.app, name="relations")
app.add_typer(qa.app, name="qa")


class _Log(logging.Handler):
    """Looks standard error up each time, since a progress bar stands in for it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def main() -> None:
    # No command has matrices large enough for BLAS threads, which spin on the members' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Citations hold no cycles, and frequent collections would take a tenth of a replay's time.
    gc.set_threshold(500_000)
    logging.basicConfig(format="%(message)s", handlers=[_Log()])
    logging.getLogger("streamer").setLevel(logging.INFO)
    try:
        app()
    except BrokenPipeError:
        # The reader has what it wanted (`| head`); Python must not flush to it on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except StreamerError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"error: {place}{error.strerror or error}")
    finally:
        gc.freeze()  # Spares Python a last, slow collection on exit.
