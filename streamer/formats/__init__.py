"""Files in and out, one module a format."""

from streamer.formats.record import BadRecord
from streamer.formats.source import Source, read, sources

__all__ = ["BadRecord", "Source", "read", "sources"]
