"""The README's commands and the docs' examples work as they are printed."""

import os
import re
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from streamer import read
from streamer.formats import jsonl
from streamer.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def test_the_readmes_commands(nlm, tmp_path):
    """All but those of `make`, which would start this test again."""
    citations = [jsonl.encode(c) + b"\n" for c in islice(read(nlm / "pubmed20n0014.xml.gz"), 1100)]
    (tmp_path / "history.xml.gz").write_bytes(b"".join(citations[:1000]))
    (tmp_path / "new.xml").write_bytes(b"".join(citations[1000:]))
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines()]
    commands = [line for line in lines if line.startswith("streamer ")]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    script, options = "\n".join(commands), {"cwd": tmp_path, "env": os.environ | {"PATH": path}}
    printed = subprocess.check_output(["bash", "-ec", script], text=True, **options)
    assert len((tmp_path / "predictions.jsonl").read_text().splitlines()) == 100
    assert "learnt 1,000 citations" in printed and "micro_f" in printed


def test_the_demo(streamer, tmp_path):
    printed = streamer("demo", cwd=tmp_path).stdout
    assert "learnt 29,998 citations" in printed and "Try next" in printed
    assert float(re.search(r"^mule .* (\S+)$", printed, re.M)[1]) > 0.55


def test_the_python_example(nlm, tmp_path, monkeypatch):
    citations = islice(read(nlm / "pubmed20n0014.xml.gz"), 1500)
    (tmp_path / "citations.jsonl").write_bytes(b"\n".join(map(jsonl.encode, citations)))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("docs/python.md", "python")[0], names)
    assert "D051381" in names["model"].predict_one(names["x"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_setting_is_documented():
    text = " ".join(page.read_text().lower() for page in PAGES)
    assert [name for name in Settings.model_fields if name not in text] == []
