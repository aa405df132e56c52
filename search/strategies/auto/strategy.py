"""The course of a search.

1. A central config trains to its end, and some far-flung ones for a first stage.
2. From then on each free worker gets the stretch of training that is worth most for its cost.
   Some trials heed no early score and train to their end, as far as `guard` allows.
3. When the cap or the budget comes near, what is left completes the best configs' seeds.

A decision depends only on the curves and on what `memory` holds, and on time only under a budget.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cptree.errors import InputError
from search.spec.space import Config
from search.strategies.auto import guard
from search.strategies.auto.allowance import Allowance
from search.strategies.auto.candidates import Candidates
from search.strategies.auto.decision import Decision
from search.strategies.auto.evenness import Spreads
from search.strategies.auto.feasibility import Feasibility
from search.strategies.auto.forecast import Forecast
from search.strategies.auto.history import History
from search.strategies.auto.process import Shape
from search.strategies.base import Problem, Strategy, Suggestion

_FEWEST_CONFIGS = 3  # for a model
_OPENING_SHARE = 1 / 4  # of the allowance, at most, for configs that no model chose
_INSURANCE_SHARE = 1 / 8  # likewise, for the seeds of a config to fall back on
_WAVES = 4  # A cap is spent in at least so many waves of workers, or little could be learnt.
_REFIT = 1.2  # The model's shape is fitted again when the data have grown by this factor.


class Auto(Strategy):
    takes_ranges = stops_early = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        if problem.trials is not None and problem.trials < problem.repeats:
            raise InputError(
                f"--trials {problem.trials} is too few: the winner alone takes {problem.repeats} "
                "trainings, one for each seed"
            )
        if problem.trials is not None and problem.trials < problem.repeats * len(problem.starts):
            raise InputError(
                f"--trials {problem.trials} is too few: the configs of --start alone take "
                f"{problem.repeats * len(problem.starts)} trainings, one for each seed"
            )
        self._history = history = History(problem)
        self._candidates = Candidates(problem.space, history.tried)
        self._axes = len(self._candidates.cube.keys)
        self._usual = max(20, 10 * len(set(self._candidates.cube.keys)) + 3 * problem.repeats)
        self._usual += problem.repeats * len(problem.starts)  # without a cap or a budget
        self._reach: float = self._usual  # the trainings that the search will have cost at its end
        self._decisions: int = history.earlier.get("decisions", 0)
        self._checks: int = history.earlier.get("checks", 0)
        self._fitted: int = history.earlier.get("fitted", 0)  # the size of the data at that time
        self._shape: list[float] = history.earlier.get("shape", [])
        starts = (each for start in problem.starts for each in problem.group(start))
        running = (trial.suggestion for trial in history.trials if trial.running)
        self._queue = deque(dict.fromkeys([*starts, *running]))
        self._remember()

    def ask(self) -> Suggestion | None:
        if not self._queue and (suggestions := self._decide()):
            self._decisions += 1
            for suggestion in suggestions:
                self._history.start(suggestion)
            self._queue.extend(suggestions)
            self._remember()
        return self._queue.popleft() if self._queue else None

    def tell(self, suggestion: Suggestion) -> None:
        self._history.settle(suggestion)
        self._remember()

    def most_ahead(self) -> float:
        return max(self._usual, len(self._history.trials)) / _WAVES

    def configs(self) -> None:
        return None

    def known_configs(self) -> Sequence[Config]:
        return list(dict.fromkeys([*self.problem.starts, *self._history.groups]))

    def trainings(self) -> float:
        cap = self._cap()
        everything = (self.problem.space.size + len(self.problem.starts)) * self.problem.repeats
        return min(cap if cap < math.inf else self._reach, everything)

    def findings(self) -> Mapping[str, Any]:
        history = self._history
        even = Spreads.of(history, self._axes).even
        return {"ending": self._ending(even), "trainings": round(history.spent(), 2)}

    def _decide(self) -> list[Suggestion]:
        history, cap = self._history, self._cap()
        running = [trial for trial in history.trials if trial.running]
        if sum(map(history.cost, running)) + 1 > max(cap / _WAVES, 2):
            return []
        self._candidates.learn_unread()
        self._feasibility = Feasibility(history, self._candidates)
        allowance, random = Allowance(history, self._candidates, cap), self._random()
        if math.isfinite(allowance.trainings):
            self._reach = allowance.spent + allowance.trainings
        suggestions = self._opening(allowance, random) or self._informed(allowance, random)
        if suggestions or running or history.backed():
            return suggestions
        # A table needs a winner, so it is for the schedule to say that there is no time for one.
        allowance.ignore_time()
        last = self._decision(self._forecast(), allowance).completion() if history.tried else []
        return self._in_turn(last) or self._far_config(None, allowance, random)

    def _opening(self, allowance: Allowance, random: np.random.Generator) -> list[Suggestion]:
        """While there are too few configs for a model."""
        history = self._history
        scouts = len(history.lengths) + sum(t.running and not t.epochs for t in history.trials)
        if scouts < guard.scouts(history, self._reach):
            return self._far_config(None, allowance, random)
        wanted: float = self._axes + 2
        if len(history.ends) == 1:  # Then each is a whole training.
            wanted = min(wanted, max(_FEWEST_CONFIGS, _OPENING_SHARE * self._reach))
        few = len(history.tried) < wanted
        return self._far_config(history.ends[0], allowance, random) if few else []

    def _far_config(
        self, end: int | None, allowance: Allowance, random: np.random.Generator
    ) -> list[Suggestion]:
        """One that is far from all others, for its cost, if a winner can still be paid for."""
        history, candidates = self._history, self._candidates
        # Under a budget the first must be cheap, and otherwise it should be good.
        first = not (history.tried.read or allowance.by_time)
        if not (configs := candidates.central(random) if first else candidates.some(random)):
            return []
        prices = allowance.prices(configs)
        worth = candidates.distances(configs) * self._feasibility.of(configs)
        if len(history.ends) == 1:
            worth *= candidates.plausibility(candidates.vectors(configs))
        k = np.argmax(worth / prices[:, int(allowance.by_time)])
        begun = not all(map(history.barred, history.groups))
        wanted = self.problem.repeats - 1 + (history.step(0, end) if begun else 1)
        return [Suggestion(configs[k], 0, end)] if allowance.covers(wanted * prices[k]) else []

    def _informed(self, allowance: Allowance, random: np.random.Generator) -> list[Suggestion]:
        history = self._history
        spreads, backed = Spreads.of(history, self._axes), history.backed()
        if not history.tried or (spreads.even and backed):
            return []
        decision = self._decision(self._forecast(), allowance)
        if spreads.wants_seeds and (suggestions := decision.completion()):
            return suggestions
        if not backed and self._insures(allowance) and (suggestions := decision.completion()):
            return self._in_turn(suggestions)
        reserve = decision.reserve(wave=min(self.problem.workers(), self._reach / _WAVES))
        share = guard.checks_share(history, self._reach, self._checks)
        if len(history.ends) > 1 and self._checks + 1 <= share * allowance.spent:
            self._checks += 1
            final = Forecast(history, self._candidates, whole=True)
            final.condition(final.fit(Shape.prior(self._axes, 1)))
            check = self._decision(final, allowance)
            if suggestions := check.stretches(reserve, random):
                return suggestions[:1]
        return decision.stretches(reserve, random) or self._in_turn(decision.completion())

    def _in_turn(self, seeds: list[Suggestion]) -> list[Suggestion]:
        """One worker loses no time by looking at each seed before it pays for the next."""
        return seeds[:1] if self.problem.workers() == 1 else seeds

    def _insures(self, allowance: Allowance) -> bool:
        """Whether to complete a group now, as a winner to fall back on should the last seeds fail.

        Under a budget that could be a dear config, and the schedule keeps time for a winner anyway.
        """
        history, repeats = self._history, self.problem.repeats
        halfway = allowance.spent >= max(allowance.trainings, 2 * repeats)
        cheap = repeats - 1 <= _INSURANCE_SHARE * self._reach
        risky = any(map(history.barred, history.groups))
        return halfway and (cheap or risky) and not allowance.by_time

    def _decision(self, forecast: Forecast, allowance: Allowance) -> Decision:
        return Decision(self._history, forecast, allowance, self._feasibility, self._candidates)

    def _forecast(self) -> Forecast:
        forecast = Forecast(self._history, self._candidates)
        prior = Shape.prior(self._axes, len(self._history.ends))
        if len(self._shape) != len(prior.logs):
            self._shape, self._fitted = prior.logs.tolist(), 0
        size = sum(len(trial.bests) for trial in self._history.trials)
        if size > _REFIT * self._fitted:
            self._shape, self._fitted = forecast.fit(self._as_shape()).logs.tolist(), size
        forecast.condition(self._as_shape())
        return forecast

    def _as_shape(self) -> Shape:
        return Shape.of(np.array(self._shape), self._axes)

    def _cap(self) -> float:
        timed = math.isfinite(self.problem.seconds_left())
        return self.problem.trials or (math.inf if timed else self._usual)

    def _ending(self, even: bool) -> str:
        history = self._history
        if history.tried.hopeless:
            return "It gave up, because nearly every config was skipped."
        if not self._candidates.some(self._random(), 1) and all(
            history.barred(config) or not history.idle(config) for config in history.groups
        ):
            return "It trained every config."
        if even:
            return "It ended early, because the configs differ by no more than seeds do."
        cap, timed = self._cap(), math.isfinite(self.problem.seconds_left())
        if timed and history.spent() <= cap - self.problem.repeats:
            return "It used its share of the budget."
        cure = "" if history.backed() else ", so raise --trials"
        return f"It reached its cap of {cap:g} trainings{cure}."

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self.problem.seed, self._decisions])

    def _remember(self) -> None:
        own = {"decisions": self._decisions, "fitted": self._fitted, "shape": self._shape}
        self.memory = self._history.as_json() | own | {"checks": self._checks}
