"""A look at each node's GPU when the node is first seen: a kernel, and a moment's training."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from search.backend import gpus
from search.backend.worker import Shared
from search.experiment.rows import Row
from search.models.model import Speedup
from search.scheduling.driver import Driver
from search.scheduling.planning import fitting
from search.spec.options import Spec
from search.spec.space import Config

_LONGEST_WAIT = 180.0  # for an answer, as when other jobs hold the GPUs; then the cores begin

Sample = tuple[Shared, Shared, list[Config]]
"""A row's model and task, and the configs of a typical pack."""


@dataclass(frozen=True)
class Verdict:
    gpu: str = ""
    problem: str | None = None
    speedups: Sequence[Speedup | None] = ()  # of each sample


@ray.remote(num_cpus=0, num_gpus=0.01, max_calls=1, max_retries=0)
def _examine(samples: Sequence[Sample]) -> Verdict:
    [(name, problem), *_] = gpus.check()
    if problem:
        return Verdict(problem=problem)
    return Verdict(
        name, None, [model().speedup(data(), some, "cuda") for model, data, some in samples]
    )


class GpuCheck:
    def __init__(self, spec: Spec) -> None:
        self.problems: list[str] = []
        self._spec = spec
        self._pending: dict[str, tuple[ray.ObjectRef, str, list[Row], float]] = {}  # by node
        self._useful: dict[str, bool] = {}
        self._described: set[str] = set()  # kinds of GPU

    @property
    def waiting(self) -> bool:
        return any(time.monotonic() - x[-1] < _LONGEST_WAIT for x in self._pending.values())

    @property
    def unused(self) -> list[str]:
        """The nodes whose GPUs get no work."""
        return sorted([*self._pending, *(node for node, used in self._useful.items() if not used)])

    def meet(self, nodes: Sequence[Mapping[str, Any]], driver: Driver) -> None:
        rows = [search.row for search in driver.schedule.searches if search.phase != "done"]
        if self._spec.device == "cpu" or gpus.trusts_gpus(self._spec, (r.model for r in rows)):
            return
        known = {*self._pending, *self._useful}
        new = [x for x in nodes if x["Resources"].get("GPU") and x["NodeID"] not in known]
        timed = [r for r in rows if r.model.family and new and self._spec.device == "auto"]
        samples = self._samples(timed, driver.schedule.packing.most("cuda"))
        for node in new:
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            answer = _examine.options(scheduling_strategy=there).remote(samples)
            host = node["NodeManagerHostname"]
            self._pending[node["NodeID"]] = answer, host, timed, time.monotonic()
        if timed:
            driver.display.say("Timing a GPU against a core.")

    def hear(self, driver: Driver, seconds: float) -> None:
        for node, (answer, host, rows, _) in list(self._pending.items()):
            try:
                verdict = ray.get(answer, timeout=seconds)
            except ray.exceptions.GetTimeoutError:
                continue
            except ray.exceptions.RayError as error:
                verdict = Verdict(problem=str(error).strip().splitlines()[-1])
            del self._pending[node]
            self._useful[node] = self._judge(verdict, host, rows, driver)

    def _judge(self, verdict: Verdict, host: str, rows: list[Row], driver: Driver) -> bool:
        if verdict.problem:
            self.problems.append(f"{verdict.problem} (on {host})")
            driver.display.say(f"Not using the GPUs of {host}: {verdict.problem}.")
            return False
        timed = {row: x for row, x in zip(rows, verdict.speedups, strict=True) if x}
        if timed and verdict.gpu not in self._described:
            self._described.add(verdict.gpu)
            lines = (f"  {row}: {speedup.words}" for row, speedup in timed.items())
            driver.display.say(
                f"{verdict.gpu}, against one core (--device overrides this):", *lines
            )
        fewest = {row: speedup.fewest for row, speedup in timed.items()}
        unfinished = (search.row for search in driver.schedule.searches if search.phase != "done")
        if all(fewest.get(row) == math.inf for row in unfinished):
            return False
        driver.schedule.packing.add_timings(fewest)
        return True

    def _samples(self, rows: list[Row], most: int) -> list[Sample]:
        datasets = {row.dataset for row in rows}
        tasks = {
            dataset: Shared.put(dataset.part(None, None, False), False) for dataset in datasets
        }
        return [
            (Shared.put(row.model, True), tasks[row.dataset], _typical(row, most)) for row in rows
        ]


def _typical(row: Row, most: int) -> list[Config]:
    """The config of middling cost, and then those that could share its pack."""
    configs = sorted(fitting(row) or row.space.sample, key=lambda config: config.profile.weight)
    middle = configs[len(configs) // 2]
    key = row.objective.pack_key(middle)
    mates = (c for c in configs if key and c != middle and row.objective.pack_key(c) == key)
    return [middle, *mates][:most]
