"""`serve`: the long-lived processes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamer.cli.options import Assignments, MeshUrl, NlmUrl, StateFolder, settings_from
from streamer.errors import StreamerError

app = typer.Typer(help="Run a long-lived service.", no_args_is_help=True)

AcceptLoss = Annotated[
    bool, Option("--accept-loss", help="Go on although Kafka has deleted unread messages.")
]


@contextmanager
def services_extra() -> Iterator[None]:
    """Surrounds the imports that need it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("fastapi", "kafka", "prometheus_client", "starlette", "uvicorn"):
            raise
        raise StreamerError("this command needs: pip install 'mesh-streamer[services]'") from None


@app.command()
def learner(
    state: StateFolder = None, accept_loss: AcceptLoss = False, assignments: Assignments = None
) -> None:
    """Learn from the citations topic. A second learner stands by."""
    with services_extra():
        from streamer.services.learner import Learner
        from streamer.services.service import Service

    service = Service("learner", settings_from(assignments, state=state))
    raise typer.Exit(service.run(Learner(service, accept_loss=accept_loss).run))


@app.command()
def predictor(
    state: StateFolder = None, accept_loss: AcceptLoss = False, assignments: Assignments = None
) -> None:
    """Publish predictions for unlabelled citations. Run several to share the work."""
    with services_extra():
        from streamer.services.predictor import Predictor
        from streamer.services.service import Service

    service = Service("predictor", settings_from(assignments, state=state))
    raise typer.Exit(service.run(Predictor(service, accept_loss=accept_loss).run))


@app.command()
def api(
    state: StateFolder = None,
    host: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Default: 127.0.0.1. Others need STREAMER_API_TOKEN."),
    ] = None,
    port: Annotated[int | None, Option(metavar="N", help="Default: 8000. 0 for any.")] = None,
    assignments: Assignments = None,
) -> None:
    """Serve predictions, the drift queries and the dashboard over HTTP. It changes nothing."""
    with services_extra():
        from streamer.services.api import Api
        from streamer.services.service import Service

    service = Service("api", settings_from(assignments, state=state, api_host=host, api_port=port))
    raise typer.Exit(service.run(Api(service).run))


@app.command()
def feed(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="The mirror. Default: pubmed/ in the state.")
    ] = None,
    state: StateFolder = None,
    url: NlmUrl = None,
    mesh_url: MeshUrl = None,
    mesh: Annotated[bool, Option(help="Hand each year's MeSH to the learner.")] = True,
    interval: Annotated[
        float, Option(min=0.1, max=86_400, metavar="SECONDS", help="Between looks at the server.")
    ] = 900,
    assignments: Assignments = None,
) -> None:
    """Follow NLM's new files into the citations topic, starting after the last one learnt."""
    with services_extra():
        from streamer.services.feed import Feed
        from streamer.services.service import Service
    from streamer.services.mirror import Mirror
    from streamer.store.state import NoFolder

    settings = settings_from(assignments, state=state, nlm_url=url, mesh_url=mesh_url)
    if settings.state is None:
        raise NoFolder
    service, folder = Service("feed", settings), folder or settings.state / "pubmed"
    mirror = Mirror(folder, settings.nlm_url, settings.mesh_url, retries=2)
    raise typer.Exit(service.run(Feed(service, mirror, interval, mesh=mesh).run))


@app.command()
def stack(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Keeps all data.")] = Path(".stack"),
    kafka_port: Annotated[int, Option(min=0, max=65_535, help="0 for any.")] = 9092,
    postgres_port: Annotated[int, Option(min=0, max=65_535, help="0 for any.")] = 0,
    api_port: Annotated[int, Option(min=0, max=65_535, help="0 for any.")] = 0,
) -> None:
    """Run Kafka, Postgres, a learner, a predictor and the API on this machine, until Ctrl-C."""
    with services_extra():
        import kafka  # noqa: F401
    from streamer.services import stack

    stack.run(folder, kafka_port, postgres_port, api_port)
