"""Protein interaction extraction."""
