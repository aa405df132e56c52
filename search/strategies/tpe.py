"""Optuna's tree-structured Parzen estimator, on the mean score of whole seed groups."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Iterator
from typing import Any

from cptree.settings import Value
from search.space import Axis, Point, Range, Space
from search.strategies.base import Arena, Need, Strategy

DEFAULT_SAMPLES = 20
# Round sizes ignore the number of workers and of samples, so any launch draws the same configs.
FIRST_ROUND = 6
LATER_ROUNDS = 2
_REDRAWS = 20


class Tpe(Strategy):
    def configs(self, space: Space) -> int:
        wanted = self.samples or DEFAULT_SAMPLES
        return wanted if space.ranges else min(wanted, len(space.grid))

    def known_configs(self, space: Space) -> list[Point]:
        return []

    def rounds(self, arena: Arena) -> Iterator[list[Need]]:
        sampler = _Sampler(arena.space)
        seen: set[Point] = set()
        while room := self.configs(arena.space) - len(seen):
            drawn = {}
            for _ in range(min(room, LATER_ROUNDS if seen else FIRST_ROUND)):
                if draw := sampler.draw_new(seen):
                    seen.add(draw[0])
                    drawn[draw[0]] = draw[1]
            if not drawn:
                return
            yield [Need(point, seed) for point in drawn for seed in arena.seeds]
            for point, trial in drawn.items():
                # A failed seed makes the mean minus infinity, which steers the sampler away.
                scores = [arena.curve(point, seed).best for seed in arena.seeds]
                sampler.study.tell(trial, statistics.fmean(scores))


class _Sampler:
    def __init__(self, space: Space) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        tpe = optuna.samplers.TPESampler(seed=0, n_startup_trials=FIRST_ROUND)
        self.study = optuna.create_study(direction="maximize", sampler=tpe)
        self._ignored = optuna.trial.TrialState.FAIL
        self._space = space

    def draw_new(self, seen: Collection[Point]) -> tuple[Point, Any] | None:
        """A config that has not been drawn, with its Optuna trial. TPE alone repeats itself."""
        if len(seen) < FIRST_ROUND and not self._space.ranges:
            return self._next_on_grid(seen)
        for _ in range(_REDRAWS):
            point, trial = self._ask()
            if point not in seen:
                return point, trial
            self.study.tell(trial, state=self._ignored)
        return self._next_on_grid(seen)

    def _next_on_grid(self, seen: Collection[Point]) -> tuple[Point, Any] | None:
        point = next((point for point in self._space.even_order if point not in seen), None)
        if point is None:
            return None
        axes = self._space.axes
        self.study.enqueue_trial({k: _encode(axes[k], v) for k, v in point.config.items()})
        return self._ask()

    def _ask(self) -> tuple[Point, Any]:
        trial = self.study.ask()
        values = {key: _suggest(trial, key, axis) for key, axis in self._space.axes.items()}
        return self._space.point(values), trial


def _suggest(trial: Any, key: str, axis: Axis) -> Value:
    if isinstance(axis, Range) and isinstance(axis.low, int):
        return trial.suggest_int(key, axis.low, axis.high, log=axis.log)
    if isinstance(axis, Range):
        # Three digits are plenty, read well, and hide last-bit differences between machines.
        drawn = float(f"{trial.suggest_float(key, axis.low, axis.high, log=axis.log):.3g}")
        return min(max(drawn, axis.low), axis.high)
    if isinstance(axis[0], bool | str):
        return trial.suggest_categorical(key, axis)
    # By rank, so that the estimator knows which values are neighbours.
    return sorted(axis)[trial.suggest_int(key, 0, len(axis) - 1)]


def _encode(axis: Axis, value: Value) -> Value:
    if isinstance(axis, Range) or isinstance(value, bool | str):
        return value
    return sorted(axis).index(value)
