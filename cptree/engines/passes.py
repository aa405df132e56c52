"""Forward and backward passes over one level: by autograd, and by hand for the paper's cells.

The hand-written ones are a speed-up and nothing more, and both kinds are held to the same tests.
They keep their activations in buffers with a row for each node, and their backward pass turns
those into gradients in place. So a weight's gradient is one product over the whole batch.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from cptree.cells.base import Cell, State
from cptree.cells.sums import BinarySum, ChildSum, TreeNet
from cptree.cells.tensors import BinaryCP, InvariantCP
from cptree.engines.schedule import Level, LevelOrder
from cptree.engines.workspace import Workspace
from cptree.kernels import Array


class Pass(ABC):
    """Computes rows of the workspace's `h` and `c`, and later spreads those of `dh` and `dc`."""

    def __init__(self, cell: Any, space: Workspace) -> None:
        self.k, self.space = space.kernels, space

    @abstractmethod
    def forward(self, level: Level) -> None: ...

    @abstractmethod
    def backward(self, level: Level) -> None: ...

    @abstractmethod
    def gradients(self, schedule: LevelOrder) -> None:
        """Complete the parameters' gradients, after every level's `backward`."""

    def offer(self, rows: slice) -> None:  # noqa: B027
        """Do, once for all their parents, the work that depends on these children alone."""

    def offer_backward(self, rows: slice) -> None:  # noqa: B027
        """Called after the `backward` of all their parents."""


class AutogradPass(Pass):
    """Any cell, from its `forward` alone. Each level is a small autograd graph of its own.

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


class _BinarySum(Pass):
    """The gates are affine in both children's h, side by side in `x`."""

    def __init__(self, cell: Any, space: Workspace) -> None:
        super().__init__(cell, space)
        self.gates = space.product(cell.gates)
        self.writes = not isinstance(cell, TreeNet)
        space.declare(x=2 * space.d, dx=2 * space.d, gates=cell.gates.maps * cell.gates.outputs)

    def open_gates(self, rows: slice) -> None:
        self.gates.forward(self.space.x[rows], self.space.gates[rows])

    def open_gates_backward(self, rows: slice, dx: Array) -> None:
        self.gates.backward(self.space.gates[rows], dx, False)

    def forward(self, level: Level) -> None:
        k, w, (rows, children) = self.k, self.space, level
        k.gather(w.h, children, w.x[rows])
        self.open_gates(rows)
        gates, c = w.gates[rows], w.c[rows]
        k.forget_pair(gates, children, w.c, c)
        k.update(gates, c, w.squashed[rows], w.h[rows], self.writes)

    def backward(self, level: Level) -> None:
        k, w, (rows, children) = self.k, self.space, level
        gates, dc, dx = w.gates[rows], w.dc[rows], w.dx[: len(children)]
        k.update_backward(gates, w.squashed[rows], w.dh[rows], dc, self.writes)
        k.forget_pair_backward(gates, children, w.c, w.dc, dc)
        self.open_gates_backward(rows, dx)
        k.gather_backward(w.dh, children, dx)

    def gradients(self, schedule: LevelOrder) -> None:
        self.gates.gradients(self.space.x[schedule.inner], self.space.gates[schedule.inner])


class _BinaryCP(_BinarySum):
    """A product of the children's factors comes between `x` and the gates."""

    def __init__(self, cell: BinaryCP, space: Workspace) -> None:
        super().__init__(cell, space)
        self.factors = space.product(cell.factors)
        width = cell.factors.outputs
        space.declare(factors=2 * width, e=width, de=width)

    def open_gates(self, rows: slice) -> None:
        w = self.space
        self.factors.forward(w.x[rows], w.factors[rows])
        self.k.multiply_halves(w.factors[rows], w.e[rows])
        self.gates.forward(w.e[rows], w.gates[rows])

    def open_gates_backward(self, rows: slice, dx: Array) -> None:
        w = self.space
        de = w.de[: len(dx)]
        self.gates.backward(w.gates[rows], de, False)
        self.k.multiply_halves_backward(w.factors[rows], de)
        self.factors.backward(w.factors[rows], dx, False)

    def gradients(self, schedule: LevelOrder) -> None:
        w, inner = self.space, schedule.inner
        self.gates.gradients(w.e[inner], w.gates[inner])
        self.factors.gradients(w.x[inner], w.factors[inner])


class _ChildSum(Pass):
    """The gates are affine in `x`, which pools the children. Each child has its own forget gate."""

    def __init__(self, cell: Any, space: Workspace) -> None:
        super().__init__(cell, space)
        self.gates, self.forget = space.product(cell.gates), space.product(cell.forget)
        d, pooled = space.d, cell.gates.maps * cell.gates.inputs
        space.declare(x=pooled, dx=pooled, gates=3 * d, f=d, kept=d)
        space.declare_sums(d_kept=d)

    def pool(self, children: Array, x: Array) -> None:
        self.k.sum_children(self.space.h, children, x)

    def pool_backward(self, children: Array, dx: Array) -> None:
        self.k.sum_children_backward(self.space.dh, children, dx)

    def offer(self, rows: slice) -> None:
        w = self.space
        self.forget.forward(w.h[rows], w.f[rows])
        self.k.forget(w.f[rows], w.c[rows], w.kept[rows])

    def forward(self, level: Level) -> None:
        k, w, (rows, children) = self.k, self.space, level
        x, gates, c = w.x[rows], w.gates[rows], w.c[rows]
        self.pool(children, x)
        self.gates.forward(x, gates)
        k.sum_children(w.kept, children, c)
        k.update(gates, c, w.squashed[rows], w.h[rows], True)

    def backward(self, level: Level) -> None:
        k, w, (rows, children) = self.k, self.space, level
        gates, dc, dx = w.gates[rows], w.dc[rows], w.dx[: len(children)]
        k.update_backward(gates, w.squashed[rows], w.dh[rows], dc, True)
        k.sum_children_backward(w.d_kept, children, dc)
        self.gates.backward(gates, dx, False)
        self.pool_backward(children, dx)

    def offer_backward(self, rows: slice) -> None:
        w = self.space
        self.k.forget_backward(w.f[rows], w.c[rows], w.d_kept[rows], w.dc[rows])
        self.forget.backward(w.f[rows], w.dh[rows], True)

    def gradients(self, schedule: LevelOrder) -> None:
        w = self.space
        self.gates.gradients(w.x[schedule.inner], w.gates[schedule.inner])
        self.forget.gradients(w.h[schedule.children], w.f[schedule.children])


class _InvariantCP(_ChildSum):
    """The children are pooled by the product of their factors."""

    def __init__(self, cell: InvariantCP, space: Workspace) -> None:
        super().__init__(cell, space)
        self.factors = space.product(cell.factors)
        space.declare(absent=1.0, factors=cell.factors.outputs)
        space.declare_sums(d_factors=cell.factors.outputs)

    def offer(self, rows: slice) -> None:
        super().offer(rows)
        self.factors.forward(self.space.h[rows], self.space.factors[rows])

    def pool(self, children: Array, x: Array) -> None:
        self.k.multiply_children(self.space.factors, children, x)

    def pool_backward(self, children: Array, dx: Array) -> None:
        self.k.multiply_children_backward(self.space.factors, self.space.d_factors, children, dx)

    def offer_backward(self, rows: slice) -> None:
        super().offer_backward(rows)
        self.factors.backward(self.space.d_factors[rows], self.space.dh[rows], True)

    def gradients(self, schedule: LevelOrder) -> None:
        super().gradients(schedule)
        w = self.space
        self.factors.gradients(w.h[schedule.children], w.d_factors[schedule.children])


HAND_WRITTEN: dict[type[Cell], type[Pass]] = {
    BinarySum: _BinarySum,
    TreeNet: _BinarySum,
    BinaryCP: _BinaryCP,
    ChildSum: _ChildSum,
    InvariantCP: _InvariantCP,
}
