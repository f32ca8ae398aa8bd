"""The JSON routes and the guards, over real HTTP."""

import json
import re
from base64 import b64encode
from urllib.parse import quote

import pytest
from fastapi import HTTPException, Request
from services_rig import until

from streamer.checks import planted
from streamer.formats import jsonl
from streamer.services.api_backend import MAX_BODY
from streamer.services.api_guard import Guard
from streamer.settings import Settings

CITATIONS = [json.loads(jsonl.encode(c)) for c in planted(3, seed=2, first=9_000)]


@pytest.mark.parametrize(
    ("query", "options"),
    [("", []), ("?member=tuned&explain=true", ["--member=tuned", "--explain"])],
)
def test_it_predicts_as_the_command_does(server, streamer, state, query, options):
    text = "\n".join(map(json.dumps, CITATIONS))
    printed = streamer("predict", "-", "--state", state, *options, input=text).stdout
    expected = [json.loads(line) for line in printed.splitlines()]
    assert server.ask(f"/api/predict{query}", CITATIONS).json == expected
    assert server.ask(f"/api/predict{query}", CITATIONS[1]).json == expected[1]
    assert server.ask(f"/api/predict{query}", []).json == []
    assert server.ask("/api/model").json["learnt"] == expected[0]["model"] == 2_400


def test_a_citation_needs_no_pmid_and_may_use_other_names(server):
    first = CITATIONS[0]
    other = {"Title": first["title"], "abstract": first["abstractText"], "Journal": "Planted"}
    other["year"] = "2000"
    said = server.ask("/api/predict", b"\xef\xbb\xbf" + json.dumps(other).encode()).json
    assert said == server.ask("/api/predict", first).json | {"pmid": ""}


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("alarms", "alarms"),
        ("alarms?kind=label&since=1300&limit=2", "alarms --kind=label --since=1300 --limit=2"),
        ("quality?member=fused&until=1000", "quality --member=fused --until=1000"),
        ("quality?split=journal&total=true", "quality --by=journal"),
        ("labels", "labels"),
        ("labels/D800000", "labels --label=D800000"),
        ("routes?changes=true", "routes --changes"),
    ],
)
def test_it_answers_as_the_drift_commands_do(server, streamer, state, path, options):
    printed = streamer("drift", *options.split(), "--state", state, "--json").stdout
    assert server.ask(f"/api/drift/{path}").json == json.loads(printed) != []


def test_a_heading_is_found_by_any_name(server, hostile):
    by_name = server.ask(f"/api/drift/labels/{quote(hostile.heading.upper())}").json
    assert by_name == server.ask("/api/drift/labels/D800000").json


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("predict", b"", 422, "truncated"),
        ("predict", b'{"title": "\xff"}', 422, "UTF-8"),
        ("predict", b'{"\xff": 1}', 422, "UTF-8"),
        ("predict", b'{"title": "\\ud800"}', 422, "surrogate|truncated"),
        ("predict", b"[" * 100_000, 422, "nested"),
        ("predict", b"7", 422, "Expected"),
        ("predict", [{"title": "Fine"}, {}], 422, "citation 2: it has neither title nor abstract"),
        ("predict", {"pmid": "x", "title": "T"}, 422, "not a whole number"),
        ("predict", {"pmid": 1, "deleted": True}, 422, "deletion"),
        ("predict", {"title": "x" * 200_001}, 422, "200,000 characters"),
        ("predict", [{"title": "T"}] * 1_001, 413, "1,000 citations"),
        ("predict?explain=true", [{"title": "T"}] * 101, 413, "100 citations"),
        ("predict?member=nobody", {"title": "T"}, 422, "no member 'nobody'"),
        ("predict", None, 405, "Not Allowed"),
        ("drift/alarms?since=yesterday", None, 422, "is not a position"),
        ("drift/alarms?kind=other", None, 422, "kind: "),
        ("drift/alarms", b"{}", 405, "Not Allowed"),
        ("drift/quality?limit=0", None, 422, "limit: "),
        ("drift/labels/absent%00", None, 404, "no heading"),
        ("absent", None, 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause(server, path, body, status, cause):
    reply = server.ask(f"/api/{path}", body)
    assert reply.status == status
    assert re.search(cause, reply.json["error"])


@pytest.mark.parametrize("path", ["/api/predict", "/explain"])
def test_a_large_body_is_refused_whether_or_not_it_says_so(server, path):
    assert server.ask(path, b"", content_length=str(MAX_BODY + 1)).status == 413
    assert server.ask(path, iter([b" " * MAX_BODY, b" "])).status == 413


def test_the_description_covers_every_route_and_field(server):
    reply = server.ask("/openapi.json")
    schemas, paths = reply.json["components"]["schemas"], reply.json["paths"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', reply.text)) <= schemas.keys()
    assert len(paths) == 8
    for path in paths.keys() - {"/api/predict", "/api/model"}:
        described = paths[path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        fields = schemas[described["items"]["$ref"].split("/")[-1]]["properties"]
        assert server.ask(path.replace("{label}", "D800000")).json[0].keys() == fields.keys()


def test_on_loopback_it_answers_only_to_loopback_names(server):
    for host in "localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000":
        assert server.ask("/api/model", host=host).status == 200
    for host in "example.org", "127.0.0.1.example.org", "localhost:1@example.org", "":
        assert server.ask("/api/model", host=host).status == 421
        assert server.ask("/", host=host).status == 421


def test_other_sites_may_only_link(server):
    for use, status in ("empty", 403), ("image", 403), ("document", 200):
        assert server.ask("/", sec_fetch_site="cross-site", sec_fetch_dest=use).status == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_it_will_not_listen_elsewhere_without_a_token(streamer, state, host):
    refused = streamer("serve", "api", "--state", state, "--host", host, fails=True, timeout=120)
    assert "needs a token" in refused.stderr


def test_elsewhere_the_token_counts_and_the_name_does_not():
    guard = Guard.of(Settings(api_host="0.0.0.0", api_token="0123456789abcdef"))

    def check(*headers):
        guard.check(
            Request({"type": "http", "path": "/", "headers": [(b"host", b"mesh"), *headers]})
        )

    check((b"authorization", b"Bearer 0123456789abcdef"))
    with pytest.raises(HTTPException, match="401"):
        check()


@pytest.mark.parametrize("token", ["short", " " * 20, "sixteen letters and spaces"])
def test_a_weak_token_is_refused_and_not_shown(streamer, state, token):
    options = "--state", state, f"--set=api_token={token}"
    refused = streamer("serve", "api", *options, fails=True, timeout=120).stderr
    assert "16 or more" in refused and token not in refused


def test_a_token_guards_all_but_the_checks(locked):
    basic = "Basic " + b64encode(f"anyone:{locked.token}".encode()).decode()
    wrong = (
        "",
        "Bearer",
        f"Bearer {locked.token}x",
        "Bearer é",
        "Basic é",
        "Basic Og==",
        locked.token,
    )
    for path in "/", "/api/model", "/openapi.json", "/docs", "/explain":
        assert {locked.ask(path, authorization=given).status for given in wrong} == {401}
        assert locked.ask(path, authorization=f"Bearer {locked.token}").status == 200
        assert locked.ask(path, authorization=basic).status == 200
    assert locked.ask("/api/predict", CITATIONS).status == 401
    assert locked.ask("/ready").text == "OK\n"
    assert locked.token not in locked.process.log.read_text()


def test_a_taken_port_is_named(server, streamer, state):
    options = "--state", state, "--port", server.url.split(":")[-1], "--set=health_port=0"
    assert "already in use" in streamer("serve", "api", *options, fails=True, timeout=120).stderr


def test_it_waits_for_a_model_and_follows_the_newest(serve, streamer, tmp_path):
    server = serve(tmp_path / "state")
    for path in "/ready", "/", "/api/model", "/api/drift/alarms":
        assert server.ask(path).status == 503
    assert not (tmp_path / "state").exists()
    for count in 100, 300:
        text = b"\n".join(map(jsonl.encode, planted(count))).decode()
        streamer("replay", "-", "--state", tmp_path / "state", "--set=memory=60MB", input=text)
        until(lambda count=count: server.ask("/api/model").json.get("learnt") == count)
    until(lambda: server.ask("/ready").status == 200)
    assert server.ask("/api/predict", CITATIONS[0]).json["model"] == 300
    assert server.process.metric("streamer_predictions_total") == 1
    assert server.process.metric("streamer_request_seconds_count", route="/api/predict") == 1
