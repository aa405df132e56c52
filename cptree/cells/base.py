"""What every cell is, and the pieces that the built-in ones share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from cptree.trees.tree import Shape

State = tuple[Tensor, Tensor]


class Cell(nn.Module, ABC):
    """A composition function, written as a forward pass.

    The constructor takes the state size `d` and, if the cell has a rank, `r`. `shape` names the
    trees that the cell reads: "nary" as parsed, "binary", or TreeNet's "chain".

    A node's result must depend on its own children alone. Engines group nodes as they please and
    compute a repeated subtree once, so a cell holds no dropout and no batch statistics.
    """

    shape: ClassVar[Shape] = "nary"

    @abstractmethod
    def forward(self, h: Tensor, c: Tensor) -> State:
        """Map the children's states, each [nodes, children, d], to the parents', [nodes, d]."""


class Affine(nn.Module):
    """Independent affine maps side by side: [..., maps · inputs] -> [..., maps · outputs]."""

    def __init__(self, inputs: int, outputs: int, maps: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(maps, inputs, outputs))
        self.bias = nn.Parameter(torch.empty(maps, outputs))
        for values in (self.weight, self.bias):  # As torch's `Linear` does.
            nn.init.uniform_(values, -(inputs**-0.5), inputs**-0.5)

    # From the last axes, since a pack puts its members first.
    @property
    def maps(self) -> int:
        return self.weight.shape[-3]

    @property
    def inputs(self) -> int:
        return self.weight.shape[-2]

    @property
    def outputs(self) -> int:
        return self.weight.shape[-1]

    def forward(self, x: Tensor) -> Tensor:
        maps, inputs = self.maps, self.inputs
        if maps == 1:
            return nn.functional.linear(x, self.weight.squeeze(0).T, self.bias.squeeze(0))
        each = x.reshape(-1, maps, inputs).transpose(0, 1)
        y = torch.baddbmm(self.bias.unsqueeze(1), each, self.weight)
        return y.transpose(0, 1).reshape(*x.shape[:-1], -1)


def glorot(values: Tensor, fan: float) -> None:
    """Draw from ±√(6 / fan). Each cell's fans are those of the authors' code."""
    nn.init.uniform_(values, -math.sqrt(6 / fan), math.sqrt(6 / fan))


def lstm(i: Tensor, o: Tensor, u: Tensor, remembered: Tensor | float) -> State:
    """c = σ(i) ⊙ tanh(u) + remembered and h = σ(o) ⊙ tanh(c)."""
    c = i.sigmoid() * u.tanh() + remembered
    return o.sigmoid() * c.tanh(), c


def remember(f: Tensor, c: Tensor) -> Tensor:
    """Σ_k σ(f_k) ⊙ c_k, over the children."""
    return (f.reshape(c.shape).sigmoid() * c).sum(dim=1)


def binary_lstm(gates: Tensor, c: Tensor) -> State:
    """The state from the gates (i, o, u, f_l, f_r), side by side."""
    d = c.shape[-1]
    i, o, u, f = gates.split([d, d, d, 2 * d], dim=-1)
    return lstm(i, o, u, remember(f, c))


def nary_lstm(gates: Tensor, f: Tensor, c: Tensor) -> State:
    """The state from the gates (i, o, u), side by side, and each child's forget gate."""
    i, o, u = gates.chunk(3, dim=-1)
    return lstm(i, o, u, remember(f, c))


class Leaf(nn.Module):
    """A word's state (Eq. 4): t = W_t x + b_t for t in i, o, u, with nothing to remember."""

    def __init__(self, dimension: int, d: int) -> None:
        super().__init__()
        self.gates = Affine(dimension, 3 * d)

    def forward(self, x: Tensor) -> State:
        i, o, u = self.gates(x).chunk(3, dim=-1)
        return lstm(i, o, u, 0.0)
