"""The worker's side of Ray Tune: an actor that runs one job after another."""

from __future__ import annotations

import copy
import functools
import gc
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune

from search.errors import SearchError
from search.jobs import Crash, Progress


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

    @classmethod
    def put(cls, value: Any) -> Shared:
        return cls(ray.put(value))

    def __call__(self) -> Any:
        return _fetch(self.reference)


@functools.lru_cache(maxsize=2)
def _fetch(reference: ray.ObjectRef) -> Any:
    # The store's arrays are read-only, which torch warns of and numba compiles again for.
    return copy.deepcopy(ray.get(reference))


class Worker(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        bundle = {"CPU": 1, "GPU": config["gpu"]}
        # Tune reuses an actor for an equal request. The name makes that the slot's own actor.
        return tune.PlacementGroupFactory(
            [bundle],
            name=config["worker"],
            bundle_label_selector=[{"ray.io/node-id": config["node"]}],
        )

    def setup(self, config: dict[str, Any]) -> None:
        self._reports = config["job"].open().run("cuda" if config["gpu"] else "cpu")

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        try:
            report = next(self._reports)
        except Exception as error:  # Raising would cost the actor, and hide the cause.
            report = Crash(_cause(error), traceback.format_exc())
        if done := not isinstance(report, Progress):
            self._reports.close()
            gc.collect()
        return {"report": Parcel(report), "done": done}


def _cause(error: Exception) -> str:
    if isinstance(error, SearchError):
        return str(error)
    # The innermost line that is not in a library: in a user's cell, or in our code.
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((f for f in reversed(frames) if "site-packages" not in f.filename), frames[-1])
    message = " ".join(str(error).split())
    return f"{type(error).__name__}: {message} ({Path(frame.filename).name}, line {frame.lineno})"
