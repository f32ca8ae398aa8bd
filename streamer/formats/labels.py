"""The headings in a file of citations, of predictions, or in a submission. No text is needed."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from streamer.citation import Citation, Event
from streamer.errors import InputError
from streamer.formats import detect, jsonl, record
from streamer.formats.record import BadRecord
from streamer.formats.source import events, sources, warn


class _Label(msgspec.Struct, gc=False):
    id: str | None = None
    name: str | None = None


class _Labelled(msgspec.Struct, gc=False):
    pmid: str | int | float | None = None
    labels: list[str | _Label] | None = None


_labelled = msgspec.json.Decoder(_Labelled)


def read_labels(path: str | Path, on_bad: Callable[[BadRecord], None] = warn) -> Iterator[Event]:
    """Gives predictions too as citations, with the predicted headings."""
    reader = partial(detect.read, check=lambda event: event, parse_json=_parse)
    return events((source.items(reader, need_text=False) for source in sources([path])), on_bad)


def _parse(data: bytes) -> Event:
    try:
        found = jsonl.decode(_labelled, data)
    except InputError:
        found = None
    if found is None or not found.labels:
        event = jsonl.parse(data)
        if found is None and not (isinstance(event, Citation) and event.labelled):
            jsonl.decode(_labelled, data)  # No headings elsewhere, so the fault does matter.
        return event
    ids = [x if isinstance(x, str) else x.id or x.name or "" for x in found.labels]
    names = [x if isinstance(x, str) else x.name or x.id or "" for x in found.labels]
    headings = record.headings_of(ids)
    return Citation(
        record.pmid_of(found.pmid),
        mesh_ids=headings,
        mesh_names=() if names == ids else record.headings_of(names),
    )
