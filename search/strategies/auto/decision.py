"""One decision: every config that could train, what each stretch is worth, and what it costs.

A stretch of training would move its config's forecast. Its worth is how much that should raise
the best of all forecasts (the knowledge gradient), divided by its cost.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import ndtr

from search.spec.space import Config
from search.strategies.auto.allowance import Allowance
from search.strategies.auto.candidates import Candidates
from search.strategies.auto.feasibility import Feasibility
from search.strategies.auto.forecast import Forecast
from search.strategies.auto.history import History
from search.strategies.base import Suggestion

_LEADERS = 5  # around which new configs are looked for
_AT_ONCE = 0.02  # of what has been spent: so little more would hardly change the forecast
_LITTLE = 0.1  # of a training, likewise
_RANDOM_SHARE = 1 / 4  # of first looks at new configs, since a model can be sure of the wrong hill
_NO_WINNER = 3.0  # what it costs to end without one, in deviations of the scores
_TIME_MARGIN = 1.5  # Seeds differ in length, and a worker may not come free at once.
_NORMAL_TAIL = 5.0  # deviations, past which a gain falls off slowly, so that it still ranks


class Decision:
    def __init__(
        self,
        history: History,
        forecast: Forecast,
        allowance: Allowance,
        feasibility: Feasibility,
        candidates: Candidates,
    ) -> None:
        self._history, self._forecast, self._allowance = history, forecast, allowance
        self._feasibility, self._candidates = feasibility, candidates
        order = np.argsort(-forecast.tried.mean, kind="stable").tolist()
        self._ranked = [k for k in order if not history.barred(forecast.configs[k])]

    def completion(self) -> list[Suggestion]:
        """All that the best config lacks, of those that lack something and can be paid for."""
        forecast, ranked = self._forecast, self._ranked
        if not self._history.backed():  # Then any winner is better than a fine config that fails.
            risks = forecast.risks() - _NO_WINNER * np.log(self._feasibility.of(forecast.configs))
            ranked = sorted(ranked, key=(risks - forecast.tried.mean).__getitem__)
        for config in (forecast.configs[k] for k in ranked):
            idle = self._history.idle(config)
            if idle and self._allowance.can_complete(config, self._owed(idle)):
                return [Suggestion(config, repeat) for repeat, _ in idle]
        return []

    def reserve(self, wave: float) -> np.ndarray:
        """For the `completion`, or for the other workers of the last `wave`, if they take more.

        That wave only completes configs, because nothing can follow on what it learns.
        """
        if not (suggestions := self.completion()):
            return np.zeros(2)
        config = suggestions[0].config
        owed = self._owed(self._history.idle(config))
        return self._allowance.to_win(config, max(owed, wave - 1)) * (1, _TIME_MARGIN)

    def stretches(self, reserve: np.ndarray, random: np.random.Generator) -> list[Suggestion]:
        """The worthiest, as far as they leave the reserve."""
        history, forecast, allowance = self._history, self._forecast, self._allowance
        leaders = forecast.vectors[self._ranked[:_LEADERS]]
        new = self._candidates.promising(leaders, self._promise, random)
        configs = [*(forecast.configs[k] for k in self._ranked), *new]
        if not configs:
            return []
        idle = [history.idle(config) for config in configs]
        done = np.array([repeats[0][1] if repeats else 0 for repeats in idle])
        prices = allowance.prices(configs)
        owed = np.array([self._owed(repeats) for repeats in idle])
        worth = np.concatenate(
            [self._worth_of_tried(done), self._worth_of_new(self._candidates.vectors(new))]
        )
        worth *= (self._feasibility.of(configs) / prices[:, int(allowance.by_time)])[:, None]
        possible = allowance.covers(owed[:, None] * prices) & [bool(repeats) for repeats in idle]

        suggestions: dict[Config, Suggestion] = {}
        total, trainings = reserve, 0.0
        at_once = max(_AT_ONCE * allowance.spent, _LITTLE)
        for k in filter(possible.__getitem__, np.argsort(-worth.max(axis=1), kind="stable")):
            # Once a seed has finished, it is known how long the others and the final runs take.
            timed = history.any_finished(configs[k])
            if timed and not allowance.can_complete(configs[k], owed[k]):
                continue
            # Where a trial can go on from a pause, a look after each stage is free. Where it
            # cannot, a look after the first still costs little.
            stepwise = history.resumable or not done[k]
            end = forecast.ends[np.argmax(worth[k] > 0 if stepwise else worth[k])]
            step = history.step(done[k], end)
            total, trainings = total + step * prices[k], trainings + step
            if not allowance.covers(total) or (suggestions and trainings > at_once):
                break
            config = configs[k]
            if end and k >= len(self._ranked) and random.random() < _RANDOM_SHARE:
                config = self._any_other(config, random)
            suggestions[config] = Suggestion(config, idle[k][0][0], end)
        return list(suggestions.values())

    def _any_other(self, config: Config, random: np.random.Generator) -> Config:
        """A random new config in its place, unless that is much dearer or unlikely to count."""
        for other in self._candidates.some(random, 1):
            own, its = self._allowance.prices([config, other])
            if np.all(its <= 2 * own) and self._feasibility.of([other])[0] > 1 / 2:
                return other
        return config

    def _promise(self, vectors: np.ndarray) -> np.ndarray:
        """Of configs that are only vectors so far, for their cost."""
        worth = self._worth_of_new(vectors).max(axis=1) * self._feasibility.of_vectors(vectors)
        return worth / self._allowance.dearness(vectors)

    def _worth_of_tried(self, done: np.ndarray) -> np.ndarray:
        """Each competes with the leader, and the leader with the second."""
        mean, news = (part[self._ranked] for part in self._forecast.tried)
        top, second = [*mean[:2], 0.0, 0.0][:2]
        gaps = mean - top
        gaps[:1] = top - second
        return self._worth(gaps, news, done[: len(gaps)])

    def _worth_of_new(self, vectors: np.ndarray) -> np.ndarray:
        """It cannot win untrained, so a lead that is expected of it is a gain as well."""
        mean, news = self._forecast.of_new(vectors)
        top = self._forecast.tried.mean[self._ranked[0]] if self._ranked else mean
        worth = self._worth(np.minimum(mean - top, 0), news, np.zeros(len(mean)))
        worth += np.maximum(mean - top, 0)[:, None] / self._history.length
        if len(self._history.ends) == 1:  # Then a look at a far corner costs a whole training.
            worth *= self._candidates.plausibility(vectors)[:, None]
        return worth

    def _owed(self, idle: list[tuple[int, int]]) -> float:
        return sum(self._history.step(epochs, None) for _, epochs in idle)

    def _worth(self, gaps: np.ndarray, news: np.ndarray, done: np.ndarray) -> np.ndarray:
        """[config, stage]: of each epoch, if a trial goes from `done` to the end of that stage."""
        history, done = self._history, done[:, None]
        ends = np.array([end or math.inf for end in self._forecast.ends])
        reached = np.minimum(ends, np.maximum(history.length, 1.25 * done))
        epochs = np.maximum(reached - history.resumable * done, 1)
        ahead = ends > done
        return ahead * expected_gain(gaps[:, None], np.cumsum(news * ahead, axis=1)) / epochs


def expected_gain(gap: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """What news of this variance about one of two configs, `gap` apart, adds to the better."""
    deviation = np.sqrt(np.maximum(variance, 1e-12))
    z = np.abs(gap) / deviation
    near = np.minimum(z, _NORMAL_TAIL)
    tail = np.exp(-(near**2) / 2) / math.sqrt(2 * math.pi) - near * ndtr(-near)
    return deviation * tail / (1 + z - near) ** 2
