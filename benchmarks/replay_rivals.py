"""Strategies that cptree does not offer, to compare with. Each pays for its winner's seeds."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from unittest.mock import Mock

import numpy as np

from search.spec.space import Point
from search.strategies import Arena, Need, Strategy


class Rival(Strategy):
    """For one worker. `arena.affordable()` is its allowance in epochs."""

    takes_ranges = True

    def __init__(self, arena: Arena) -> None:
        super().__init__(arena)
        self.length = arena.affordable() / arena.trials
        self._asked: dict[tuple[Point, int], None] = {}
        self._needs, self._waiting = self.needs(), False

    @abstractmethod
    def needs(self) -> Iterator[Need]: ...

    def ask(self) -> Need | None:
        if self._waiting or not (need := next(self._needs, None)):
            return None
        self._waiting, self._asked[need[:2]] = True, None
        return need

    def tell(self, need: Need) -> None:
        self._waiting = False

    def configs(self) -> None:
        return None

    def known_configs(self) -> list[Point]:
        return []

    def draws(self, reserve: float) -> Iterator[Point]:
        """Random configs, for as long as more than `reserve` whole trainings are left."""
        grid = self.arena.space.grid
        for k in np.random.default_rng(self.arena.seed).permutation(len(grid)):
            curves = (self.arena.curve(*trial) for trial in self._asked)
            spent = sum(len(curve.scores) + (curve.state == "failed") for curve in curves)
            if self._asked and spent >= self.arena.affordable() - reserve * self.length:
                return
            yield grid[k]

    def best(self) -> list[Point]:
        points = dict.fromkeys(point for point, _ in self._asked)
        return sorted(points, key=lambda point: -self.arena.curve(point, 0).best)

    def complete(self, among: list[Point]) -> Iterator[Need]:
        """The first that does not fail."""
        seeds = range(self.arena.repeats)
        for point in among:
            yield from (Need(point, seed) for seed in seeds)
            if all(self.arena.curve(point, seed).state == "finished" for seed in seeds):
                return


class RandomSearch(Rival):
    def needs(self) -> Iterator[Need]:
        seeds = self.arena.repeats
        for point in self.draws(seeds - 0.5):
            yield from (Need(point, seed) for seed in range(seeds))


class TwoEpochs(Rival):
    """Two epochs for each config, then the best three to their end."""

    def needs(self) -> Iterator[Need]:
        yield from (Need(point, 0, 2) for point in self.draws(2 + self.arena.repeats))
        three = self.best()[:3]
        yield from (Need(point, 0) for point in three)
        yield from self.complete(sorted(self.best(), key=lambda point: point not in three))


class Asha(Rival):
    """Ray Tune's own scheduler, with its defaults."""

    def needs(self) -> Iterator[Need]:
        from ray.tune.schedulers import ASHAScheduler

        most = self.arena.space.grid[0].pace.max_epochs
        asha = ASHAScheduler(metric="score", mode="max", max_t=most)
        rungs = [4**k for k in range(math.ceil(math.log(most, 4)))]
        for point in self.draws(self.arena.repeats - 0.5):
            asha.on_trial_add(None, trial := Mock(trial_id=point))
            for epochs in [*rungs, None]:
                yield Need(point, 0, epochs)
                if (curve := self.arena.curve(point, 0)).state != "open":
                    break
                result = {"training_iteration": epochs, "score": curve.scores[-1]}
                if asha.on_trial_result(None, trial, result) == asha.STOP:
                    break
        yield from self.complete(self.best())


RIVALS = {"random": RandomSearch, "two-epochs": TwoEpochs, "asha": Asha}
