"""A state folder of each released format, which every later release must open whole.

`python tests/states/test_states.py N` packs one of the present format as N.tar.xz. It has two
snapshots, a MeSH release, a log after the last snapshot, and predictions awaiting headings.
"""

import json
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from streamer.checks import planted
from streamer.engine import Engine
from streamer.mesh.descriptor import Descriptor
from streamer.settings import Settings
from streamer.store import drift

HERE = Path(__file__).parent
STREAM, TEST = planted(340), planted(20, seed=1, first=1000)


def headings(engine):
    return [sorted(h.id for h in p.labels) for p in engine.indexer.predict(TEST)]


@pytest.mark.parametrize("archive", sorted(HERE.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_released_state_opens_and_goes_on(archive, tmp_path):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    with Engine(Settings(state=tmp_path)) as engine:
        assert (engine.indexer.learnt, engine.seen) == (300, 320)
        assert headings(engine) == json.loads((tmp_path / "headings.json").read_text())
        assert engine.indexer.vocabulary.find("Hepar") == engine.indexer.vocabulary.find("Liver")
        with engine.transaction() as journal:
            assert drift.quality(journal.connection, member="mule")
            outcome = engine.process(journal, STREAM)
        assert outcome.verdicts == {"unchanged": 300, "new": 40}
        assert sum(stride.published.any(1).sum() for stride in outcome.strides) == 20
        engine.checkpoint()


def pack(name):
    with TemporaryDirectory() as folder:
        with Engine(Settings(state=folder, memory="60MB", window=200, mule_period=100)) as engine:
            with engine.transaction() as journal:
                engine.load_mesh(journal, [Descriptor("D900000", "Liver", ("Hepar",), ("A03",))])
            for part in STREAM[:280], STREAM[280:300] + [c.unlabelled() for c in STREAM[300:320]]:
                engine.checkpoint()
                with engine.transaction() as journal:
                    engine.process(journal, part, publish=True)
            Path(folder, "headings.json").write_text(json.dumps(headings(engine)))
        with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as packed:
            packed.add(folder, ".")


if __name__ == "__main__":
    pack(sys.argv[1])
