"""The order in which a batch's distinct subtrees are computed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from cptree.engines.base import Batch
from cptree.kernels import Array, Kernels
from cptree.kernels.lanes import kernel
from cptree.trees.forest import Indices

_Graph = tuple[Indices, Indices, Indices, Indices]
"""A forest's `word`, `height`, `child_offsets` and `children`, since numba takes no dataclass."""


class Level(NamedTuple):
    """Nodes that do not depend on each other."""

    rows: slice
    children: Array  # [nodes, width] rows, padded with ⊥


@dataclass(frozen=True)
class LevelOrder:
    """Each distinct subtree has one row: first ⊥, then the leaves, then the levels in order."""

    words: Array  # [leaves, 1]
    levels: list[Level]
    outputs: Array  # [outputs, 1] rows
    answers: Array
    leaves: slice
    inner: slice
    children: slice  # Later rows are no node's child.


class Scheduler:
    """With `uniform`, the nodes of a level have one arity and need no padding."""

    def __init__(self, kernels: Kernels, device: torch.device, uniform: bool) -> None:
        self.kernels, self.device, self.uniform = kernels, device, uniform
        self.row = np.zeros(0, np.int32)  # For each subtree of a forest; zero between batches.

    def __call__(self, batch: Batch) -> LevelOrder:
        forest = batch.forest
        if len(self.row) <= len(forest.word):
            self.row = np.zeros(len(forest.word) + 1, np.int32)  # ⊥ is -1: the spare entry.
        graph = forest.word, forest.height, forest.child_offsets, forest.children
        trees = forest.nodes, forest.node_offsets, forest.height
        keys = _distinct(*trees, batch.sentences, self.row, self.uniform)
        keys.sort()
        table, leaves, parents = _levels(keys, graph, self.uniform)
        links, outputs = _links(keys, table, leaves, graph, forest.nodes[batch.outputs], self.row)
        packed = self.kernels.upload(np.concatenate([links, outputs, batch.answers]), self.device)
        levels, at = [], leaves
        for start, stop, width in table.tolist():
            size = (stop - start) * width
            levels.append(Level(slice(start, stop), packed[at : at + size].reshape(-1, width)))
            at += size
        return LevelOrder(
            words=packed[:leaves].reshape(-1, 1),
            levels=levels,
            outputs=packed[at : at + len(outputs)].reshape(-1, 1),
            answers=packed[at + len(outputs) :],
            leaves=slice(1, 1 + leaves),
            inner=slice(1 + leaves, 1 + len(keys)),
            children=slice(1, 1 + parents),
        )


@kernel
def _distinct(
    nodes: Indices, offsets: Indices, height: Indices, sentences: Indices, seen: Indices, flat: bool
) -> np.ndarray:
    """The batch's subtrees, as keys whose order is a schedule.

    Unless `flat`, phrases that have no parent are put last. They then form one wide level, and
    skip the work that a cell does for each child.
    """
    size = 0
    for sentence in sentences:
        size += offsets[sentence + 1] - offsets[sentence]
    keys = np.empty(size, np.int64)
    count = 0
    for roots in range(2):
        for sentence in sentences:
            root = offsets[sentence + 1] - 1
            for position in range(root if roots else offsets[sentence], root + roots):
                subtree = nodes[position]
                if not seen[subtree]:
                    seen[subtree] = 1
                    last = roots and height[subtree] > 0 and not flat
                    keys[count] = subtree + len(height) if last else subtree
                    count += 1
    return keys[:count]


@kernel
def _levels(keys: np.ndarray, graph: _Graph, uniform: bool) -> tuple[np.ndarray, int, int]:
    """Each level as (start, stop, width); how many leaves, and possible children."""
    _, height, offsets, _ = graph
    table = np.empty((len(keys), 3), np.int64)
    count = leaves = parents = previous = 0
    for k, key in enumerate(keys):
        subtree = key % len(height)
        level = height[subtree] if key == subtree else -1
        arity = offsets[subtree + 1] - offsets[subtree]
        leaves += level == 0
        parents += level >= 0
        if level == 0:
            continue
        if level != previous or (uniform and arity != table[count - 1, 2]):
            table[count, 0], table[count, 2] = k + 1, 0
            count, previous = count + 1, level
        table[count - 1, 1], table[count - 1, 2] = k + 2, max(table[count - 1, 2], arity)
    return table[:count], leaves, parents


@kernel
def _links(
    keys: np.ndarray, table: np.ndarray, leaves: int, graph: _Graph, outputs: Indices, row: Indices
) -> tuple[Indices, Indices]:
    """The leaves' words followed by each level's children, and the outputs' rows."""
    word, _, offsets, children = graph
    size = leaves
    for level in range(len(table)):
        size += (table[level, 1] - table[level, 0]) * table[level, 2]
    links = np.zeros(size, np.int32)
    for k, key in enumerate(keys):
        row[key % len(word)] = k + 1
    for k in range(leaves):
        links[k] = word[keys[k]]
    at = leaves
    for level in range(len(table)):
        for k in range(table[level, 0] - 1, table[level, 1] - 1):
            subtree = keys[k] % len(word)
            for j in range(offsets[subtree + 1] - offsets[subtree]):
                links[at + j] = row[children[offsets[subtree] + j]]
            at += table[level, 2]
    for k in range(len(outputs)):
        outputs[k] = row[outputs[k]]
    for key in keys:
        row[key % len(word)] = 0
    return links, outputs
