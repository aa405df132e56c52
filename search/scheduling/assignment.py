"""A job's trials, for as long as they run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from search.experiment.rows import Row
from search.scheduling.row_search import Running


class Slot(NamedTuple):
    """What one worker holds."""

    cpus: int = 1
    gpus: float = 0.0


Room = Callable[[Row, str], Slot | None]
"""A worker that is free for this row on this device, or could be started."""


class Assignment:
    """It is over when no trial is left."""

    def __init__(self, trials: Iterable[Running], device: str, slot: Slot) -> None:
        self.trials, self.device = {trial.id: trial for trial in trials}, device
        self.members = len(self.trials)  # with which it began
        self.slot = slot
        # The most jobs on its GPU, itself included.
        self.sharers = int(1.001 / slot.gpus) if 0 < slot.gpus < 1 else 1
        self.crowd = 1  # the most jobs that ran at once during this one, itself included
        self.order: Literal["", "pause", "kill"] = ""  # for the back end to pass on
        self.paused_at = math.inf

    def run_among(self, jobs: int) -> None:
        self.crowd = max(self.crowd, jobs)

    def pause(self, now: float) -> None:
        if not self.order:
            self.order, self.paused_at = "pause", now

    def kill(self) -> None:
        self.order = "kill"

    def remove(self, trial: Running) -> None:
        del self.trials[trial.id]
