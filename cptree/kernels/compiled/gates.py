"""The LSTM's gates, each read and written once. `portable` documents each kernel."""

from __future__ import annotations

from numpy import ndarray as Rows

from cptree.kernels.compiled.lanes import LANES, kernel, load, sigmoid, splat, store, tanh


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
