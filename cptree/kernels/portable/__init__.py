"""Every kernel in plain torch, with no host read and no shape that depends on a tensor's values.

Arguments are [nodes, width] for one trial and [nodes, members, width] for a pack, and results are
written in place. `children` is [nodes, arity] and holds rows of the `all_…` arguments; row 0 is ⊥,
which also pads. A backward kernel overwrites the activations that it reads with the gradients of
their inputs.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from cptree.kernels.portable.nodes import (
    forget,
    forget_backward,
    forget_pair,
    forget_pair_backward,
    gather,
    gather_backward,
    multiply_children,
    multiply_children_backward,
    multiply_halves,
    multiply_halves_backward,
    sum_children,
    sum_children_backward,
    update,
    update_backward,
)
from cptree.kernels.portable.products import BatchedProduct as Product
from cptree.kernels.portable.readout import (
    activate,
    activate_backward,
    compare,
    compare_backward,
    divergence,
    dropout,
    multiply,
)
from cptree.kernels.portable.steps import adadelta, adadelta_rows, adam, clip_scale


def array(values: Tensor) -> Tensor:
    """A view that these kernels can work on."""
    return values.detach()


def upload(values: np.ndarray, device: torch.device) -> Tensor:
    """Start a copy to the device, without waiting for it."""
    host = torch.from_numpy(values)
    return (host.pin_memory() if device.type == "cuda" else host).to(device, non_blocking=True)


def clear(values: Tensor) -> None:
    values.zero_()
