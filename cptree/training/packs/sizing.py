"""How to divide trials among packs: by memory, and by what padding wastes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from cptree.data.task import Task
from cptree.models.catalogue import Architecture
from cptree.models.heads import BINS
from cptree.models.settings import Settings
from cptree.training.packs.sharing import widest

# An estimate of the arithmetic that a GPU could do while the host makes one step's calls:
# 400 calls of 8 microseconds, at 20 TFLOP/s.
_CALLS_AS_OPERATIONS = 400 * 8e-6 * 20e12


def divide(
    task: Task, model: Architecture, members: Sequence[Settings], memory: float = math.inf
) -> list[list[int]]:
    """The indices in each pack, for members with one key. A pack of several fits `memory` bytes.

    Members are sorted by size, and cut where the calls and the padded arithmetic cost least.
    """
    sizes = Sizes(task, model, members[0].bs)
    order = sorted(range(len(members)), key=lambda k: sizes.operations(members[k]))
    best: list[tuple[float, list[list[int]]]] = [(0.0, [])]  # for each beginning of `order`
    for stop in range(1, len(order) + 1):
        options, padded = [], members[order[stop - 1]]
        for start in reversed(range(stop)):
            count, padded = stop - start, widest([padded, members[order[start]]])
            if count > 1 and count * sizes.memory(padded) > memory:
                break
            cost, packs = best[start]
            cost += _CALLS_AS_OPERATIONS + count * sizes.operations(padded)
            options.append((cost, [*packs, order[start:stop]]))
        best.append(min(options))
    return best[-1][1]


class Sizes:
    """Rough sizes of one member's step, which count a repeated subtree each time."""

    def __init__(self, task: Task, model: Architecture, bs: int) -> None:
        self.task, self.model, self.dimension = task, model, task.vectors.shape[1]
        forest = task.splits["train"].forests[model.shape]
        nodes = np.diff(forest.node_offsets)
        self.nodes = float(min(bs * (1 + task.pair) * nodes.mean() + nodes.max(), nodes.sum()))
        self.outputs = self.nodes if len(forest.labels) else bs

    def operations(self, settings: Settings) -> float:
        """Three products for each weight. About half of the nodes are leaves."""
        encoder, head = self._weights(settings)
        return 6 * (self.nodes / 2 * encoder + self.outputs * head)

    def memory(self, settings: Settings) -> float:
        """Bytes, in the pack and in the member's own trainer."""
        rank = settings.r if "r" in self.model.options else 0
        activations = self.nodes * (2 * self.dimension + 25 * (settings.d + rank))
        activations += self.outputs * 5 * (3 * settings.d + settings.s)
        # Two sets of weights, gradients, moments and averages; the best; a step's temporaries.
        weights = 16 * sum(self._weights(settings))
        return 4 * (
            activations + weights + self.task.vectors.size * (9 if settings.tune_vectors else 1)
        )

    def _weights(self, settings: Settings) -> tuple[int, int]:
        d, s, outputs = settings.d, settings.s, len(self.task.labels) or BINS
        cell = self.model.composition_parameters(settings, self.dimension)
        features = d * (3 if self.task.pair else 1)
        return cell + 3 * d * self.dimension, (features + outputs) * s or features * outputs
