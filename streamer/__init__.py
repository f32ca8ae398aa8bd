"""Assigns MeSH headings to MEDLINE citations, and learns from the stream as it goes."""

__version__ = "0.1.0"
