"""The engines of models that read words in a row: alone, or beneath a tree's leaves."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import final

import numpy as np
import torch
from torch import Tensor

from cptree.engines.base import Batch, Draw, Engine, WordGradient
from cptree.engines.words import Words
from cptree.kernels import Array, Kernels
from cptree.models.network import Network
from cptree.trees.forest import Indices


@final
class EncoderEngine:
    """A node's state is the encoder's vector for the node's words, read as a sentence.

    So an encoder learns from the same labelled phrases as a tree model does.
    """

    def __init__(self, network: Network, kernels: Kernels) -> None:
        assert network.encoder is not None
        self.network, self.encoder, self.k = network, network.encoder, kernels
        self._words: Words
        self._states: Tensor

    def refresh(self) -> None:
        """This engine reads the weights where they are."""

    def forward(self, batch: Batch, draw: Draw | None = None) -> tuple[Tensor, Array]:
        forest = batch.forest
        word = forest.word[forest.nodes[forest.positions(batch.sentences)]]
        phrases, first, which = np.unique(
            forest.nodes[batch.outputs], return_index=True, return_inverse=True
        )
        # In post-order, a node's words are the last ones before it.
        ends, lengths = (word >= 0).cumsum()[_within(batch)[first]], forest.widths[phrases]
        self._words = words = Words(self.network, self.k, word[word >= 0], draw)
        self.encoder.train(torch.is_grad_enabled())
        states, runs, _ = zip(*words.read(self.encoder, ends - lengths, lengths), strict=True)
        rows = words.indices(np.concatenate(runs).argsort()[which])
        self._states = torch.cat(states).index_select(0, rows)
        return self._states.detach(), self.k.upload(batch.answers, words.device)

    def backward(self, d_states: Tensor) -> WordGradient | None:
        if self._states.requires_grad:  # An encoder may have no weights, and frozen vectors.
            self._states.backward(d_states)
        return self._words.gradient()


@final
class ContextEngine:
    """`leaf=lstm`: a leaf reads its word's vector beside the BiLSTM's state at that word.

    No two leaves are then equal. So the tree engine gets each batch as a forest of its own, in
    which every leaf is a new word, with a vector whose gradient is wanted.
    """

    def __init__(
        self, network: Network, kernels: Kernels, make: Callable[[Network], Engine]
    ) -> None:
        assert network.context is not None
        self.network, self.context, self.k, self._make = network, network.context, kernels, make
        self._reserve(1)
        self._words: Words
        self._leaves: Tensor

    def _reserve(self, rows: int) -> None:
        above, vectors = copy.copy(self.network), self.network.vectors
        above.vectors, above.tuned = vectors.new_zeros(rows, vectors.shape[1] + above.d), True
        self._table, self._trees = above.vectors, self._make(above)

    def refresh(self) -> None:
        self._trees.refresh()

    def forward(self, batch: Batch, draw: Draw | None = None) -> tuple[Tensor, Array]:
        forest, word = batch.forest.unshared(batch.sentences)
        self._words = words = Words(self.network, self.k, word, draw)
        lengths = batch.forest.widths[batch.forest.roots[batch.sentences]]
        groups = list(words.read(self.context.states, lengths.cumsum() - lengths, lengths))
        states = torch.cat([states.flatten(0, 1) for states, _, _ in groups])
        places = np.concatenate([places.ravel() for _, _, places in groups])
        rows = words.indices(places.argsort()[-len(word) :])  # The padding sorts first.
        self._leaves = torch.cat([words.vectors, states.index_select(0, rows)], dim=1)
        if len(word) > len(self._table):
            self._reserve(2 * len(word))
        self._table[: len(word)].copy_(self._leaves.detach())
        sentences = np.arange(len(forest), dtype=np.int32)
        return self._trees.forward(Batch(forest, sentences, _within(batch), batch.answers))

    def backward(self, d_states: Tensor) -> WordGradient | None:
        leaves = self._trees.backward(d_states)
        assert leaves is not None  # Its rows are in the order of the forest's leaves.
        self._leaves.backward(torch.as_tensor(leaves.values))
        return self._words.gradient()


def _within(batch: Batch) -> Indices:
    """Where the outputs stand among the nodes of the batch's own sentences."""
    positions = batch.forest.positions(batch.sentences)
    order = positions.argsort()
    return order[positions.searchsorted(batch.outputs, sorter=order)].astype(np.int32)
