"""The chance that a config can win at all: that it is not skipped, and meets every bound."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtr

from search.spec.space import Config
from search.strategies.auto.candidates import Candidates
from search.strategies.auto.history import History
from search.strategies.auto.process import Rows, Shape, Stage, fit, matern

_MOST_CONFIGS = 300  # the latest, in a model
_AMPLE = -0.9  # a violation: to comply by more than this tells nothing more
# A skip teaches nothing of the scores, so its region stays tempting. This power offsets that.
_SKIP_CAUTION = 2
_LEAST_CHANCE = 1e-9  # so that hopeless configs still rank


class Feasibility:
    def __init__(self, history: History, candidates: Candidates) -> None:
        self._candidates = candidates
        self._limits: list[_Limit] = []
        if skipped := history.tried.skipped:
            signs = {config: 1.0 if config in skipped else -1.0 for config in history.tried.known}
            self._limits.append(_Limit(signs, candidates, _SKIP_CAUTION))
        if any(violation > 0 for violation in history.violations.values()):
            # Sizes and times are products of their causes, so their logarithms are smoother.
            logs = {c: math.log1p(max(v, _AMPLE)) for c, v in history.violations.items()}
            self._limits.append(_Limit(logs, candidates))

    def of_vectors(self, vectors: np.ndarray) -> np.ndarray:
        chances = np.ones(len(vectors))
        for limit in self._limits:
            chances *= limit.chance(vectors)
        return np.maximum(chances, _LEAST_CHANCE)

    def of(self, configs: Sequence[Config]) -> np.ndarray:
        """Of configs that have not been ruled out."""
        chances = np.ones(len(configs))
        for limit in self._limits:
            known = [config in limit.known for config in configs]
            chances *= np.where(known, 1, limit.chance(self._candidates.vectors(configs)))
        return np.maximum(chances, _LEAST_CHANCE)


class _Limit:
    """A Gaussian process for a quantity that must not be above 0."""

    def __init__(
        self, known: Mapping[Config, float], candidates: Candidates, power: int = 1
    ) -> None:
        self.known, self._cube, self._power = known, candidates.cube, power
        configs = list(known)[-_MOST_CONFIGS:]
        self._vectors = candidates.vectors(configs)
        values = np.array([known[config] for config in configs])
        values = np.minimum(values, math.log(np.finfo(float).max))
        values /= np.sqrt(np.mean(values**2)) or 1
        zeros = np.zeros(len(configs))
        rows = Rows(np.arange(len(configs)), zeros, zeros, values)
        self._shape = fit(self._cube, self._vectors, [rows], Shape.prior(len(self._cube.keys), 1))
        self._stage = Stage(rows, self._alike(self._vectors), self._shape.variances[0])

    def chance(self, vectors: np.ndarray) -> np.ndarray:
        new, zeros = np.full(len(vectors), -1), np.zeros(len(vectors))
        mean, variance = self._stage.predict(self._alike(vectors), new, zeros)
        return ndtr(-mean / np.sqrt(variance)) ** self._power

    def _alike(self, vectors: np.ndarray) -> np.ndarray:
        return matern(self._cube.distances(self._vectors, vectors, self._shape.lengths))
