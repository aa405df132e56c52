"""Stored MLflow models name this module as their loader, so it keeps its path."""

from search.models.trees.pyfunc import load as _load_pyfunc  # noqa: F401
