"""What a strategy sees, and what it may ask for."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from search.spec.space import Config, Space


class Curve(NamedTuple):
    """A trial's validation score after each epoch, signed such that higher is better."""

    scores: Sequence[float] = ()
    # An open one can be trained further. A skipped one's config makes no sense, and costs nothing.
    state: Literal["open", "finished", "failed", "skipped"] = "open"
    resumable: bool = True  # or training it further starts again from its first epoch

    def reaches(self, epochs: int | None) -> bool:
        """Whether training has come this far, or can come no further."""
        return self.state != "open" or (epochs is not None and len(self.scores) >= epochs)

    def cut(self, epochs: int | None) -> Curve:
        """As it looked after so many epochs."""
        if epochs is None or len(self.scores) < epochs:
            return self
        if len(self.scores) == epochs and self.state == "finished":
            return self
        return Curve(self.scores[:epochs])

    @property
    def lost(self) -> bool:
        """Whether its config can no longer win."""
        return self.state in ("failed", "skipped")

    @property
    def best(self) -> float:
        return -math.inf if self.lost else max(self.scores, default=-math.inf)


class Suggestion(NamedTuple):
    config: Config
    repeat: int  # which of the config's seeds, from 0
    epochs: int | None = None  # in all. None: until the trial stops by itself


@dataclass(frozen=True)
class Problem:
    """One row on one task, and on one fold if there are folds."""

    space: Space
    repeats: int
    curve: Callable[[Config, int], Curve]  # as the study has it now
    known: Sequence[Config] = ()  # the configs of which the study had trials at the start
    memory: Mapping[str, Any] = field(default_factory=dict)  # as the last launch left it
    samples: int | None = None
    trials: int | None = None
    percentages: bool = False  # whether the scores are known to be
    # What is left of its share of a budget, in workers' seconds.
    seconds_left: Callable[[], float] = lambda: math.inf
    # How much of that a config's missing seeds would take, and its final runs if they are dearer.
    seconds_to_win: Callable[[Config], float] = lambda config: 0.0
    # What is left as epochs, those already trained included.
    affordable: Callable[[], float] = lambda: math.inf
    epoch_seconds: Callable[[Config], float] = lambda config: 0.0  # 0 while unknown
    workers: Callable[[], int] = lambda: 1
    seed: int = 0  # of the strategy's own draws. Only replays vary it.
    # A strategy suggests these first, on every repeat. They may lie outside the space.
    starts: Sequence[Config] = ()
    # The keys that a config's trials have read so far. None: all.
    read: Callable[[Config], Collection[str] | None] = lambda config: None
    # By how much a config misses its bounds, relative to them. It complies at 0. None: unknown.
    violation: Callable[[Config], float | None] = lambda config: None

    def violates(self, config: Config) -> bool:
        return (self.violation(config) or 0) > 0

    def group(self, config: Config) -> list[Suggestion]:
        return [Suggestion(config, repeat) for repeat in range(self.repeats)]


class Strategy(ABC):
    """It must complete a config that complies: only one that finished every repeat can win."""

    takes_ranges: ClassVar[bool] = False
    lists_grid: ClassVar[bool] = False  # whether its configs are the whole grid
    stops_early: ClassVar[bool] = False
    whole_groups: ClassVar[bool] = False  # whether it trains each config's repeats in a row

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.memory: Mapping[str, Any] = {}  # JSON, which is saved whenever it is replaced

    @abstractmethod
    def ask(self) -> Suggestion | None:
        """What a free worker should train. None: nothing, until a running trial has been told.

        So None while nothing runs ends the search.
        """

    def tell(self, suggestion: Suggestion) -> None:  # noqa: B027
        """This suggestion has been met or has failed, and the problem has its curve."""

    def most_ahead(self) -> float:
        """How many suggestions may be untold, when more are asked for only to fill a pack.

        A strategy that learns from each result chooses worse the more it must choose blind.
        """
        return math.inf

    def findings(self) -> Mapping[str, Any]:
        """For the report, once the search is over: see `Plan.findings`."""
        return {}

    def configs(self) -> int | None:
        """How many configs are in play. None where that is decided on the way."""
        return len(self._listed)

    def known_configs(self) -> Sequence[Config]:
        """Those that are in play before it asks for any."""
        return self._listed

    def trainings(self) -> float:
        """The expected work without a budget, in trials that run to their end."""
        return (self.configs() or 0) * self.problem.repeats

    @cached_property
    def _listed(self) -> list[Config]:
        return list(dict.fromkeys([*self.problem.starts, *self.problem.space.grid]))
