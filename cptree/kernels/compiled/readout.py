"""The heads' features, activations, dropout and loss. `portable` documents each kernel."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray as Rows

from cptree.kernels.compiled.lanes import LANES, kernel, load, sigmoid, store, tanh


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
