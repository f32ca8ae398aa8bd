"""What flows through the system: citations and deletions in, predictions out.

Each is one JSON object, in a JSON Lines file and in a Kafka message alike.
"""

from msgspec import Struct, field
from msgspec.structs import replace


class Citation(Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    """A MEDLINE record. Without headings it is unlabelled, never all-negative."""

    pmid: str
    title: str = ""
    abstract: str = field(default="", name="abstractText")
    journal: str = ""
    year: int | None = None
    date_completed: str | None = None
    indexing_method: str | None = None
    # Either may stand alone. When both are given and equally long, they pair up.
    mesh_names: tuple[str, ...] = field(default=(), name="meshMajor")
    mesh_ids: tuple[str, ...] = ()
    version: int = 1
    test_set: str | None = None

    @property
    def labelled(self) -> bool:
        return bool(self.mesh_ids or self.mesh_names)

    def unlabelled(self) -> "Citation":
        """The record as it was before it was indexed."""
        return replace(self, mesh_names=(), mesh_ids=(), date_completed=None, indexing_method=None)


def day_of(citation: Citation) -> str | None:
    """The day its indexing was completed or, failing that, 1 January of its year."""
    return citation.date_completed or (f"{citation.year}-01-01" if citation.year else None)


class Deletion(Struct, frozen=True, gc=False):
    """NLM withdrew this PMID."""

    pmid: str
    deleted: bool = True


Event = Citation | Deletion


class Heading(Struct, frozen=True, gc=False):
    """A predicted descriptor. One known only by name has that name as its id."""

    id: str
    name: str
    score: float
    member: str


class Prediction(Struct, frozen=True, gc=False):
    """Headings for one citation, best first, from a model that had learnt `model` citations."""

    pmid: str
    model: int
    labels: list[Heading]
