"""What the cluster offers now, and what its autoscaler should add."""

from __future__ import annotations

import math
import time
from typing import Any

import ray

from search.backend import internals
from search.backend.gpu_check import GpuCheck
from search.backend.gpus import unusable
from search.backend.placement import Capacity
from search.errors import SearchError
from search.experiment.rows import Row
from search.scheduling.driver import Driver
from search.spec.options import Spec

_SECONDS = 3.0
_PATIENCE = 600.0  # for a first node, which a cloud takes minutes to start


@ray.remote(num_cpus=1)
def _wanted() -> None:
    """An autoscaler sees only requests that wait. These hold no trial, and die with the driver."""


class Monitor:
    def __init__(self, spec: Spec, local: bool) -> None:
        self.capacity = Capacity()
        self._spec, self._local = spec, local
        self._surveyed, self._manned = -math.inf, time.monotonic()
        self._requests: list[Any] = []
        self._nodes: list[dict[str, Any]] = []
        self._gpu_check, self._started = GpuCheck(spec), False
        self._told = False  # that a row waits for a GPU

    def refresh(self, driver: Driver) -> None:
        now, packing = time.monotonic(), driver.schedule.packing
        if due := not self._nodes or (not self._local and now - self._surveyed >= _SECONDS):
            self._surveyed, self._nodes = now, [node for node in ray.nodes() if node["Alive"]]
            self._gpu_check.meet(self._nodes, driver)
        self._gpu_check.hear(driver, 0.0 if self._started else 0.2)
        if self._gpu_check.waiting:  # Or workers without a GPU would take that node's cores.
            return
        first, self._started, before = not self._started, True, self.capacity
        unused = self._gpu_check.unused
        small = any(search.row.model.small for search in driver.schedule.searches)
        self.capacity = Capacity.of(self._nodes, self._spec, unused, packing.per_gpu, small)
        packing.set_gpus(self.capacity.cuda > 0)
        if first:
            self._require_gpus()
        if first or self.capacity != before:
            driver.set_workers(self.capacity.total, str(self.capacity), self.capacity.at_once)
        if stranded := driver.schedule.stranded:
            self._wait_for_a_gpu(stranded[0], driver, now)
        elif self.capacity.total and (large := self._without_room(driver)):
            self._wait_for_room(large[0], driver, first, now)
        elif self.capacity.total:
            self._manned, self._told = now, False
        elif now - self._manned > _PATIENCE:
            raise SearchError(
                "a trial needs a CPU core, and no node has offered one: start a worker"
            )
        if first and self.capacity.total and ray.available_resources().get("CPU", 0) < 1:
            driver.display.say("Other jobs hold every core. The search starts when one is free.")
        if due and not self._local:
            useful = min(driver.schedule.useful_workers(), self._spec.workers or 2**20)
            waiting = [*stranded, *self._without_room(driver)]
            self._ask_for_more(max(useful, self.capacity.total + 1) if waiting else useful, waiting)

    def _wait_for_a_gpu(self, row: Row, driver: Driver, now: float) -> None:
        cause = f"the trials of {row} ran on a GPU, so the rest must too, and no worker has one"
        if self._local or now - self._manned > _PATIENCE:
            raise SearchError(f"{cause}: --device cpu trains them all again on cores")
        if not self._told:
            self._told = True
            driver.display.say(f"Waiting, since {cause}.")

    def _without_room(self, driver: Driver) -> list[Row]:
        """Of those that ask for more than the usual."""
        schedule = driver.schedule
        asking = (
            s for s in schedule.searches if s.phase != "done" and (s.row.cpus > 1 or s.row.gpus)
        )
        return [
            search.row
            for search in asking
            if not any(self.capacity.at_once(search.row, d) for d in schedule.devices(search))
        ]

    def _wait_for_room(self, row: Row, driver: Driver, first: bool, now: float) -> None:
        """A node that has left may come back."""
        cause = self.capacity.too_small_for(row)
        hopeless = first and (self._local or not internals.can_add_node(row.cpus, row.gpus or 0))
        if hopeless or now - self._manned > _PATIENCE:
            raise SearchError(cause)
        driver.display.say_once(f"Waiting for a larger node, since {cause.rpartition(':')[0]}.")

    def _require_gpus(self) -> None:
        """A cluster without workers may still be about to get some."""
        spec, problems = self._spec, self._gpu_check.problems
        if spec.device == "cuda" and problems and not self.capacity.cuda:
            raise unusable(problems[0])
        absent = not (self.capacity.cuda or self.capacity.unused)
        if (
            (spec.device == "cuda" or spec.trials_per_gpu)
            and absent
            and (self._local or self.capacity.cpu)
        ):
            flag = "--device cuda" if spec.device == "cuda" else "--trials-per-gpu"
            raise SearchError(
                f"{flag} needs a node with both a GPU and a CPU core, and Ray sees none: "
                "leave it out to train on CPUs"
            )

    def _ask_for_more(self, useful: int, waiting_rows: list[Row]) -> None:
        """At most to double, so that a search which ends early has not paid for a large cluster."""
        more = max(min(useful - self.capacity.total, max(self.capacity.total, 8)), 0)
        _, waiting = ray.wait(self._requests, num_returns=len(self._requests), timeout=0)
        for request in waiting[more:]:
            ray.cancel(request)
        row = next(iter(waiting_rows), None)
        gpus = self.capacity.share if self._spec.device == "cuda" else 0
        if row and row.device != "cpu" and (row.gpus or row.cpus == 1):
            gpus = row.gpus or self.capacity.share
        wanted = _wanted.options(num_cpus=row.cpus if row else 1, num_gpus=gpus)
        self._requests = waiting[:more] + [wanted.remote() for _ in range(more - len(waiting))]
