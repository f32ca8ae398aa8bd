"""The dashboard's and the report's HTML. It needs no script, and loads nothing from elsewhere."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from streamer import __version__

_STYLE = (files(__package__) / "templates" / "style.css").read_text("utf-8")
_DIGEST = b64encode(sha256(_STYLE.encode()).digest()).decode()
# A browser runs nothing on these pages, and applies only our own style sheet.
POLICY = (
    f"default-src 'none'; style-src 'sha256-{_DIGEST}'; img-src data:;"
    " form-action 'self'; base-uri 'none'"
)


def _number(value: float | None, form: str = ",") -> str:
    return "–" if value is None else format(value, form).replace("-", "−")


_pages = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_pages.globals |= {"style": Markup(_STYLE), "policy": POLICY, "version": __version__}
_pages.filters |= {
    "n": _number,
    "score": lambda value: _number(value, ".3f"),
    "counted": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
}


def render(page: str, **context: Any) -> str:
    return _pages.get_template(f"{page}.html").render(page=page, **context)
