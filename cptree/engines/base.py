"""What an engine is given, and what it must do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from cptree.kernels import Array
from cptree.trees.forest import Forest, Indices

Draw = Callable[[Array], object]
"""Fills a dropout mask."""


class Draws(NamedTuple):
    """What fills the masks of the word vectors, the head's features and its hidden layer."""

    words: Draw | None = None
    features: Draw | None = None
    hidden: Draw | None = None


@dataclass(frozen=True)
class Batch:
    forest: Forest
    sentences: Indices
    outputs: Indices  # the nodes whose states are wanted, as positions in `forest.nodes`
    # For the loss. They reach the device with the engine's own indices.
    answers: Indices = field(default_factory=lambda: np.zeros(0, np.int32))

    @classmethod
    def of_all_nodes(cls, forest: Forest, sentences: int) -> Batch:
        """Of the forest's first sentences."""
        first = np.arange(min(sentences, len(forest)), dtype=np.int32)
        return cls(forest, first, forest.positions(first))

    def own_outputs(self) -> Indices:
        """Where the outputs stand among the nodes of the batch's own sentences."""
        positions = self.forest.positions(self.sentences)
        order = positions.argsort()
        return order[positions.searchsorted(self.outputs, sorter=order)].astype(np.int32)


@dataclass(frozen=True)
class WordGradient:
    """The gradient of the word vectors, where it is not zero."""

    rows: Array  # [words, 1], distinct
    values: Array  # [words, dimension]


class Engine(Protocol):
    def refresh(self) -> None:
        """Take note that the weights have changed."""

    def forward(self, batch: Batch, draw: Draw | None = None) -> tuple[Tensor, Array]:
        """The outputs' states, [outputs, d], and the answers, both on the device.

        `draw` masks the word vectors. A word has one mask in a batch, so equal subtrees stay equal.
        """

    def backward(self, d_states: Tensor) -> WordGradient | None:
        """Fill the leaf's and the cell's zeroed gradients, given that of the last states."""
