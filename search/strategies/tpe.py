"""Optuna's TPE sampler, on the mean score of whole seed groups."""

from __future__ import annotations

import statistics
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from search.spec.space import Config, Values
from search.strategies.base import Problem, Strategy, Suggestion
from search.strategies.cube import Cube
from search.strategies.tried import Tried

DEFAULT_SAMPLES = 20
_RANDOM_FIRST = 6  # configs
_REDRAWS = 20
_RANDOM_DRAWS = 2048
_PENALTY = 1e100  # for each unit of violation, so that no score makes up for any


class Tpe(Strategy):
    """It draws whenever a worker is free, from the groups that are whole by then."""

    takes_ranges = whole_groups = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        space = problem.space
        self._cube = Cube(space)
        self._sampler = _Sampler(self._cube)
        self._tried = Tried(problem)
        self._untold: dict[Config, set[int]] = {}  # the repeats of each unfinished group
        self._queue: deque[Suggestion] = deque()
        same = problem.memory.get("axes") == space.signature
        drawn = dict.fromkeys(map(space.nearest, problem.memory["drawn"] if same else ()))
        self._drawn = list(filter(space.admits, drawn))
        # An earlier launch's draws come first, since they depended on its timing.
        self._given = deque(dict.fromkeys([*problem.starts, *self._drawn]))
        self._remember()

    def configs(self) -> int:
        space, starts = self.problem.space, self.problem.starts
        wanted = max(self.problem.samples or DEFAULT_SAMPLES, len(starts))
        return int(min(wanted, space.size + len(starts) if space.ranges else len(self._listed)))

    def known_configs(self) -> Sequence[Config]:
        return self.problem.starts

    def ask(self) -> Suggestion | None:
        if not self._queue and len(self._tried) < self.configs() and (config := self._next()):
            self._tried.add(config)
            self._untold[config] = set(range(self.problem.repeats))
            self._queue.extend(self.problem.group(config))
        return self._queue.popleft() if self._queue else None

    def most_ahead(self) -> float:
        return self.problem.repeats * max(_RANDOM_FIRST, self.configs() // 4)

    def tell(self, suggestion: Suggestion) -> None:
        if (config := suggestion.config) not in self._untold:
            return
        self._tried.update(config)
        self._untold[config].discard(suggestion.repeat)
        if not self._untold[config]:
            del self._untold[config]
            if self.problem.space.contains(config):
                self._sampler.learn(self._tried.read[config], self._merit(config))

    def _merit(self, config: Config) -> float:
        """TPE heeds only their order. Last come those with a lost seed, at minus infinity."""
        scores = [self.problem.curve(config, k).best for k in range(self.problem.repeats)]
        violation = max(self.problem.violation(config) or 0, 0)
        return statistics.fmean(scores) - _PENALTY * violation

    def _next(self) -> Config | None:
        if self._given:
            return self._given.popleft()
        if self._tried.hopeless:
            return None
        new = (c for c in self._draws() if c not in self._tried and self.problem.space.admits(c))
        if config := next(new, None):
            self._drawn.append(config)
            self._remember()
        return config

    def _draws(self) -> Iterator[Config]:
        """TPE alone repeats itself, so random draws and the space's even order follow it."""
        space, drawn = self.problem.space, len(self._drawn)
        random = np.random.default_rng([self.problem.seed, drawn])
        if space.ranges or drawn >= _RANDOM_FIRST:
            vectors = self._sampler.draws(int(random.integers(2**32)))
            yield from (self._cube.decode(vector, drawn) for vector in vectors)
        if space.ranges:
            vectors = iter(self._cube.draw(_RANDOM_DRAWS, random))
            yield from (self._cube.decode(vector, drawn) for vector in vectors)
        else:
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
        for k, (words, levels) in enumerate(zip(cube.words, cube.levels.tolist(), strict=True)):
            key = str(k)
            if words:
                self._axes[key] = optuna.distributions.CategoricalDistribution(range(levels))
            elif levels:
                self._axes[key] = optuna.distributions.IntDistribution(0, levels - 1)
            else:
                self._axes[key] = optuna.distributions.FloatDistribution(0, 1)

    def draws(self, seed: int) -> Iterator[np.ndarray]:
        self._study.sampler = self._optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=_RANDOM_FIRST
        )
        for _ in range(_REDRAWS):
            trial = self._study.ask(self._axes)
            self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)  # It is only a draw.
            yield np.array([trial.params[key] for key in self._axes]) / self._scales

    def learn(self, values: Values, score: float) -> None:
        places = self._cube.encode(values) * self._scales
        places = np.where(self._cube.levels, places.round(), places)
        params = {k: p for k, p in zip(self._axes, places, strict=True) if not np.isnan(p)}
        axes = {key: self._axes[key] for key in params}
        trial = self._optuna.trial.create_trial(params=params, distributions=axes, value=score)
        self._study.add_trial(trial)
