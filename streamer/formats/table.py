"""CSV and TSV, with columns recognised by their names."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

import msgspec

from streamer.citation import Event
from streamer.errors import InputError
from streamer.formats import record
from streamer.formats.fields import Fields, fold, recognise
from streamer.formats.record import BadRecord, Broken
from streamer.formats.unpack import Document
from streamer.mesh.descriptor import ID

MAX_PREAMBLE = 30
MAX_ROW_LINES = 500

_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-"}
_CHECK_TAGS = {"humans", "animals"}


def find_header(head: bytes) -> tuple[int, str] | None:
    """The line and the delimiter of the first row that names a PMID column and one more."""
    for line, raw in enumerate(head.splitlines()[:MAX_PREAMBLE], 1):
        for delimiter in ",\t;|":
            columns = recognise(raw[:10_000].decode(errors="replace").split(delimiter))
            if "pmid" in columns and len(columns) > 1:
                return line, delimiter
    return None


def read(
    document: Document, header: tuple[int, str], check: Callable[[Event], Event]
) -> Iterator[Event | BadRecord]:
    rows = _rows(document, *header)
    line, names = next(rows, (1, None))
    if names is None:
        raise Broken(line, "a quote in the header is unclosed or misplaced")
    columns = {field: names.index(name) for field, name in recognise(names).items()}
    folded = [fold(name) for name in names]
    for index in columns.values():
        if folded.count(folded[index]) > 1:
            raise Broken(line, f"two columns are named {record.excerpt(names[index])}")
    # PubMed's export before 2020 has one column for both: "Gait Posture.  2019".
    details = folded.index("shortdetails") if "shortdetails" in folded else None

    def parse(row: list[str] | None) -> Event:
        if row is None:
            raise InputError("a quote in this row is unclosed or misplaced")
        if any(row[len(names) :]):
            raise InputError(f"{len(row)} cells under {len(names)} columns; is a quote missing?")
        row += [""] * (len(names) - len(row))
        cells = {field: row[index] for field, index in columns.items()}
        if details is not None:
            journal, _, year = row[details].rpartition(".")
            cells = {"journal": journal, "year": year} | cells
        return check(_fields(cells).event())

    # Long exports, and files that were joined, repeat their header.
    return record.parse_each(document.name, (row for row in rows if row[1] != names), parse)


def _rows(document: Document, first: int, delimiter: str) -> Iterator[tuple[int, list[str] | None]]:
    """The rows that are not blank, from the header on. None stands for one with broken quotes."""
    csv.field_size_limit(max(csv.field_size_limit(), record.MAX_PARSED_BYTES))
    lines, width = _Lines(document, first), 0
    while True:
        lines.taken.clear()
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        row: list[str] | None
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error:
            lines.give_back()
            # Much TSV is written with no quoting at all, so there a quote is text.
            row = lines.taken[0][1].split("\t") if delimiter == "\t" else None
        line, last = lines.taken[0][0], lines.taken[-1][1]
        if len(row or ()) < width and last.strip() and not last.endswith(("\n", "\r")):
            raise Broken(line, "the file is truncated inside this row")
        if row is None:
            yield line, None
        elif any(cells := [cell.strip() for cell in row]):
            width = width or len(cells)
            yield line, cells


class _Lines:
    """Text lines that remember those of the current row, so that an open quote costs only one."""

    def __init__(self, document: Document, first: int) -> None:
        self.taken: list[tuple[int, str]] = []
        self._size = 0
        self._returned: list[tuple[int, str]] = []
        self._fresh = islice(document.lines(), first - 1, None)

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        if len(self.taken) >= MAX_ROW_LINES:
            raise StopIteration
        line, text = self._returned.pop() if self._returned else self._decode(*next(self._fresh))
        self._size = len(text) + (self._size if self.taken else 0)
        self.taken.append((line, text))
        if self._size > record.MAX_PARSED_BYTES:
            raise record.too_long(self.taken[0][0], f"{record.MAX_PARSED_BYTES >> 20} MB")
        return text

    def give_back(self) -> None:
        """Returns all but the row's first line."""
        self._returned += reversed(self.taken[1:])
        del self.taken[1:]

    @staticmethod
    def _decode(line: int, raw: bytes) -> tuple[int, str]:
        try:
            return line, raw.decode().removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            raise record.undecodable(line, error) from None


def _fields(cells: dict[str, str]) -> Fields:
    given = {field: cell for field, cell in cells.items() if cell.lower() not in _MISSING}
    headings = _split(given.pop("meshMajor", ""))
    ids = [
        part for cell in _split(given.pop("meshIds", "")) for part in cell.replace(",", " ").split()
    ]
    if headings and not ids and all(ID.match(heading) for heading in headings):
        # An id may lead each heading, as in "D000818:Animals".
        ids = [found[0] for heading in headings for found in ID.finditer(heading)]
        headings = [name for heading in headings if (name := heading.partition(":")[2])]
    for heading in headings:
        if "," in heading and _CHECK_TAGS & {
            part.strip() for part in heading.lower().split(",")[1:]
        }:
            raise InputError("MeSH names contain commas, so separate headings with semicolons")
    deleted = given.pop("deleted", "").lower() in ("true", "yes", "1", "1.0")
    names = [record.descriptor_of(record.squeeze(heading)) for heading in headings]
    if len(names) != len(ids):  # A descriptor comes once for each of its qualifiers.
        names = list(dict.fromkeys(names))
    values = {field: record.squeeze(cell) for field, cell in given.items()}
    return msgspec.convert(
        values | {"meshMajor": names, "meshIds": ids, "deleted": deleted}, Fields
    )


def _split(cell: str) -> list[str]:
    """The items of a cell: a list as Python or JSON prints it, or separated by ; | or lines."""
    if cell.startswith("[") and cell.endswith("]") and (cell == "[]" or _QUOTED.search(cell)):
        parts = chain.from_iterable(_QUOTED.findall(cell))
    else:
        parts = chain(re.split(r"[;|\n]", cell))
    return [part.strip() for part in parts if part.strip()]
