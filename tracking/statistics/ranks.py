"""Rows compared over many tasks by their ranks, after Demšar (2006). Pure functions of arrays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from tracking.statistics.metrics import Array
from tracking.statistics.significance import ALPHA

_SHUFFLES = 20_000


@dataclass(frozen=True)
class RankTest:
    """Friedman's test that all rows rank alike, and Nemenyi's of each pair."""

    chi_squared: float  # corrected for ties
    f: float | None  # Iman and Davenport's correction. None: all tasks agree, so it is infinite
    p: float
    critical_difference: float  # of two mean ranks

    def separates(self, first: float, second: float) -> bool:
        """Whether two mean ranks differ."""
        return self.p < ALPHA and abs(first - second) > self.critical_difference


def ranks(merits: Array) -> Array:
    """[tasks, rows]. The highest gets 1, and ties share the mean of their ranks."""
    # Equal means may differ in their last digits.
    rounded = [[float(f"{merit:.12g}") for merit in task] for task in merits]
    return scipy.stats.rankdata(-np.array(rounded), axis=1)


def fewest_tasks(rows: int) -> int:
    """Of two equal rows, one wins all of five tasks in 6% of studies."""
    return 6 if rows == 2 else 5


def rank_test(ranked: Array) -> RankTest:
    """The F distribution errs in up to 8% of small studies, so p is never below a shuffle's."""
    tasks, rows = ranked.shape
    centred = ranked - (rows + 1) / 2
    between, total = float((centred.sum(axis=0) ** 2).sum()), float((centred**2).sum())
    chi_squared = (rows - 1) * between / total if total else 0.0
    rest = tasks * (rows - 1) - chi_squared
    f = (tasks - 1) * chi_squared / rest if rest > 1e-9 else None
    p = 0.0 if f is None else scipy.special.fdtrc(rows - 1, (rows - 1) * (tasks - 1), f)
    shuffled = _shuffled(tuple(sorted(map(tuple, np.sort(centred)))))
    hits = (shuffled >= between).sum()
    p = min(max(p, (hits + 2 * math.sqrt(hits) + 1) / _SHUFFLES), 1)  # With their own error.
    critical = _widest_range(rows) * math.sqrt(rows * (rows + 1) / (12 * tasks))
    return RankTest(chi_squared, f, float(p), critical)


@lru_cache(maxsize=64)
def _shuffled(tasks: tuple[tuple[float, ...], ...]) -> Array:
    """The squared sums of ranks, when each task deals its own to the rows at random."""
    rng = np.random.default_rng(0)
    sums = sum(rng.permuted(np.tile(task, (_SHUFFLES, 1)), axis=1) for task in tasks)
    return np.square(sums).sum(axis=1)


@lru_cache
def _widest_range(rows: int) -> float:
    return float(scipy.stats.studentized_range.isf(ALPHA, rows, math.inf))
