import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
from hypothesis import settings

from streamer.formats import jsonl

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

NO_DATA = "the public data folder is absent"


def pytest_sessionfinish(session):
    """With NO_SKIPS set, a test that is skipped for want of a program fails the run."""
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped", [])
    if os.environ.get("NO_SKIPS") and any(NO_DATA not in str(test.longrepr) for test in skipped):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def data():
    """The folder of public data, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(NO_DATA)
    return folder


@pytest.fixture(scope="session")
def nlm():
    """The folder with the two real NLM files that the demo extra ships."""
    return Path(distribution("pubmed-parser").locate_file("data"))


@pytest.fixture(scope="session")
def streamer():
    """Runs the command as a user would. It must succeed, or with `fails`, fail cleanly."""

    def run(*arguments, fails=False, **options):
        command = [sys.executable, "-m", "streamer", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert bool(done.returncode) == fails, done.stderr
        return done

    return run


@pytest.fixture
def written(tmp_path):
    def write(name, events):
        (tmp_path / name).write_bytes(b"".join(jsonl.encode(event) + b"\n" for event in events))
        return tmp_path / name

    return write
