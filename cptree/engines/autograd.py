"""Any cell on the fast engine, from its `forward` alone."""

from __future__ import annotations

import torch
from torch import Tensor

from cptree.cells.base import Cell, State
from cptree.engines.passes import Pass
from cptree.engines.schedule import Level, LevelOrder
from cptree.engines.workspace import Workspace
from cptree.kernels import Array


class AutogradPass(Pass):
    """Each level is a small autograd graph of its own.

    One graph over the batch would copy the whole state array at every level.
    """

    def __init__(self, cell: Cell, space: Workspace) -> None:
        super().__init__(cell, space)
        self.cell = cell
        self.graphs: dict[int, tuple[State, State]] = {}  # By the level's first row.

    def forward(self, level: Level) -> None:
        w, (rows, children) = self.space, level
        given = self._read(w.h, children), self._read(w.c, children)
        h, c = self.cell(*given)
        torch.as_tensor(w.h[rows]).copy_(h.detach())
        torch.as_tensor(w.c[rows]).copy_(c.detach())
        if torch.is_grad_enabled():
            self.graphs[rows.start] = given, (h, c)

    def backward(self, level: Level) -> None:
        w, (rows, children) = self.space, level
        given, state = self.graphs.pop(rows.start)
        # A cell without memory may ignore c, and return a constant for it.
        live = [k for k in (0, 1) if state[k].requires_grad]
        arrived = [torch.as_tensor((w.dh, w.dc)[k][rows]) for k in live]
        torch.autograd.backward([state[k] for k in live], arrived)
        for sums, values in zip((w.dh, w.dc), given, strict=True):
            if values.grad is not None:
                self.k.gather_backward(sums, children, self.k.array(values.grad.flatten(-2)))

    def gradients(self, schedule: LevelOrder) -> None:
        """Autograd has added them up, level by level."""

    def _read(self, states: Array, children: Array) -> Tensor:
        w = self.space
        values = w.empty(len(children), children.shape[1] * w.d)
        self.k.gather(states, children, self.k.array(values))
        return values.unflatten(-1, (-1, w.d)).requires_grad_(torch.is_grad_enabled())
