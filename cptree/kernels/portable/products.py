"""Matrix products."""

from __future__ import annotations

import torch
from torch import Tensor

from cptree.cells.base import Affine


class BatchedProduct:
    """An `Affine` and its gradients. A pack's maps, of all its members, are one batched product."""

    def __init__(self, affine: Affine, backward: bool = True) -> None:
        assert affine.weight.grad is not None and affine.bias.grad is not None
        self._weight, self._bias = affine.weight.detach(), affine.bias.detach()
        self.d_weight, self.d_bias = affine.weight.grad, affine.bias.grad.flatten(-2)
        # A batched product needs its matrices at even steps in memory, or else a copy of them.
        self._uneven = self._weight.dim() == 4 and affine.maps > 1
        self._read()

    def refresh(self) -> None:
        """Called whenever the weights have changed."""
        if self._uneven:
            self._read()

    def forward(self, x: Tensor, y: Tensor) -> None:
        torch.baddbmm(self.bias, self._by_map(x), self.weight, out=self._by_map(y))

    def backward(self, dy: Tensor, dx: Tensor, add: bool) -> None:
        self._by_map(dx).baddbmm_(self._by_map(dy), self.weight.mT, beta=int(add))

    def gradients(self, x: Tensor, dy: Tensor) -> None:
        factors = self._by_map(x).mT, self._by_map(dy)
        if self._uneven:
            self.d_weight.copy_(torch.bmm(*factors).view_as(self.d_weight))
        else:
            torch.bmm(*factors, out=self.d_weight.flatten(0, -3))
        torch.sum(dy, dim=0, out=self.d_bias)

    def _read(self) -> None:
        self.weight, self.bias = self._weight.flatten(0, -3), self._bias.flatten(0, -2).unsqueeze(1)

    def _by_map(self, rows: Tensor) -> Tensor:
        return rows.flatten(1).unflatten(1, (len(self.weight), -1)).transpose(0, 1)
