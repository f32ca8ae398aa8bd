"""The JSON routes. They take and give the objects of the files and of `streamer drift --json`."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response
from msgspec import Raw, Struct
from msgspec.structs import replace

from streamer.citation import Citation, Prediction
from streamer.errors import InputError, SettingsError
from streamer.formats import jsonl
from streamer.formats.fields import recognise
from streamer.models import explain as explanations
from streamer.monitoring.alarms import Kind
from streamer.services import metrics
from streamer.services.api_backend import Backed, Body, Period
from streamer.store import drift

MAX_BATCH, MAX_EXPLAINED = 1_000, 100

router = APIRouter(prefix="/api")
# FastAPI knows only pydantic's types, so msgspec's are described here.
SCHEMAS: dict[str, Any] = {}
_posted = msgspec.json.Decoder(list[Raw] | dict[str, Raw])
_object = msgspec.json.Decoder(dict[str, Raw])

Label = Annotated[str | None, Query(description="A heading's id, name or former name.")]
Limit = Annotated[int | None, Query(ge=1, le=10**9, description="At most so many rows.")]


class Problem(Struct):
    """Why a request failed."""

    error: str


class ModelInfo(Struct):
    """The model in use. `moved` counts the headings that do not go to the baseline."""

    learnt: int
    labels: int
    members: list[str]
    baseline: str
    moved: int


def _content(*kinds: Any) -> dict[str, Any]:
    schemas, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    SCHEMAS.update(components)
    schema = {"anyOf": list(schemas)} if len(kinds) > 1 else schemas[0]
    return {"content": {"application/json": {"schema": schema}}}


def _gives(*kinds: Any) -> dict[int | str, dict[str, Any]]:
    return {200: _content(*kinds), "default": {"description": "A refusal", **_content(Problem)}}


def answer(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


@router.post(
    "/predict",
    responses=_gives(
        Prediction, list[Prediction], explanations.Explanation, list[explanations.Explanation]
    ),
    openapi_extra={"requestBody": {"required": True, **_content(Citation, list[Citation])}},
)
def predict(
    backend: Backed,
    body: Body,
    member: Annotated[str, Query(description="Whose predictions to give.")] = "mule",
    explain: Annotated[bool, Query(description="Add the evidence for each heading.")] = False,
) -> Response:
    """Headings for one citation, or for each in an array. The PMID may be left out."""
    try:
        posted = jsonl.decode(_posted, body := body.removeprefix(b"\xef\xbb\xbf"))
    except UnicodeDecodeError:
        raise InputError("the request is not UTF-8 text") from None
    batch, most = isinstance(posted, list), MAX_EXPLAINED if explain else MAX_BATCH
    if batch and len(posted) > most:
        raise HTTPException(413, f"a batch may have {most:,} citations at most")
    citations = []
    for number, raw in enumerate(posted if isinstance(posted, list) else [Raw(body)], 1):
        try:
            citations.append(_citation(bytes(raw)))
        except InputError as error:
            raise InputError(f"citation {number}: {error}" if batch else error) from None
    indexer = backend.indexer
    said = (
        [*explanations.explain(indexer, citations, member)]
        if explain
        else indexer.predict(citations, member)
    )
    metrics.predictions.inc(len(said))
    return answer(said if batch else said[0])


def _citation(data: bytes) -> Citation:
    try:
        fields = jsonl.decode(_object, data)
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text") from None
    named = "pmid" in recognise(fields)
    try:
        event = jsonl.decode_event(data if named else msgspec.json.encode(fields | {"pmid": 1}))
    except InputError as error:
        raise InputError(error if named else str(error).replace("PMID 1 ", "it ")) from None
    if not isinstance(event, Citation):
        raise InputError("a deletion cannot be indexed")
    return replace(event.unlabelled(), pmid=event.pmid if named else "")


@router.get("/model", responses=_gives(ModelInfo))
def model(backend: Backed) -> Response:
    """The model that predicts, which is the newest snapshot."""
    indexer = backend.indexer
    members, (baseline, moves) = list(indexer.settings.members), indexer.routing
    sizes = indexer.learnt, len(indexer.vocabulary)
    return answer(ModelInfo(*sizes, members, members[baseline], len(moves)))


@router.get("/drift/alarms", responses=_gives(list[drift.RecordedAlarm]))
def alarms(
    backend: Backed,
    span: Period,
    kind: Annotated[Kind | None, Query(description="quality, input or label.")] = None,
    label: Label = None,
    after: Annotated[int, Query(ge=0, le=10**9, description="Only those numbered higher.")] = 0,
    limit: Limit = None,
) -> Response:
    """Alarms, oldest first, each with what moved. A limit keeps the last ones."""
    with backend.reading() as connection:
        return answer(
            drift.alarms(connection, span, kind=kind, label=label, after=after, limit=limit)
        )


@router.get("/drift/quality", responses=_gives(list[drift.Quality]))
def quality(
    backend: Backed,
    span: Period,
    split: Annotated[
        drift.Split, Query(description="all, no-check-tags, method or journal.")
    ] = "all",
    part: Annotated[str | None, Query(description="Only this method or journal.")] = None,
    member: Annotated[str | None, Query(description="A member, mule or published.")] = None,
    total: Annotated[bool, Query(description="Sum over the windows.")] = False,
    limit: Limit = None,
) -> Response:
    """Micro and macro precision, recall and F, by window or in total."""
    with backend.reading() as connection:
        options: dict[str, Any] = {"part": part, "member": member, "total": total, "limit": limit}
        return answer(drift.quality(connection, span, split=split, **options))


@router.get("/drift/labels", responses=_gives(list[drift.DriftingLabel]))
def labels(backend: Backed, span: Period, limit: Limit = None) -> Response:
    """The headings that alarms have named, the latest first."""
    with backend.reading() as connection:
        return answer(drift.drifting_labels(connection, span, limit=limit))


@router.get("/drift/labels/{label:path}", responses=_gives(list[drift.LabelPeriod]))
def history(backend: Backed, span: Period, label: str) -> Response:
    """One heading's use and accuracy over time, by its id, name or former name."""
    with backend.reading() as connection:
        try:
            return answer(drift.label_history(connection, label, span))
        except SettingsError as error:
            raise HTTPException(404, str(error)) from None


@router.get("/drift/routes", responses=_gives(list[drift.Route]))
def routes(
    backend: Backed,
    span: Period,
    label: Label = None,
    changes: Annotated[bool, Query(description="Every change, not the routes in force.")] = False,
    limit: Limit = None,
) -> Response:
    """The headings that MULE gives to a member other than its baseline."""
    with backend.reading() as connection:
        return answer(drift.routes(connection, span, label=label, changes=changes, limit=limit))


@router.get("/drift/routings", responses=_gives(list[drift.Routing]))
def routings(backend: Backed, span: Period) -> Response:
    """MULE's baseline, and how many headings went elsewhere, at each routing."""
    with backend.reading() as connection:
        return answer(drift.routings(connection, span))
