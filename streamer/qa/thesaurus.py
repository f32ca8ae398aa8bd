"""MeSH as a source of synonyms and types."""

from collections.abc import Iterable

from msgspec import Struct, field

from streamer.mesh.descriptor import Descriptor
from streamer.qa.passages import key_of, stems_of


class Thesaurus(Struct, frozen=True):
    """Without a MeSH release it is empty, and knows no name."""

    ids: dict[str, str] = field(default_factory=dict)  # By the key of each term.
    places: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Tree numbers, by id.
    heads: dict[str, list[str]] = field(default_factory=dict)  # Head nouns, by tree number.

    @classmethod
    def of(cls, descriptors: Iterable[Descriptor]) -> "Thesaurus":
        thesaurus = cls()
        for descriptor in descriptors:
            for term in descriptor.terms:
                thesaurus.ids.setdefault(key_of(_uninverted(term)), descriptor.id)
            thesaurus.ids[key_of(_uninverted(descriptor.name))] = descriptor.id
            thesaurus.places[descriptor.id] = descriptor.tree_numbers
            thesaurus.heads.update(dict.fromkeys(descriptor.tree_numbers, _heads(descriptor.name)))
        return thesaurus

    def tree_numbers(self, key: str) -> tuple[str, ...]:
        return self.places.get(self.ids.get(key, ""), ())

    def types(self, key: str) -> set[str]:
        """Nouns for what the term is, from its ancestors: a kinase is an "enzyme", a "protein"."""
        found = set[str]()
        for number in self.tree_numbers(key):
            steps = number.split(".")
            for depth in range(1, len(steps) + 1):
                found.update(self.heads.get(".".join(steps[:depth]), ()))
            for branch, nouns in _BRANCHES.items():
                if number.startswith(branch):
                    found.update(nouns.split())
        return found


# The stems that questions use for the members of a branch, where the tree's names lack them.
_BRANCHES = {
    "A": "organ tissue structure",
    "A11": "cell",
    "B": "organism specie pathogen",
    "B03": "bacterium",
    "B04": "virus",
    "C": "disease disorder syndrome condition symptom feature characteristic manifestation "
    "complication effect",
    "C04": "cancer tumor tumour",
    "D": "molecule substance compound",
    "D02": "drug medication treatment",
    "D03": "drug medication treatment",
    "D04": "drug medication treatment",
    "D08": "gene protein",
    "D12": "gene protein",
    "E": "method technique",
    "E02": "treatment therapy",
    "F03": "disease disorder condition",
    "G": "process function mechanism",
    "Z": "country region",
}


def _uninverted(term: str) -> str:
    """As text has it: "Anemia, Sickle Cell" becomes "Sickle Cell Anemia"."""
    return " ".join(reversed(term.split(", ")))


def _heads(name: str) -> list[str]:
    """Two for "Enzymes and Coenzymes"; one for "Receptors, Cell Surface"."""
    parts = name.split(" and ") if " and " in name else name.split(", ")[:1]
    return [stems[-1] for part in parts if (stems := stems_of(part.split(", ")[0]))]
