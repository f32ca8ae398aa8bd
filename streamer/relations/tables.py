"""Tables of genes and of their interactions, as databases and spreadsheets write them."""

import csv
from pathlib import Path
from unicodedata import normalize

from streamer.errors import InputError
from streamer.formats import Source
from streamer.formats.unpack import naming


def read_lines(path: Path) -> list[bytes]:
    """The lines of a file, compressed or not."""
    lines = []
    for document in Source(path).documents():
        with naming(document.name):
            lines += [line for _, line in document.lines()]
    return lines


def read_rows(path: Path) -> list[list[str]]:
    """The rows with two or more cells, which leaves out titles and blank lines."""
    lines: list[str] = []
    try:
        lines.extend(line.decode() for line in read_lines(path))
    except UnicodeDecodeError:
        raise InputError(f"{path}, line {len(lines) + 1}: not UTF-8; save it as UTF-8") from None
    sample = lines[:50]
    # Names hold commas and semicolons, so a tie goes to the tab.
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in sample))
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    try:
        rows = [[normalize("NFC", " ".join(cell.split())) for cell in row] for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    rows = [row for row in rows if len(row) - row.count("") > 1]
    if not rows:
        raise InputError(f"{path}: no rows with two columns, split by tabs, commas or semicolons")
    return rows
