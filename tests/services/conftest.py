"""A real broker and database for the whole run, and a stand-in for NLM's server."""

import hashlib
import sys
import threading
from collections import defaultdict
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from streamer.services import servers as local

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

from services_rig import Deployment, local_servers

SMALL = {"memory": "60MB", "window": 300, "mule_period": 200, "mule_buffer": 400}


@pytest.fixture(scope="session")
def installed():
    if lacking := local.missing():
        pytest.skip(lacking)


@pytest.fixture(scope="session")
def servers(installed):
    """Their folder, Postgres and Kafka."""
    with local_servers() as started:
        yield started


@pytest.fixture
def deploy(servers):
    def make(**settings):
        site = stack.enter_context(Deployment(*servers, **SMALL | settings))
        stack.callback(site.print_logs)
        return site

    with ExitStack() as stack:
        yield make


@pytest.fixture
def site(deploy):
    return deploy(kafka_partitions=2)


@pytest.fixture
def mesh_file(tmp_path):
    def write(name, **names):
        records = "".join(
            f"<DescriptorRecord><DescriptorUI>{id}</DescriptorUI>"
            f"<DescriptorName><String>{text}</String></DescriptorName></DescriptorRecord>"
            for id, text in names.items()
        )
        (tmp_path / name).write_text(f"<DescriptorRecordSet>{records}</DescriptorRecordSet>")
        return tmp_path / name

    return write


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers.get("Range")
        server.requests.append((self.path, asked))
        fault = server.faults[self.path].pop(0) if server.faults[self.path] else None
        body = server.files.get(self.path)
        if links := [
            p for p in server.files if self.path.endswith("/") and p.startswith(self.path)
        ]:
            body = "".join(f'<a href="{p.split("/")[-1]}">x</a>' for p in links).encode()
        start = int(asked[6:-1]) if asked and fault != "no ranges" else 0
        if isinstance(fault, int) or body is None or start >= len(body):
            self.send_error(fault or (404 if body is None else 416))
            return
        if fault == "hang up":
            return
        body = b"<html>Busy</html>" if fault == "garble" else body[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault in ("cut", "stall") else body)
        if fault == "stall":
            self.rfile.read(1)  # Until the client gives up.

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.requests = {}, defaultdict(list), []

    def publish(self, path, content=None):
        self.files[path] = content = content or path.encode() * 100
        digest = hashlib.md5(content).hexdigest()
        self.files[path + ".md5"] = f"MD5({path.split('/')[-1]})= {digest}\n".encode()


@pytest.fixture
def nlm_server():
    """It misbehaves on request."""
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
