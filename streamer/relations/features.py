"""The feature vector of a pair. Changing it means raising `extractor.FORMAT`."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from scipy.sparse import csr_matrix
from sklearn.feature_extraction import FeatureHasher

from streamer.relations.context import FIRST, OTHER, SECOND, Context, context
from streamer.relations.sentences import Pair

WIDTH = 1 << 20
_STEPS = (0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 28)
_MEASURE_VALUE = 0.3


def vectorise(pairs: Iterable[Pair]) -> csr_matrix:
    """One hashed row for each of one or more pairs."""
    return FeatureHasher(WIDTH, input_type="pair").transform(map(features, pairs))


def features(pair: Pair) -> list[tuple[str, float]]:
    around = context(pair)
    found = [(name, _MEASURE_VALUE) for name in _measures(pair, around)]
    # Each group has unit length, so that a long sentence does not outweigh a short one.
    for prefix, names in (_wording(around) | _grammar(around)).items():
        distinct = set(names)
        value = max(len(distinct), 1) ** -0.5
        found += [(prefix + name, value) for name in distinct]
    return found


def _wording(around: Context) -> dict[str, list[str]]:
    before, between, after = around.before.stems, around.between.stems, around.after.stems
    return {
        "between:": _grams([FIRST, *between, SECOND], 3),
        "beside:": [f"<{gram}" for gram in _grams([*before[-4:], FIRST], 3)]
        + [f">{gram}" for gram in _grams([SECOND, *after[:4]], 3)],
        "outside:": [f"<{stem}" for stem in before] + [f">{stem}" for stem in after],
    }


def _grammar(around: Context) -> dict[str, list[str]]:
    """Word classes and triggers, which carry over between corpora better than words do."""
    before, between, after = around.before, around.between, around.after
    left, middle, right = before[-8:].skeleton(), between.skeleton(), after[:8].skeleton()
    runs = [name for name, _ in groupby(between.classes)]
    triggers = before[-6:].triggers(), between.triggers(), after[:5].triggers()
    early, inner, late = (
        found[nearest][1] if found else None
        for found, nearest in zip(triggers, (-1, -1, 0), strict=True)
    )
    path = " ".join(middle if len(middle) <= 4 else [*middle[:2], "..", *middle[-2:]])
    lead, tail, shape = " ".join(left[-2:]), " ".join(right[:1]), _shape(around)
    return {
        "skeleton:": _grams([*left[-3:], FIRST, *middle, SECOND, *right[:3]], 4),
        "classes:": _grams([*before.classes[-3:], FIRST, *runs, SECOND, *after.classes[:3]], 3),
        "pattern:": [
            *(f"={path}", f"{lead}<{path}", f"{path}>{tail}"),
            *(f"{early}<{path}", f"{path}={inner}", f"{path}>{late}"),
            *(f"{shape}<{lead}", f"{shape}>{tail}", f"{shape} {early} {inner} {late}"),
        ],
        "triggers:": [f"{shape} <{early}", f"{shape} ={inner}", f"{shape} >{late}"]
        + [side + stem for side, found in zip("<=>", triggers, strict=True) for stem, _ in found],
    }


def _measures(pair: Pair, around: Context) -> Iterator[str]:
    sentence, between = pair.sentence, around.between.classes
    everywhere = {*around.before.classes, *between, *around.after.classes}
    one, two = sentence.name(pair.first).lower(), sentence.name(pair.second).lower()
    repeats = [
        entity.spans[0][0]
        for entity in sentence.entities
        if sentence.name(entity).lower() in (one, two) and entity not in (pair.first, pair.second)
    ]
    facts = {
        _shape(around): True,
        "same name": one == two,
        "name within name": one in two or two in one,
        "named again": bool(repeats),
        "named closer": any(
            pair.first.spans[0][0] < at < pair.second.spans[0][0] for at in repeats
        ),
        "alias": between == ["("] and around.after.classes[:1] == [")"],
        "across brackets": between.count("(") != between.count(")"),
        "negated before": "NOT" in around.before.classes[-4:],
        "only studied": "STUDY" in everywhere,
        "no trigger": not any(name[0] == "*" for name in everywhere),
    }
    yield from (name for name, holds in facts.items() if holds)
    yield from (name for name in ("NOT", "CLAUSE", "REPORT", "LIKE") if name in between)
    counts = {
        "words": len(between),
        "distance": around.distance,
        "entities": len(sentence.entities) - 2,
        "entities between": around.entities_between,
        "entities in the way": between.count(OTHER),
        "commas": between.count(","),
        "triggers": sum(name[0] == "*" for name in between),
        "skeleton": len(around.between.skeleton()),
    }
    yield from (
        f"{name}>{step}" for name, count in counts.items() for step in _STEPS if count > step
    )


def _shape(around: Context) -> str:
    if around.nested or around.enumerated:
        return "nested" if around.nested else "list"
    length = len(around.between.words)
    return "near" if length <= 3 else "middle" if length <= 9 else "far"


def _grams(tokens: list[str], longest: int) -> list[str]:
    grams, level = list(tokens), tokens
    for n in range(1, longest):
        level = [f"{gram} {token}" for gram, token in zip(level, tokens[n:], strict=False)]
        grams += level
    return grams
