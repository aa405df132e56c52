"""The CPU's kernels, on float32 numpy arrays. `portable` documents each of them.

numba keeps a kernel's machine code until the kernel's own file changes. After an edit to `lanes`
or `tiles`, delete this folder's `__pycache__`.
"""

from __future__ import annotations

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
from cptree.kernels.compiled.products import PanelProduct as Product
from cptree.kernels.compiled.readout import (
    activate,
    activate_backward,
    compare,
    compare_backward,
    divergence,
    dropout,
    multiply,
)
from cptree.kernels.compiled.steps import adadelta, adadelta_rows, adam, clip_scale


def array(values: Tensor) -> np.ndarray:
    return values.detach().numpy()


def upload(values: np.ndarray, device: torch.device) -> np.ndarray:
    return values


def clear(values: np.ndarray) -> None:
    values.fill(0)
