"""Crashes, damage and second writers."""

import json
import resource
import signal
import subprocess
import sys
import time
from random import Random

import pytest

from streamer.checks import planted
from streamer.errors import SettingsError, StateError


def damage(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\xde\xad")


def test_a_damaged_snapshot_falls_back_on_the_one_before(opened, messy, feed, opinion, tmp_path):
    events = messy(600)
    with opened() as engine:
        for part in events[:200], events[200:450]:
            feed(engine, part)
            engine.checkpoint()
        feed(engine, events[450:])
        expected = opinion(engine)
    damage(max(tmp_path.glob("state/snapshots/*")))
    for write in False, True:
        with opened(write=write) as engine:
            assert opinion(engine) == expected


def test_with_no_sound_snapshot_there_is_one_clear_line(streamer, written, small, tmp_path):
    file = written("a.jsonl", planted(50))
    streamer("replay", file, "--state", tmp_path / "state", *small)
    for path in tmp_path.glob("state/snapshots/*"):
        damage(path)
    for command in "replay", "predict":
        (line,) = streamer(
            command, file, "--state", tmp_path / "state", fails=True
        ).stderr.splitlines()
        assert ".snapshot: the snapshot is damaged" in line


def test_snapshots_without_their_database_are_refused(opened, feed, tmp_path):
    with opened() as engine:
        feed(engine, planted(10))
        engine.checkpoint()
    (tmp_path / "state/streamer.db").unlink()
    with pytest.raises(StateError, match="another database"):
        opened()


def test_a_second_writer_is_refused_but_a_reader_is_not(opened, feed):
    with opened() as engine:
        feed(engine, planted(10))
        with pytest.raises(StateError, match="another process is writing"):
            opened()
        with opened(write=False) as reader:
            assert reader.indexer.learnt == 10


def test_conflicting_settings_are_refused(opened):
    opened().close()
    with pytest.raises(SettingsError, match="window=300, not 7"):
        opened(window=7)


def test_a_failed_commit_is_never_retried_on_the_advanced_model(opened, feed):
    with opened() as engine:
        feed(engine, planted(10))
        with pytest.raises(ZeroDivisionError), engine.transaction() as journal:
            engine.process(journal, planted(10, first=11), meanwhile=lambda: 1 / 0)
        for attempt in lambda: feed(engine, planted(10, first=11)), engine.checkpoint:
            with pytest.raises(StateError, match="ahead of its log"):
                attempt()
    with opened() as engine:
        assert engine.indexer.learnt == 10


@pytest.mark.parametrize(("room", "cause"), [(2_000_000, "streamer.db"), (12_000_000, "snapshot")])
def test_a_full_disk_stops_the_run_and_leaves_a_state_that_opens(
    streamer, written, small, tmp_path, room, cause
):
    command = "replay", written("a.jsonl", planted(4500)), "--state", tmp_path / "state", *small

    def cramp():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    assert cause in streamer(*command, fails=True, preexec_fn=cramp).stderr.splitlines()[-1]
    report = json.loads(streamer(*command, "--json").stdout)
    assert report["learnt"] == 4500
    assert report["records"]["skipped"] >= 2000


def test_whole_in_pieces_twice_or_killed_ends_the_same(streamer, written, messy, small, tmp_path):
    events, random = messy(9000), Random(1)
    whole, test = (
        written("whole.jsonl", events),
        written("test.jsonl", planted(50, seed=9, first=900_000)),
    )
    a, b = sorted(random.sample(range(1, len(events)), 2))
    pieces = [
        written(f"{k}.jsonl", part) for k, part in enumerate((events[:a], events[a:b], events[b:]))
    ]

    def replay(name, *files):
        return [
            "replay",
            *files,
            "--state",
            tmp_path / name,
            "--predictions",
            tmp_path / f"{name}.out",
            *small,
        ]

    def result(name):
        said = streamer("predict", test, "--state", tmp_path / name).stdout
        return said, (tmp_path / f"{name}.out").read_bytes()

    streamer(*replay("whole", whole))
    started = time.monotonic()
    streamer(*replay("twice", whole, whole))
    seconds = time.monotonic() - started
    assert json.loads(streamer(*replay("twice", whole), "--json").stdout)["citations"] == 0
    streamer(*replay("pieces", pieces[0]))
    streamer(*replay("pieces", *pieces))

    command, stopped = [sys.executable, "-m", "streamer", *map(str, replay("killed", whole))], 0
    for how in signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL:
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            time.sleep(random.uniform(0.3, 0.8) * seconds)
            process.send_signal(how)
            assert b"Traceback" not in process.communicate()[1]
            stopped += process.returncode != 0
    assert stopped
    streamer(*replay("killed", whole))

    expected = result("whole")
    assert [result(name) == expected for name in ("twice", "pieces", "killed")] == [True] * 3
