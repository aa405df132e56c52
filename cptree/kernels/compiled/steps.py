"""Clipping and optimiser steps, in one pass over the weights. `portable` documents each kernel."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy import ndarray as Rows

from cptree.kernels.compiled.lanes import LANES, inlined, kernel, load, splat, sqrt, store, total

Rates = tuple[float, ...]


def clip_scale(gradients: list[Rows], limit: float) -> float:
    squares = sum(_sum_of_squares(g.reshape(1, -1)) for g in gradients)
    if squares == math.inf:  # Large gradients overflow float32 when squared.
        squares = sum(float(np.square(g, dtype=np.float64).sum()) for g in gradients)
    return min(limit / (math.sqrt(squares) + 1e-6), 1.0)


@kernel
def _sum_of_squares(g: Rows) -> float:
    result = 0.0
    for block in range(0, g.size, 4096):  # Blocks keep float32's rounding small.
        sums = splat(0.0)
        for j in range(block, min(block + 4096, g.size), LANES):
            values = load(g, 0, j, g.size - j)
            sums = sums + values * values
        result += total(sums)
    return result


@inlined
def _adadelta(w: Any, g: Any, squares: Any, steps: Any, rates: Rates) -> tuple[Any, Any, Any]:
    lr, rho, eps = rates
    squares = squares * rho + g * g * (1 - rho)
    step = g * sqrt((steps + eps) / (squares + eps))
    return w - step * lr, squares, steps * rho + step * step * (1 - rho)


@kernel
def adadelta(w: Rows, g: Rows, moments: Rows, scale: float, decay: float, rates: Rates) -> None:
    squares, steps = moments[0], moments[1]
    for j in range(0, w.size, LANES):
        n = w.size - j
        old = load(w, 0, j, n)
        gradient = load(g, 0, j, n) * scale + old * decay
        new = _adadelta(old, gradient, load(squares, 0, j, n), load(steps, 0, j, n), rates)
        store(w, 0, j, n, new[0])
        store(squares, 0, j, n, new[1])
        store(steps, 0, j, n, new[2])
        store(g, 0, j, n, splat(0.0))


@kernel
def adadelta_rows(
    table: Rows,
    rows: Rows,
    g: Rows,
    moments: Rows,
    seen: Rows,
    step: int,
    scale: float,
    rates: Rates,
) -> None:
    squares, steps = moments[0], moments[1]
    for k in range(len(rows)):
        row = rows[k, 0]
        faded = rates[1] ** (step - 1 - seen[row])
        seen[row] = step
        for j in range(0, table.shape[1], LANES):
            n = table.shape[1] - j
            past = load(squares, row, j, n) * faded, load(steps, row, j, n) * faded
            new = _adadelta(
                load(table, row, j, n), load(g, k, j, n) * scale, past[0], past[1], rates
            )
            store(table, row, j, n, new[0])
            store(squares, row, j, n, new[1])
            store(steps, row, j, n, new[2])


@kernel
def adam(w: Rows, g: Rows, moments: Rows, scale: float, decay: float, rates: Rates) -> None:
    lr, beta1, beta2, eps = rates
    means, squares = moments[0], moments[1]
    for j in range(0, w.size, LANES):
        n = w.size - j
        old = load(w, 0, j, n)
        gradient = load(g, 0, j, n) * scale + old * decay
        mean = load(means, 0, j, n) * beta1 + gradient * (1 - beta1)
        square = load(squares, 0, j, n) * beta2 + gradient * gradient * (1 - beta2)
        store(w, 0, j, n, old - mean * lr / (sqrt(square) + eps))
        store(means, 0, j, n, mean)
        store(squares, 0, j, n, square)
        store(g, 0, j, n, splat(0.0))
