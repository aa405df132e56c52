"""Strategies that cptree does not offer, to compare with. Each pays for its winner's seeds."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from search.spec.space import Config
from search.strategies import STRATEGIES, Problem, Strategy, Suggestion


class Rival(Strategy):
    """For one worker. `problem.affordable()` is its allowance in epochs."""

    takes_ranges = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.length = problem.affordable() / problem.trials
        self._asked: dict[tuple[Config, int], int] = {}  # with the epochs that each has cost
        self._suggestions, self._waiting = self.suggestions(), False

    @abstractmethod
    def suggestions(self) -> Iterator[Suggestion]: ...

    def ask(self) -> Suggestion | None:
        if self._waiting or not (suggestion := next(self._suggestions, None)):
            return None
        self._waiting = True
        return suggestion

    def tell(self, suggestion: Suggestion) -> None:
        curve = self.problem.curve(*suggestion[:2])
        self._asked[suggestion[:2]] = len(curve.scores) + (curve.state == "failed")
        self._waiting = False

    def configs(self) -> None:
        return None

    def known_configs(self) -> list[Config]:
        return []

    def draws(self, reserve: float) -> Iterator[Config]:
        """Random configs, for as long as more than `reserve` whole trainings are left."""
        grid = self.problem.space.grid
        for k in np.random.default_rng(self.problem.seed).permutation(len(grid)):
            spent = sum(self._asked.values())
            if self._asked and spent >= self.problem.affordable() - reserve * self.length:
                return
            yield grid[k]

    def best(self) -> list[Config]:
        configs = dict.fromkeys(config for config, _ in self._asked)
        return sorted(configs, key=lambda config: -self.problem.curve(config, 0).best)

    def complete(self, among: list[Config]) -> Iterator[Suggestion]:
        """The first that does not fail."""
        seeds = range(self.problem.repeats)
        for config in among:
            yield from (Suggestion(config, seed) for seed in seeds)
            if all(self.problem.curve(config, seed).state == "finished" for seed in seeds):
                return


class RandomSearch(Rival):
    def suggestions(self) -> Iterator[Suggestion]:
        seeds = self.problem.repeats
        for config in self.draws(seeds - 0.5):
            yield from (Suggestion(config, seed) for seed in range(seeds))


class TwoEpochs(Rival):
    """Two epochs for each config, then the best three to their end."""

    def suggestions(self) -> Iterator[Suggestion]:
        yield from (Suggestion(config, 0, 2) for config in self.draws(2 + self.problem.repeats))
        three = self.best()[:3]
        yield from (Suggestion(config, 0) for config in three)
        yield from self.complete(sorted(self.best(), key=lambda config: config not in three))


class _TuneTrial(NamedTuple):
    trial_id: Config


class Asha(Rival):
    """Ray Tune's own scheduler, with its defaults."""

    def suggestions(self) -> Iterator[Suggestion]:
        from ray.tune.schedulers import ASHAScheduler

        most = self.problem.space.grid[0].profile.max_epochs
        asha = ASHAScheduler(metric="score", mode="max", max_t=most)
        rungs = [4**k for k in range(math.ceil(math.log(most, 4)))]
        for config in self.draws(self.problem.repeats - 0.5):
            asha.on_trial_add(None, trial := _TuneTrial(config))
            for epochs in [*rungs, None]:
                yield Suggestion(config, 0, epochs)
                if (curve := self.problem.curve(config, 0)).state != "open":
                    break
                result = {"training_iteration": epochs, "score": curve.scores[-1]}
                if asha.on_trial_result(None, trial, result) == asha.STOP:
                    break
        yield from self.complete(self.best())


RIVALS = {"random": RandomSearch, "two-epochs": TwoEpochs, "asha": Asha}
SEARCHES = STRATEGIES | RIVALS


def allowed(problem: Problem, search: str, trials: int, length: float, seed: int) -> Problem:
    """Each strategy gets the same allowance, in the unit that it knows."""
    samples = max(trials // problem.repeats, 1) if search == "tpe" else None
    problem = replace(problem, seed=seed, trials=trials, samples=samples)
    return replace(problem, affordable=lambda: trials * length)
