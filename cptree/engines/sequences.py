"""The engines of models that read words in a row: alone, or beneath a tree's leaves."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cptree.engines.base import Batch, Draw, Engine, WordGradient
from cptree.engines.words import AutogradEngine, Words
from cptree.kernels import Array, Kernels
from cptree.models.network import Network


class EncoderEngine(AutogradEngine):
    """A node's state is the encoder's vector for the node's words, read as a sentence.

    So an encoder learns from the same labelled phrases as a tree model does.
    """

    def forward(self, batch: Batch, draw: Draw | None = None) -> tuple[Tensor, Array]:
        forest, encoder = batch.forest, self.network.encoder
        assert encoder is not None
        word = forest.word[forest.nodes[forest.positions(batch.sentences)]]
        phrases, first, which = np.unique(
            forest.nodes[batch.outputs], return_index=True, return_inverse=True
        )
        # In post-order, a node's words are the last ones before it.
        ends, lengths = (word >= 0).cumsum()[batch.own_outputs()[first]], forest.widths[phrases]
        self.words = words = Words(self.network, self.k, word[word >= 0], draw)
        encoder.train(torch.is_grad_enabled())
        states, runs, _ = zip(*words.read(encoder, ends - lengths, lengths), strict=True)
        rows = words.indices(np.concatenate(runs).argsort()[which])
        self.states = torch.cat(states).index_select(0, rows)
        return self.states.detach(), self.k.upload(batch.answers, words.device)


class ContextEngine(AutogradEngine):
    """`leaf=lstm`: a leaf reads its word's vector beside the BiLSTM's state at that word.

    No two leaves are then equal. So the tree engine gets each batch as a forest of its own, in
    which every leaf is a new word, with a vector whose gradient is wanted.
    """

    def __init__(
        self, network: Network, kernels: Kernels, make: Callable[[Network], Engine]
    ) -> None:
        assert network.context is not None
        super().__init__(network, kernels)
        self.context, self._make = network.context, make
        self._reserve(1)

    def _reserve(self, rows: int) -> None:
        above, vectors = copy.copy(self.network), self.network.vectors
        above.vectors, above.tuned = vectors.new_zeros(rows, vectors.shape[1] + above.d), True
        self._table, self._trees = above.vectors, self._make(above)

    def refresh(self) -> None:
        self._trees.refresh()

    def forward(self, batch: Batch, draw: Draw | None = None) -> tuple[Tensor, Array]:
        forest, word = batch.forest.unshared(batch.sentences)
        self.words = words = Words(self.network, self.k, word, draw)
        lengths = batch.forest.widths[batch.forest.roots[batch.sentences]]
        groups = list(words.read(self.context.states, lengths.cumsum() - lengths, lengths))
        states = torch.cat([states.flatten(0, 1) for states, _, _ in groups])
        places = np.concatenate([places.ravel() for _, _, places in groups])
        rows = words.indices(places.argsort()[-len(word) :])  # The padding sorts first.
        self.states = torch.cat([words.vectors, states.index_select(0, rows)], dim=1)
        if len(word) > len(self._table):
            self._reserve(2 * len(word))
        self._table[: len(word)].copy_(self.states.detach())
        sentences = np.arange(len(forest), dtype=np.int32)
        return self._trees.forward(Batch(forest, sentences, batch.own_outputs(), batch.answers))

    def backward(self, d_states: Tensor) -> WordGradient | None:
        leaves = self._trees.backward(d_states)
        assert leaves is not None  # Its rows are in the order of the forest's leaves.
        return super().backward(torch.as_tensor(leaves.values))
