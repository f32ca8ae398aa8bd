"""The files that a user names, as streams of events."""

import codecs
import io
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import xxhash

from streamer.citation import Citation, Event
from streamer.errors import InputError, SettingsError
from streamer.formats import detect, nlm, unpack
from streamer.formats.record import BadRecord
from streamer.formats.unpack import Document

log = logging.getLogger(__name__)

Reader = Callable[[Document], Iterator[Event | BadRecord]]


class Source:
    """One file, or standard input for `-`. Iterating gives one item a record, in file order."""

    def __init__(self, path: str | Path, encoding: str | None = None) -> None:
        self._path = None if str(path) == "-" else Path(path)
        self._encoding = encoding and _text_encoding(encoding)
        self._file: _Counted | None = None
        self.name = "standard input" if self._path is None else str(path)
        self.size: int | None = None
        if self._path is not None:
            if not self._path.exists():
                raise InputError(f"{self.name}: no such file or folder")
            if self._path.is_file():
                self.size = self._path.stat().st_size

    @property
    def consumed(self) -> int:
        """The bytes on disk read so far."""
        count = self._file.count if self._file else 0
        return count if self.size is None else min(count, self.size)

    def digest(self) -> str | None:
        """A hash of the file's bytes; None for a pipe, which can be read only once."""
        if self.size is None:
            return None
        digest = xxhash.xxh3_128()
        with self._open() as file:
            while block := file.read(unpack.BLOCK):
                digest.update(block)
        return digest.hexdigest()

    def __iter__(self) -> Iterator[Event | BadRecord]:
        return self.items(detect.read)

    def items(self, reader: Reader, *, need_text: bool = True) -> Iterator[Event | BadRecord]:
        first_bad, good = None, False
        for document in self.documents():
            with unpack.naming(document.name):
                for item in reader(document):
                    if isinstance(item, BadRecord):
                        first_bad = first_bad or item
                    elif not good:
                        textless = isinstance(item, Citation) and not (item.title or item.abstract)
                        good = not (need_text and textless)
                    yield item
        if not good:
            cause = f" ({first_bad.message.removeprefix(f'{self.name}: ')})" if first_bad else ""
            raise InputError(f"{self.name}: no usable citation in this file{cause}")

    def documents(self) -> Iterator[Document]:
        self._file = self._open()
        with io.BufferedReader(self._file) as stream:
            yield from unpack.documents(self.name, stream, self._encoding)

    def _open(self) -> "_Counted":
        try:
            if self._path is None:
                return _Counted(sys.stdin.fileno(), closefd=False)
            return _Counted(self._path)
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror or error}") from None


def sources(paths: Iterable[str | Path], encoding: str | None = None) -> list[Source]:
    """The files named, in that order, with each folder replaced by the citation files in it."""
    found = []
    for path in paths:
        if str(path) != "-" and Path(path).is_dir():
            inside = _files(Path(path))
            if not inside:
                raise InputError(f"{path}: no citation files in this folder")
            found += [Source(Path(path, file), encoding) for file in inside]
        else:
            found.append(Source(path, encoding))
    return found


def warn(bad: BadRecord) -> None:
    log.warning("skipped %s", bad)


def read(
    *paths: str | Path, on_bad: Callable[[BadRecord], None] = warn, encoding: str | None = None
) -> Iterator[Event]:
    """The citations and deletions in files or folders of any readable format."""
    return events(sources(paths, encoding), on_bad)


def events(
    files: Iterable[Iterable[Event | BadRecord]], on_bad: Callable[[BadRecord], None] = warn
) -> Iterator[Event]:
    for file in files:
        for item in file:
            if isinstance(item, BadRecord):
                on_bad(item)
            else:
                yield item


def _files(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    walk = os.walk(folder, onerror=refuse, followlinks=True)
    files, seen = [], set()
    for parent, folders, names in walk:
        if (real := Path(parent).resolve()) in seen:  # A link may lead back.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name).relative_to(folder) for name in names]
    return nlm.in_order(files)


def _text_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise SettingsError(f"unknown text encoding {name!r}") from None
    return codecs.lookup(name).name


class _Counted(io.FileIO):
    count = 0

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer) or 0
        self.count += size
        return size
