"""A moment's training on a core and on a GPU, to see which is faster."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from cptree.data.task import Task
from cptree.devices import device_errors
from cptree.engines import engine_device
from cptree.errors import reason
from cptree.models.catalogue import Architecture
from cptree.models.settings import Settings
from cptree.training.packs.pack import Pack
from cptree.training.trainer import Trainer, flushing_denormals

_STEPS = 8


@dataclass(frozen=True)
class Speeds:
    """The seconds of a step: of one trial on a core, of one on a GPU, and of a pack on it."""

    core: float
    single: float = math.inf
    pack: float = math.inf
    members: int = 1
    problem: str = ""  # that keeps this model off the GPU

    @classmethod
    def measure(
        cls, task: Task, model: Architecture, members: Sequence[Settings], gpu: str
    ) -> Speeds:
        """The first member is the one that is timed alone. `DeviceFailed` is the GPU's fault."""
        found = cls(step_seconds(task, model, members[:1], "cpu"))
        if engine_device(members[0].engine, torch.device(gpu)) != torch.device(gpu):
            return replace(found, problem="this DGL was built without CUDA")
        try:
            found = replace(found, single=step_seconds(task, model, members[:1], gpu))
            if len(members) > 1:
                pack = step_seconds(task, model, members, gpu)
                found = replace(found, pack=pack, members=len(members))
        except (MemoryError, RuntimeError) as error:
            found = replace(found, problem=reason(error))
        return found

    @property
    def fewest(self) -> float:
        """The fewest trials that the GPU trains faster than a core. A step grows in a line."""
        each = (self.pack - self.single) / (self.members - 1) if self.members > 1 else 0.0
        sizes = range(1, self.members + 1)
        return next((n for n in sizes if self.single + (n - 1) * each < n * self.core), math.inf)

    def __str__(self) -> str:
        if self.single == math.inf:
            return f"on cores, since {self.problem}"
        found = f"one trial is {self.core / self.single:.1f} times as fast"
        if self.members > 1:
            found += f", a pack of {self.members} {self.members * self.core / self.pack:.1f} times"
        if self.fewest == math.inf:
            return f"on cores ({found})"
        if self.fewest > 1:
            return f"packs of {self.fewest} or more on the GPU, the rest on cores ({found})"
        what = "packs and single trials" if self.members > 1 else "single trials"
        return f"{what} on the GPU ({found})"


def step_seconds(
    task: Task, model: Architecture, members: Sequence[Settings], device: str
) -> float:
    """Of one step of these trials together. The best of three rounds: the first loads kernels."""
    examples, rounds = len(task.splits["train"]), []
    order = np.random.default_rng(0).permutation(examples)[: _STEPS * members[0].bs]
    with device_errors(), flushing_denormals():
        trainers = [Trainer(task, model, settings, 0, device) for settings in members]
        train_on = Pack(trainers).train_on if len(members) > 1 else trainers[0].train_on
        for _ in range(3):
            start = time.perf_counter()
            train_on(order, 0).tolist()  # Reading the loss waits for a GPU.
            rounds.append(time.perf_counter() - start)
    return min(rounds) / members[0].updates_per_epoch(len(order))
