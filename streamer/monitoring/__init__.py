"""Measures, drift detectors and reports."""
