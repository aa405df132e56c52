"""A worker's piece of work, whatever back end it runs on."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from cptree.errors import InputError
from search.models.dataset import Data
from search.models.failures import failure
from search.models.messages import Report, Request
from search.models.trial import Trial


class Runs(Protocol):
    def run(self, job: Job) -> None: ...


@dataclass
class Job:
    """Trials of one model on the same data. The back end sends those two to each node once."""

    model: Callable[[], Runs]
    data: Callable[[], Data | None]
    requests: tuple[Request, ...]
    device: str = "cpu"
    sharers: int = 1  # the most jobs on its GPU, itself included
    by_hand: bool = False  # whether users' code runs in this process, and in its working folder
    _trials: list[Trial] = field(default_factory=list, init=False)
    _polls: list[Callable[[], Report]] = field(default_factory=list, init=False)
    _failures: list[Report] = field(default_factory=list, init=False)

    def run(self, pausing: Callable[[], bool], clock: Callable[[], float] = time.monotonic) -> None:
        """It never raises: `reports` has the cause."""
        self.pausing, self._clock = pausing, self._shared(clock)
        try:
            self.model().run(self)
        except BaseException as error:
            fields = {**failure(error), "device": self.device}
            if isinstance(error, InputError):
                fields["status"] = "refused"
            self._failures = [Report(request.id, **fields) for request in self.requests]

    def begin(self, request: Request) -> Trial:
        """In this process."""
        trial = Trial(request, self.data(), self.device, self.pausing, self._clock)
        self._trials.append(trial)
        self.follow(trial._poll)
        return trial

    def end(self, trial: Trial, train: Callable[[Trial], Any]) -> None:
        """With what this function returns or raises. The files in its folder go with it."""

        def keeping_files(trial: Trial) -> Any:
            returned = train(trial)
            if trial._folder and not self.by_hand:
                files = {path.name: path.read_bytes() for path in trial.folder.iterdir()}
                trial._add(files={**trial._report.files, **files})
                shutil.rmtree(trial.folder)
            return returned

        trial._run(keeping_files)

    def fail(self, trial: Trial, error: BaseException) -> None:
        trial._fail(error)

    def follow(self, poll: Callable[[], Report]) -> None:
        """A trial that has begun, perhaps in another process."""
        self._polls.append(poll)

    def reports(self) -> list[Report]:
        """Of the trials that have begun. Another thread may ask while it runs."""
        return self._failures or [poll() for poll in self._polls]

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
