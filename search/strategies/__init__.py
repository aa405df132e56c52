"""Strategies decide which trials to run, and how far. They know nothing of Ray or of files."""

from __future__ import annotations

from search.strategies.auto import Auto
from search.strategies.base import Curve, Problem, Strategy, Suggestion
from search.strategies.grid import WholeGrid
from search.strategies.race import Race
from search.strategies.tpe import Tpe

__all__ = ["STRATEGIES", "Curve", "Problem", "Strategy", "Suggestion"]

STRATEGIES: dict[str, type[Strategy]] = {"grid": WholeGrid, "auto": Auto, "tpe": Tpe, "race": Race}
