"""The Python API."""

import json

import pytest

from streamer import Model
from streamer.checks import planted
from streamer.errors import InputError, SettingsError, StateError
from streamer.formats import jsonl


def test_it_follows_rivers_conventions():
    from river import metrics

    model, metric = Model(memory="60MB"), metrics.multioutput.MicroAverage(metrics.F1())
    for number, citation in enumerate(planted(300)):
        x = {"title": citation.title, "abstractText": citation.abstract}
        y = dict.fromkeys(citation.mesh_names, True) | {"Never": False}
        said = model.predict_one(x)
        if number > 250:
            labels = y.keys() | said.keys()
            metric.update(
                {k: y.get(k, False) for k in labels}, {k: said.get(k, False) for k in labels}
            )
        model.learn_one(x, y)
    assert metric.get() > 0.9
    chances = model.predict_proba_one(x)
    assert "Never" not in chances
    assert {label for label, p in chances.items() if p[True] > p[False]} == set(citation.mesh_names)


def test_a_saved_model_is_a_state_that_loading_leaves_alone(streamer, tmp_path):
    model, test, state = Model(memory="60MB"), planted(5, seed=1, first=900), tmp_path / "state"
    model.learn_many(planted(200))
    model.save(state)
    loaded = Model.load(state)
    assert loaded.predict_many(test) == model.predict_many(test)
    loaded.learn_many(planted(210))
    assert loaded.learnt == 210
    text = b"\n".join(map(jsonl.encode, test)).decode()
    said = streamer("predict", "-", "--state", state, input=text).stdout.splitlines()
    assert list(map(json.loads, said)) == [
        json.loads(jsonl.encode(p)) for p in model.predict_many(test)
    ]
    with pytest.raises(StateError, match="not empty"):
        loaded.save(state)


def test_it_ignores_a_database_in_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMER_DATABASE_URL", f"sqlite:///{tmp_path}/live.db")
    Model(memory="60MB").learn_many(planted(3))
    assert not list(tmp_path.iterdir())


def test_mistakes_are_named():
    with pytest.raises(SettingsError, match="no setting 'size'"):
        Model(size=3)
    with pytest.raises(InputError, match="neither title nor abstract"):
        Model(memory="60MB").predict_one({"pmid": "1"})
