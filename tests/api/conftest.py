"""One state with drift and hostile text in it, and real servers on loopback."""

import os
import sys
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from streamer.checks import planted
from streamer.formats import jsonl

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

from services_rig import Process

SMALL = "memory=60MB", "mule_period=200", "mule_test=none", "mule_baseline=llda"


class Server:
    def __init__(self, log, state, **env):
        command = [sys.executable, "-m", "streamer", "serve", "api", f"--state={state}", "--port=0"]
        self.process = Process(command, log, os.environ | {"STREAMER_HEALTH_PORT": "0"} | env)

    @property
    def url(self):
        return self.process.says("listening")["url"]

    def ask(self, path, body=None, **headers):
        """POSTs a body, as JSON if it is a list or a dictionary."""
        connection = HTTPConnection(self.url.removeprefix("http://"), timeout=120)
        data = msgspec.json.encode(body) if isinstance(body, list | dict) else body
        headers = {key.replace("_", "-"): value for key, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, data, headers)
        reply = connection.getresponse()
        text = reply.read().decode()
        connection.close()
        json = msgspec.json.decode(text) if "json" in reply.headers["content-type"] else None
        return SimpleNamespace(status=reply.status, headers=reply.headers, text=text, json=json)


@pytest.fixture(scope="session")
def hostile():
    markup = "</textarea></title></svg>\"'><img src=x onerror=alert(1) class=planted>"
    return SimpleNamespace(
        title=f"Title {markup}", heading=f"Heading {markup}", journal=f"=1+1 {markup}"
    )


@pytest.fixture(scope="session")
def stream(tmp_path_factory, hostile):
    """From the middle on, other words, a hostile journal, and a hostile heading on every third."""
    citations = planted(2_400)
    for number, citation in enumerate(citations[1_200:], 1_200):
        citation = replace(citation, journal=hostile.journal, title=f"Novel {citation.title}")
        if number % 3 == 0:
            citation = replace(
                citation,
                title=f"{hostile.title} {citation.title}",
                mesh_ids=(*citation.mesh_ids, "D800000"),
                mesh_names=(*citation.mesh_names, hostile.heading),
            )
        citations[number] = citation
    path = tmp_path_factory.mktemp("stream") / "<b class=planted>stream.jsonl"
    path.write_bytes(b"".join(jsonl.encode(citation) + b"\n" for citation in citations))
    return path


@pytest.fixture(scope="session")
def replay(streamer, stream):
    return lambda *options, **more: streamer(
        "replay", stream, *(f"--set={setting}" for setting in SMALL), *options, **more
    )


@pytest.fixture(scope="session")
def state(replay, stream):
    """Its report lies beside it."""
    replay("--state", stream.with_name("state"), "--report", stream.with_name("report.html"))
    return stream.with_name("state")


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    def start(state, **env):
        server = Server(tmp_path_factory.mktemp("api") / "log", state, **env)
        stack.callback(server.process.stop)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def server(serve, state):
    started = serve(state)
    started.process.says("serving")
    return started


@pytest.fixture(scope="session")
def locked(serve, state):
    """One that wants its `token`."""
    started = serve(state, STREAMER_API_TOKEN="a-token-for:the-tests")
    started.token = "a-token-for:the-tests"
    started.process.says("serving")
    return started
