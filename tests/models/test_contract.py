"""Every member, ours and the one in the docs, passes the public checks; faulty ones do not."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from streamer import Model, checks
from streamer.settings import MEMBERS

GUIDE = Path(__file__).parents[2] / "docs" / "members.md"


@pytest.fixture(autouse=True)
def guide(monkeypatch):
    module = ModuleType("mine")
    exec(re.search(r"```python\n(# mine.py.*?)```", GUIDE.read_text(), re.S)[1], module.__dict__)
    monkeypatch.setitem(sys.modules, "mine", module)
    return module


@pytest.mark.parametrize("check", checks.CHECKS)
@pytest.mark.parametrize("member", [*MEMBERS, "mine:Logistic"])
def test_members_keep_the_contract(member, check):
    check(member)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"learn_one": lambda *_: None}, "obvious answer"),
        ({"restore": lambda *_: None}, "snapshot lost"),
    ],
)
def test_the_checks_catch_a_faulty_member(guide, fault, reason):
    guide.Faulty = type("Faulty", (guide.Logistic,), fault)
    with pytest.raises(AssertionError, match=reason):
        checks.check_member("mine:Faulty")


def test_an_outside_member_is_routed_fused_and_saved(tmp_path):
    model, test = (
        Model(members="llda,mine:Logistic,fused", memory="60MB"),
        checks.planted(9, seed=1),
    )
    model.learn_many(checks.planted(250))
    model.save(tmp_path)
    loaded = Model.load(tmp_path)
    for member in "mine:Logistic", "mule":
        said = loaded.predict_many(test, member)
        assert said == model.predict_many(test, member)
        assert all(p.labels[0].id in c.mesh_ids for p, c in zip(said, test, strict=True))
