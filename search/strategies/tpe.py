"""Optuna's TPE sampler, on the mean score of whole seed groups."""

from __future__ import annotations

import statistics
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from search.spec.space import Config
from search.strategies.base import Problem, Strategy, Suggestion
from search.strategies.cube import Cube

DEFAULT_SAMPLES = 20
_RANDOM_FIRST = 6  # configs
_REDRAWS = 20


class Tpe(Strategy):
    """It draws whenever a worker is free, from the groups that are whole by then."""

    takes_ranges = whole_groups = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        space = problem.space
        self._cube = Cube(space)
        self._sampler = _Sampler(self._cube)
        self._untold: dict[Config, int] = {}  # by each config that has been drawn
        self._queue: deque[Suggestion] = deque()
        same = problem.memory.get("axes") == space.signature
        drawn = dict.fromkeys(map(space.nearest, problem.memory["drawn"] if same else ()))
        self._drawn = list(filter(space.admits, drawn))
        self._remember()

    def configs(self) -> int:
        space, wanted = self.problem.space, self.problem.samples or DEFAULT_SAMPLES
        return wanted if space.ranges else min(wanted, len(space.grid))

    def known_configs(self) -> Sequence[Config]:
        return []

    def ask(self) -> Suggestion | None:
        if not self._queue and len(self._untold) < self.configs() and (config := self._next()):
            self._untold[config] = self.problem.repeats
            self._queue.extend(Suggestion(config, k) for k in range(self.problem.repeats))
        return self._queue.popleft() if self._queue else None

    def most_ahead(self) -> float:
        return self.problem.repeats * max(_RANDOM_FIRST, self.configs() // 4)

    def tell(self, suggestion: Suggestion) -> None:
        self._untold[config := suggestion.config] -= 1
        if not self._untold[config]:
            # A failed seed makes the mean minus infinity, which steers the sampler away.
            scores = [self.problem.curve(config, k).best for k in range(self.problem.repeats)]
            self._sampler.learn(config, statistics.fmean(scores))

    def _next(self) -> Config | None:
        """An earlier launch's draws come first, since they depended on its timing."""
        if len(self._untold) < len(self._drawn):
            return self._drawn[len(self._untold)]
        new = (c for c in self._draws() if c not in self._untold and self.problem.space.admits(c))
        if config := next(new, None):
            self._drawn.append(config)
            self._remember()
        return config

    def _draws(self) -> Iterator[Config]:
        """TPE alone repeats itself, so the space's even order follows it."""
        space = self.problem.space
        if space.ranges or len(self._drawn) >= _RANDOM_FIRST:
            random = np.random.default_rng([self.problem.seed, len(self._drawn)])
            yield from self._sampler.draws(int(random.integers(2**32)))
        yield from space.even_order

    def _remember(self) -> None:
        drawn = [dict(config.shown) for config in self._drawn]
        self.memory = {"axes": self.problem.space.signature, "drawn": drawn}


class _Sampler:
    """Optuna sees a list by its values' places, so that it knows which numbers are neighbours."""

    def __init__(self, cube: Cube) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._optuna, self._cube = optuna, cube
        self._study = optuna.create_study(direction="maximize")
        self._scales = np.maximum(cube.levels - 1, 1)
        self._axes: dict[str, optuna.distributions.BaseDistribution] = {}
        for key, words, levels in zip(cube.keys, cube.words, cube.levels.tolist(), strict=True):
            if words:
                self._axes[key] = optuna.distributions.CategoricalDistribution(range(levels))
            elif levels:
                self._axes[key] = optuna.distributions.IntDistribution(0, levels - 1)
            else:
                self._axes[key] = optuna.distributions.FloatDistribution(0, 1)

    def draws(self, seed: int) -> Iterator[Config]:
        self._study.sampler = self._optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=_RANDOM_FIRST
        )
        for _ in range(_REDRAWS):
            trial = self._study.ask(self._axes)
            self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)  # It is only a draw.
            yield self._cube.decode([trial.params[key] for key in self._axes] / self._scales)

    def learn(self, config: Config, score: float) -> None:
        places = self._cube.encode(config) * self._scales
        places = np.where(self._cube.levels, places.round(), places)
        params = {k: p for k, p in zip(self._axes, places, strict=True) if k in config.shown}
        axes = {key: self._axes[key] for key in params}
        trial = self._optuna.trial.create_trial(params=params, distributions=axes, value=score)
        self._study.add_trial(trial)
