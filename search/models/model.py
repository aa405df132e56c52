"""All that the search knows of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from search.models.data import Dataset
from search.models.messages import Request
from search.models.trial import Trial
from search.spec.options import Spec
from search.spec.space import Axes, Config, Space, Values

if TYPE_CHECKING:
    from cptree.data.task import Task
    from cptree.training.packs.speed import Speeds
    from search.isolation.project import Project
    from search.models.job import Job


@dataclass(frozen=True)
class Objective:
    """How a model would be searched on one task."""

    space: Space
    metric: str
    minimize: bool = False
    seeds: int = 3
    final_seeds: int = 5
    protocol: int = 1  # rises when the same config comes to mean another training
    fixed: Values = field(default_factory=dict)  # by its recipe, beside the axes
    overridden: tuple[str, ...] = ()  # where it leaves that recipe
    parameters: Callable[[Config], int] | None = None  # of the composition
    least_bytes: Callable[[Config], float] = lambda config: 0.0  # of memory, to train a config
    # Configs with equal keys can train as one job, on the same seed and fold. None: it cannot.
    pack_key: Callable[[Config], Hashable | None] = lambda config: None


class Model(ABC):
    """It travels to the workers, and so holds its code and no path that they must have."""

    name: str
    fingerprint = ""  # in its trials' names, such as a hash of a user's cell
    function = True  # whether it is a user's training function
    project: Project | None = None  # of code that is watched, whose trials record their inputs
    may_want_data = False  # whether `submit` should send a user's file as a prepared task
    libraries: Collection[str] = ()  # slow ones, which a worker may import ahead
    keys: Collection[str] | None = None  # the axes that it has; None if it takes any

    def spelling(self, key: str) -> str:
        return key

    @abstractmethod
    def objective(self, dataset: Dataset, spec: Spec, axes: Axes) -> Objective:
        """`axes` are those that the user set for it."""

    def probe(self, task: Task, config: Config, device: str) -> float | None:
        """An epoch's seconds, if a moment's work in this process can tell."""
        return None

    def speeds(self, task: Task, configs: Sequence[Config], gpu: str) -> Speeds | None:
        """Of the first config alone, and of all in a pack. Without them it is given the card."""
        return None

    def load(self, task: Task | None, request: Request, device: str) -> None:  # noqa: B027
        """On the worker, before each trial and off its clock. InputError ends the launch."""

    @abstractmethod
    def train(self, trial: Trial) -> Any:
        """The training function."""

    def run(self, job: Job, device: str) -> None:
        """Begin each of the job's trials, and bring it to its end."""
        for request in job.requests:
            job.begin(request)._run(self.train)
