"""What a search has left to spend: whole trainings under its cap, and seconds under a budget."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from search.spec.space import Config
from search.strategies.auto.candidates import Candidates
from search.strategies.auto.history import History

_RIDGE = 0.05
_ROUNDING = 1e-9


class Allowance:
    """As it stands at one decision. Every amount is a pair: trainings and workers' seconds."""

    def __init__(self, history: History, candidates: Candidates, cap: float) -> None:
        self._history, self._candidates = history, candidates
        self.spent = history.spent()
        self.left = np.array([cap - self.spent, history.problem.seconds_left()])
        self._middle = np.zeros(len(candidates.cube.keys))
        self._slopes, self._level = self._middle, -math.inf
        self._timed: dict[Config, float] = {}
        self.trainings = float(self.left[0])  # of usual configs, that both limits leave room for
        self.by_time = False  # whether the budget will end the search before the cap does
        if math.isfinite(self.left[1]):
            self._learn_seconds()

    def prices(self, configs: Sequence[Config]) -> np.ndarray:
        """[config, 2] of one whole training."""
        prices = np.tile([1.0, 0.0], (len(configs), 1))
        if self._timed:
            guesses = self._seconds(self._candidates.vectors(configs))
            pairs = zip(configs, guesses, strict=True)
            prices[:, 1] = [self._timed.get(c) or guess * c.profile.weight for c, guess in pairs]
        return prices

    def to_win(self, config: Config, trainings: float) -> np.ndarray:
        """The price of its last seeds. They may outlast usual ones, and leave workers idle."""
        price = trainings * self.prices([config])[0]
        if self._timed:
            price[1] = max(price[1], self._history.problem.seconds_to_win(config))
        return price

    def can_complete(self, config: Config, trainings: float) -> bool:
        usual = trainings * self.prices([config])[0]  # First, since it is far quicker to price.
        return bool(self.covers(usual) and self.covers(self.to_win(config, trainings)))

    def dearness(self, vectors: np.ndarray) -> np.ndarray:
        """Relative costs, in whichever is scarcer, of configs that are only vectors so far."""
        return self._seconds(vectors) if self.by_time else np.ones(len(vectors))

    def covers(self, amounts: np.ndarray) -> np.ndarray:
        return np.all(amounts <= self.left + _ROUNDING, axis=-1)

    def ignore_time(self) -> None:
        self.left[1] = math.inf

    def _seconds(self, vectors: np.ndarray) -> np.ndarray:
        vectors = np.nan_to_num(vectors, nan=0.5)
        return np.exp(self._level + (vectors - self._middle) @ self._slopes)

    def _learn_seconds(self) -> None:
        """What a config's own weight does not explain, as a product of one factor for each axis."""
        history = self._history
        ran = [c for c, group in history.groups.items() if any(t.bests for t in group.values())]
        configs = ran or [history.problem.space.nearest({})]
        seconds = ((c, history.problem.epoch_seconds(c) * history.length) for c in configs)
        self._timed = {config: value for config, value in seconds if value}
        if not self._timed:
            return
        vectors = np.nan_to_num(self._candidates.vectors(list(self._timed)), nan=0.5)
        logs = np.log([value / config.profile.weight for config, value in self._timed.items()])
        self._middle, self._level = vectors.mean(axis=0), logs.mean()
        x = vectors - self._middle
        self._slopes = np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T @ logs)
        running = [trial for trial in history.trials if trial.running]
        shares = [history.step(len(t.curve.scores), t.epochs) for t in running]
        # On average they are half done.
        self.left[1] -= self.prices([t.config for t in running])[:, 1] @ shares / 2
        self.left[1] = max(self.left[1], 0)
        affordable = float(self.left[1] / np.median(list(self._timed.values())))
        self.by_time, self.trainings = affordable < self.trainings, min(affordable, self.trainings)
