"""Which trials may share a pack, and how they share one module."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from cptree.models.catalogue import Architecture
from cptree.models.settings import Settings

# Any other setting is shared, so a new one is safe until it is listed here.
_OWN_RATES = ("lr", "adadelta_lr", "weight_decay", "dropout", "vector_dropout")
_OWN_ENDING = ("patience", "min_updates", "max_epochs")
_OWN_CELL = ("d", "r", "cp_init")


def pack_key(model: Architecture, settings: Settings) -> Hashable | None:
    """Trials of one task and seed may share a pack if their keys are equal. None: it runs alone."""
    if model.is_encoder or (settings.engine, settings.leaf) != ("fast", "word"):
        return None
    if not (pads(model) or _maps(model)):
        return None
    own = ("s", *_OWN_RATES, *_OWN_ENDING, *(_OWN_CELL if pads(model) else ()))
    shared = tuple((key, x) for key, x in model.identity(settings).items() if key not in own)
    return model, settings.s > 0, shared


def pads(model: Architecture) -> bool:
    """Whether units whose weights are all zero change nothing in this cell.

    In a built-in cell such a unit has u = tanh(0) = 0, so its c, h and gradients stay 0, and such
    a rank is 0 in the product. A user's cell may normalise over its units, or divide by `d`.
    """
    return not model.source


def widest(members: Sequence[Settings]) -> Settings:
    """The sizes to which a pack pads its members."""
    d, r, s = (max(getattr(member, key) for member in members) for key in "drs")
    return replace(members[0], d=d, r=r, s=s)


def over_members(module: nn.Module, parameters: Mapping[str, Tensor]) -> Callable[..., Any]:
    """Members are the first axis of `parameters`, and the second of the inputs and the results."""

    def one(own: dict[str, Tensor], *inputs: Tensor) -> Any:
        return torch.func.functional_call(module, own, inputs)

    def every(own: dict[str, Tensor], *inputs: Tensor) -> Any:
        return torch.func.vmap(one, (0, *[1] * len(inputs)), out_dims=1)(own, *inputs)

    return partial(every, dict(parameters))


@cache
def _maps(model: Architecture) -> bool:
    """Whether `vmap` can run a user's cell. It cannot follow a branch on a tensor's values."""
    d = 240  # As when the cell's contract was checked.
    try:
        with torch.random.fork_rng([]), torch.enable_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cell = model.build(model.settings({"d": d, "r": 12}))
            twice = {name: torch.stack([p, p]) for name, p in cell.named_parameters()}
            h, c = torch.rand(2, 3, 2, 2, d, requires_grad=True)
            sum(x.sum() for x in over_members(cell, twice)(h, c)).backward()  # type: ignore[union-attr]
    except Exception:
        return False
    return True
