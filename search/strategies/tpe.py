"""Optuna's tree-structured Parzen estimator, on the mean score of whole seed groups."""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

from search.spec.space import Axis, Config, Range, Space, Value
from search.strategies.base import Problem, Strategy, Suggestion

DEFAULT_SAMPLES = 20
# Configs drawn at a time. With one worker these sizes give the draws that stored studies have.
FIRST_ROUND = 6
LATER_ROUNDS = 2
_REDRAWS = 20
_STEPS_PER_DRAW = 10  # of a range, so that rounding seldom makes two draws one


class Tpe(Strategy):
    """It draws whenever a worker is free, from the groups that are whole by then."""

    takes_ranges = whole_groups = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._sampler = _Sampler(problem.space, problem.seed, max(self.configs(), DEFAULT_SAMPLES))
        self._drawn: dict[Config, Any] = {}  # each with its Optuna trial
        self._untold: dict[Config, int] = {}
        self._queue: deque[Suggestion] = deque()
        axes = problem.space.signature
        earlier = problem.memory.get("drawn", []) if problem.memory.get("axes") == axes else []
        distinct = {problem.space.nearest(chosen): chosen for chosen in earlier}
        admitted = [chosen for config, chosen in distinct.items() if problem.space.admits(config)]
        self.memory = {"axes": axes, "drawn": admitted}

    def configs(self) -> int:
        space, wanted = self.problem.space, self.problem.samples or DEFAULT_SAMPLES
        return wanted if space.ranges else min(wanted, len(space.grid))

    def known_configs(self) -> Sequence[Config]:
        return []

    def ask(self) -> Suggestion | None:
        if not self._queue:
            self._learn()
            room = self.configs() - len(self._drawn)
            for _ in range(min(room, LATER_ROUNDS if self._drawn else FIRST_ROUND)):
                self._draw()
        return self._queue.popleft() if self._queue else None

    def most_ahead(self) -> float:
        return self.problem.repeats * max(FIRST_ROUND, self.configs() // 4)

    def tell(self, suggestion: Suggestion) -> None:
        self._untold[suggestion.config] -= 1

    def _learn(self) -> None:
        for config in [config for config, left in self._untold.items() if not left]:
            del self._untold[config]
            # A failed seed makes the mean minus infinity, which steers the sampler away.
            scores = [self.problem.curve(config, k).best for k in range(self.problem.repeats)]
            self._sampler.study.tell(self._drawn[config], statistics.fmean(scores))

    def _draw(self) -> None:
        """An earlier launch's draws come first, since they depended on its timing."""
        earlier = self.memory["drawn"][len(self._drawn) :][:1]
        wanted = self.problem.space.nearest(earlier[0]) if earlier else None
        if draw := self._sampler.draw_new(self._drawn, wanted):
            config, self._drawn[config] = draw
            self._untold[config] = self.problem.repeats
            if not earlier:
                self.memory = {**self.memory, "drawn": [*self.memory["drawn"], dict(config.shown)]}
            self._queue.extend(Suggestion(config, k) for k in range(self.problem.repeats))


class _Sampler:
    def __init__(self, space: Space, seed: int, draws: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        tpe = optuna.samplers.TPESampler(seed=seed, n_startup_trials=FIRST_ROUND)
        self.study = optuna.create_study(direction="maximize", sampler=tpe)
        self._ignored = optuna.trial.TrialState.FAIL
        self._space, self._steps = space, _STEPS_PER_DRAW * draws

    def draw_new(
        self, seen: Collection[Config], wanted: Config | None
    ) -> tuple[Config, Any] | None:
        """A config that has not been drawn, with its Optuna trial. TPE alone repeats itself."""
        for _ in range(_REDRAWS if len(seen) >= FIRST_ROUND or self._space.ranges else 0):
            config, trial = self._ask()
            new = config not in seen and self._space.admits(config)
            if new and wanted in (None, config):
                return config, trial
            self.study.tell(trial, state=self._ignored)
            if new:
                break
        unseen = (config for config in self._space.even_order if config not in seen)
        if (chosen := wanted or next(unseen, None)) is None:
            return None
        axes = self._space.axes
        self.study.enqueue_trial({k: _encode(axes[k], v) for k, v in chosen.shown.items()})
        return chosen, self._ask()[1]

    def _ask(self) -> tuple[Config, Any]:
        trial = self.study.ask()
        values = {k: _suggest(trial, k, axis, self._steps) for k, axis in self._space.axes.items()}
        return self._space.config(values), trial


def _suggest(trial: Any, key: str, axis: Axis, steps: int) -> Value:
    if isinstance(axis, Range) and isinstance(axis.low, int):
        return trial.suggest_int(key, axis.low, axis.high, log=axis.log)
    if isinstance(axis, Range):
        return _rounded(trial.suggest_float(key, axis.low, axis.high, log=axis.log), axis, steps)
    if _unordered(axis):
        return trial.suggest_categorical(key, axis)
    # By rank, so that the estimator knows which values are neighbours.
    return sorted(axis)[trial.suggest_int(key, 0, len(axis) - 1)]


def _rounded(value: float, axis: Range, steps: int) -> float:
    """Few digits read well and hide last-bit differences. A narrow range needs more than three."""
    width = value * math.log(axis.high / axis.low) if axis.log else axis.high - axis.low
    first = math.floor(math.log10(abs(value) or width))
    digits = max(3, 1 + first - math.floor(math.log10(width / steps)))
    return min(max(float(f"{value:.{digits}g}"), axis.low), axis.high)


def _encode(axis: Axis, value: Value) -> Value:
    if isinstance(axis, Range) or _unordered(axis):
        return value
    return sorted(axis).index(value)


def _unordered(values: Sequence[Value]) -> bool:
    return any(isinstance(value, bool | str) for value in values)
