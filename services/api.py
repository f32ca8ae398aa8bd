"""The read-only HTTP service: predictions, drift queries and the dashboard."""

import logging
import socket
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from threading import Thread
from time import perf_counter
from traceback import format_exc
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import Histogram
from starlette.exceptions import HTTPException

from streamer import __version__
from streamer.citation import Citation
from streamer.errors import SettingsError, StateError, StreamerError
from streamer.models.explain import explain
from streamer.monitoring.report import POLICY
from streamer.services import api_routes, dashboard, metrics
from streamer.services.api_backend import Backend
from streamer.services.api_guard import Guard
from streamer.services.predictor import Newest
from streamer.services.service import Service
from streamer.store.state import NoFolder, NoModel

log = logging.getLogger(__name__)

# Past this many connections the server answers 503, which bounds the memory for their bodies.
CONNECTIONS = 256
HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_seconds = Histogram("streamer_request_seconds", "Time to answer a request", ["route", "status"])


class Api:
    def __init__(self, service: Service) -> None:
        if service.settings.state is None:
            raise NoFolder
        self._service, self._newest = service, Newest(service)
        self._app = application(Backend(self._newest), Guard.of(service.settings), service)

    def run(self) -> None:
        service, newest = self._service, self._newest
        config = uvicorn.Config(
            self._app,
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            limit_concurrency=CONNECTIONS,
            timeout_graceful_shutdown=10,
        )
        server, loader = uvicorn.Server(config), Thread(target=newest.follow, daemon=True)
        with self._listen() as listener:
            # Off the main thread, uvicorn leaves signals to the service.
            serving = Thread(target=server.run, args=[[listener]], daemon=True)
            loader.start()
            serving.start()
            try:
                self._watch(loader, serving)
            finally:
                service.stopping.set()
                server.should_exit = True
                serving.join()
                loader.join(10)

    def _listen(self) -> socket.socket:
        host, port = self._service.settings.api_host, self._service.settings.api_port
        family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise SettingsError(f"cannot listen on {shown}:{port}: {cause}") from None
        # Connections inherit this. Without it a reply's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        log.info(
            "listening", extra={"facts": {"url": f"http://{shown}:{listener.getsockname()[1]}"}}
        )
        return listener

    def _watch(self, loader: Thread, serving: Thread) -> None:
        service, newest, warm = self._service, self._newest, False
        while not service.stopping.wait(0.1):
            if not (loader.is_alive() and serving.is_alive()) and not service.stopping.is_set():
                raise newest.trouble or StateError("the server, or its loading of snapshots, ended")
            if newest.trouble:
                service.waiting(str(newest.trouble))
            elif not (indexer := newest.indexer):
                service.waiting("waiting for a model: no snapshot has been loaded yet")
            else:
                warm = warm or bool([*explain(indexer, [Citation("1", "Loads the kernels")])])
                service.ready("serving")


def application(backend: Backend, guard: Guard, service: Service) -> FastAPI:
    # FastAPI's own pages load their scripts from a CDN.
    app = FastAPI(
        title="mesh-streamer",
        summary="MeSH headings for citations, and how their quality drifts. Read-only.",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = backend

    @app.middleware("http")
    async def guarded(
        request: Request, route: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        started = perf_counter()
        try:
            guard.check(request)
            response = await route(request)
        except HTTPException as refusal:
            response = await _refused(request, refusal)
        except Exception:
            log.error("a request failed", extra={"facts": {"trace": format_exc()}})
            response = await _refused(request, HTTPException(500, "the server's log has the cause"))
        response.headers.update(HEADERS)
        name = getattr(request.scope.get("route"), "path", "other")
        _seconds.labels(name, response.status_code).observe(perf_counter() - started)
        return response

    @app.get("/health", include_in_schema=False)
    @app.get("/ready", include_in_schema=False)
    async def check(request: Request) -> Response:
        status, _ = service.answer(request.scope["path"])
        return PlainTextResponse(f"{status.phrase}\n", status)

    app.include_router(api_routes.router)
    app.include_router(dashboard.router)
    for kind in HTTPException, RequestValidationError, StreamerError:
        app.add_exception_handler(kind, _refused)
    schema = _described(app.openapi(), guard)
    app.openapi = lambda: schema  # type: ignore[method-assign]
    return app


def _described(schema: dict[str, Any], guard: Guard) -> dict[str, Any]:
    schema["components"] = {"schemas": api_routes.SCHEMAS}
    api_routes.SCHEMAS["Citation"]["required"] = []
    if guard.token:
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return schema


async def _refused(request: Request, error: Exception) -> Response:
    """One line, as JSON or as a page."""
    status, cause = 422, str(error)
    headers: Mapping[str, str] = {}
    if isinstance(error, HTTPException):
        status, cause, headers = error.status_code, error.detail, error.headers or {}
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        cause = f"{first['loc'][-1]}: {first['msg']}"
    elif isinstance(error, StateError):
        status, headers = 503, {"Retry-After": "5"}
        metrics.failures.inc(not isinstance(error, NoModel))
    if request.scope["path"].startswith(("/api/", "/openapi.json")):
        response = api_routes.answer(api_routes.Problem(cause), status)
    else:
        response = dashboard.page(
            request, "problem", status, title=HTTPStatus(status).phrase, cause=cause
        )
    response.headers.update(headers)
    return response
