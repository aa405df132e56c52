"""A module's own `forward`, for all members at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def over_members(module: nn.Module, parameters: Mapping[str, Tensor]) -> Callable[..., Any]:
    """Members are the first axis of `parameters`, and the second of the inputs and the results."""

    def one(own: dict[str, Tensor], *inputs: Tensor) -> Any:
        return torch.func.functional_call(module, own, inputs)

    def every(own: dict[str, Tensor], *inputs: Tensor) -> Any:
        return torch.func.vmap(one, (0, *[1] * len(inputs)), out_dims=1)(own, *inputs)

    return partial(every, dict(parameters))
