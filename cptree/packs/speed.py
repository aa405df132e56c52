"""A moment's training on a core and on a card, to see which is faster."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np

from cptree.catalogue import Model
from cptree.devices import device_errors
from cptree.packs.pack import Pack
from cptree.settings import Settings
from cptree.task import Task
from cptree.training import Trainer, flushing_denormals

_STEPS = 8


def step_seconds(task: Task, model: Model, members: Sequence[Settings], device: str) -> float:
    """Of one step of these trials together. The best of three rounds: the first loads kernels."""
    examples, rounds = len(task.splits["train"]), []
    order = np.random.default_rng(0).permutation(examples)[: _STEPS * members[0].bs]
    with device_errors(), flushing_denormals():
        trainers = [Trainer(task, model, settings, 0, device) for settings in members]
        train_on = Pack(trainers).train_on if len(members) > 1 else trainers[0].train_on
        for _ in range(3):
            start = time.perf_counter()
            train_on(order, 0).tolist()  # Reading the loss waits for a card.
            rounds.append(time.perf_counter() - start)
    return min(rounds) / members[0].updates_per_epoch(len(order))
