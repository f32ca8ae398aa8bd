"""The dashboard's routes."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from streamer.citation import Citation
from streamer.errors import InputError, SettingsError
from streamer.models.explain import ExplainedHeading, Place, explain
from streamer.monitoring.alarms import Kind
from streamer.monitoring.report import render
from streamer.services.api_backend import Backed, Body, Period
from streamer.services.dashboard_views import View

# The page holds the text once for each heading. Few real abstracts are a quarter of this.
MAX_PASTED = 20_000
_FIELDS = "title", "abstractText", "journal"

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)


def page(request: Request, name: str, status: int = 200, **context: Any) -> HTMLResponse:
    asked = request.query_params
    span = {key: asked[key] for key in ("since", "until") if asked.get(key)}
    return HTMLResponse(render(name, asked=asked, span=span, **context), status)


@router.get("/")
def overview(request: Request, backend: Backed, span: Period) -> HTMLResponse:
    with backend.reading() as connection:
        return page(request, "overview", view=View(connection, span))


@router.get("/quality")
def quality(request: Request, backend: Backed, span: Period) -> HTMLResponse:
    with backend.reading() as connection:
        return page(request, "quality", view=View(connection, span))


@router.get("/alarms")
def alarms(
    request: Request, backend: Backed, span: Period, kind: Kind | None = None
) -> HTMLResponse:
    with backend.reading() as connection:
        return page(request, "alarms", view=View(connection, span), kind=kind)


@router.get("/headings")
def headings(request: Request, backend: Backed, span: Period, label: str = "") -> HTMLResponse:
    """The drifting ones or, given an id or a name, one heading."""
    with backend.reading() as connection:
        view = View(connection, span)
        if not label.strip():
            return page(request, "headings", view=view, matches=None)
        try:
            history = view.history(label)
        except SettingsError:
            return page(request, "headings", 404, view=view, matches=view.named_like(label))
        return page(request, "heading", view=view, label=label, history=history)


@router.get("/routing")
def routing(request: Request, backend: Backed, span: Period) -> HTMLResponse:
    with backend.reading() as connection:
        return page(request, "routing", view=View(connection, span))


@router.get("/docs")
def docs(request: Request) -> HTMLResponse:
    return page(request, "docs", api=request.app.openapi())


@router.get("/explain")
def paste(request: Request) -> HTMLResponse:
    return page(request, "explain", citation=Citation(""), explained=None, problem=None)


@router.post("/explain")
def explained(request: Request, backend: Backed, body: Body) -> HTMLResponse:
    try:
        form = dict(parse_qsl(body.decode(errors="replace"), max_num_fields=10))
    except ValueError:
        raise InputError("the form has too many fields") from None
    # A browser sends each line break as two characters.
    texts = [form.get(key, "").replace("\r\n", "\n").strip() for key in _FIELDS]
    citation, problem = Citation("0", texts[0], texts[1], texts[2]), None
    if not (citation.title or citation.abstract):
        problem = "Give a title, an abstract or both."
    elif (size := sum(map(len, texts))) > MAX_PASTED:
        problem = f"This has {size:,} characters, and the box takes {MAX_PASTED:,}."
    if problem:
        return page(request, "explain", 422, citation=citation, explained=None, problem=problem)
    [explanation] = explain(backend.indexer, [citation])
    marked = [
        {
            field: highlighted(text, field, heading)
            for field, text in zip(_FIELDS, texts, strict=True)
        }
        for heading in explanation.labels
    ]
    return page(
        request, "explain", citation=citation, explained=explanation, marked=marked, problem=None
    )


def highlighted(text: str, field: str, heading: ExplainedHeading) -> list[tuple[str, int, bool]]:
    """A text in runs, each with how heavily it weighs, from 0 to 3, and whether it is a term."""

    def covered(places: Iterable[Place]) -> Iterable[int]:
        return (at for p in places if p.field == field for at in range(p.start, p.end))

    weights = defaultdict[int, int](int)
    for word in heading.words:
        share = word.weight / heading.words[0].weight
        for at in covered(word.places):
            weights[at] = max(weights[at], (share > 0.05) + (share > 0.25) + (share > 0.6))
    terms = {at for term in heading.terms for at in covered(term.places)}
    runs = groupby(range(len(text)), lambda at: (weights.get(at, 0), at in terms))
    return [("".join(text[at] for at in run), *style) for style, run in runs]
