"""`replay` and `predict`, as a user runs them."""

import json
import os
from datetime import date, timedelta

import pytest
from msgspec.structs import replace

from streamer.checks import planted
from streamer.settings import MEMBERS


@pytest.fixture
def report(streamer, small):
    return lambda *arguments, **options: json.loads(
        streamer("replay", *arguments, *small, "--json", **options).stdout
    )


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_the_report_agrees_with_the_saved_predictions(report, written, tmp_path):
    stream = planted(1200)
    found = report(written("a.jsonl", stream), "--predictions", tmp_path / "said")
    said = lines((tmp_path / "said").read_text())
    assert [(p["pmid"], p["model"]) for p in said] == [(c.pmid, k) for k, c in enumerate(stream)]
    right = sum(
        h["id"] in c.mesh_ids for p, c in zip(said, stream, strict=True) for h in p["labels"]
    )
    assert found["micro_f"] == 2 * right / (sum(len(p["labels"]) for p in said) + 3600)
    assert set(found["members"]) == {"mule", *MEMBERS}
    assert [w["citations"] for w in found["windows"]] == [1000, 200]
    assert (found["learnt"], found["last"]["citations"], found["settings"]["window"]) == (
        1200,
        100,
        300,
    )


def test_delayed_headings_come_late_and_all_come(report, written, tmp_path):
    file = written("a.jsonl", planted(400))
    prompt, late = report(file), report(file, "--delay", 150, "--predictions", tmp_path / "said")
    assert [p["model"] for p in lines((tmp_path / "said").read_text())] == [
        max(0, k - 150) for k in range(400)
    ]
    assert (late["learnt"], late["members"]) == (400, prompt["members"])
    assert late["micro_f"] < prompt["micro_f"] - 0.1


def test_history_goes_by_days_and_weeks(report, written, tmp_path):
    days = [str(date(2021, 1, 4) + timedelta(k // 10)) for k in range(140)]
    file = written(
        "a.jsonl", [replace(c, date_completed=d) for c, d in zip(planted(140), days, strict=True)]
    )
    found = report(file, "--delay-days", 3, "--by", "week", "--predictions", tmp_path / "said")
    assert [(w["from"], w["citations"]) for w in found["windows"]] == [
        ("2021-W01", 70),
        ("2021-W02", 70),
    ]
    models = [p["model"] for p in lines((tmp_path / "said").read_text())]
    assert models == [max(0, k // 10 - 2) * 10 for k in range(140)]


def test_freezing_goes_on_scoring_and_leaves_the_rest_to_learn(report, written, tmp_path):
    stream = planted(300) + [
        replace(c, mesh_names=(), mesh_ids=("D800000",)) for c in planted(300, first=301)
    ]
    file, state = written("a.jsonl", stream), tmp_path / "state"
    frozen = report(file, "--freeze-after", 300, "--state", state, "--predictions", tmp_path / "a")
    assert (frozen["learnt"], frozen["citations"]) == (300, 600)
    thawed = report(file, "--state", state, "--predictions", tmp_path / "b")
    assert (thawed["learnt"], thawed["citations"]) == (600, 300)
    assert ["D800000" in (tmp_path / name).read_text() for name in "ab"] == [False, True]


def test_predict_for_any_member_and_as_a_submission(streamer, report, written, tmp_path):
    state, test = ["--state", tmp_path / "state"], planted(5, seed=1, first=299)
    report("-", *state, input=written("a.jsonl", planted(300)).read_text())
    file = written("test.jsonl", test)
    done = streamer("predict", file, *state, "--member", "llda")
    assert {h["member"] for p in lines(done.stdout) for h in p["labels"]} == {"llda"}
    assert "already learnt 2 PMIDs (299, 300)" in done.stderr
    (submission,) = lines(streamer("predict", file, *state, "--format", "bioasq").stdout)
    assert [(d["pmid"], set(d["labels"])) for d in submission["documents"]] == [
        (int(c.pmid), set(c.mesh_ids)) for c in test
    ]
    assert (
        "no member 'svm'" in streamer("predict", file, *state, "--member", "svm", fails=True).stderr
    )


def test_a_bad_record_is_reported_and_the_rest_learnt(streamer, small, written):
    file = written("a.jsonl", planted(4))
    file.write_text(file.read_text().replace('"pmid":"2"', '"pmid":[]'))
    done = streamer("replay", file, *small)
    assert "a.jsonl: line 2" in done.stderr
    assert "1 bad" in done.stdout and "learnt 3 citations" in done.stdout


@pytest.mark.parametrize("delay", [0, 5])
def test_a_truncated_file_fails_but_loses_nothing(
    streamer, report, small, written, tmp_path, delay
):
    file, state = written("a.jsonl", planted(20)), ["--state", tmp_path / "state"]
    file.write_bytes(file.read_bytes()[:-30])
    assert (
        "a.jsonl: line 20"
        in streamer("replay", file, *state, *small, "--delay", delay, fails=True).stderr
    )
    assert report(written("a.jsonl", planted(20)), *state)["records"]["unchanged"] == 19


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("replay missing.xml", "missing.xml: no such file"),
        ("replay empty.xml", "empty.xml"),
        ("replay a.jsonl --mesh a.jsonl", "a.jsonl"),
        ("replay a.jsonl --members svm", "no member 'svm'"),
        ("replay a.jsonl --members json:JSONDecoder", "not a subclass"),
        ("replay a.jsonl --set mule_alpha=2", "setting mule_alpha"),
        ("replay a.jsonl --set colour=red", "no setting 'colour'"),
        ("replay a.jsonl --predictions a.jsonl", "would overwrite"),
        ("replay a.jsonl --state a.jsonl", "a.jsonl"),
        ("predict a.jsonl", "--state"),
        ("predict a.jsonl --state nowhere", "nowhere: no model"),
    ],
)
def test_bad_input_gets_one_clear_line(streamer, written, tmp_path, arguments, cause):
    written("a.jsonl", planted(3)), written("empty.xml", [])
    (line,) = streamer(*arguments.split(), cwd=tmp_path, fails=True).stderr.splitlines()
    assert cause in line


def test_arguments_beat_the_environment_which_beats_the_file(streamer, written, tmp_path):
    (tmp_path / "streamer.toml").write_text(
        'members = ["tuned"]\nwindow = 1\nmule_period = 1000\nmule_buffer = 1'
    )
    environment = os.environ | {"STREAMER_WINDOW": "2", "STREAMER_MULE_BUFFER": "2"}
    file = written("a.jsonl", planted(3))
    done = streamer("replay", file, "--set", "window=3", "--json", cwd=tmp_path, env=environment)
    settings = json.loads(done.stdout)["settings"]
    assert [settings[k] for k in ("members", "mule_period", "mule_buffer", "window")] == [
        ["tuned"],
        1000,
        2,
        3,
    ]
