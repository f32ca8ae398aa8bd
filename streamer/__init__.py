"""Assigns MeSH headings to MEDLINE citations, and learns from the stream as it goes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamer.citation import Citation, Deletion, Heading, Prediction
    from streamer.formats import read
    from streamer.model import Model
    from streamer.models.member import SimpleMember

__version__ = "0.1.0"
__all__ = ["Citation", "Deletion", "Heading", "Model", "Prediction", "SimpleMember", "read"]

_HOMES = {"Model": "model", "SimpleMember": "models.member", "read": "formats"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts without numba."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"streamer.{_HOMES.get(name, 'citation')}"), name)
