"""From a file on disk to the UTF-8 bytes of the documents in it, however they are packed."""

import bz2
import codecs
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import PurePath
from typing import IO, Any

from isal import igzip_lib

from streamer.errors import InputError
from streamer.formats import nlm
from streamer.formats.record import MAX_RECORD_BYTES, Broken, too_long, undecodable

BLOCK = 1 << 18
HEAD = 4096
MAX_LAYERS = 4

_COMPRESSED: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ": lzma.LZMADecompressor,
}
_DAMAGE: tuple[Any, ...] = (
    UnicodeError,
    EOFError,
    OSError,
    igzip_lib.IsalError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


class Document:
    """A window that moves over one document's bytes, counting lines.

    `data[start:]` is read but not yet taken, and begins on `line`.
    """

    def __init__(self, name: str, blocks: Iterator[bytes], recoded: bool = False) -> None:
        self.name = name
        self.recoded = recoded
        self.data = b""
        self.start = 0
        self.line = 1
        self._blocks = blocks
        self._fault: Broken | None = None

    def more(self) -> bool:
        """Widens the window, which moves `start`. False at the document's end."""
        held = len(self.data) - self.start
        if held > MAX_RECORD_BYTES:
            raise too_long(self.line)
        # Growing in proportion keeps the rescans of a long record linear.
        grown = len(self.peek(held + held // 4 + 1)) > held
        if self._fault and not grown:
            raise self._fault
        return grown

    def peek(self, size: int) -> bytes:
        """The window, widened to at least `size` if there is that much.

        A fault waits until the bytes before it have been used.
        """
        parts = [self.data[self.start :]]
        held = len(parts[0])
        try:
            while held < size and not self._fault:
                if (block := next(self._blocks, None)) is None:
                    break
                parts.append(block)
                held += len(block)
        except _DAMAGE as error:
            line = self.line + sum(part.count(b"\n") for part in parts)
            if isinstance(error, UnicodeDecodeError):
                self._fault = undecodable(line + error.object.count(b"\n", 0, error.start), error)
            else:
                self._fault = Broken(line, _damage(error))
        self.data, self.start = b"".join(parts), 0
        return self.data

    def take(self, end: int) -> bytes:
        taken = self.data[self.start : end]
        self.start = end
        self.line += taken.count(b"\n")
        return taken

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """The remaining lines with their numbers and their ends, be those LF, CRLF or CR."""
        while True:
            lines = self.data[self.start :].splitlines(keepends=True)
            unfinished = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
            yield from enumerate(lines, self.line)
            self.line += len(lines)
            self.data, self.start = unfinished, 0
            if not self.more():
                if unfinished:
                    yield self.line, unfinished
                return


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Puts a document's name before the faults found in it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def documents(
    name: str, stream: IO[bytes], encoding: str | None = None, layer: int = 0
) -> Iterator[Document]:
    """The documents in a stream: itself, or what it holds if its first bytes show an archive."""
    if layer > MAX_LAYERS:
        raise InputError(f"{name}: archives are nested over the limit of {MAX_LAYERS} deep")
    try:
        head, blocks = _with_head(stream)
        if codec := next((c for magic, c in _COMPRESSED.items() if head.startswith(magic)), None):
            yield from documents(name, _as_file(_expand(codec, blocks)), encoding, layer + 1)
        elif head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            if layer or not stream.seekable():
                raise InputError(f"{name}: a zip archive can only be read from a file of its own")
            for member, inner in _zipped(name, stream):
                yield from documents(f"{name}/{member}", inner, encoding, layer + 1)
        elif head[257:263] in (b"ustar\0", b"ustar "):
            with tarfile.open(fileobj=_as_file(blocks), mode="r|") as tar:
                for entry in tar:
                    if entry.isfile() and not nlm.is_companion(PurePath(entry.name)):
                        inner = tar.extractfile(entry) or io.BytesIO()
                        yield from documents(f"{name}/{entry.name}", inner, encoding, layer + 1)
        else:
            if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                encoding = "utf-16"
            blocks = chain([next(blocks).removeprefix(codecs.BOM_UTF8)], blocks)
            if encoding:
                blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding))
            yield Document(name, blocks, recoded=bool(encoding))
    except _DAMAGE as error:
        raise InputError(f"{name}: {_damage(error)}") from None


def _zipped(name: str, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    try:
        with zipfile.ZipFile(stream) as archive:
            members = [PurePath(entry) for entry in archive.namelist() if not entry.endswith("/")]
            if PurePath("[Content_Types].xml") in members:
                raise InputError(f"{name}: this is an Office document; save it as CSV (UTF-8)")
            members = [member for member in members if not nlm.is_hidden(member)]
            members = members if len(members) == 1 else nlm.in_order(members)
            for member in map(PurePath.as_posix, members):
                with archive.open(member) as inner:
                    yield member, inner
    except (RuntimeError, KeyError, ValueError) as error:  # A password, or a rare compression.
        raise InputError(f"{name}: cannot open the archive ({error}); unzip it first") from None


def _damage(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"the file is damaged or truncated ({error})"


def _with_head(stream: IO[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """A stream's first bytes, and all its blocks from the start, which a pipe cannot seek to."""
    rest = iter(partial(stream.read1, BLOCK), b"")  # type: ignore[attr-defined]
    head, fault = b"", None
    try:
        while len(head) < HEAD and (block := next(rest, None)):
            head += block
    except _DAMAGE as error:
        fault = error

    def blocks() -> Iterator[bytes]:
        yield head
        if fault:
            raise fault
        yield from rest

    return head, blocks()


def _expand(codec: Callable[[], Any], blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Unlike a codec's file object, this gives all that comes before the cut in a cut file."""
    state = codec()
    for block in blocks:
        while block or not (state.eof or state.needs_input):
            if state.eof:  # Another stream may follow, perhaps after padding.
                if not (block := block.lstrip(b"\0")):
                    break
                state = codec()
            if expanded := state.decompress(block, BLOCK):
                yield expanded
            block = state.unused_data if state.eof else b""
    if not state.eof:
        raise EOFError("the compressed data ends early")


def _as_file(blocks: Iterator[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Stream(blocks))


class _Stream(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._block = blocks, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._block.readinto(buffer):
            return size
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)
