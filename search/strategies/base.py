"""What a strategy sees, and what it may ask for."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from search.space import Point, Space


class Curve(NamedTuple):
    """A trial's validation score after each epoch. An open trial can be trained further."""

    scores: Sequence[float] = ()
    state: Literal["open", "finished", "failed"] = "open"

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
    def best(self) -> float:
        return -math.inf if self.state == "failed" else max(self.scores, default=-math.inf)


class Need(NamedTuple):
    point: Point
    seed: int
    epochs: int | None = None  # None: until the trial stops by itself


@dataclass(frozen=True)
class Arena:
    """One model on one task."""

    space: Space
    seeds: Sequence[int]
    examples: int  # in the training split
    curve: Callable[[Point, int], Curve]
    # Under a budget, the epochs that this search can have in all, those already trained included.
    affordable: Callable[[], float] = lambda: math.inf


@dataclass(frozen=True)
class Strategy(ABC):
    samples: int | None = None

    @abstractmethod
    def rounds(self, arena: Arena) -> Iterator[list[Need]]:
        """Yield what to train, most urgent first. It resumes when every need of a round is met.

        Without a budget, the rounds depend only on the curves as far as they were asked for. So
        a strategy keeps no state on disk: run again, it is answered from the study's records.
        The winner is the best whole seed group, so a strategy must complete one.
        """

    def configs(self, space: Space) -> int:
        """How many configs are in play."""
        return len(space.grid)

    def known_configs(self, space: Space) -> list[Point]:
        """Those that can be named before any training."""
        return space.grid

    def full_trials(self, space: Space, seeds: int) -> float:
        """The expected work, in trials that run to their end."""
        return self.configs(space) * seeds
