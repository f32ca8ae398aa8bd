"""The API on Postgres."""

import json
from http.client import HTTPConnection

from streamer.checks import planted


def test_it_serves_a_state_in_postgres(site, written, tmp_path):
    stream = written("stream", planted(600))
    site.run("replay", stream, "--freeze-after=500", "--report", tmp_path / "report.html")
    assert "<strong>600</strong>" in (tmp_path / "report.html").read_text()
    api = site.serve("api", "--port=0")
    api.says("serving")
    connection = HTTPConnection(api.says("listening")["url"].removeprefix("http://"), timeout=60)

    def ask(path, body=None, status=200):
        connection.request("POST" if body else "GET", path, body)
        reply = connection.getresponse()
        assert reply.status == status, path
        return reply.read()

    assert ask("/api/drift/quality") == site.run("drift", "quality", "--json").strip()
    assert json.loads(ask("/api/predict", '{"title": "Anything"}'))["model"] == 500
    assert b"<strong>500</strong>" in ask("/?since=7d")
    for path in "/quality", "/alarms", "/headings", "/headings?label=D900001", "/routing":
        ask(path)
    assert b"No heading like" in ask("/headings?label=%25%00", status=404)
    connection.close()
    api.stop()
