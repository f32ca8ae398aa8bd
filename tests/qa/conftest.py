import json
import random

import pytest

from streamer.mesh.descriptor import Descriptor
from streamer.qa.evidence import Evidence
from streamer.qa.knowledge import Knowledge
from streamer.qa.questions import Question
from streamer.qa.thesaurus import Thesaurus

DESCRIPTORS = [
    Descriptor("D004798", "Enzymes", ("Enzymes",), ("D08.811",)),
    Descriptor("D019098", "Telomerase", ("Telomerase",), ("D08.811.913",)),
    Descriptor("D001205", "Ascorbic Acid", ("Ascorbic Acid", "Vitamin C"), ("D02.241",)),
    Descriptor("D000755", "Anemia, Sickle Cell", ("Anemia, Sickle Cell",), ("C15.378",)),
]


@pytest.fixture(scope="session")
def knowledge():
    return Knowledge(thesaurus=Thesaurus.of(DESCRIPTORS))


@pytest.fixture(scope="session")
def case(knowledge):
    def build(body, *snippets, kind="factoid", gold=None):
        return Evidence(Question("q", kind, body, list(snippets), gold), knowledge)

    return build


@pytest.fixture
def write(tmp_path):
    def build(*questions, name="questions.json"):
        (tmp_path / name).write_text(json.dumps({"questions": questions}))
        return tmp_path / name

    return build


@pytest.fixture(scope="session")
def planted():
    """Questions whose answers follow "blocks". A decoy is named more often, so counting fails."""

    def build(count, seed):
        rng, questions = random.Random(seed), []
        for number in range(count):
            drug, decoy, *targets = (f"g{n}" for n in rng.sample(range(100, 160), 5))
            is_list = number % 2
            targets = targets if is_list else targets[:1]
            clauses = [f"it spares {decoy}", f"{drug} blocks {' and '.join(targets)}"]
            texts = [", but ".join(rng.sample(clauses, 2)) + ".", f"{drug} spares {decoy}."]
            questions.append(
                {
                    "id": f"{seed}-{number}",
                    "type": "list" if is_list else "factoid",
                    "body": f"what is blocked by {drug}?",
                    "snippets": [{"text": text} for text in texts],
                    "exact_answer": [[target] for target in targets],
                }
            )
        return questions

    return build
