"""A verified local copy of NLM's PubMed files and of the current MeSH release.

A file gets its real name only once it is whole and verified, so readers never see part of one.
"""

import hashlib
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import TypeVar
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock

from streamer import __version__
from streamer.errors import InputError, SettingsError, StreamerError
from streamer.formats import nlm
from streamer.formats.mesh import read_descriptors
from streamer.settings import NLM_URL

log = logging.getLogger(__name__)

MESH_URL = "https://nlmpubs.nlm.nih.gov/projects/mesh/MESH_FILES/xmlmesh"
BASELINE, UPDATES, MESH = "baseline", "updatefiles", "mesh"

MAX_PAGE = 16 << 20
MAX_FILE = 4 << 30
MAX_PAUSE = 120.0

T = TypeVar("T")


class FetchError(StreamerError):
    """The server does not give a sound copy of a file, even after retries."""


class NotFound(FetchError):
    """The server says that it has no such file."""


class _Unsound(Exception):
    """A reply that may be right next time."""


@dataclass(frozen=True, order=True)
class FeedFile:
    """One of NLM's citation files. They sort in the order in which they apply."""

    serial: nlm.Serial
    section: str
    name: str


class Mirror:
    def __init__(
        self,
        folder: Path,
        url: str = NLM_URL,
        mesh_url: str | None = None,
        *,
        retries: int = 5,
        pause: float = 1.0,
        timeout: float = 60.0,
    ) -> None:
        """A `url` other than NLM's is expected to hold MeSH too, as a mirror of ours does."""
        self.folder, self.url = folder, _checked(url)
        own_mesh = MESH_URL if self.url == NLM_URL else f"{self.url}/{MESH}"
        self.mesh_url = _checked(mesh_url or own_mesh)
        self._retries, self._pause, self._timeout = retries, pause, timeout

    def listing(self, after: nlm.Serial | None = None) -> list[FeedFile]:
        """The files on offer, in order, less those that the newest baseline supersedes."""
        files = {
            FeedFile(serial, section, name)
            for section in (BASELINE, UPDATES)
            for name in self._names(f"{self.url}/{section}/")
            if name.endswith(".gz") and (serial := nlm.serial(name))
        }
        years = [file.serial.year for file in files if file.section == BASELINE]
        if not years:
            raise FetchError(f"{self.url}/{BASELINE}/ lists no PubMed file")
        current = sorted(file for file in files if file.serial.year >= max(years))
        return [file for file in current if after is None or file.serial > after]

    def path(self, file: FeedFile) -> Path:
        return self.folder / file.section / file.name

    def has(self, file: FeedFile) -> bool:
        """Whether the file is here, and untouched since it was verified."""
        try:
            path = self.path(file)
            return path.stat().st_mtime_ns <= _beside(path).stat().st_mtime_ns
        except FileNotFoundError:
            return False

    def superseded(self, year: int) -> list[Path]:
        """The local files from before that year's baseline. They are never deleted."""
        here = sorted(self.folder.glob("*/*.xml.gz"))
        return [path for path in here if (s := nlm.serial(path.name)) and s.year < year]

    def download(self, file: FeedFile, *, verify: bool = False) -> Path:
        """Gives a sound local copy. `verify` checks even one that passed before."""
        path, url = self.path(file), f"{self.url}/{file.section}/{file.name}"

        def attempt() -> None:
            # Asked for anew each time, since the checksum may be what came damaged.
            found = re.search(r"\b[0-9a-f]{32}\b", self._page(url + ".md5").lower())
            if not found:
                raise _Unsound("its .md5 holds no checksum")

            def check(copy: Path) -> None:
                if _md5(copy) != found[0]:
                    raise _Unsound("it does not match its .md5")

            if not path.exists() or _md5(path) != found[0]:
                path.unlink(missing_ok=True)
                self._transfer(url, path, check)
            _beside(path).write_text(f"MD5({file.name})= {found[0]}\n")

        if verify or not self.has(file):
            with self._lock():
                self._retry(url, attempt)
        return path

    def download_mesh(self, *, verify: bool = False) -> Path:
        """Gives the newest descriptor file. It has no checksum, so it is verified by reading it."""
        name = nlm.newest_release(self._names(self.mesh_url + "/"))
        if not name:
            raise NotFound(f"{self.mesh_url}/ lists no MeSH descriptor file")
        path, url = self.folder / MESH / name, f"{self.mesh_url}/{name}"
        if verify or not path.exists():
            with self._lock():
                self._retry(url, lambda: self._transfer(url, path, _check_mesh))
        return path

    def _transfer(self, url: str, path: Path, check: Callable[[Path], None]) -> None:
        path.parent.mkdir(exist_ok=True)
        part = path.with_name(f".{path.name}.part")
        self._resume(url, part)
        try:
            check(part)
        except _Unsound:
            part.unlink()
            raise
        part.replace(path)

    def _resume(self, url: str, part: Path) -> None:
        with part.open("ab") as file:
            try:
                reply = self._open(url, file.tell())
            except HTTPError as error:
                if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    return  # Whole already, or wrong: the check will tell.
                raise
            with reply:
                if reply.status != HTTPStatus.PARTIAL_CONTENT:
                    file.seek(0)
                    file.truncate()
                while block := _read(reply):
                    file.write(block)
                    if file.tell() > MAX_FILE:
                        part.unlink()
                        raise FetchError(f"{url}: over the limit of {MAX_FILE >> 30} GB")
            file.flush()
            os.fsync(file.fileno())

    def _names(self, url: str) -> list[str]:
        """Only the last part of each link is used, so a listing cannot point elsewhere."""

        def attempt() -> list[str]:
            page = self._page(url)
            links = re.findall(r"""href\s*=\s*["']?([^"'\s>]+)""", page, re.I)
            # An apology sent with status 200 must not pass for an empty folder.
            words = re.sub(r"<[^<>]*>", "", page).strip()
            if words and not links and not re.search("index of|listing", words, re.I):
                raise _Unsound("the reply is not a list of files")
            return [link.rpartition("/")[2] for link in links]

        return self._retry(url, attempt)

    def _page(self, url: str) -> str:
        page = bytearray()
        with self._open(url) as reply:
            while block := _read(reply):
                page += block
                if len(page) > MAX_PAGE:
                    raise FetchError(f"{url}: over the limit of {MAX_PAGE >> 20} MB")
        return page.decode(errors="replace")

    def _open(self, url: str, offset: int = 0) -> HTTPResponse:
        headers = {"User-Agent": f"mesh-streamer/{__version__}"}
        if offset:
            headers["Range"] = f"bytes={offset}-"
        try:
            reply: HTTPResponse = urlopen(Request(url, headers=headers), timeout=self._timeout)
        except HTTPError:
            raise
        except (OSError, HTTPException, ValueError, OverflowError) as error:
            raise _Unsound(getattr(error, "reason", error)) from None
        return reply

    def _retry(self, url: str, attempt: Callable[[], T]) -> T:
        failures = 0
        while True:
            pause = self._pause * 2.0 ** min(failures, 20)
            try:
                return attempt()
            except HTTPError as error:
                error.close()
                cause = f"HTTP {error.code} {error.reason}"
                if error.code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                    raise NotFound(f"{error.url}: {cause}") from None
                if (asked := error.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, float(asked))
            except _Unsound as error:
                cause = str(error)
            failures += 1
            if failures > self._retries:
                raise FetchError(f"{url}: {cause} (tried {failures} times)")
            log.warning("%s: %s; trying again", url, cause)
            time.sleep(min(pause, MAX_PAUSE))

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Waits for any other process that is downloading into this folder."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            yield


def _read(reply: HTTPResponse) -> bytes:
    """Sets the network's faults, which are retried, apart from the disk's, which are not."""
    try:
        block = reply.read1(1 << 20)
    except (OSError, HTTPException) as error:
        raise _Unsound(error) from None
    if not block and reply.length:
        raise _Unsound("the connection closed early")
    return block


def _checked(url: str) -> str:
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d+)?(/[!-~]*)?", url, re.A):
        raise SettingsError(f"{url!r} is not an http or https URL")
    return url.rstrip("/")


def _beside(path: Path) -> Path:
    return path.with_name(path.name + ".md5")


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _check_mesh(path: Path) -> None:
    try:
        read_descriptors(path)
    except InputError as error:
        raise _Unsound(str(error).removeprefix(f"{path}: ")) from None
