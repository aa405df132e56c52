"""How fast an epoch is, against the least time that its matrix products could take."""

from __future__ import annotations

import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from cptree.cells.sums import ChildSum
from cptree.cells.tensors import InvariantCP, TensorTrain
from cptree.data.task import Task
from cptree.engines import has_dgl
from cptree.engines.schedule import Scheduler
from cptree.kernels import compiled
from cptree.models.catalogue import Architecture
from cptree.models.network import Network
from cptree.models.settings import Settings
from cptree.training.trainer import Trainer

# The maps that a cell applies to each child. It applies the others to each parent.
_PER_CHILD: dict[type, tuple[str, ...]] = {
    ChildSum: ("forget",),
    InvariantCP: ("forget", "factors"),
    TensorTrain: ("forget", "matrices", "vectors"),
}
_COUNTED_STEPS = 10


def time_model(
    task: Task, model: Architecture, settings: Settings, device: str, epochs: int
) -> dict[str, Any]:
    """The seconds of an epoch, the operations of its floor, and the calls of a GPU's step."""

    def seconds(trainer: Trainer) -> float:
        """The median, after one epoch that loads kernels and builds graphs."""
        return statistics.median([trainer.run_epoch().seconds for _ in range(1 + epochs)][1:])

    fast = Trainer(task, model, replace(settings, engine="fast"), 0, device)
    found: dict[str, Any] = {"model": model.name, "fast_seconds": seconds(fast)}
    found |= dict.fromkeys(("dgl_seconds", "operator_calls", "operations"))
    if not model.is_encoder and has_dgl():
        reference = Trainer(task, model, replace(settings, engine="dgl"), 0, device)
        found["dgl_seconds"] = seconds(reference)
    with suppress(RuntimeError):  # A user's cell may not run on the `meta` device.
        found["operator_calls"] = sum(operator_calls(task, model, settings).values())
    if not model.is_encoder and settings.leaf == "word":  # A BiLSTM has no floor.
        found["operations"] = Products.of(fast).floor(fast.network)
    return found


def product_rate(device: str) -> float:
    """Operations a second of a large float32 `torch.mm`: the best seen, so the floor is low."""
    best = 0.0
    for n in (1024, 2048) if device == "cpu" else (4096, 8192):
        a, b, out = torch.rand(3, n, n, device=device)
        for _ in range(8):
            start = time.perf_counter()
            float(torch.mm(a, b, out=out)[0, 0])  # Reading the result waits for a GPU.
            best = max(best, 2 * n**3 / (time.perf_counter() - start))
    return best


@dataclass(frozen=True)
class Products:
    """The rows that an epoch's products have. A batch's repeated subtree counts once."""

    leaves: int
    parents: int
    children: int
    outputs: int

    @classmethod
    def of(cls, trainer: Trainer) -> Products:
        scheduler = Scheduler(compiled, torch.device("cpu"), uniform=False)
        order = np.random.default_rng(0).permutation(len(trainer.task.splits["train"]))
        rows = np.zeros(4, np.int64)
        for s in map(scheduler, trainer.batches(order, 0)):
            rows += [*(x.stop - x.start for x in (s.leaves, s.inner, s.children)), len(s.answers)]
        return cls(*rows.tolist())

    def floor(self, network: Network) -> float:
        """Forward, input-gradient and weight-gradient operations in the leaf and the cell."""
        sizes = _matrices(network.cell)
        child = sum(sizes.pop(name) for name in _PER_CHILD.get(type(network.cell), ()))
        leaf = sum(_matrices(network.leaf).values()) * (3 if network.tuned else 2)
        cell = 3 * (self.parents * sum(sizes.values()) + self.children * child)
        return 2.0 * (self.leaves * leaf + cell)

    def whole(self, network: Network) -> float:
        """With the head's."""
        return self.floor(network) + 6.0 * self.outputs * sum(_matrices(network.head).values())


def _matrices(module: nn.Module) -> dict[str, int]:
    return {
        name.removesuffix(".weight"): weight.numel()
        for name, weight in module.named_parameters()
        if not name.endswith("bias")
    }


class _CallCounter(TorchDispatchMode):
    """Counts the operators that would launch a kernel or a copy: all but views and allocations."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: Counter[str] = Counter()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Iterable[Any] = (), kwargs: Any = None
    ) -> Any:
        name = func.overloadpacket.__name__
        result = func(*args, **(kwargs or {}))
        given = [x for x in (*args, result) if isinstance(x, torch.Tensor)]
        if len({x.device for x in given}) > 1:
            self.calls["transfer"] += 1
        elif not func.is_view and not name.startswith("empty"):
            self.calls[name] += 1
        return result


def operator_calls(task: Task, model: Architecture, settings: Settings) -> dict[str, float]:
    """The operators in a mean training step of the GPU path, on torch's `meta` device.

    That device holds no values, so reading one on the host is an error.
    """
    trainer = Trainer(task, model, replace(settings, engine="fast"), 0, "meta")
    return counted_calls(trainer.train_on, len(task.splits["train"]), settings.bs)


def counted_calls(
    train_on: Callable[[np.ndarray, int], object], examples: int, bs: int
) -> dict[str, float]:
    order = np.random.default_rng(0).permutation(examples)[: _COUNTED_STEPS * bs]
    with _CallCounter() as counter:
        train_on(order, 0)
    return {name: count / math.ceil(len(order) / bs) for name, count in counter.calls.items()}
