"""The real driver on simulated workers, for tests and replays. A trial's time is what it `spend`s.

A job runs to its end when it is assigned, and its reports are then played at their times. So a
pause runs it again, and its function must give the same scores twice.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from search.experiment.rows import Row
from search.models.job import Job
from search.models.messages import Report
from search.scheduling.assignment import Assignment, Slot
from search.scheduling.driver import Driver

_time = [0.0]  # of the job that is being run


def spend(seconds: float) -> None:
    _time[0] += seconds


@dataclass
class Simulated:
    workers: int = 1
    interval: float = 1.0  # between a job's reports, and between the driver's ticks
    # It may return a cause, for which the worker is lost in place of these reports.
    mishap: Callable[[Job, list[Report]], Any] = lambda job, reports: None
    now: float = 0.0
    gpus: int = 0  # of the workers, those that are said to have a GPU
    jobs: list[Job] = field(default_factory=list)
    running: dict[Assignment, tuple[Job, float]] = field(default_factory=dict)  # with its start
    _events: list[tuple[float, int, Assignment, Job, list[Report]]] = field(default_factory=list)
    _order: Any = field(default_factory=itertools.count)

    def clock(self) -> float:
        return self.now

    def run(self, driver: Driver) -> None:
        driver.set_workers(self.workers, f"{self.workers} simulated")
        driver.schedule.packing.set_gpus(self.gpus > 0)
        paused, room = set(), partial(self._room, driver)
        while True:
            while len(self.running) < self.workers and (new := driver.assign(room, _kept)):
                self.jobs.append(new[1])
                self._play(*new, self.now, math.inf)
            if driver.schedule.done and not self.running:
                return driver.save_plans()
            self._step(driver)
            driver.tick()
            for assignment, (job, start) in list(self.running.items()):
                if not assignment.trials:
                    del self.running[assignment]
                elif assignment.order == "pause" and assignment not in paused:
                    paused.add(assignment)
                    self._play(assignment, replace(job), start, self.now)

    def _room(self, driver: Driver, row: Row, device: str) -> Slot | None:
        held = [assignment.slot for assignment in self.running]
        if sum(slot.cpus for slot in held) + row.cpus > self.workers:
            return None
        if device == "cpu":
            return Slot(row.cpus)
        free = sum(slot.gpus > 0 for slot in held) < self.gpus
        return Slot(row.cpus, 1 / (driver.schedule.packing.per_gpu or self.gpus)) if free else None

    def _step(self, driver: Driver) -> None:
        if driver.schedule.budget and self._events[0][0] > self.now + self.interval > self.now:
            self.now += self.interval
            return
        time, _, assignment, job, reports = heapq.heappop(self._events)
        if self.running.get(assignment, [None])[0] is job:
            self.now = max(time, self.now)
            if cause := self.mishap(job, reports):
                driver.lost(assignment, cause)
            else:
                driver.hear(assignment, reports)

    def _play(self, assignment: Assignment, job: Job, start: float, pause: float) -> None:
        _time[0], told = start, [-math.inf]

        def tell() -> list[Report]:
            told[0], event = _time[0], (next(self._order), assignment, job, job.reports())
            heapq.heappush(self._events, (_time[0], *event))
            return event[-1]

        def pausing() -> bool:
            if _time[0] - told[0] >= self.interval:
                tell()
            return _time[0] >= pause

        self.running[assignment] = job, start
        begun = [Report(request.id, "running") for request in job.requests]
        heapq.heappush(self._events, (start, next(self._order), assignment, job, begun))
        job.run(pausing, lambda: _time[0])
        while any(report.parts and report.status == "running" for report in tell()):
            pass


def _kept(value: Any, lasting: bool) -> Callable[[], Any]:
    return lambda: value


class Unwritten:
    """Stands in for the study and for MLflow. It keeps the checkpoints, and drops the rest."""

    def __init__(self) -> None:
        self.checkpoints: dict[str, bytes] = {}
        self.save_checkpoint, self.checkpoint = self.checkpoints.__setitem__, self.checkpoints.get
        self.has_checkpoint = self.checkpoints.__contains__

    def drop_checkpoint(self, trial: str) -> None:
        self.checkpoints.pop(trial, None)

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *arguments, **named: None
