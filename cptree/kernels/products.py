"""Matrix products for the few rows of one tree level.

BLAS copies its right operand into panels at every call, which costs as much as multiplying eight
rows by it. Here a weight matrix is packed once for each step, and every level reuses the panels.
Each sum runs in a fixed order, so a node's state does not depend on the batch that it is in.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from cptree.cells.base import Affine
from cptree.kernels.lanes import LANES, inlined, kernel, load, splat, store
from cptree.kernels.tiles import PANEL, ROWS, multiply_tile, transpose_tile

Floats = np.ndarray
_DEPTH = 384  # Rows of a gradient's panel: few enough for it and its partner to stay in cache.


class PanelProduct:
    """An `Affine` and its gradients. Without `backward`, its input needs no gradient."""

    def __init__(self, affine: Affine, backward: bool = True) -> None:
        assert affine.weight.grad is not None and affine.bias.grad is not None
        self.weight, self.bias = affine.weight.detach().numpy(), affine.bias.detach().numpy()
        self.d_weight, self.d_bias = affine.weight.grad.numpy(), affine.bias.grad.numpy()
        maps, inputs, outputs = self.weight.shape
        self.panels = _panels(maps, inputs, outputs)
        self.transposed = _panels(maps if backward else 0, outputs, inputs)
        self.zeros = np.zeros((maps, inputs), np.float32)
        self.scratch = _panels(1, _DEPTH, PANEL)[0, 0]

    def refresh(self) -> None:
        _pack(self.weight, self.panels, self.transposed)

    def forward(self, x: Floats, y: Floats) -> None:
        _multiply(x, self.panels, self.bias, y, False)

    def backward(self, dy: Floats, dx: Floats, add: bool) -> None:
        _multiply(dy, self.transposed, self.zeros, dx, add)

    def gradients(self, x: Floats, dy: Floats) -> None:
        _gradients(x, dy, self.scratch, self.d_weight, self.d_bias)


def _panels(maps: int, rows: int, columns: int) -> Floats:
    # Torch aligns its memory to cache lines, and numpy does not.
    return torch.zeros(maps, -(-columns // PANEL), rows, PANEL, dtype=torch.float32).numpy()


@inlined
def _address(matrix: Floats, offset: int) -> int:
    return np.int64(matrix.ctypes.data) + 4 * offset  # type: ignore[return-value]


@kernel
def _multiply_panel(rows: int, arguments: Any) -> None:
    """`multiply_tile` for any number of rows, in tiles of nearly equal height."""
    columns, depth, a, a_row, a_column, b, start, start_row, c, c_row = arguments
    for tiles in range(-(-rows // ROWS), 0, -1):
        n = rows // tiles
        multiply_tile((n, columns, depth, a, a_row, a_column, b, start, start_row, c, c_row))
        rows -= n
        a += 4 * n * a_row
        start += 4 * n * start_row
        c += 4 * n * c_row


@kernel
def _multiply(x: Floats, panels: Floats, bias: Floats, y: Floats, add: bool) -> None:
    """y = x W + bias, or y += x W, for each map."""
    maps, count, inputs, _ = panels.shape
    outputs = bias.shape[1]
    for m in range(maps):
        for p in range(count):
            column = m * outputs + p * PANEL
            a, c = _address(x, m * inputs), _address(y, column)
            b = _address(panels, (m * count + p) * inputs * PANEL)
            start, start_row = (c, y.shape[1]) if add else (_address(bias, column), 0)
            n = min(PANEL, outputs - p * PANEL)
            _multiply_panel(
                len(x), (n, inputs, a, x.shape[1], 1, b, start, start_row, c, y.shape[1])
            )


@kernel
def _gradients(x: Floats, dy: Floats, panel: Floats, d_weight: Floats, d_bias: Floats) -> None:
    """d_weight += xᵀ dy and d_bias += Σ dy, for each map."""
    maps, inputs, outputs = d_weight.shape
    blocks = -(-len(x) // _DEPTH)
    for block in range(blocks):
        first, last = len(x) * block // blocks, len(x) * (block + 1) // blocks
        for m in range(maps):
            for column in range(0, outputs, PANEL):
                n = min(PANEL, outputs - column)
                for row in range(first, last):
                    for j in range(0, n, LANES):
                        values = load(dy, row, m * outputs + column + j, n - j)
                        store(panel, row - first, j, LANES, values)
                for j in range(0, n, LANES):
                    sums = splat(0.0)
                    for row in range(last - first):
                        sums = sums + load(panel, row, j, LANES)
                    store(d_bias, m, column + j, n - j, sums + load(d_bias, m, column + j, n - j))
                a, b = _address(x, first * x.shape[1] + m * inputs), _address(panel, 0)
                c = _address(d_weight, m * inputs * outputs + column)
                _multiply_panel(
                    inputs, (n, last - first, a, 1, x.shape[1], b, c, outputs, c, outputs)
                )


@kernel
def _pack(weight: Floats, panels: Floats, transposed: Floats) -> None:
    for m in range(len(weight)):
        _pack_straight(weight[m], panels[m].reshape(-1, PANEL))
    for m in range(len(transposed)):
        _pack_transposed(weight[m], transposed[m])


@kernel
def _pack_straight(weight: Floats, panels: Floats) -> None:
    inputs, outputs = weight.shape
    for i in range(inputs):
        for j in range(0, outputs, LANES):
            store(
                panels, j // PANEL * inputs + i, j % PANEL, LANES, load(weight, i, j, outputs - j)
            )


@kernel
def _pack_transposed(weight: Floats, panels: Floats) -> None:
    inputs, outputs = weight.shape
    whole = inputs // LANES * LANES if outputs >= LANES else 0
    for i in range(0, whole, LANES):
        for step in range(0, outputs, LANES):
            j = min(step, outputs - LANES)  # The last square overlaps the one before it.
            target = _address(panels, (i // PANEL * outputs + j) * PANEL + i % PANEL)
            transpose_tile(_address(weight, i * outputs + j), outputs, target)
    for j in range(outputs):
        for i in range(whole, inputs):
            panels[i // PANEL, j, i % PANEL] = weight[i, j]
