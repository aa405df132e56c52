"""What packs save in calls and lose to padding, over a grid. It needs no GPU."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cptree.data.task import Task
from cptree.models.catalogue import Architecture
from cptree.models.settings import Settings, Value
from cptree.training.benchmark import Products, counted_calls
from cptree.training.packs.pack import Pack
from cptree.training.packs.sharing import pack_key, widest
from cptree.training.packs.sizing import divide
from cptree.training.trainer import Trainer


@dataclass(frozen=True)
class Count:
    """Of one epoch of every config, on one seed."""

    packs: int
    calls: float
    trial_steps: int
    operations: float
    padded_operations: float


def grid_settings(
    model: Architecture, base: Mapping[str, Value], axes: Mapping[str, Any]
) -> list[Settings]:
    """Each distinct config once."""
    points = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    every = (model.settings({**base, **point}) for point in points)
    return list({tuple(model.identity(settings).items()): settings for settings in every}.values())


def grid_packs(task: Task, model: Architecture, grid: Sequence[Settings]) -> list[list[Settings]]:
    """The packs of a GPU with memory to spare."""
    groups: dict[Hashable, list[Settings]] = defaultdict(list)
    for k, settings in enumerate(grid):
        groups[pack_key(model, settings) or k].append(settings)
    parts = ((group, part) for group in groups.values() for part in divide(task, model, group))
    return [[group[k] for k in part] for group, part in parts]


def count(task: Task, model: Architecture, grid: Sequence[Settings]) -> Count:
    packs, examples = grid_packs(task, model, grid), len(task.splits["train"])
    calls, trial_steps, operations, padded = 0.0, 0, 0.0, 0.0
    for pack in packs:
        members = [Trainer(task, model, settings, 0, "meta") for settings in pack]
        first, steps = members[0], pack[0].updates_per_epoch(examples)
        train_on = Pack(members).train_on if len(members) > 1 else first.train_on
        calls += steps * sum(counted_calls(train_on, examples, pack[0].bs).values())
        trial_steps += steps * len(pack)
        products = Products.of(first)
        operations += sum(products.whole(member.network) for member in members)
        padded += len(pack) * products.whole(Trainer(task, model, widest(pack), 0, "meta").network)
    return Count(len(packs), calls, trial_steps, operations, padded)


def summary(counts: Sequence[Count]) -> dict[str, float | None]:
    if not counts:
        return {"packed_calls_per_trial_step": None, "padding_share": None}
    calls, steps = sum(x.calls for x in counts), sum(x.trial_steps for x in counts)
    used = sum(x.operations for x in counts) / sum(x.padded_operations for x in counts)
    return {"packed_calls_per_trial_step": calls / steps, "padding_share": 1 - used}
