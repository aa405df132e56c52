"""A quick check that a cell keeps the contract in `Cell`'s docstring."""

from __future__ import annotations

import torch
from torch import Tensor

from cptree.cells.base import Cell
from cptree.errors import InputError


@torch.no_grad()
def require_contract(cell: Cell, d: int) -> None:
    nodes = 7
    generator = torch.Generator().manual_seed(0)
    for children in (2, 3, 5) if cell.shape == "nary" else (2,):
        h, c = torch.rand(2, nodes, children, d, generator=generator) - 0.5
        state = cell(h, c)
        pair = isinstance(state, tuple | list) and len(state) == 2
        if not (pair and all(isinstance(x, Tensor) and x.shape == (nodes, d) for x in state)):
            raise InputError(
                f"given {children} children, forward must return (h, c), each of shape [nodes, d]"
            )
        if not all(x.isfinite().all() for x in state):
            raise InputError(f"given {children} children, forward returns NaN or infinity")
        alone = cell(h[:2], c[:2])
        if not all(torch.allclose(a, b[:2], atol=1e-5) for a, b in zip(alone, state, strict=True)):
            raise InputError(
                "a node's state must depend on its children alone: "
                "use no dropout, no batch statistics and no sum over the first axis"
            )
