"""Cells whose gates are multi-affine maps of the children, with the tensor kept in factors."""

from __future__ import annotations

from typing import final

import torch
from torch import Tensor, nn

from cptree.cells.base import Affine, Cell, State, binary_lstm, glorot, nary_lstm


@final
class BinaryCP(Cell):
    """Eq. 8: t = Q ((U_l h_l + b_l) ⊙ (U_r h_r + b_r)) + q for each t in i, o, u, f_l, f_r."""

    shape = "binary"

    def __init__(self, d: int, r: int, cp_init: str = "paper") -> None:
        super().__init__()
        self.factors, self.gates = _binary_maps(d, r, cp_init)

    def forward(self, h: Tensor, c: Tensor) -> State:
        left, right = self.factors(h.flatten(1)).chunk(2, dim=-1)
        return binary_lstm(self.gates(left * right), c)


@final
class InvariantCP(Cell):
    """Eq. 10: t = Q ⨀_k (U h_k + b) + q for each t in i, o, u, and f_k = U_f h_k + b_f."""

    shape = "nary"

    def __init__(self, d: int, r: int, cp_init: str = "paper") -> None:
        super().__init__()
        self.factors = Affine(d, 3 * r)
        self.gates = Affine(r, d, maps=3)
        self.forget = Affine(d, d)
        glorot(self.factors.weight, d + 3 * r)
        glorot(self.factors.bias, 3 * r + 1)
        glorot(self.gates.weight, d * (r + 3))
        glorot(self.gates.bias, 4 * d)
        if cp_init == "ones":
            _start_at_ones(self.factors, self.gates)

    def forward(self, h: Tensor, c: Tensor) -> State:
        return nary_lstm(self.gates(self.factors(h).prod(dim=1)), self.forget(h), c)


@final
class BinaryTucker(Cell):
    """`BinaryCP` with a full core for the product: e_k = Σ_ij G_ijk left_i right_j."""

    shape = "binary"

    def __init__(self, d: int, r: int, cp_init: str = "paper") -> None:
        super().__init__()
        self.factors, self.gates = _binary_maps(d, r, cp_init)
        self.core = nn.Parameter(torch.empty(5, r, r, r))
        glorot(self.core, 2 * r * r)  # Variance 1/r², so e is as large as an elementwise product.

    def forward(self, h: Tensor, c: Tensor) -> State:
        left, right = self.factors(h.flatten(1)).view(len(h), 2, 5, -1).permute(1, 2, 0, 3)
        pairs = (left.unsqueeze(-1) * right.unsqueeze(-2)).flatten(2)  # [gate, nodes, r · r]
        e = pairs @ self.core.flatten(1, 2)
        return binary_lstm(self.gates(e.transpose(0, 1).flatten(1)), c)


@final
class TensorTrain(Cell):
    """z_1 = β_1, z_k = z_{k−1} A_k + β_k and t = Q z + q for each t in i, o, u.

    A_k and β_k are affine in h_k. The forget gate is `ChildSum`'s.
    """

    shape = "nary"

    def __init__(self, d: int, r: int) -> None:
        super().__init__()
        self.matrices = Affine(d, 3 * r * r)
        self.vectors = Affine(d, 3 * r)
        self.gates = Affine(r, d, maps=3)
        self.forget = Affine(d, d)
        glorot(self.vectors.weight, d + r)
        glorot(self.gates.weight, d + r)
        # A starts near I/2: early children reach the gate, and a long product stays bounded.
        glorot(self.matrices.weight, d * r)
        with torch.no_grad():
            self.matrices.bias.zero_().view(3, r * r)[:, :: r + 1].fill_(0.5)

    def forward(self, h: Tensor, c: Tensor) -> State:
        nodes, children, _ = h.shape
        z, *betas = self.vectors(h).view(nodes, children, 3, 1, -1).unbind(1)
        r = z.shape[-1]
        matrices = self.matrices(h[:, 1:]).view(nodes, children - 1, 3, r, r).unbind(1)
        for a, beta in zip(matrices, betas, strict=True):
            z = z @ a + beta
        return nary_lstm(self.gates(z.flatten(1)), self.forget(h), c)


def _binary_maps(d: int, r: int, cp_init: str) -> tuple[Affine, Affine]:
    """The two children's factors, and the output maps, of the five gates."""
    factors, gates = Affine(d, 5 * r, maps=2), Affine(r, d, maps=5)
    for first, n in ((0, 3), (3, 2)):  # i, o and u; then the two forget gates
        columns = slice(first * r, (first + n) * r)
        glorot(factors.weight[..., columns], n * r * (d + 2))
        glorot(factors.bias[..., columns], 3 * n * r)
        glorot(gates.weight[first : first + n], d * (r + n))
        glorot(gates.bias[first : first + n], (n + 1) * d)
    if cp_init == "ones":
        _start_at_ones(factors, gates)
    return factors, gates


def _start_at_ones(factors: Affine, gates: Affine) -> None:
    """A product of factors near 1 starts out as a sum, which spares the CP cells their plateau."""
    _, r, d = gates.weight.shape
    nn.init.ones_(factors.bias)
    glorot(gates.weight, d + r)
    nn.init.zeros_(gates.bias)
