"""What the API's routes and the dashboard's pages draw on: the model, the database, the request."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import sqlalchemy as sa
from fastapi import Depends, HTTPException, Query, Request
from starlette.requests import ClientDisconnect

from streamer.models.indexer import Indexer
from streamer.services.predictor import Newest
from streamer.store.drift import Span
from streamer.store.state import NoModel

MAX_BODY = 4 << 20


class Backend:
    def __init__(self, newest: Newest) -> None:
        self._newest = newest

    @property
    def indexer(self) -> Indexer:
        if indexer := self._newest.indexer:
            return indexer
        raise self._newest.trouble or NoModel("no model has been loaded yet")

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """All queries inside see the database at one moment."""
        if not (state := self._newest.state):
            raise self._newest.trouble or NoModel("nothing has been learnt into this state yet")
        with state.database.transaction() as connection:
            yield connection


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _body(request: Request) -> bytes:
    """A body in chunks declares no length, so it is also counted as it comes."""
    too_large = HTTPException(413, f"a request may have {MAX_BODY >> 20} MB at most")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the request was cut short") from None
    return bytes(body)


_WHEN = "A position, a completion day (2024-03-01), a time (2024-03-01T09:00) or an age (12h, 7d)."


async def _span(
    since: Annotated[str | None, Query(description=_WHEN)] = None,
    until: Annotated[str | None, Query(description="The same, for the end.")] = None,
) -> Span:
    return Span.parse(since or None, until or None)


Backed = Annotated[Backend, Depends(_backend)]
Body = Annotated[bytes, Depends(_body)]
Period = Annotated[Span, Depends(_span)]
