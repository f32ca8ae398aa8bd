"""What every service does besides its work: logs, health checks, retries and a clean stop."""

import json
import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import uniform
from threading import Event, Thread
from time import monotonic
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streamer.errors import SettingsError, StreamerError
from streamer.services import metrics
from streamer.settings import Settings

log = logging.getLogger(__name__)

PORTS = {"learner": 9410, "predictor": 9411, "feed": 9412, "api": 9413}
# A service that has not come round its loop for so long is not ready; at ten times that, unwell.
STALL_SECONDS = 30


class Service:
    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = name, settings
        self.stopping = Event()
        self._status, self._working, self._failures = "starting", False, 0
        self._since, self._patience = monotonic(), float(STALL_SECONDS)

    def run(self, work: Callable[[], None]) -> int:
        """Does the work until it ends or fails for good. Returns the exit status."""
        for handler in logging.root.handlers:
            handler.setFormatter(_Json(self.name))
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, self._stop)
        metrics.ready.set_function(self.is_ready)
        try:
            with self._checks():
                work()
        except StreamerError as error:
            log.error("%s", error)
            return 1
        log.info("stopped")
        return 0

    def keep_trying(
        self, work: Callable[[], None], *passing: type[Exception], longest: float = 5
    ) -> None:
        """Repeats work until the service is to stop, with growing pauses after passing faults."""
        while not self.stopping.is_set():
            try:
                work()
            except passing as fault:
                self._failures += 1
                pause = min(longest, 2 ** min(self._failures, 20) / 8) * uniform(0.75, 1)
                self.failed(fault, retry_in=round(pause, 2))
                self.stopping.wait(pause)

    def ready(self, status: str, patience: float = STALL_SECONDS) -> None:
        """Says that all is well, which must be said again within `patience` seconds."""
        self._failures, self._patience = 0, patience
        self._report(status, working=True)

    def waiting(self, status: str) -> None:
        self._report(status, working=False)

    def failed(self, fault: Exception, **facts: Any) -> None:
        metrics.failures.inc()
        log.warning("%s", fault, extra={"facts": facts})
        self._status, self._working = str(fault), False

    def is_ready(self) -> bool:
        return self._working and not self._stalled(1) and not self.stopping.is_set()

    def answer(self, path: str) -> tuple[HTTPStatus, str]:
        """The reply to a check."""
        checks = {"/ready": self.is_ready(), "/health": not self._stalled(10)}
        if path not in checks:
            return HTTPStatus.NOT_FOUND, "there are /health, /ready and /metrics"
        status = f"stalled while {self._status}" if self._stalled(1) else self._status
        return HTTPStatus.OK if checks[path] else HTTPStatus.SERVICE_UNAVAILABLE, status

    def _stalled(self, times: int) -> bool:
        return self._working and monotonic() - self._since > times * self._patience

    def _report(self, status: str, *, working: bool) -> None:
        if status != self._status:
            log.info("%s", status)
        self._status, self._working, self._since = status, working, monotonic()

    def _stop(self, number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one ends it at once, which is safe too.
        self.stopping.set()

    @contextmanager
    def _checks(self) -> Iterator[None]:
        host, port = self.settings.health_host, self.settings.health_port
        # Several of a kind may share a machine, so the default port is only a preference.
        for choice in (PORTS[self.name], 0) if port is None else (port,):
            try:
                server = _Server((host, choice), _Handler)
                break
            except OSError as error:
                cause = error.strerror
        else:
            raise SettingsError(f"cannot serve health checks on {host}:{port}: {cause}")
        server.service = self
        Thread(target=server.serve_forever, daemon=True).start()
        Thread(target=self._watch, daemon=True).start()
        log.info("started", extra={"facts": {"checks": f"http://{host}:{server.server_port}"}})
        with server:
            try:
                yield
            finally:
                server.shutdown()

    def _watch(self) -> None:
        while not self.stopping.wait(STALL_SECONDS / 2):
            if self._stalled(1):
                log.warning("no progress for %.0f s", monotonic() - self._since)


class Every:
    """True at once, and then at most once in so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next = seconds, monotonic()

    def __call__(self) -> bool:
        if due := monotonic() >= self._next:
            self._next = monotonic() + self._seconds
        return due


class _Json(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "message": record.getMessage(),
        }
        return json.dumps(line | getattr(record, "facts", {}))


class _Server(ThreadingHTTPServer):
    service: Service

    def handle_error(self, *_: Any) -> None:
        """A prober that hangs up early is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            code, kind, body = HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest()
        else:
            code, status = self.server.service.answer(path)
            kind, body = "text/plain; charset=utf-8", f"{status}\n".encode()
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass
