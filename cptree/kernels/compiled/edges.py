"""Moving rows between children and their parents. `portable` documents each kernel."""

from __future__ import annotations

import numpy as np
from numpy import ndarray as Rows

from cptree.kernels.compiled.lanes import LANES, inlined, kernel, load, splat, store


@inlined
def _arity(children: Rows, node: int) -> int:
    arity = children.shape[1]
    while children[node, arity - 1] == 0:
        arity -= 1
    return arity


@kernel
def gather(all_values: Rows, children: Rows, out: Rows) -> None:
    d = all_values.shape[1]
    for node, k in np.ndindex(children.shape):
        child = children[node, k]
        for j in range(0, d, LANES):
            store(out, node, k * d + j, d - j, load(all_values, child, j, d - j))


@kernel
def gather_backward(all_d: Rows, children: Rows, d_out: Rows) -> None:
    d = all_d.shape[1]
    for node, k in np.ndindex(children.shape):
        child = children[node, k]
        for j in range(0, d, LANES):
            n = d - j
            store(all_d, child, j, n, load(all_d, child, j, n) + load(d_out, node, k * d + j, n))


@kernel
def sum_children(all_values: Rows, children: Rows, out: Rows) -> None:
    d = out.shape[1]
    for node in range(len(children)):
        arity = _arity(children, node)
        for j in range(0, d, LANES):
            result = splat(0.0)
            for k in range(arity):
                result = result + load(all_values, children[node, k], j, d - j)
            store(out, node, j, d - j, result)


@kernel
def sum_children_backward(all_d: Rows, children: Rows, d_out: Rows) -> None:
    d = d_out.shape[1]
    for node in range(len(children)):
        for k in range(_arity(children, node)):
            child = children[node, k]
            for j in range(0, d, LANES):
                n = d - j
                store(all_d, child, j, n, load(all_d, child, j, n) + load(d_out, node, j, n))


@kernel
def multiply_children(all_values: Rows, children: Rows, out: Rows) -> None:
    r = out.shape[1]
    for node in range(len(children)):
        arity = _arity(children, node)
        for j in range(0, r, LANES):
            result = splat(1.0)
            for k in range(arity):
                result = result * load(all_values, children[node, k], j, r - j)
            store(out, node, j, r - j, result)


@kernel
def multiply_children_backward(all_values: Rows, all_d: Rows, children: Rows, d_out: Rows) -> None:
    r = d_out.shape[1]
    before = np.empty((children.shape[1], LANES), np.float32)
    for node in range(len(children)):
        arity = _arity(children, node)
        for j in range(0, r, LANES):
            n = r - j
            running = load(d_out, node, j, n)
            for k in range(arity):
                store(before, k, 0, LANES, running)
                running = running * load(all_values, children[node, k], j, n)
            after = splat(1.0)
            for k in range(arity - 1, -1, -1):
                child = children[node, k]
                others = load(before, k, 0, LANES) * after
                store(all_d, child, j, n, load(all_d, child, j, n) + others)
                after = after * load(all_values, child, j, n)


@kernel
def multiply_halves(halves: Rows, out: Rows) -> None:
    r = out.shape[1]
    for node in range(len(out)):
        for j in range(0, r, LANES):
            n = r - j
            store(out, node, j, n, load(halves, node, j, n) * load(halves, node, r + j, n))


@kernel
def multiply_halves_backward(halves: Rows, d_out: Rows) -> None:
    r = d_out.shape[1]
    for node in range(len(d_out)):
        for j in range(0, r, LANES):
            n = r - j
            left, right = load(halves, node, j, n), load(halves, node, r + j, n)
            gradient = load(d_out, node, j, n)
            store(halves, node, j, n, gradient * right)
            store(halves, node, r + j, n, gradient * left)
