"""NLM's XML, a record at a time.

Records are cut out of the bytes and parsed alone. So memory is flat, a malformed record costs
only itself, parts that nobody reads can be left unparsed, and the parser never sees a DOCTYPE:
there is no DTD to fetch and no entity to expand.
"""

import codecs
import re
from collections.abc import Collection, Iterator

from lxml import etree

from streamer.errors import InputError
from streamer.formats.record import Broken, excerpt, squeeze, within_limit
from streamer.formats.unpack import Document

Element = etree._Element

_MARKUP = re.compile(
    rb"""<(?P<closing>/?)(?P<tag>[A-Za-z_][\w:.-]*+)(?:[^<>"']++|"[^<"]*+"|'[^<']*+')*+>"""
    rb"|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*+)?>",
    re.S,
)
_GAP = re.compile(rb"(?:\s++|\xef\xbb\xbf)*+")
_OPAQUE = re.compile(rb"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)", re.S)
_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_NAMESPACE = re.compile(rb"""(xmlns:[\w.-]+)\s*=\s*("[^"]*"|'[^']*')""")
_TAG_END = re.compile(rb"\s*+>")


class Records:
    """The `tags` elements of a document, which stand alone or in any number of `roots`."""

    def __init__(
        self,
        document: Document,
        roots: Collection[bytes],
        tags: Collection[bytes],
        expected: str,
        *,
        inline_markup: bool = True,
    ) -> None:
        self._document = document
        self._roots, self._tags, self._expected = roots, tags, expected
        self.inside: list[bytes] = []
        self._encoding = "utf-8"
        self._wrapper = _wrapper(b"")
        self._parser = etree.XMLParser(
            resolve_entities=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
            remove_blank_text=not inline_markup,
            collect_ids=False,
        )

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        document = self._document
        while markup := self._next_markup():
            tag, line = markup["tag"], document.line
            if tag in self._tags and not markup["closing"]:
                yield line, document.take(self._end(markup))
                continue
            if markup["closing"] and self.inside[-1:] == [tag]:
                self.inside.pop()
            elif tag in self.inside and not markup["closing"]:
                raise Broken(line, f"a document begins here, but <{tag.decode()}> is still open")
            elif tag in self._roots and not markup["closing"]:
                if not self.inside:
                    self._wrapper = _wrapper(markup[0])
                if not markup[0].endswith(b"/>"):
                    self.inside.append(tag)
            elif tag:
                raise Broken(line, f"found {excerpt(_show(markup[0]))}, not {self._expected}")
            elif declared := _ENCODING.match(markup[0]):
                self._use_encoding(declared[1].decode())
            document.take(markup.end())
        if self.inside:
            raise Broken(document.line, f"the file is truncated: no </{self.inside[0].decode()}>")

    def parse(self, raw: bytes, skip: Collection[bytes] = ()) -> Element:
        """Parses a record, less the first element of each name in `skip`, given in file order."""
        if self._encoding != "utf-8":
            raw = raw.decode(self._encoding).encode()
        kept = within_limit(raw if _has_opaque(raw, 0, len(raw)) else _without(raw, skip))
        try:
            return etree.fromstring(self._wrapper + kept + b"</r>", self._parser)[0]
        except etree.XMLSyntaxError as error:
            raw.decode()  # A wrong encoding is the whole file's fault.
            cause = re.sub(r",? line \d+(, column \d+)?|, use XML_PARSE_HUGE.*", "", error.msg)
            raise InputError(f"malformed XML in this record: {squeeze(cause)[:200]}") from None

    def _next_markup(self) -> re.Match[bytes] | None:
        document = self._document
        while True:
            if gap := _GAP.match(document.data, document.start):
                document.take(gap.end())
            if markup := _MARKUP.match(document.data, document.start):
                return markup
            rest = document.data[document.start : document.start + 40]
            if rest and not rest.startswith((b"<", b"\xef")):
                raise Broken(document.line, f"text outside any record: {excerpt(_show(rest))}")
            if not document.more():
                if rest:
                    raise Broken(document.line, f"truncated or malformed: {excerpt(_show(rest))}")
                return None

    def _end(self, opening: re.Match[bytes]) -> int:
        """Where the record ends: after its closing tag or, lacking one, before the next record."""
        document, tag = self._document, opening["tag"]
        if opening[0].endswith(b"/>"):
            return opening.end()
        while True:
            data, inside = document.data, document.start + len(opening[0])
            end = _boundary(data, tag, inside)
            if end and _has_opaque(data, inside, end):
                end = _boundary(_OPAQUE.sub(lambda m: b" " * len(m[0]), data[inside:]), tag, 0)
                end = end and inside + end
            if end is not None:
                return end
            if not document.more():
                raise Broken(document.line, f"the file is truncated inside this <{tag.decode()}>")

    def _use_encoding(self, name: str) -> None:
        try:
            b"<".decode(name, "ignore")
        except (LookupError, UnicodeError):
            raise Broken(self._document.line, f"unknown encoding {excerpt(name)}") from None
        recoded = self._document.recoded or name.lower().startswith("utf")
        self._encoding = "utf-8" if recoded else codecs.lookup(name).name


def text_of(element: Element) -> str:
    """All of an element's text, that in and after inline markup included."""
    if len(element):
        return squeeze(etree.tostring(element, method="text", encoding=str, with_tail=False))
    return squeeze(element.text or "")


def _wrapper(root: bytes) -> bytes:
    """An opening tag that lends the root's namespaces to a record parsed alone."""
    # PubMed's DTD, which is never read, may be all that declares MathML's prefix.
    namespaces = {b"xmlns:mml": b'"http://www.w3.org/1998/Math/MathML"'}
    namespaces.update(_NAMESPACE.findall(root[:2000]))
    return b"<r %s>" % b" ".join(map(b"=".join, namespaces.items()))


def _boundary(data: bytes, tag: bytes, position: int) -> int | None:
    while (found := data.find(tag, position)) >= 0:
        position = found + len(tag)
        if data[found - 2 : found] == b"</":
            if closed := _TAG_END.match(data, position):
                return closed.end()
        elif data[found - 1 : found] == b"<" and data[position : position + 1] in (b">", b" "):
            return found - 1
    return None


def _has_opaque(data: bytes, start: int, end: int) -> bool:
    """Whether there is a comment or CDATA, in which a tag is not a tag."""
    first = data.find(b"!", start, end)  # One rare byte is found far faster than two.
    return first > 0 and data.find(b"<!", first - 1, end) >= 0


def _without(raw: bytes, tags: Collection[bytes]) -> bytes:
    kept, position = [], 0
    for tag in tags:
        start = raw.find(b"<" + tag, position)
        if start < 0 or raw[raw.find(b">", start) - 1] == ord("/"):
            continue
        if (end := raw.find(b"</" + tag + b">", start)) >= 0:
            kept.append(raw[position:start])
            position = end + len(tag) + 3
    kept.append(raw[position:])
    return b"".join(kept)


def _show(data: bytes) -> str:
    return data.decode(errors="replace")
