"""What every format's records share, so that a citation is the same whichever it came in."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import TypeVar

from streamer.citation import Citation, Event
from streamer.errors import InputError

MAX_RECORD_BYTES = 32 << 20
MAX_PARSED_BYTES = 4 << 20
MAX_TEXT = 200_000
MAX_HEADINGS = 1_000
MAX_NAME = 500

NO_TITLE = ("", "[Not Available].", "[Not Available]")

# Spreadsheets and data frames write 1234567 as 1234567.0, 1,234,567 or 1.234567E+06.
_PMID = re.compile(
    r"(?:pmid:? ?)?(\d{1,18}|\d{1,3}(?:[, ']\d{3}){1,5}|\d{1,3}(?:\.\d{3}){2,5})(?:\.00?)?",
    re.I | re.A,
)
_EXPONENT = re.compile(r"([1-9]\.(\d{1,17}))e\+?(\d\d?)", re.I | re.A)
_YEAR = re.compile(r"(?<!\d)([12]),?(\d{3})", re.A)
_DATE = re.compile(r"(\d{4})([-/. ]?)(\d\d?)\2(\d\d?)(?:[T ].*)?", re.A)
# With the month in words, any order is plain.
_WORDED = ("%Y %b %d", "%d %b %Y", "%b %d %Y", "%Y %B %d", "%d %B %Y", "%B %d %Y")

Raw = TypeVar("Raw")
Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class BadRecord:
    """One unusable record among others. The message gives the file, the place and the cause."""

    message: str

    def __str__(self) -> str:
        return self.message


class Broken(InputError):
    """Reading cannot go on past this line of a file."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def too_long(line: int, limit: str = f"{MAX_RECORD_BYTES >> 20} MB") -> Broken:
    return Broken(line, f"a record is over the limit of {limit}")


def undecodable(line: int, error: UnicodeDecodeError) -> Broken:
    return Broken(
        line,
        f"byte 0x{error.object[error.start]:02x} is not {error.encoding.upper()} text; save the"
        " file as UTF-8, or name its encoding, as in `streamer convert --encoding cp1252`",
    )


def parse_each(
    name: str, records: Iterable[tuple[int, Raw]], parse: Callable[[Raw], Parsed]
) -> Iterator[Parsed | BadRecord]:
    """Parses records, given with their lines. One that fails does not stop the rest."""
    for line, raw in records:
        try:
            yield parse(raw)
        except InputError as error:
            yield BadRecord(f"{name}: line {line}: {error}")
        except UnicodeDecodeError as error:
            raise undecodable(line + error.object.count(b"\n", 0, error.start), error) from None


def within_limit(raw: bytes) -> bytes:
    """Guards a parser, whose memory is many times the size of its input."""
    if len(raw) > MAX_PARSED_BYTES:
        raise InputError(f"the record's content is over the limit of {MAX_PARSED_BYTES >> 20} MB")
    return raw


def usable(event: Event) -> Event:
    """Passes what can be indexed: a deletion, or a citation with some text, within the limits."""
    if isinstance(event, Citation):
        size = len(event.title) + len(event.abstract)
        if not (size or event.journal):  # NLM has a few records with a journal and no more.
            raise InputError(f"PMID {event.pmid} has neither title nor abstract")
        if size > MAX_TEXT:
            raise InputError(f"PMID {event.pmid} has over {MAX_TEXT:,} characters of text")
        if len(event.journal) > MAX_NAME:
            raise InputError(f"PMID {event.pmid} has a journal of over {MAX_NAME:,} characters")
    return event


def excerpt(value: object) -> str:
    """A user's value, short and on one line, for a message."""
    text = repr(value)
    return text if len(text) <= 50 else text[:47] + "..."


def squeeze(text: str) -> str:
    """Removes the line breaks and indentation of a file's layout."""
    if text.isascii() and not ("  " in text or "\n" in text or "\t" in text or "\r" in text):
        return text.strip()
    return " ".join(text.split())


def pmid_of(value: str | float | None) -> str:
    text = "" if value is None else str(value).strip()
    if text.isascii() and text.isdigit() and len(text) <= 18 and text[0] != "0":
        return text
    text = unicodedata.normalize("NFKC", text[:100])
    match = _EXPONENT.fullmatch(text)
    if match and len(match[2]) != int(match[3]):
        raise InputError(f"the PMID {text!r} may have been rounded; format its column as text")
    if match := match or _PMID.fullmatch(text):
        return str(int(re.sub(r"\D", "", match[1])))
    raise InputError(f"the PMID {excerpt(value)} is not a whole number" if text else "no PMID")


def year_of(value: str | float | None) -> int | None:
    """The first year in a date such as `Winter 2016` or `2000Jun 8-21`."""
    match = _YEAR.search(str(value))
    return int(match[1] + match[2]) if match else None


def date_of(text: str | None) -> str | None:
    """The ISO form of a date. One such as 01/02/2024 is refused, since either order is a guess."""
    if not text or text.isspace():
        return None
    try:
        if len(text) == 10 and text[7] == "-":
            return date.fromisoformat(text).isoformat()
        if match := _DATE.fullmatch(text.strip()):
            return date(int(match[1]), int(match[3]), int(match[4])).isoformat()
        return datetime.strptime(text.strip(), "%d.%m.%Y").date().isoformat()
    except ValueError:
        pass
    words = re.sub(r"[-/., ]+", " ", text.strip())
    for layout in _WORDED:
        with suppress(ValueError):
            return datetime.strptime(words, layout).date().isoformat()
    raise InputError(f"the date {excerpt(text)} is not a date of the form YYYY-MM-DD")


def version_of(value: str | float | None) -> int:
    if value is None or value == "":
        return 1
    if match := re.fullmatch(r"\s*([0-9]{1,4})(?:\.0+)?\s*", str(value)):
        return int(match[1])
    raise InputError(f"the version {excerpt(value)} is not a small whole number")


def headings_of(values: Sequence[str] | None) -> tuple[str, ...]:
    if not values:
        return ()
    if len(values) > MAX_HEADINGS:
        raise InputError(f"over {MAX_HEADINGS:,} headings")
    headings = tuple(map(str.strip, values))
    if not all(headings):
        raise InputError("a heading is blank")
    if max(map(len, headings)) > MAX_NAME:
        raise InputError(f"a heading has over {MAX_NAME:,} characters")
    return headings


def title_of(title: str, vernacular: str) -> str:
    return vernacular if vernacular and title in NO_TITLE else title


def descriptor_of(heading: str) -> str:
    """Drops the qualifiers and asterisks from `*Brain/drug effects/*pathology`."""
    return heading.partition("/")[0].strip("* ")


def stand_in(others: Iterable[tuple[str, str]]) -> str:
    """Picks from the other abstracts, given with their languages: the first, English if any is."""
    ranked = sorted(others, key=lambda other: other[0] != "eng")
    return next((text for _, text in ranked if text), "")
