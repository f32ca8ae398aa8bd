"""The MeSH vocabulary."""
