"""The CPU's kernels, on float32 numpy arrays. `portable` documents each of them.

numba keeps a kernel's machine code until the kernel's own file changes. After an edit to `lanes`
or `tiles`, delete this folder's `__pycache__`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy import ndarray as Rows
from torch import Tensor

from cptree.kernels.lanes import (
    LANES,
    inlined,
    kernel,
    load,
    sigmoid,
    splat,
    sqrt,
    store,
    tanh,
    total,
)
from cptree.kernels.products import PanelProduct

Product = PanelProduct
Rates = tuple[float, ...]


def array(values: Tensor) -> np.ndarray:
    return values.detach().numpy()


def upload(values: np.ndarray, device: torch.device) -> np.ndarray:
    return values


def clear(values: np.ndarray) -> None:
    values.fill(0)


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


@kernel
def forget(f: Rows, c: Rows, kept: Rows) -> None:
    d = c.shape[1]
    for node in range(len(c)):
        for j in range(0, d, LANES):
            n = d - j
            gate = sigmoid(load(f, node, j, n))
            store(f, node, j, n, gate)
            store(kept, node, j, n, gate * load(c, node, j, n))


@kernel
def forget_backward(f: Rows, c: Rows, d_kept: Rows, dc: Rows) -> None:
    d = c.shape[1]
    for node in range(len(c)):
        for j in range(0, d, LANES):
            n = d - j
            gate = load(f, node, j, n)
            passed = load(d_kept, node, j, n) * gate
            store(dc, node, j, n, load(dc, node, j, n) + passed)
            store(f, node, j, n, passed * load(c, node, j, n) * (1.0 - gate))


@kernel
def forget_pair(gates: Rows, children: Rows, all_c: Rows, c: Rows) -> None:
    d = c.shape[1]
    for node in range(len(c)):
        for j in range(0, d, LANES):
            n = d - j
            memory = splat(0.0)
            for k in range(2):
                column = gates.shape[1] + (k - 2) * d + j
                gate = sigmoid(load(gates, node, column, n))
                store(gates, node, column, n, gate)
                memory = memory + gate * load(all_c, children[node, k], j, n)
            store(c, node, j, n, memory)


@kernel
def forget_pair_backward(gates: Rows, children: Rows, all_c: Rows, all_dc: Rows, dc: Rows) -> None:
    d = dc.shape[1]
    for node in range(len(dc)):
        for k in range(2):
            child = children[node, k]
            for j in range(0, d, LANES):
                n = d - j
                column = gates.shape[1] + (k - 2) * d + j
                gate = load(gates, node, column, n)
                passed = load(dc, node, j, n) * gate
                store(all_dc, child, j, n, load(all_dc, child, j, n) + passed)
                store(gates, node, column, n, passed * load(all_c, child, j, n) * (1.0 - gate))


@kernel
def update(gates: Rows, c: Rows, squashed: Rows, h: Rows, writes: bool) -> None:
    d = c.shape[1]
    output = d if writes else 0
    for node in range(len(c)):
        # Two short loops overlap their iterations better than one long chain of exponentials.
        for j in range(0, d if writes else 0, LANES):
            n = d - j
            i, u = sigmoid(load(gates, node, j, n)), tanh(load(gates, node, 2 * d + j, n))
            store(gates, node, j, n, i)
            store(gates, node, 2 * d + j, n, u)
            store(c, node, j, n, load(c, node, j, n) + i * u)
        for j in range(0, d, LANES):
            n = d - j
            o, t = sigmoid(load(gates, node, output + j, n)), tanh(load(c, node, j, n))
            store(gates, node, output + j, n, o)
            store(squashed, node, j, n, t)
            store(h, node, j, n, o * t)


@kernel
def update_backward(gates: Rows, squashed: Rows, dh: Rows, dc: Rows, writes: bool) -> None:
    d = dc.shape[1]
    output = d if writes else 0
    for node in range(len(dc)):
        for j in range(0, d, LANES):
            n = d - j
            o, t = load(gates, node, output + j, n), load(squashed, node, j, n)
            through = load(dh, node, j, n) * o
            memory = load(dc, node, j, n) + through * (1.0 - t * t)
            store(dc, node, j, n, memory)
            store(gates, node, output + j, n, through * t * (1.0 - o))
            if writes:
                i, u = load(gates, node, j, n), load(gates, node, 2 * d + j, n)
                store(gates, node, j, n, memory * u * i * (1.0 - i))
                store(gates, node, 2 * d + j, n, memory * i * (1.0 - u * u))


@kernel
def compare(h: Rows, features: Rows) -> None:
    d = h.shape[1]
    for pair in range(len(features)):
        for j in range(d):
            features[pair, j] = abs(h[2 * pair, j] - h[2 * pair + 1, j])
        for j in range(0, d, LANES):
            a, b = load(h, 2 * pair, j, d - j), load(h, 2 * pair + 1, j, d - j)
            store(features, pair, d + j, d - j, a * b)
        for j in range(features.shape[1] - 2 * d):
            features[pair, 2 * d + j] = h[2 * pair, j] - h[2 * pair + 1, j]


@kernel
def compare_backward(h: Rows, d_features: Rows, dh: Rows) -> None:
    d = h.shape[1]
    for pair in range(len(d_features)):
        for j in range(d):
            a, b = h[2 * pair, j], h[2 * pair + 1, j]
            signed = d_features[pair, j] * (np.float32(a > b) - np.float32(a < b))
            dh[2 * pair, j] = d_features[pair, d + j] * b + signed
            dh[2 * pair + 1, j] = d_features[pair, d + j] * a - signed
        for j in range(d_features.shape[1] - 2 * d):
            dh[2 * pair, j] += d_features[pair, 2 * d + j]
            dh[2 * pair + 1, j] -= d_features[pair, 2 * d + j]


def activate(x: Rows, name: str) -> None:
    if name == "relu":
        np.maximum(x, 0, out=x)
    else:
        _squash(x.reshape(1, -1), name == "tanh")


@kernel
def _squash(x: Rows, by_tanh: bool) -> None:
    for j in range(0, x.size, LANES):
        values = load(x, 0, j, x.size - j)
        store(x, 0, j, x.size - j, tanh(values) if by_tanh else sigmoid(values))


def activate_backward(y: Rows, dy: Rows, name: str) -> None:
    dy *= y > 0 if name == "relu" else 1 - y * y if name == "tanh" else y * (1 - y)


def multiply(a: Rows, b: Rows, out: Rows) -> None:
    np.multiply(a, b, out=out)


def dropout(rate: float, seed: int) -> Callable[[Rows], None]:
    """Sixteen random bits for each unit are several times cheaper than torch's masks."""
    bits = np.random.SFC64(seed)
    threshold = min(round(rate * 2**16), 2**16 - 1)

    def draw(mask: Rows) -> None:
        _mask(bits.random_raw(-(-mask.size // 4)).view(np.uint16), threshold, mask.reshape(-1))

    return draw


@kernel
def _mask(draws: Rows, threshold: int, mask: Rows) -> None:
    gain = np.float32(1 / (1 - threshold / 2**16))
    for j in range(len(mask)):
        mask[j] = gain * np.float32(draws[j] >= np.uint16(threshold))


@kernel
def divergence(logits: Rows, truths: Rows, answers: Rows, total: Rows) -> None:
    for row in range(len(logits)):
        top = -math.inf
        for logit in logits[row]:
            top = max(top, logit)
        norm = 0.0
        for logit in logits[row]:
            norm += math.exp(logit - top)
        for j in range(logits.shape[1]):
            log_p, truth = logits[row, j] - top - math.log(norm), truths[answers[row], j]
            if truth > 0:
                total[0] += truth * (math.log(truth) - log_p) / len(logits)
            logits[row, j] = (math.exp(log_p) - truth) / len(logits)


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
