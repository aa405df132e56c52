"""A job's trials, for as long as they run."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal

from search.scheduling.row_search import Running


class Assignment:
    """It is over when no trial is left."""

    def __init__(self, trials: Iterable[Running], device: str, sharers: int) -> None:
        self.trials, self.device = {trial.id: trial for trial in trials}, device
        self.members = len(self.trials)  # with which it began
        self.sharers = sharers  # the most jobs on its GPU, itself included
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
