"""How long an epoch will take, from a few batches."""

from __future__ import annotations

import math
from dataclasses import replace

from numpy.lib.stride_tricks import sliding_window_view

from cptree.data.task import Split, Task
from cptree.models.catalogue import Architecture
from cptree.models.settings import Settings

_EXAMPLES = 150


def epoch_seconds(task: Task, model: Architecture, settings: Settings, device: str) -> float | None:
    """None for a config that diverges or does not fit."""
    from cptree.training.trainer import Trainer, use_one_thread

    use_one_thread()
    batches = math.ceil(_EXAMPLES / settings.bs)
    whole = {name: task.splits[name] for name in ("train", "validation")}
    short = {name: _typical(split, batches * settings.bs) for name, split in whole.items()}
    try:
        trainer = Trainer(replace(task, splits=short), model, settings, 0, device)
        trainer.run_epoch()  # Loads the kernels and sizes the buffers.
        epoch = trainer.run_epoch()
    except (ArithmeticError, MemoryError):
        return None
    train, validation = (len(whole[name]) / len(short[name]) for name in whole)
    return epoch.seconds * train + epoch.validation_seconds * validation


def _typical(split: Split, examples: int) -> Split:
    """The stretch whose mean length is nearest to the split's, since a file may be sorted."""
    windows = sliding_window_view(split.lengths, min(examples, len(split)))
    first = int(abs(windows.mean(axis=1) - split.lengths.mean()).argmin())
    forests, end = {}, first + examples
    for shape, forest in split.forests.items():
        sentences = len(forest) // len(split)
        offsets = forest.node_offsets[first * sentences : end * sentences + 1]
        own = slice(offsets[0], offsets[-1])
        nodes, labels, offsets = forest.nodes[own], forest.labels[own], offsets - offsets[0]
        forests[shape] = replace(forest, node_offsets=offsets, nodes=nodes, labels=labels)
    return Split(forests, split.targets[first:end], split.lengths[first:end])
