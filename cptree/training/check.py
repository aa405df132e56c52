"""Holding an engine to autograd on the cell's `forward`, on real data and the real device."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cptree.data.task import Task
from cptree.engines import make_engine
from cptree.engines.base import Batch, Engine
from cptree.models.catalogue import Architecture
from cptree.models.network import Network
from cptree.models.settings import Settings
from cptree.training.trainer import Trainer

TOLERANCE = 1e-3
_NOISY = ("dropout", "vector_dropout", "lr", "adadelta_lr", "weight_decay")


def values_and_gradients(network: Network, engine: Engine, batch: Batch) -> dict[str, Tensor]:
    """The batch's states, and every gradient that follows when theirs is `probe`."""
    network.gradients.zero_()
    states, _ = engine.forward(batch)
    words = engine.backward(probe(states))
    results = {"states": states} | {
        f"the gradient of {name}": parameter.grad
        for name, parameter in network.named_parameters()
        if parameter.grad is not None and not name.startswith("head.")
    }
    if words:
        rows, values = torch.as_tensor(words.rows).flatten(), torch.as_tensor(words.values)
        results["the gradient of the vectors"] = values[rows.argsort()]
    return {name: values.detach().cpu().clone() for name, values in results.items()}


def probe(states: Tensor) -> Tensor:
    """A gradient that weighs every entry differently, so that no two errors cancel."""
    return torch.randn(states.shape, generator=torch.Generator().manual_seed(0)).to(states)


def require_close(found: dict[str, Tensor], expected: dict[str, Tensor], what: str) -> float:
    """The largest difference, relative to its tensor's largest entry."""
    sizes = {name: float(values.abs().max()) for name, values in expected.items()}
    # A gradient that is truly zero, like that of a bias before a softmax, is all rounding.
    least = 1e-3 * max(sizes.values()) + 1e-12
    largest = 0.0
    for name, values in expected.items():
        difference = float((found[name] - values).abs().max()) / max(sizes[name], least)
        if not difference <= TOLERANCE:
            raise RuntimeError(f"{what} by {difference:.2g} in {name}")
        largest = max(largest, difference)
    return largest


def check_engines(
    task: Task, model: Architecture, settings: Settings, device: str | torch.device = "cpu"
) -> float:
    """Compare the engine on this device with autograd on the CPU, and return their difference."""
    if model.is_encoder:  # It runs on autograd anyway.
        return 0.0
    # Each device draws masks of its own, and large steps would blow rounding up.
    calm = replace(settings, **{key: getattr(Settings, key) for key in _NOISY})
    reference = Trainer(task, model, replace(calm, engine="fast"), 0, "cpu")
    reference.engine = make_engine("autograd", reference.network, reference.kernels)
    expected = _one_batch(reference)
    if not all(values.isfinite().all() for values in expected.values()):
        return 0.0  # The config diverges by itself, as its trials will record.
    found = _one_batch(Trainer(task, model, calm, 0, device))
    what = f"{model.name} on {device}: the {settings.engine} engine and autograd differ"
    return require_close(found, expected, what)


def _one_batch(trainer: Trainer) -> dict[str, Tensor]:
    """States and gradients; then the loss after a step, which the head and the optimiser decide."""
    batch = Batch.of_all_nodes(trainer.forest("train"), 20)
    results = values_and_gradients(trainer.network, trainer.engine, batch)
    trainer.network.gradients.zero_()
    examples = np.arange(min(len(trainer.task.splits["train"]), trainer.settings.bs))
    losses = [trainer.train_on(examples, 0).cpu() for _ in range(2)]
    return results | {"the loss": torch.cat(losses)}
