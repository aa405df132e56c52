"""What the cluster offers now, and what its autoscaler should add."""

from __future__ import annotations

import math
import time
from typing import Any

import ray

from search.backend.placement import Capacity
from search.errors import SearchError
from search.scheduling.driver import Driver
from search.spec.options import Spec

_SECONDS = 3.0
_PATIENCE = 600.0  # for a first node, which a cloud takes minutes to start


@ray.remote(num_cpus=1)
def _wanted() -> None:
    """An autoscaler sees only requests that wait. These hold no trial, and die with the driver."""


class Survey:
    def __init__(self, spec: Spec, local: bool) -> None:
        self.capacity = Capacity()
        self._spec, self._local = spec, local
        self._surveyed, self._manned = -math.inf, time.monotonic()
        self._requests: list[Any] = []

    def refresh(self, driver: Driver) -> None:
        first, now = math.isinf(self._surveyed), time.monotonic()
        if not first and (self._local or now - self._surveyed < _SECONDS):
            return
        self._surveyed, before, self.capacity = (
            now,
            self.capacity,
            Capacity.of(ray.nodes(), self._spec),
        )
        if first or self.capacity != before:
            driver.set_workers(self.capacity.total, str(self.capacity))
        wants_gpus = self._spec.device == "cuda" or self._spec.trials_per_gpu
        if wants_gpus and not self.capacity.cuda and (self._local or (first and self.capacity.cpu)):
            flag = "--device cuda" if self._spec.device == "cuda" else "--trials-per-gpu"
            raise SearchError(
                f"{flag} needs a node with both a GPU and a CPU core, and Ray sees none: "
                "leave it out to train on CPUs"
            )
        if self.capacity.total:
            self._manned = now
        elif now - self._manned > _PATIENCE:
            raise SearchError(
                "a trial needs a CPU core, and no node has offered one: start a worker"
            )
        if first and self.capacity.total and ray.available_resources().get("CPU", 0) < 1:
            driver.display.say("Other jobs hold every core. The search starts when one is free.")
        if not self._local:
            self._ask_for_more(min(driver.schedule.useful_workers(), self._spec.workers or 2**20))

    def _ask_for_more(self, useful: int) -> None:
        """At most to double, so that a search which ends early has not paid for a large cluster."""
        more = max(min(useful - self.capacity.total, max(self.capacity.total, 8)), 0)
        _, waiting = ray.wait(self._requests, num_returns=len(self._requests), timeout=0)
        for request in waiting[more:]:
            ray.cancel(request)
        wanted = _wanted.options(num_gpus=self.capacity.share * (self._spec.device == "cuda"))
        self._requests = waiting[:more] + [wanted.remote() for _ in range(more - len(waiting))]
