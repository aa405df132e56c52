"""A worker's piece of work, whatever back end it runs on."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cptree.errors import InputError
from search.models.function.runner import Followed
from search.models.messages import Report, Request
from search.models.model import Model
from search.models.trial import Trial, failure

if TYPE_CHECKING:
    from cptree.data.task import Task


@dataclass
class Job:
    """Trials of one model on the same data. The back end sends those two to each node once."""

    model: Callable[[], Model]
    task: Callable[[], Task | None]
    requests: tuple[Request, ...]
    sharers: int = 1  # the most jobs on its GPU, itself included
    by_hand: bool = False  # whether users' code runs in this process, and in its working folder
    _trials: list[Trial] = field(default_factory=list, init=False)
    _followed: list[Followed] = field(default_factory=list, init=False)
    _failures: list[Report] = field(default_factory=list, init=False)

    def run(
        self, device: str, pausing: Callable[[], bool], clock: Callable[[], float] = time.monotonic
    ) -> None:
        """It never raises: `reports` has the cause."""
        try:
            model, task = self.model(), self.task()
            model.load(task, self.requests[0], device)
            self.pausing = pausing
            self._surroundings = task, device, pausing, self._shared(clock)
            model.run(self, device)
        except BaseException as error:
            fields = failure(error)
            fields["device"] = device
            if isinstance(error, InputError):
                fields["status"] = "refused"
            self._failures = [Report(request.id, **fields) for request in self.requests]

    def begin(self, request: Request) -> Trial:
        self._trials.append(Trial(request, *self._surroundings))
        return self._trials[-1]

    def follow(self, trial: Followed) -> None:
        """One that has begun in another process."""
        self._followed.append(trial)

    def reports(self) -> list[Report]:
        """Of the trials that have begun. Another thread may ask while it runs."""
        return self._failures or [
            *map(Trial._poll, self._trials),
            *map(Followed.poll, self._followed),
        ]

    def folders(self) -> list[Path]:
        """Those that its trials in this process have asked for."""
        return [trial._folder for trial in self._trials if trial._folder]

    def _shared(self, clock: Callable[[], float]) -> Callable[[], float]:
        """A clock that divides the time among the trials that run, so their seconds add up."""
        last = shown = clock()

        def share() -> float:
            nonlocal last, shown
            now, running = clock(), sum(t._report.status == "running" for t in self._trials)
            last, shown = now, shown + (now - last) / max(running, 1)
            return shown

        return share if len(self.requests) > 1 else clock
