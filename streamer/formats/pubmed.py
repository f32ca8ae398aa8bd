"""PubMed XML: NLM's baseline and update files, efetch replies, and the old MedlineCitationSet."""

from collections.abc import Callable, Iterator

from streamer.citation import Citation, Deletion, Event
from streamer.errors import InputError
from streamer.formats import record
from streamer.formats.record import BadRecord
from streamer.formats.unpack import Document
from streamer.formats.xml import Element, Records, text_of

_ROOTS = (b"PubmedArticleSet", b"PubmedBookArticleSet", b"MedlineCitationSet", b"BookDocumentSet")
_DELETIONS = (b"DeleteCitation", b"DeleteDocument")
_RECORDS = (b"PubmedArticle", b"PubmedBookArticle", b"MedlineCitation", b"BookDocument", b"PMID")
# Most of a record's bytes, and none of what is read.
_UNREAD = (b"AuthorList", b"GrantList", b"ChemicalList", b"CommentsCorrectionsList", b"PubmedData")
_FIELDS = (
    "PMID",
    "DateCompleted",
    "PubDate",
    "Title",
    "BookTitle",
    "ArticleTitle",
    "VernacularTitle",
    "Abstract",
    "OtherAbstract",
)


def read(document: Document, check: Callable[[Event], Event]) -> Iterator[Event | BadRecord]:
    records = Records(document, _ROOTS + _DELETIONS, _RECORDS, "a PubMed record")

    def parse(raw: bytes) -> Event:
        element = records.parse(raw, _UNREAD)
        if element.tag == "PMID" and any(tag in _DELETIONS for tag in records.inside):
            return Deletion(record.pmid_of(element.text))
        return check(_citation(element))

    return record.parse_each(document.name, records, parse)


def _citation(article: Element) -> Citation:
    body = next(article.iter("MedlineCitation", "BookDocument"), None)
    if body is None:
        raise InputError("the record has no <MedlineCitation>")
    first: dict[object, Element] = {}
    for element in body.iter(_FIELDS):
        first.setdefault(element.tag, element)

    def text(tag: str) -> str:
        return text_of(first[tag]) if tag in first else ""

    pmid = first.get("PMID")
    if pmid is None or pmid.getparent() is not body:  # A comment's PMID is another article's.
        raise InputError("no PMID")
    book = text("BookTitle")
    abstract = _abstract(first["Abstract"]) if "Abstract" in first else ""
    if not abstract and "OtherAbstract" in first:
        abstract = _other_abstract(body)
    descriptors = list(body.iter("DescriptorName"))
    ids = [descriptor.get("UI", "") for descriptor in descriptors]
    return Citation(
        pmid=record.pmid_of(pmid.text),
        title=record.title_of(text("ArticleTitle"), text("VernacularTitle")) or book,
        abstract=abstract,
        journal=book or text("Title"),
        year=record.year_of(_date(first.get("PubDate"))),
        date_completed=record.date_of(_date(first.get("DateCompleted"))),
        indexing_method=body.get("IndexingMethod"),
        mesh_names=record.headings_of([text_of(descriptor) for descriptor in descriptors]),
        mesh_ids=record.headings_of(ids) if all(ids) else (),
        version=record.version_of(pmid.get("Version")),
    )


def _abstract(abstract: Element) -> str:
    """Joins the sections as MEDLINE text and BioASQ do, each after its label."""
    parts = []
    for section in abstract.iter("AbstractText"):
        label = record.squeeze(section.get("Label", ""))
        if label and label != "UNLABELLED":
            parts.append(f"{label}:")
        if text := text_of(section):
            parts.append(text)
    return " ".join(parts)


def _other_abstract(body: Element) -> str:
    others = body.iter("OtherAbstract")
    return record.stand_in((other.get("Language", "eng"), _abstract(other)) for other in others)


def _date(element: Element | None) -> str:
    return "" if element is None else "-".join([(part.text or "").strip() for part in element])
