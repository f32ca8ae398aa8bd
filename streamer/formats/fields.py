"""Records of named fields, as JSON objects and table rows hold them."""

import re
from collections.abc import Iterable

from msgspec import Struct

from streamer.citation import Citation, Deletion, Event
from streamer.errors import InputError
from streamer.formats import record

# Each field's names, without case, spaces or punctuation. Of those present, the first wins.
_NAMES = {
    "pmid": "pmid pubmedid pubmedidentifier entrezuid",
    "title": "title articletitle ti",
    "abstractText": "abstracttext abstract abstractnote ab",
    "journal": "journal journaltitle journalname journalbook sourcetitle publicationtitle jt",
    "year": "year publicationyear pubyear publicationdate pubdate dp",
    "dateCompleted": "datecompleted dcom",
    "indexingMethod": "indexingmethod",
    "meshMajor": "meshmajor meshheadings meshterms meshnames meshdescriptors mesh headings mh",
    "meshIds": "meshids meshid meshuis meshui",
    "version": "version",
    "testSet": "testset",
    "deleted": "deleted",
}


class Fields(Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    """A record as others write it: with nulls, and with numbers as text or text as numbers."""

    pmid: str | int | float | None = None
    title: str | None = None
    abstract_text: str | None = None
    journal: str | None = None
    year: str | int | float | None = None
    date_completed: str | None = None
    indexing_method: str | None = None
    mesh_major: list[str] | None = None
    mesh_ids: list[str] | None = None
    version: str | int | float | None = None
    test_set: str | None = None
    deleted: bool | None = None

    def event(self) -> Event:
        pmid, year = record.pmid_of(self.pmid), self.year
        if self.deleted:
            return Deletion(pmid)
        method, test_set = (self.indexing_method or "").strip(), self.test_set or ""
        if len(method) > record.MAX_NAME or len(test_set) > record.MAX_NAME:
            raise InputError(f"a name has over {record.MAX_NAME:,} characters")
        return Citation(
            pmid,
            (self.title or "").strip(),
            (self.abstract_text or "").strip(),
            (self.journal or "").strip(),
            year if isinstance(year, int) and 1000 <= year < 3000 else record.year_of(year),
            record.date_of(self.date_completed),
            method or None,
            record.headings_of(self.mesh_major),
            record.headings_of(self.mesh_ids),
            record.version_of(self.version),
            test_set or None,
        )


def fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()


def recognise(names: Iterable[str]) -> dict[str, str]:
    """Says which of a user's keys or columns holds each field."""
    folded = {fold(name): name for name in names}
    found = {
        field: folded[alias]
        for field, aliases in _NAMES.items()
        if (alias := next((alias for alias in aliases.split() if alias in folded), None))
    }
    if not found.keys() & {"title", "abstractText"}:
        # The text is under a name not known here, and a journal must not pass for it.
        found.pop("journal", None)
    return found
