"""Metrics and tests. Pure functions of arrays."""
