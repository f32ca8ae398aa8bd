"""Who may ask: on loopback, this machine's own pages and programs; elsewhere, a token's holder."""

import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from hmac import compare_digest
from ipaddress import ip_address
from typing import Self

from fastapi import HTTPException, Request

from streamer.errors import SettingsError
from streamer.settings import Settings

# A load balancer holds no token, and these say no more than yes or no.
OPEN = "/health", "/ready"
_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::\d*)?")


@dataclass(frozen=True)
class Guard:
    local: bool
    token: bytes | None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Refuses settings that would leave the API open to other machines."""
        local = is_loopback(settings.api_host)
        token = settings.api_token and settings.api_token.get_secret_value().strip()
        if token is None and not local:
            raise SettingsError(
                f"listening on {settings.api_host or 'every address'} needs a token, as from:"
                " export STREAMER_API_TOKEN=$(openssl rand -hex 16)"
            )
        if token is not None and not _TOKEN.fullmatch(str(token)):
            raise SettingsError("setting api_token: give 16 or more ASCII characters, and no space")
        return cls(local, str(token).encode() if token else None)

    def check(self, request: Request) -> None:
        headers = request.headers
        # A web page can point a name of its own at 127.0.0.1, but cannot hide that name.
        host = _HOST.fullmatch(headers.get("host", "").lower())
        if self.local and not (host and is_loopback(host[1] or host[2])):
            raise HTTPException(421, "this server answers only to localhost and 127.0.0.1")
        elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if elsewhere and headers.get("sec-fetch-dest") != "document":
            raise HTTPException(403, "pages of other sites may link to this server, and no more")
        if self.token and request.scope["path"] not in OPEN and not self._admits(request):
            raise HTTPException(
                401,
                "give the token: as `Authorization: Bearer TOKEN`, or as a browser's password",
                {"WWW-Authenticate": 'Basic realm="mesh-streamer: any name, and the token"'},
            )

    def _admits(self, request: Request) -> bool:
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        given = credentials.strip().encode() if scheme.lower() == "bearer" else b""
        if scheme.lower() == "basic":
            with suppress(ValueError):
                given = b64decode(credentials).partition(b":")[2]
        return self.token is not None and compare_digest(given, self.token)


def is_loopback(host: str) -> bool:
    """By its text alone: any other name may resolve to anything."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
