"""Apache Kafka and Postgres as local processes on loopback, for `make stack` and the tests."""

import base64
import logging
import os
import pwd
import secrets
import shutil
import signal
import socket
import stat
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from time import monotonic, sleep
from typing import Any, Self
from uuid import uuid4

from filelock import FileLock

from streamer.errors import StreamerError

log = logging.getLogger(__name__)

KAFKA = "4.1.1"
HOST = "127.0.0.1"
START_SECONDS = 180

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"""


class ServerError(StreamerError):
    """A local server cannot be started."""


def missing() -> str | None:
    """What to install, if anything, before these servers can run."""
    found = {
        "default-jre-headless": shutil.which("java"),
        "maven": _jars().exists() or shutil.which("mvn"),
        "postgresql": _postgres_programs(),
    }
    absent = " ".join(package for package, there in found.items() if not there)
    needs = "Kafka needs Java 17 and Maven, and the state Postgres 14 or later"
    return f"{needs}; on Debian: apt-get install {absent}" if absent else None


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class Server:
    """Keeps its data in a folder, and goes on from there when it is started again."""

    stop_signal = signal.SIGTERM
    process: subprocess.Popen[bytes] | None = None

    def __init__(self, folder: Path, port: int | None = None) -> None:
        self.folder, self.port = folder.resolve(), port or free_port()
        self.log = self.folder.with_suffix(".log")
        self._account: dict[str, Any] = {}

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        name = type(self).__name__
        try:
            socket.create_server((HOST, self.port)).close()
        except OSError as error:
            raise ServerError(f"{name} cannot have port {self.port}: {error.strerror}") from None
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self.process, deadline = self._spawn(self._prepare()), monotonic() + START_SECONDS
        while not self._answers():
            if self.process.poll() is not None or monotonic() > deadline:
                raise self._failure()
            sleep(0.1)

    def stop(self, how: signal.Signals | None = None) -> None:
        if self.process and self.process.poll() is None:
            self.process.send_signal(how or self.stop_signal)
            try:
                self.process.wait(20)
            except subprocess.TimeoutExpired:
                self.stop(signal.SIGKILL)

    def _prepare(self) -> Sequence[object]:
        """Readies the folder, and returns the server's command."""
        raise NotImplementedError

    def _answers(self) -> bool:
        raise NotImplementedError

    def _spawn(self, command: Sequence[object]) -> subprocess.Popen[bytes]:
        """In a session of its own, so that Ctrl-C does not take it from under its clients."""
        with self.log.open("ab") as output:
            return subprocess.Popen(
                list(map(str, command)),
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **self._account,
            )

    def _run(self, *command: object) -> None:
        if self._spawn(command).wait():
            raise self._failure()

    def _failure(self) -> ServerError:
        lines = self.log.read_text(errors="replace").splitlines()
        last = next((line for line in reversed(lines) if line[:1].strip()), "")  # Not a trace's.
        return ServerError(f"{type(self).__name__} did not start; {self.log} ends: {last}")


class Kafka(Server):
    """One node in KRaft mode. `properties` may add to its configuration before it starts."""

    def __init__(self, folder: Path, port: int | None = None) -> None:
        super().__init__(folder, port)
        self.address, controller = f"{HOST}:{self.port}", f"{HOST}:{free_port()}"
        self.properties: dict[str, object] = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "log.dirs": self.folder / "data",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1_000,
            "log.segment.delete.delay.ms": 1_000,
            "group.initial.rebalance.delay.ms": 0,
            "group.coordinator.append.linger.ms": 0,
            # A killed broker may come back as soon as its old session has ended.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4_000,
        }

    def _prepare(self) -> Sequence[object]:
        configuration = self.folder / "server.properties"
        configuration.write_text(_properties(self.properties))
        java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{_fetch_jars()}/*"]
        if not (self.folder / "data" / "meta.properties").exists():
            cluster = base64.urlsafe_b64encode(uuid4().bytes).decode().rstrip("=")
            options = f"--cluster-id={cluster}", "--config", configuration
            self._run(*java, "kafka.tools.StorageTool", "format", *options)
        return [*java, "kafka.Kafka", configuration]

    def _answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


class Postgres(Server):
    """A cluster with a random password. Under root, which it refuses, it runs as `nobody`."""

    stop_signal = signal.SIGINT

    def __init__(self, folder: Path, port: int | None = None) -> None:
        above = (parent for parent in folder.resolve().parents if parent.exists())
        closed = any(not parent.stat().st_mode & stat.S_IXOTH for parent in above)
        if os.geteuid() == 0 and closed and not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            folder.symlink_to(mkdtemp(prefix="mesh-streamer-", dir="/var/tmp"))
            log.info("only root can enter %s, so it links to %s", folder, folder.resolve())
        super().__init__(folder, port)
        self.log = folder.with_suffix(".log")

    def url(self, database: str = "postgres") -> str:
        password = (self.folder / "password").read_text()
        return f"postgresql://streamer:{password}@{HOST}:{self.port}/{database}"

    def program(self, name: str) -> Path:
        if not (folder := _postgres_programs()):
            raise ServerError(missing())
        return folder / name

    def _prepare(self) -> Sequence[object]:
        data, password = self.folder / "data", self.folder / "password"
        if not password.exists():
            password.write_text(secrets.token_hex(16))
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in self.folder, password:
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        if not (data / "PG_VERSION").exists():
            access = "--username=streamer", "--auth=scram-sha-256", f"--pwfile={password}"
            self._run(self.program("initdb"), *access, "-EUTF8", "--no-locale", "--no-sync", data)
        return [self.program("postgres"), "-D", data, "-h", HOST, "-p", self.port, "-k", ""]

    def _answers(self) -> bool:
        check = [str(self.program("pg_isready")), "-q", "-h", HOST, "-p", str(self.port)]
        return subprocess.run(check, check=False).returncode == 0


def _properties(values: Mapping[str, object]) -> str:
    """Java reads these as Latin-1, with its own escapes."""

    def escaped(value: object) -> str:
        return "".join(c if " " <= c <= "~" and c != "\\" else _units(c) for c in str(value))

    return "".join(f"{key}={escaped(value)}\n" for key, value in values.items())


def _units(character: str) -> str:
    return "\\u" + character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")


def _postgres_programs() -> Path | None:
    """Debian keeps the server's programs off the PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in installed), default=None)


def _jars() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "mesh-streamer", f"kafka-{KAFKA}")


def _fetch_jars() -> Path:
    jars = _jars()
    jars.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{jars}.lock"), TemporaryDirectory(dir=jars.parent) as scratch:
        if not jars.exists():
            log.info("fetching Apache Kafka %s with Maven, once", KAFKA)
            Path(scratch, "pom.xml").write_text(_POM)
            goal = "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib"
            done = subprocess.run(["mvn", "-B", "-q", *goal], cwd=scratch, capture_output=True)
            if done.returncode:
                cause = (done.stdout or done.stderr).decode(errors="replace").partition("\n")[0]
                raise ServerError(f"Maven could not fetch Kafka: {cause}")
            Path(scratch, "lib").rename(jars)
    return jars
