import json
import subprocess
import sys

import pytest

from streamer.errors import StateError
from streamer.relations.extractor import FILE, Extractor
from streamer.relations.options import Filters, Selection
from streamer.relations.training import WeakSource, train


def sources(world):
    return "--interactions", world.interactions, "--dictionary", world.dictionary


@pytest.fixture(scope="module")
def model(streamer, world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    citations = "--citations", world.citations, world.citations
    streamer("relations", "train", world.seed, *citations, *sources(world), "--model", folder)
    return folder


def test_evaluate(streamer, world, model):
    done = streamer("relations", "evaluate", world.test, "--model", model, "--json")
    assert json.loads(done.stdout) == {"precision": 1, "recall": 1, "f1": 1, "auc": 1}


def test_extract(streamer, model):
    text = "QRX12 and QRX13 were measured. In β cells, QRX-10 binds QRX11."
    citation = json.dumps({"pmid": "42", "title": "A study.", "abstractText": text})
    found = json.loads(
        streamer("relations", "extract", "-", "--model", model, input=citation).stdout
    )
    assert found.pop("score") > 0
    assert found == {
        "pmid": "42",
        "sentence": "In β cells, QRX-10 binds QRX11.",
        "entities": [
            {"id": "G:10", "text": "QRX-10", "start": 12, "end": 18},
            {"id": "G:11", "text": "QRX11", "start": 25, "end": 30},
        ],
    }


def test_training_is_repeatable_and_uses_the_pool(world, model, tmp_path):
    weak = WeakSource([world.citations], world.interactions, Filters())
    for source, same in ((weak, True), (None, False)):
        train([world.seed], world.dictionary, source, Selection()).save(tmp_path)
        assert ((tmp_path / FILE).read_bytes() == (model / FILE).read_bytes()) == same


def test_without_a_dictionary_the_annotated_names_serve(world):
    assert train([world.seed], None, None, Selection()).dictionary.find("qrx-14").id == "QRX14"


def test_a_missing_or_damaged_model_is_refused(model, tmp_path):
    with pytest.raises(StateError, match="no model here"):
        Extractor.load(tmp_path)
    whole = (model / FILE).read_bytes()
    for damaged in (whole[:-1], whole[:5000] + b"\x01" + whole[5001:]):
        (tmp_path / FILE).write_bytes(damaged)
        with pytest.raises(StateError, match="damaged"):
            Extractor.load(tmp_path)


def test_experiment(streamer, world, tmp_path):
    done = streamer(
        *("relations", "experiment", "--train", world.seed, "--test", world.test),
        *("--citations", world.citations, *sources(world)),
        *("--seeds", 2, "--output", tmp_path, "--json"),
    )
    f1, auc = json.loads(done.stdout)
    assert (f1["train"], f1["test"], f1["sizes"]) == ("seed", "test", [0, 25, 50, 100])
    assert [curve["mean"] for curve in auc["curves"]] == [[1] * 4] * 6
    for name in ("f1", "auc"):
        assert (tmp_path / f"relations-{name}.png").read_bytes().startswith(b"\x89PNG")


def test_a_seed_set_of_one_class_is_refused(streamer, invent, write_corpus, tmp_path):
    corpus = write_corpus(tmp_path / "c.xml", [p for p in invent(20, 1) if p.interacts])
    done = streamer("relations", "train", corpus, "--model", tmp_path, fails=True)
    assert "needs both classes" in done.stderr


def test_weak_labels_need_all_three_sources(streamer, world, tmp_path):
    arguments = world.seed, "--model", tmp_path, "--citations", world.citations
    assert "--interactions" in streamer("relations", "train", *arguments, fails=True).stderr


def test_without_the_extra_the_command_says_what_to_install():
    script = "import sys; sys.modules['sklearn'] = None; from streamer.cli import main; main()"
    command = [sys.executable, "-c", script, "relations", "extract", "-", "--model", "m"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "pip install 'mesh-streamer[relations]'" in done.stderr
