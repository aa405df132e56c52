"""A worker's piece of work, whatever back end it runs on."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cptree.errors import InputError
from search.training.messages import Report, Request
from search.training.model import Model
from search.training.trial import Trial, failure

if TYPE_CHECKING:
    from cptree.task import Task


@dataclass
class Job:
    """Trials of one model on the same data. The back end sends those two to each node once."""

    model: Callable[[], Model]
    task: Callable[[], Task | None]
    requests: tuple[Request, ...]
    _trials: list[Trial] = field(default_factory=list, init=False)
    _failures: list[Report] = field(default_factory=list, init=False)

    def run(
        self, device: str, pausing: Callable[[], bool], clock: Callable[[], float] = time.monotonic
    ) -> None:
        """It never raises: `reports` has the cause."""
        try:
            model, task = self.model(), self.task()
            model.load(task, self.requests[0], device)
        except (Exception, SystemExit) as error:
            fields = failure(error)
            if isinstance(error, InputError):
                fields["status"] = "refused"
            self._failures = [Report(request.id, **fields) for request in self.requests]
            return
        for request in self.requests:
            self._trials.append(Trial(request, task, device, pausing, clock))
            self._trials[-1]._run(model.train)

    def reports(self) -> list[Report]:
        """Of the trials that have begun. Another thread may ask while it runs."""
        return self._failures or [trial._poll() for trial in self._trials]
