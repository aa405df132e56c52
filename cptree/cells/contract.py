"""A quick check that a cell keeps the contract in `Cell`'s docstring."""

from __future__ import annotations

import copy

import torch
from torch import Tensor, nn

from cptree.cells.base import Cell, State
from cptree.errors import InputError

_NODES = 7


def require_contract(cell: Cell, d: int) -> None:
    """Raises `InputError`, or whatever the cell itself raises. The cell is left as it was."""
    if any(nn.parameter.is_lazy(parameter) for parameter in cell.parameters()):
        raise InputError("lazy modules are not supported: give each layer its input size")
    cell = copy.deepcopy(cell).float()
    buffers = [buffer.clone() for buffer in cell.buffers()]
    generator = torch.Generator().manual_seed(0)
    for children in (2, 3, 5) if cell.shape == "nary" else (2,):
        h, c = torch.rand(2, _NODES, children, d, generator=generator) - 0.5
        together, alone = _run(cell, h, c), _run(cell, h[:1], c[:1])
        if not all(map(torch.equal, buffers, cell.buffers())):
            raise InputError("forward must not change a buffer, as batch or spectral norm does")
        if not all(a.allclose(b[:1], atol=1e-5) for a, b in zip(alone, together, strict=True)):
            raise InputError(
                "a node's state must depend on its children alone: "
                "use no dropout, no batch statistics and no sum over the first axis"
            )


@torch.enable_grad()
def _run(cell: Cell, h: Tensor, c: Tensor) -> State:
    """Forward and backward."""
    nodes, _, d = h.shape
    state = cell(h.clone().requires_grad_(), c.clone().requires_grad_())
    given = f"given h of shape {list(h.shape)}, forward"
    pair = isinstance(state, tuple | list) and len(state) == 2
    if not (pair and all(isinstance(x, Tensor) and x.shape == (nodes, d) for x in state)):
        raise InputError(f"{given} must return (h, c), each of shape [nodes, d]")
    if not all(x.isfinite().all() for x in state):
        raise InputError(f"{given} returns NaN or infinity")
    (state[0].sum() + state[1].sum()).backward()
    return state
