"""Kafka, Postgres, a learner, a predictor and the API on this machine, until Ctrl-C."""

import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import sleep

from streamer.services.servers import Kafka, Postgres, ServerError, free_port, missing

log = logging.getLogger(__name__)

SERVICES = "learner", "predictor", "api"


def run(folder: Path, kafka_port: int, postgres_port: int, api_port: int) -> None:
    """Everything is kept in the folder, so the next run goes on with the same model."""
    if lacking := missing():
        raise ServerError(lacking)
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        log.info("starting Postgres and Kafka in %s", folder)
        postgres = stack.enter_context(Postgres(folder / "postgres", postgres_port))
        kafka = stack.enter_context(Kafka(folder / "kafka", kafka_port))
        settings = {
            "state": str(folder.resolve() / "state"),
            "database_url": postgres.url(),
            "kafka_brokers": kafka.address,
        }
        config = folder.resolve() / "streamer.toml"
        config.touch(0o600)
        lines = (f"{key} = {json.dumps(v, ensure_ascii=False)}\n" for key, v in settings.items())
        config.write_text("".join(lines), "utf-8")
        env = os.environ | {f"STREAMER_{key.upper()}": value for key, value in settings.items()}
        api_port = api_port or free_port()
        env |= {"STREAMER_API_HOST": "127.0.0.1", "STREAMER_API_PORT": str(api_port)}
        running = {name: stack.enter_context(_running(name, env)) for name in SERVICES}
        log.info(
            "Kafka is at %s, and the dashboard at http://127.0.0.1:%d.\n"
            "Try `streamer push FILE`; Ctrl-C stops everything.\n"
            "For the commands that read the model: export STREAMER_CONFIG=%s",
            kafka.address,
            api_port,
            config,
        )
        processes = running | {"Kafka": kafka.process, "Postgres": postgres.process}
        while not (ended := [n for n, p in processes.items() if p and p.poll() is not None]):
            sleep(0.5)
        raise ServerError(f"{ended[0]} has ended, so the rest was stopped too")


def _interrupt(*_: object) -> None:
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)  # A second one would leave servers behind.
    raise KeyboardInterrupt


@contextmanager
def _running(name: str, env: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "streamer", "serve", name]
    process = subprocess.Popen(command, env=env, start_new_session=True)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        process.kill()
