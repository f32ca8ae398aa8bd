"""What the systems know beyond a question's snippets."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from streamer import formats
from streamer.citation import Citation
from streamer.formats.mesh import read_descriptors
from streamer.qa.lexicon import Lexicon
from streamer.qa.thesaurus import Thesaurus


class Knowledge(Struct, frozen=True):
    lexicon: Lexicon = field(default_factory=Lexicon.bundled)
    thesaurus: Thesaurus = field(default_factory=Thesaurus)

    def using(self, mesh: Path | None = None, medline: Sequence[Path] = ()) -> "Knowledge":
        """This knowledge, with each part replaced whose files are named."""
        return Knowledge(
            count_words(medline) if medline else self.lexicon,
            Thesaurus.of(read_descriptors(mesh)) if mesh else self.thesaurus,
        )


def count_words(paths: Sequence[Path]) -> Lexicon:
    citations = (event for event in formats.read(*paths) if isinstance(event, Citation))
    return Lexicon.count(f"{citation.title} {citation.abstract}" for citation in citations)
