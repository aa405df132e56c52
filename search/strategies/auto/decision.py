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
_NO_WINNER = 3.0  # what it costs to end without one, in deviations of the scores
_NORMAL_TAIL = 5.0  # deviations, past which a gain falls off slowly, so that it still ranks


class Decision:
    def __init__(
        self, history: History, forecast: Forecast, allowance: Allowance, feasibility: Feasibility
    ) -> None:
        self._history, self._forecast, self._allowance = history, forecast, allowance
        self._feasibility = feasibility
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
            if idle and self._allowance.covers(self._owed(idle) * self._allowance.prices([config])):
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
        return max(owed, wave - 1) * self._allowance.prices([config])[0]

    def stretches(
        self, candidates: Candidates, reserve: np.ndarray, random: np.random.Generator
    ) -> list[Suggestion]:
        """The worthiest, as far as they leave the reserve."""
        history, forecast, allowance = self._history, self._forecast, self._allowance
        tried, ranked = forecast.tried, self._ranked
        top, second = [*tried.mean[ranked[:2]], 0.0, 0.0][:2]
        feasibility = self._feasibility

        def gaps_if_new(mean: np.ndarray) -> np.ndarray:
            """One that may turn out unable to win has no lead to lose."""
            if not feasibility.limited:
                return mean - top
            return np.minimum(mean - top, 0) if ranked else np.zeros(len(mean))

        def worth_if_new(vectors: np.ndarray) -> np.ndarray:
            mean, news = forecast.of_new(vectors)
            worth = self._worth(gaps_if_new(mean), news, np.zeros(len(mean))).max(axis=1)
            return worth * feasibility.of_vectors(vectors) / allowance.dearness(vectors)

        new = candidates.promising(forecast.vectors[ranked[:_LEADERS]], worth_if_new, random)
        configs: list[Config] = [*(forecast.configs[k] for k in ranked), *new]
        if not configs:
            return []
        untried = forecast.of_new(candidates.vectors(new))
        gaps = np.concatenate([tried.mean[ranked] - top, gaps_if_new(untried.mean)])
        if ranked:
            gaps[0] = top - second
        idle = [history.idle(config) for config in configs]
        done = np.array([repeats[0][1] if repeats else 0 for repeats in idle])
        prices = allowance.prices(configs)
        owed = np.array([self._owed(repeats) for repeats in idle])
        worth = self._worth(gaps, np.concatenate([tried.news[ranked], untried.news]), done)
        worth *= (feasibility.of(configs) / prices[:, int(allowance.by_time)])[:, None]
        possible = allowance.covers(owed[:, None] * prices) & [bool(repeats) for repeats in idle]

        suggestions: list[Suggestion] = []
        total, trainings = reserve, 0.0
        for k in filter(possible.__getitem__, np.argsort(-worth.max(axis=1), kind="stable")):
            # Where a trial can go on from a pause, a look after each stage is free.
            stage = np.argmax(worth[k] > 0 if history.resumable else worth[k])
            step = history.step(done[k], forecast.ends[stage])
            total, trainings = total + step * prices[k], trainings + step
            if not allowance.covers(total) or (
                suggestions and trainings > _AT_ONCE * allowance.spent
            ):
                break
            suggestions.append(Suggestion(configs[k], idle[k][0][0], forecast.ends[stage]))
        return suggestions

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
