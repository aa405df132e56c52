"""What the driver asks of a worker, and what comes back.

A job carries all that it needs and touches no file, since the worker may be on another machine.
"""

from __future__ import annotations

import os
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from cptree.errors import Diverged, InputError
from cptree.settings import Settings
from cptree.task import Split, Task
from tracking import predictions
from tracking.records import Epoch, Status

if TYPE_CHECKING:
    from cptree.catalogue import Model
    from cptree.training import Trainer

REPORT_SECONDS = 3.0
_CHECKPOINT_SHARE = 0.003  # of the time, in making them; the driver's write costs some more


def checkpoint_seconds() -> float:
    return float(os.environ.get("CPTREE_CHECKPOINT_SECONDS", 20))


class Job(ABC):
    @abstractmethod
    def run(self, device: str) -> Iterator[Any]:
        """On the worker: yield any number of `Progress`, and then one answer."""


@dataclass(frozen=True)
class Crash:
    """The answer of a job that raised."""

    cause: str
    traceback: str


@dataclass(frozen=True)
class Progress:
    epochs: int
    checkpoint: bytes | None = field(repr=False)


@dataclass(frozen=True)
class Outcome:
    status: Status
    history: tuple[Epoch, ...]
    parameters: Mapping[str, int]
    seconds: float
    host: str
    device: str
    error: str = ""
    test: float | None = None
    checkpoint: bytes | None = field(default=None, repr=False)  # of a stopped trial
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # of a final run


@dataclass(frozen=True)
class Train(Job):
    """Train one trial to its end, or until one of the two limits."""

    task: Callable[[], Task]  # without its test split
    model: Model
    settings: Settings
    seed: int
    test: Callable[[], Split] | None = None  # for a final run alone
    checkpoint: bytes | None = field(default=None, repr=False)
    epochs: int | None = None
    seconds: float | None = None
    checkpoint_seconds: float = field(default_factory=checkpoint_seconds)

    def run(self, device: str) -> Iterator[Progress | Outcome]:
        started = time.monotonic()
        trainer, earlier = None, 0.0
        try:
            task = self._task()
            trainer = self._trainer(task, device)
            earlier = sum(epoch.seconds + epoch.validation_seconds for epoch in trainer.history)
            yield from self._train(trainer, started)
            ending = self._ending(trainer, task)
        except Diverged as error:
            ending = {"status": "diverged", "error": str(error)}
        except MemoryError as error:
            ending = {"status": "out_of_memory", "error": str(error) or "out of memory"}
        yield Outcome(
            history=tuple(map(_plain, trainer.history)) if trainer else (),
            parameters=dict(trainer.parameters) if trainer else {},
            seconds=earlier + time.monotonic() - started,
            host=socket.gethostname(),
            device=device,
            **ending,
        )

    def _task(self) -> Task:
        task = self.task()
        return replace(task, splits={**task.splits, "test": self.test()}) if self.test else task

    def _trainer(self, task: Task, device: str) -> Trainer:
        from cptree.training import Trainer

        trainer = Trainer(task, self.model, self.settings, self.seed, device)
        if self.checkpoint:
            try:
                trainer.restore(self.checkpoint)
            except InputError:  # A damaged checkpoint costs only time: the seed gives it again.
                return Trainer(task, self.model, self.settings, self.seed, device)
        return trainer

    def _train(self, trainer: Trainer, started: float) -> Iterator[Progress]:
        reported, due = started, started + self.checkpoint_seconds
        while not trainer.finished and not (self.epochs and len(trainer.history) >= self.epochs):
            trainer.run_epoch()
            now = time.monotonic()
            if trainer.finished or (self.seconds is not None and now - started >= self.seconds):
                return
            if now >= due:
                checkpoint = trainer.checkpoint()
                reported = time.monotonic()
                due = reported + self._interval(reported - now)
                yield Progress(len(trainer.history), checkpoint)
            elif now - reported >= REPORT_SECONDS:
                reported = now
                yield Progress(len(trainer.history), None)

    def _interval(self, making: float) -> float:
        """A large model saves less often, though at least every few minutes."""
        longest = 10 * self.checkpoint_seconds
        return min(max(self.checkpoint_seconds, making / _CHECKPOINT_SHARE), longest)

    def _ending(self, trainer: Trainer, task: Task) -> dict[str, Any]:
        if not trainer.finished:
            return {"status": "stopped", "checkpoint": trainer.checkpoint()}
        if not self.test:
            return {"status": "finished"}
        result, split = trainer.test(), task.splits["test"]
        answers = predictions.Predictions(
            result.predictions, result.probabilities, split.targets, split.lengths
        )
        files = {**trainer.export(), predictions.FILE: answers.to_bytes()}
        return {"status": "finished", "test": float(result.score), "files": files}


def _plain(epoch: Any) -> Epoch:
    return Epoch(*(float(getattr(epoch, name)) for name in Epoch._fields))
