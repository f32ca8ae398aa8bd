"""Each detector on planted changes, and on none."""

from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from river.drift import ADWIN

from streamer.citation import Citation
from streamer.mesh.descriptor import Descriptor
from streamer.models.indexer import Indexer
from streamer.models.lexicon import new_lexicon
from streamer.models.marks import Marks, Picks
from streamer.monitoring.adwin import CLOCK, Adwin
from streamer.monitoring.input_drift import InputWatch
from streamer.monitoring.label_drift import LabelWatch
from streamer.monitoring.quality_drift import QualityWatch
from streamer.settings import ModelSettings

LABELS = 400
NAMES = SimpleNamespace(ids=[f"D{n}" for n in range(LABELS)], names=list(map(str, range(LABELS))))


def rivers(values):
    detector, found = ADWIN(), []
    for at, value in enumerate(values.tolist()):
        detector.update(value)
        found += [at] * detector.drift_detected
    return found


@pytest.mark.parametrize("step", [0, -0.3, -0.1, -0.06, 0.1])
def test_adwin_cuts_when_rivers_does(step):
    leads = []
    for seed in range(10):
        values = np.random.default_rng(seed).normal(0.6, 0.15, 4000) + np.repeat([0, step], 2000)
        values = values.clip(0, 1)
        ours, theirs = Adwin(0.002, 4096, bursty=False).add(values), rivers(values)
        assert bool(ours) == bool(theirs) == bool(step)
        if step:
            assert abs(ours[0].at - ours[0].age - 2000) < 150
            assert ours[0].after - ours[0].before == pytest.approx(step, rel=0.45)
            leads.append(theirs[0] - ours[0].at)
    # River's cuts lie between its buckets, and ours between ticks.
    assert all(abs(lead) <= 2 * CLOCK for lead in leads)


def test_adwin_ignores_batches_and_bursts():
    random = np.random.default_rng(0)
    values = (random.random(6000) < np.repeat([0.5, 0.2, 0.6], 2000)).astype(float)
    whole, pieces = Adwin(0.002, 1024).add(values), Adwin(0.002, 1024)
    cuts = [
        c._replace(at=c.at + a) for a in range(0, 6000, 7) for c in pieces.add(values[a : a + 7])
    ]
    assert cuts == whole != []
    issues = (np.repeat(random.normal(0.5, 0.15, 400), 30) + random.normal(0, 0.1, 12000)).clip(
        0, 1
    )
    assert len(Adwin(0.002, 8192).add(issues)) <= 1 < len(rivers(issues))


def marks(count, use=None, skill=0.7, seed=0):
    """Headings with the given shares, and a model that finds each with its `skill`."""
    random = np.random.default_rng([seed, count])
    shares = np.full(LABELS, 0.02) if use is None else use
    true = random.random((count, LABELS)) < shares
    said = np.where(true, random.random(true.shape) < skill, random.random(true.shape) < shares / 5)
    return marks_of(true, said)


def marks_of(true, said):
    return Marks.of([Picks(*np.nonzero(m), None) for m in (true, said)], np.ones(len(true), bool))


def changed(value, **others):
    values = np.full(LABELS, value)
    values[[int(key[1:]) for key in others]] = list(others.values())
    return values


def label_alarms(*parts):
    watch, rows = LabelWatch(), [row for part in parts for row in part.pack()]
    windows = (Marks.unpack(rows[start : start + 250]) for start in range(0, len(rows), 250))
    return [finding for window in windows for finding in watch.add(window, NAMES)]


def named(findings):
    return [[(mover.label, mover.change) for mover in finding.movers] for finding in findings]


def test_a_fall_in_quality_is_one_alarm_and_a_rise_is_none():
    watch = QualityWatch()
    parts = [marks(2000, skill=skill) for skill in (0.4, 0.7, 0.5)]
    [fall] = [finding for part in parts for finding in watch.add(part)]
    assert 4000 < fall.at <= 4300 and abs(fall.since - 4000) < 100
    assert fall.before - fall.after > 0.1


def test_steady_or_improving_headings_raise_next_to_nothing():
    improving = [marks(2000, skill=0.1 + 0.08 * k, seed=k) for k in range(10)]
    assert len(label_alarms(*improving)) <= 1


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ({"use": changed(0.02)}, {"use": changed(0.02, D7=0.1)}, "use"),
        ({"use": changed(0.02, D7=0.1)}, {"use": changed(0.02)}, "use"),
        ({"use": changed(0.02, D7=0)}, {"use": changed(0.02, D7=0.03)}, "new"),
        ({"skill": changed(0.9)}, {"skill": changed(0.9, D7=0.05)}, "accuracy"),
    ],
)
def test_one_headings_change_is_named_once(before, after, change):
    [alarm] = label_alarms(marks(4000, **before), marks(3000, **after))
    assert named([alarm]) == [[("D7", change)]]
    assert 4000 < alarm.at <= 5000 and abs(alarm.since - 4000) <= 250


def test_a_rare_new_heading_is_found_on_the_long_scale():
    found = label_alarms(marks(24000, changed(0.02, D7=0)), marks(16000, changed(0.02, D7=0.0025)))
    [alarm] = [alarm for alarm in found if alarm.movers[0].label == "D7"]
    assert alarm.movers[0].change == "new" and abs(alarm.since - 24000) <= 2000


def test_a_burst_is_no_drift():
    assert not label_alarms(marks(3000), marks(30, changed(0.02, D7=0.9)), marks(1970))


def test_a_heading_that_takes_anothers_place_is_named_though_it_was_never_predicted():
    true = np.random.default_rng(0).random((5000, LABELS)) < 0.03
    said = true | (np.random.default_rng(1).random(true.shape) < 0.02)
    said[:, 8] = False
    true[4000:, [7, 8]] = true[4000:, [8, 7]]
    found = label_alarms(marks_of(true, said))
    assert named(found) == [[("D7", "accuracy")], [("D8", "replaces")]]
    assert found[1].summary == "8 is now given where 7 is predicted"


def test_a_swap_is_named_though_the_published_headings_follow_it_at_once():
    true = np.random.default_rng(0).random((5000, LABELS)) < 0.03
    true[:, 8] &= ~true[:, 7]
    slow = true | (np.random.default_rng(1).random(true.shape) < 0.02)
    true[4000:, [7, 8]] = true[4000:, [8, 7]]
    said = [Picks(*np.nonzero(m), None) for m in (true, true, slow)]
    found = label_alarms(Marks.of(said, np.ones(5000, bool)))
    assert sorted(named(found)) == [[("D7", "replaces")], [("D8", "replaces")]]


def test_a_broad_change_is_two_alarms():
    use = np.where(np.arange(LABELS) < 60, 0.15, 0.02)
    use[:30] = 0.06
    found = label_alarms(marks(4000), marks(5000, use))
    assert len(found) == 2
    movers = {int(mover.label[1:]) for finding in found for mover in finding.movers}
    assert set(range(60)) <= movers and len(movers) < 70


def test_a_stray_heading_does_not_cut_a_broad_change_short():
    stray = changed(0.02, D99=0.2)
    use = np.where(np.arange(LABELS) < 60, 0.06, stray)
    found = label_alarms(marks(4000), marks(750, stray), marks(5000, use))
    assert named(found[:1]) == [[("D99", "use")]]
    assert len(found) == 3 and found[2].at - found[1].at == 1000


def texts(count, topic, seed):
    random, letters = Random(seed), "bcdfgklmnprt"
    common = [f"x{a}{b}{c}x" for a in letters for b in letters for c in letters[:4]]
    words = (
        random.choices(common, k=25) + random.sample(topic, len(topic) // 2) for _ in range(count)
    )
    return [Citation("1", "A study", " ".join(each)) for each in words]


def test_changed_text_names_its_words_and_terms():
    indexer = Indexer(ModelSettings(members=["lexical"], memory="60MB"))
    indexer.load_mesh([Descriptor("D003710", "Dengue", (), ()), Descriptor("D1", "Asthma", (), ())])
    old, new = ["asthma", "wheeze", "inhaler", "pollen"], ["Dengue", "mosquito", "NS", "fever"]
    stream = texts(5000, old, 0) + texts(2000, new, 1)
    [alarm] = InputWatch().add(stream, indexer.lexicon, lambda _: (0, indexer.vocabulary))
    assert 5000 < alarm.at <= 5300 and abs(alarm.since - 5000) <= 2 * CLOCK
    rose = {(m.change, m.name) for m in alarm.movers if m.after > m.before + 0.2}
    fell = {(m.change, m.name) for m in alarm.movers if m.after < m.before - 0.2}
    assert rose == {("term", "Dengue"), *(("word", w) for w in ("dengue", *new[1:]))}
    assert fell == {("term", "Asthma"), *(("word", word) for word in old)}


def test_citations_without_words_raise_nothing():
    stream = [Citation("1", title) for title in ("", "12 %", "研究", "the") * 500]
    assert not list(InputWatch().add(stream, new_lexicon(), None))
