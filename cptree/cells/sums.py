"""The baselines, whose gates add up their children's contributions."""

from __future__ import annotations

from typing import final

from torch import Tensor

from cptree.cells.base import Affine, Cell, State, binary_lstm, glorot, nary_lstm, remember


@final
class BinarySum(Cell):
    """Eq. 1: t = U_l h_l + U_r h_r + b for each t in i, o, u, f_l, f_r."""

    shape = "binary"

    def __init__(self, d: int) -> None:
        super().__init__()
        self.gates = Affine(2 * d, 5 * d)
        glorot(self.gates.weight[..., : 3 * d], 5 * d)
        glorot(self.gates.bias[..., : 3 * d], 3 * d + 1)
        glorot(self.gates.weight[..., 3 * d :], 4 * d)
        glorot(self.gates.bias[..., 3 * d :], 2 * d + 1)

    def forward(self, h: Tensor, c: Tensor) -> State:
        return binary_lstm(self.gates(h.flatten(1)), c)


@final
class ChildSum(Cell):
    """Eq. 2: t = U Σ_k h_k + b for each t in i, o, u, and f_k = U_f h_k + b_f."""

    shape = "nary"

    def __init__(self, d: int) -> None:
        super().__init__()
        self.gates = Affine(d, 3 * d)
        self.forget = Affine(d, d)
        glorot(self.gates.weight, 4 * d)
        glorot(self.gates.bias, 3 * d + 1)

    def forward(self, h: Tensor, c: Tensor) -> State:
        return nary_lstm(self.gates(h.sum(dim=1)), self.forget(h), c)


class TreeNet(Cell):
    """Eq. 3: t = U_s h_sibling + U_c h_child + b for each t in o, f_s, f_c, and no input gate."""

    shape = "chain"

    def __init__(self, d: int) -> None:
        super().__init__()
        self.gates = Affine(2 * d, 3 * d)
        glorot(self.gates.weight[..., :d], 3 * d)
        glorot(self.gates.bias[..., :d], d + 1)
        glorot(self.gates.weight[..., d:], 4 * d)
        glorot(self.gates.bias[..., d:], 2 * d + 1)

    def forward(self, h: Tensor, c: Tensor) -> State:
        d = c.shape[-1]
        o, f = self.gates(h.flatten(1)).split([d, 2 * d], dim=-1)
        memory = remember(f, c)
        return o.sigmoid() * memory.tanh(), memory


@final
class TreeNetWithoutSigmoid(TreeNet):
    """h = o ⊙ tanh(c), as in the authors' code, which leaves out the σ that Eq. 3 puts on o."""

    def forward(self, h: Tensor, c: Tensor) -> State:
        d = c.shape[-1]
        o, f = self.gates(h.flatten(1)).split([d, 2 * d], dim=-1)
        memory = remember(f, c)
        return o * memory.tanh(), memory
