"""All that the search knows of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from search.isolation.project import Project
from search.models.dataset import Data, Dataset
from search.models.job import Job
from search.spec.options import Spec, did_you_mean
from search.spec.space import Axes, Config, Space, Values


@dataclass(frozen=True)
class Objective:
    """How a model is searched on one task."""

    space: Space
    metric: str
    minimize: bool = False
    seeds: int = 3
    final_seeds: int = 5
    protocol: int = 1  # rises when the same config comes to mean another training
    percentages: bool = False  # whether the scores are known to be
    fixed: Values = field(default_factory=dict)  # what it holds beside the axes
    defaults: Values = field(default_factory=dict)  # for a trial by hand
    facts: Mapping[str, Any] = field(default_factory=dict)  # fields of its stored plan
    details: Mapping[str, Any] = field(default_factory=dict)  # JSON, for its `Describer`
    notices: Sequence[str] = ()  # for the user, before it starts
    parameters: Callable[[Config], int] | None = None  # where they are known before training
    least_bytes: Callable[[Config], float] = lambda config: 0.0  # of memory, to train a config
    # Configs with equal keys can train as one job, on the same seed and fold. None: it cannot.
    pack_key: Callable[[Config], Hashable | None] = lambda config: None


class Speedup(NamedTuple):
    """Of a GPU over a core."""

    fewest: float  # trials in a job, for which the GPU is faster
    words: str


class Model(ABC):
    """It travels to the workers, and so holds its code and no path that they must have.

    The defaults suit code that the search knows nothing about.
    """

    name: str
    fingerprint = ""  # in its trials' names, such as a hash of its code
    project: Project | None = None  # of code that is watched, whose trials record their inputs
    needs_data = False  # whether it trains only on a task that cptree has prepared
    may_want_data = False  # whether `submit` should send a user's file as a prepared task
    needs_torch = False  # whether a GPU is of use to it only if our torch runs there
    imports_here = True  # whether its code uses the libraries of our own environment
    small = False  # whether it trains on one core, and shares a GPU unless told otherwise
    libraries: Collection[str] = ()  # slow ones, which a worker may import ahead
    family = ""  # Models of one family weigh their configs on one scale, and can time themselves.
    keys: Collection[str] | None = None  # the axes that it has; None if it takes any
    family_keys: Collection[str] = ()  # those of its family, which are no mistake
    hints: Mapping[str, str] = {}  # by axis: a sentence on why it may change nothing

    @abstractmethod
    def objective(self, dataset: Dataset, spec: Spec, axes: Axes) -> Objective:
        """`axes` are those that the user set for it."""

    @abstractmethod
    def run(self, job: Job) -> None:
        """On a worker: bring each of the job's trials to its end. InputError ends the launch."""

    def spelling(self, key: str) -> str:
        return key

    def lacks(self, key: str, known: Collection[str]) -> str:
        """The error for an axis that no model has."""
        return f"unknown setting {key!r}; {did_you_mean(key.lower(), known)}"

    def check_tasks(self, names: Collection[str]) -> None:  # noqa: B027
        """Raise InputError if it cannot tell these apart."""

    def device(self, wanted: str | None) -> str:
        """For a trial by hand."""
        return wanted or "cpu"

    def probe(self, dataset: Dataset, config: Config) -> float | None:
        """An epoch's seconds on a core, if a moment's work in this process can tell."""
        return None

    def speedup(self, data: Data | None, configs: Sequence[Config], gpu: str) -> Speedup | None:
        """From the first config alone, and from all in a pack. Without one it gets the GPU."""
        return None
