"""The worker's side of Ray Tune: an actor that runs one job after another."""

from __future__ import annotations

import copy
import functools
import gc
import os
import queue
import socket
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune

from search.backend.output import Output
from search.backend.runtime import HOME, USER_HOME
from search.models import gpu_memory
from search.models.job import Job
from search.models.messages import Report
from search.source import code_version


class Parcel:
    """Carries a value through Tune, which copies, prints and keeps every config and result."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        value, self._value = self._value, None
        return value

    def __deepcopy__(self, memo: dict[int, Any]) -> Parcel:
        return self


@dataclass(frozen=True)
class Shared:
    """A value in Ray's object store, which sends it to each node once."""

    reference: ray.ObjectRef
    lasting: bool  # whether a worker keeps it for good

    @classmethod
    def put(cls, value: Any, lasting: bool) -> Shared:
        return cls(ray.put(value), lasting)

    def __call__(self) -> Any:
        return (_fetch_for_good if self.lasting else _fetch_for_now)(self.reference)


def _fetch(reference: ray.ObjectRef) -> Any:
    # The store's arrays are read-only, which torch warns of and numba compiles again for.
    return copy.deepcopy(ray.get(reference))


_fetch_for_good, _fetch_for_now = functools.cache(_fetch), functools.lru_cache(maxsize=3)(_fetch)


def resources(cpus: int, gpus: float, avoided: Sequence[str]) -> tune.PlacementGroupFactory:
    labels = [{"ray.io/node-id": f"!in({','.join(avoided)})"}] if avoided else None
    return tune.PlacementGroupFactory([{"CPU": cpus, "GPU": gpus}], bundle_label_selector=labels)


class Worker(tune.Trainable):
    """Jobs run on a thread of their own, so that it answers while one trains or hangs."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return resources(*config["request"])

    def setup(self, config: dict[str, Any]) -> None:
        if USER_HOME in os.environ:  # A local Ray has a home of its own, but caches are the user's.
            os.environ[HOME] = os.environ[USER_HOME]
        if not config["request"][1]:  # Many functions take any GPU that they can see.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._printed = Output()
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._job: Job = new_config["job"].open()
        self._pausing, self._ended = threading.Event(), threading.Event()
        self._interval, self._refusal = new_config["interval"], _refusal(new_config["code"])
        if not self._refusal:
            self._jobs.put((self._job, self._pausing, self._ended))
        return True

    def pause(self) -> None:
        self._pausing.set()

    def step(self) -> dict[str, Any]:
        if self._refusal:
            refused = Report(self._job.requests[0].id, "refused", error=self._refusal)
            return {"heard": Parcel(([refused], b""))}
        self._ended.wait(self._interval)
        reports = self._job.reports()
        return {"heard": Parcel((reports, self._printed.take()))}

    def _work(self) -> None:
        while True:
            job, pausing, ended = self._jobs.get()
            job.run(pausing.is_set)
            ended.set()
            del job
            gc.collect()
            gpu_memory.release()
            if not gc.get_freeze_count():
                gc.freeze()  # The libraries' objects live for ever, so need no more visits.


def _refusal(drivers: str) -> str:
    # A local worker reads the driver's own files, which its user is free to edit meanwhile.
    if USER_HOME in os.environ or code_version() == drivers:
        return ""
    return (
        f"the worker on {socket.gethostname()} runs other code ({code_version()}) than the driver "
        f"({drivers}): install the same release there, or use `cptree submit`"
    )
