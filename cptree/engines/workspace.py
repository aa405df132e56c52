"""The memory that the fast engine reuses from batch to batch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor

from cptree.cells.base import Affine
from cptree.kernels import Array, Kernels


class Workspace:
    """Named buffers with a row for each node of a batch, and the products that fill them.

    They take after `like`, which is [rows, width] or, in a pack, [rows, members, width].
    """

    if TYPE_CHECKING:

        def __getattr__(self, buffer: str) -> Array: ...

    def __init__(self, kernels: Kernels, d: int, like: Tensor) -> None:
        self.kernels, self.d, self._like = kernels, d, like
        self.products: list[Any] = []
        self._declared: dict[str, tuple[int, float]] = {}
        self._sums: list[str] = []
        self._capacity = 0

    def product(self, affine: Affine, backward: bool = True) -> Any:
        self.products.append(self.kernels.Product(affine, backward))
        return self.products[-1]

    def refresh(self) -> None:
        """Take note that the weights have changed."""
        for product in self.products:
            product.refresh()

    def declare(self, absent: float = 0.0, **widths: int) -> None:
        """Add buffers whose row for ⊥ holds `absent`."""
        self._declared |= {name: (width, absent) for name, width in widths.items()}

    def declare_sums(self, **widths: int) -> None:
        """Add buffers in which a backward pass adds up gradients."""
        self.declare(0.0, **widths)
        self._sums += widths

    def empty(self, rows: int, width: int) -> Tensor:
        return self._like.new_empty(rows, *self._like.shape[1:-1], width)

    def reserve(self, rows: int) -> None:
        if rows <= self._capacity:
            return
        self._capacity = rows + rows // 4
        for name, (width, absent) in self._declared.items():
            buffer = self.empty(self._capacity, width)
            buffer[0].fill_(absent)
            setattr(self, name, self.kernels.array(buffer))

    def clear_sums(self, rows: int) -> None:
        for name in self._sums:
            self.kernels.clear(getattr(self, name)[:rows])
