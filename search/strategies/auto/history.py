"""The trials of one search, and what they cost in whole trainings."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from search.spec.space import Config
from search.spec.values import canonical
from search.strategies.base import Curve, Problem, Suggestion
from search.strategies.tried import Tried

_STAGE_GROWTH = 2.5
_MOST_STAGES = 5
_MEASURED = 5  # finished trials settle the length of a whole training


@dataclass(eq=False)
class Training:
    """One config on one repeat, as far as this search has taken it."""

    config: Config
    repeat: int
    curve: Curve  # as it was when it last stood still
    epochs: int | None = 0  # that were last asked for. 0: the study had it already
    extra: int = 0  # epochs that were trained again, less those that the study had already
    running: bool = False
    bests: list[float] = field(default_factory=list)  # at the end of each stage that it passed

    @property
    def suggestion(self) -> Suggestion:
        return Suggestion(self.config, self.repeat, self.epochs)


class History:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.trials: list[Training] = []
        self.groups: dict[Config, dict[int, Training]] = {}  # by repeat
        self.tried = Tried(problem)
        self.violations: dict[Config, float] = {}  # as far as they are known
        # Starts that lie outside the space cost their trainings, and teach nothing.
        self._outside = [start for start in problem.starts if not problem.space.contains(start)]
        self.resumable = True
        self._axes = problem.space.signature
        self.earlier = problem.memory if problem.memory.get("axes") == self._axes else {}
        self.lengths: list[int] = []  # of the first trials to finish
        self.length = 1.0  # of a whole training, in epochs
        self.ends: list[int | None] = []  # the last epoch of each stage
        self._restore()

    def as_json(self) -> dict[str, Any]:
        trials = [[t.config.shown, t.repeat, t.epochs, t.extra, t.running] for t in self.trials]
        return {"axes": self._axes, "lengths": list(self.lengths), "trials": trials}

    def start(self, suggestion: Suggestion) -> None:
        config, repeat, epochs = suggestion
        trial = self.groups.get(config, {}).get(repeat) or self._add(config, repeat)
        trial.extra += 0 if trial.curve.resumable else len(trial.curve.scores)
        trial.epochs, trial.running = epochs, True

    def settle(self, suggestion: Suggestion) -> None:
        trial = self.groups.get(suggestion.config, {}).get(suggestion.repeat)
        if not (trial and trial.running):
            return
        trial.running = False
        self._read(trial)
        if trial.curve.state == "finished" and len(self.lengths) < _MEASURED:
            self._measure(len(trial.curve.scores))

    def cost(self, trial: Training) -> float:
        """A trial that is taken to its end is one training, and any other its share of one."""
        if trial.epochs == 0 or trial.curve.state == "skipped":
            return 0.0
        if trial.running:
            share = self._share(trial.epochs)
        elif trial.curve.state == "finished" and trial.epochs is None:
            share = 1.0
        else:
            epochs = len(trial.curve.scores) + (trial.curve.state == "failed")
            share = min(epochs / self.length, 1)
        return max(share + trial.extra / self.length, 0.0)

    def step(self, done: int, end: int | None) -> float:
        """The most that it can cost to take a trial from `done` epochs to `end`."""
        return self._share(end) - self.resumable * min(done / self.length, 1)

    def spent(self) -> float:
        outside = (
            self.problem.curve(c, k) for c in self._outside for k in range(self.problem.repeats)
        )
        return sum(map(self.cost, self.trials)) + sum(c.state != "skipped" for c in outside)

    def failed(self, config: Config) -> bool:
        return any(t.curve.state == "failed" for t in self.groups.get(config, {}).values())

    def any_finished(self, config: Config) -> bool:
        return any(t.curve.state == "finished" for t in self.groups.get(config, {}).values())

    def barred(self, config: Config) -> bool:
        """Whether it cannot win."""
        violates = self.violations.get(config, 0) > 0
        return violates or config in self.tried.skipped or self.failed(config)

    def complete(self, config: Config) -> bool:
        """Whether it has finished on every repeat, or is training to that end."""
        return self.problem.repeats == sum(
            trial.curve.state == "finished" or (trial.running and trial.epochs is None)
            for trial in self.groups[config].values()
        )

    def backed(self) -> bool:
        """Whether there is a winner, or will be if the running trials finish."""
        return any(self.complete(config) and not self.barred(config) for config in self.groups)

    def idle(self, config: Config) -> list[tuple[int, int]]:
        """The repeats that could train now, with the epochs that each has, the furthest first."""
        if self.tried.repeats_another(config):
            return []
        done = dict.fromkeys(range(self.problem.repeats), 0)
        for repeat, trial in self.groups.get(config, {}).items():
            done[repeat] = len(trial.curve.scores)
            if trial.running or trial.curve.state != "open":
                del done[repeat]
        return sorted(done.items(), key=lambda pair: -pair[1])

    def _share(self, end: int | None) -> float:
        return 1.0 if end is None else min(end / self.length, 1)

    def _measure(self, length: int) -> None:
        """A shorter length makes all that has been trained dearer, which must not break the cap."""
        before = self.spent()
        self.lengths.append(length)
        self._divide()
        room = (self.problem.trials or math.inf) - self.problem.repeats
        if len(self.lengths) > 1 and self.spent() > max(before, room):
            self.lengths.pop()
            self._divide()

    def _restore(self) -> None:
        problem = self.problem
        starts = {canonical(start.shown) for start in problem.starts}
        for start in (start for start in problem.starts if start not in self._outside):
            for repeat in range(problem.repeats):
                trial = self._add(start, repeat)
                trial.epochs, trial.extra, trial.running = None, 0, trial.curve.state == "open"
        for values, repeat, epochs, extra, running in self.earlier.get("trials", ()):
            config = problem.space.nearest(values)
            # A trial that is gone had raised an error, or its code or data have changed since.
            wanted = repeat < problem.repeats and problem.space.admits(config)
            wanted &= canonical(values) not in starts
            wanted &= repeat not in self.groups.get(config, {})  # It may have lost an axis.
            if wanted and (running or problem.curve(config, repeat).reaches(1)):
                trial = self._add(config, repeat)
                trial.epochs, trial.extra, trial.running = epochs, extra, running
        self.lengths = list(self.earlier.get("lengths", ()))
        if not any(trial.curve.scores for trial in self.trials):
            self.lengths.clear()
        for config in problem.known:
            for repeat in range(problem.repeats):
                new = repeat not in self.groups.get(config, {})
                if new and problem.curve(config, repeat).reaches(1):
                    self._add(config, repeat)
        if not self.lengths:
            done = (t.curve for t in self.trials if t.curve.state == "finished" and not t.running)
            self.lengths = [len(curve.scores) for curve in done]
        self._divide()

    def _add(self, config: Config, repeat: int) -> Training:
        trial = Training(config, repeat, Curve())
        self.tried.add(config)
        self._read(trial)
        trial.extra = -len(trial.curve.scores)
        self.trials.append(trial)
        self.groups.setdefault(config, {})[repeat] = trial
        return trial

    def _read(self, trial: Training) -> None:
        curve = trial.curve = self.problem.curve(trial.config, trial.repeat)
        self.resumable &= curve.resumable or curve.state != "open" or not curve.scores
        self.tried.update(trial.config)
        if (violation := self.problem.violation(trial.config)) is not None:
            self.violations[trial.config] = violation
        self._mark(trial)

    def _mark(self, trial: Training) -> None:
        curve = trial.curve
        passed = [end for end in self.ends if end is not None and end <= len(curve.scores)]
        trial.bests = [max(curve.scores[:end]) for end in passed]
        if curve.state in ("finished", "failed"):
            rest = 1 if curve.state == "failed" else len(self.ends) - len(passed)
            trial.bests += [curve.best] * rest

    def _divide(self) -> None:
        """Cut a whole training into stages, each some times longer than the one before."""
        profile = self.problem.space.nearest({}).profile
        guess = profile.epochs if profile.patience else profile.max_epochs
        self.length = max(statistics.fmean(self.lengths or [guess]), 1.0)
        ends = np.round(self.length / _STAGE_GROWTH ** np.arange(1, _MOST_STAGES))
        self.ends = [*sorted({int(end) for end in ends if end >= 1}), None]
        for trial in self.trials:
            self._mark(trial)
