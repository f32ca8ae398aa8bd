"""A small invented world in which "binds" states an interaction and "was measured" does not."""

import json
import random
import re
from types import SimpleNamespace
from xml.sax.saxutils import quoteattr

import pytest

from streamer.relations.sentences import Entity, Pair, Sentence

GENES = [f"QRX{number}" for number in range(10, 50)]
STATED = [
    "[{}] binds [{}] in {}.",
    "[{}] interacts with [{}] in {}.",
    "The association of [{}] with [{}] was strong in {}.",
    "[{}] is phosphorylated by [{}] in {}.",
]
UNSTATED = [
    "[{}] and [{}] were measured in {}.",
    "[{}] was abundant, whereas [{}] was rare in {}.",
    "Levels of [{}] were higher than those of [{}] in {}.",
    "[{}] does not bind [{}] in {}.",
]
PLACES = ["yeast", "neurons", "the liver", "old mice", "culture", "the nucleus", "tumours"]


def _pair(marked, interacts=False, pmid="1"):
    """[Brackets] mark the pair, and {braces} the other entities."""
    text, entities, members = "", [], []
    for part in re.split(r"(\[.*?\]|\{.*?\})", marked):
        if part[:1] in ("[", "{"):
            entities.append(Entity(part[1:-1], ((len(text), len(text) + len(part) - 2),)))
            members += entities[-1:] if part[0] == "[" else []
            part = part[1:-1]
        text += part
    return Pair(Sentence(pmid, text, tuple(entities)), *members, interacts)


def _invent(count, seed):
    """Genes interact if their numbers are both even or both odd."""
    chance, pairs = random.Random(seed), []
    for number in range(count):
        one, two = chance.sample(GENES, 2)
        interacts = GENES.index(one) % 2 == GENES.index(two) % 2
        marked = chance.choice(STATED if interacts else UNSTATED)
        pmid = str(seed * 10_000 + number + 1)
        pairs.append(_pair(marked.format(one, two, chance.choice(PLACES)), interacts, pmid))
    return pairs


def _write_corpus(path, pairs):
    lines = ["<corpus>"]
    for pair in pairs:
        lines.append(f'<document origId="{pair.sentence.pmid}">')
        lines.append(f"<sentence text={quoteattr(pair.sentence.text)}>")
        for name, entity in (("a", pair.first), ("b", pair.second)):
            start, end = entity.spans[0]
            lines.append(f'<entity id="{name}" charOffset="{start}-{end - 1}" text="{entity.id}"/>')
        lines.append(f'<pair e1="a" e2="b" interaction="{pair.interacts}"/></sentence></document>')
    path.write_text("\n".join([*lines, "</corpus>"]))
    return path


@pytest.fixture(scope="session")
def pair():
    return _pair


@pytest.fixture(scope="session")
def invent():
    return _invent


@pytest.fixture(scope="session")
def write_corpus():
    return _write_corpus


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Its corpora, citations, dictionary and known interactions, as files."""
    folder = tmp_path_factory.mktemp("world")
    texts = {
        "citations": [
            json.dumps({"pmid": each.sentence.pmid, "title": each.sentence.text})
            for each in _invent(150, 3)
        ],
        "dictionary": [f"G:{gene[3:]}\t{gene}" for gene in GENES],
        "interactions": [f"G:{a}\tG:{b}" for a in range(10, 50) for b in range(a + 2, 50, 2)],
    }
    for name, lines in texts.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    return SimpleNamespace(
        seed=_write_corpus(folder / "seed.xml", _invent(60, 1)),
        test=_write_corpus(folder / "test.xml", _invent(60, 2)),
        **{name: folder / name for name in texts},
    )
