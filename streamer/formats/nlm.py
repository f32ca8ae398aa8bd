"""How NLM names its files, and the order that the names set."""

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple, TypeVar

_CITATIONS = re.compile(r"(?:pubmed|medline)(\d\d)n(\d{4,})\.xml(?:\.gz)?", re.I)
_DESCRIPTORS = re.compile(r"desc(\d{4})(\.xml|\.gz|\.xml\.gz|\.zip)", re.I)
_COMPANION = re.compile(
    r".*\.md5|.*_stats\.html|(readme|licen[cs]e)(\.\w+)?|thumbs\.db|desktop\.ini"
    r"|(desc|qual|supp)\d{4}(\.xml)?(\.gz|\.zip)?",
    re.I,
)

AnyPath = TypeVar("AnyPath", bound=PurePath)


class Serial(NamedTuple):
    """A file's place in NLM's feed. Each December's baseline restarts the sequence."""

    year: int
    sequence: int


def serial(name: str) -> Serial | None:
    """The place of a file such as `pubmed24n0001.xml.gz`; None for any other name."""
    match = _CITATIONS.fullmatch(name)
    return Serial(2000 + int(match[1]), int(match[2])) if match else None


def newest_release(names: Iterable[str]) -> str | None:
    """The latest MeSH descriptor file among names, such as `desc2024.gz`; gzip if offered."""
    releases = [match for name in names if (match := _DESCRIPTORS.fullmatch(name))]
    newest = max(releases, key=lambda m: (m[1], m[2].endswith("gz"), m[2]), default=None)
    return newest and newest[0]


def is_hidden(path: PurePath) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def is_companion(path: PurePath) -> bool:
    """Whether a file is hidden, or of a kind that lies beside citations and holds none."""
    return is_hidden(path) or bool(_COMPANION.fullmatch(path.name))


def in_order(paths: Iterable[AnyPath]) -> list[AnyPath]:
    """The citation files among relative paths: NLM's in its order, then the others by name."""

    def key(path: PurePath) -> tuple[bool, Serial, str]:
        place = serial(path.name)
        name = re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())
        return place is None, place or Serial(0, 0), name

    return sorted((path for path in paths if not is_companion(path)), key=key)
