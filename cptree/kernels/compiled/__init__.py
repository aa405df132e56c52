"""The CPU's kernels, on float32 numpy arrays. `portable` documents each of them.

numba keeps a kernel's machine code until the kernel's own file changes. After an edit to `lanes`
or `tiles`, delete this folder's `__pycache__`.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cptree.kernels.compiled.edges import (
    gather,
    gather_backward,
    multiply_children,
    multiply_children_backward,
    multiply_halves,
    multiply_halves_backward,
    sum_children,
    sum_children_backward,
)
from cptree.kernels.compiled.gates import (
    forget,
    forget_backward,
    forget_pair,
    forget_pair_backward,
    update,
    update_backward,
)
from cptree.kernels.compiled.products import Product
from cptree.kernels.compiled.steps import adadelta, adadelta_rows, adam, clip_scale

__all__ = [
    "Product",
    "adadelta",
    "adadelta_rows",
    "adam",
    "array",
    "clear",
    "clip_scale",
    "dropout",
    "forget",
    "forget_backward",
    "forget_pair",
    "forget_pair_backward",
    "gather",
    "gather_backward",
    "multiply_children",
    "multiply_children_backward",
    "multiply_halves",
    "multiply_halves_backward",
    "sum_children",
    "sum_children_backward",
    "update",
    "update_backward",
    "upload",
]


def array(values: Tensor) -> np.ndarray:
    return values.detach().numpy()


def upload(values: np.ndarray, device: torch.device) -> np.ndarray:
    return values


def clear(values: np.ndarray) -> None:
    values.fill(0)


def dropout(rate: float, seed: int) -> Callable[[Tensor], Tensor]:
    """Sixteen random bits for each unit, which are several times cheaper than torch's masks."""
    bits = np.random.SFC64(seed)
    threshold = min(round(rate * 2**16), 2**16 - 1)
    gain = np.float32(1 / (1 - threshold / 2**16))

    def drop(x: Tensor) -> Tensor:
        draws = bits.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
        mask = (draws >= threshold).astype(np.float32)
        mask *= gain
        return x * torch.from_numpy(mask).view(x.shape)

    return drop
