"""A job's trials of a tree model, trained as packs."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence

import psutil

from cptree.training.packs.packer import Packer
from cptree.training.trainer import Trainer
from search.models import gpu_memory
from search.models.job import Job
from search.models.trial import Trial

Epochs = Generator[Trainer, None, None]
"""A trial's training function, which yields its trainer whenever that is to train an epoch."""

_PLANNED = 0.8  # of the memory: the rest is for CUDA itself, and for a rough estimate


def train_packed(job: Job, trials: Sequence[Trial], epochs: Callable[[Trial], Epochs]) -> None:
    """Each ends by itself, with the report that it would give alone."""
    packer, due = Packer(), dict[Trainer, tuple[Trial, Epochs]]()

    def go_on(trial: Trial, own: Epochs, error: Exception | None = None) -> None:
        try:
            due[own.throw(error) if error else next(own)] = trial, own
        except StopIteration:
            job.end(trial, lambda _: None)
        except (Exception, SystemExit) as raised:
            job.fail(trial, raised)

    for trial in trials:
        go_on(trial, epochs(trial))
    while due:
        try:
            outcomes = packer.advance(list(due))
        except Exception as error:
            outcomes = dict.fromkeys(due, error)
        for trainer, outcome in outcomes.items():
            go_on(*due.pop(trainer), outcome if isinstance(outcome, Exception) else None)


def memory_for_packs(device: str, sharers: int) -> float:
    """Bytes. Jobs that start together all see the same free memory, so each plans for its share."""
    if device == "cpu":
        return _PLANNED * psutil.virtual_memory().available / (os.cpu_count() or 1)
    available, total = gpu_memory.memory(device)
    return _PLANNED * min(available, total / sharers)
