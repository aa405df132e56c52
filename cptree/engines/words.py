"""What the engines that run on autograd share: a batch's word vectors, and the backward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from cptree.engines.base import Draw, WordGradient
from cptree.kernels import Kernels
from cptree.models.network import Network
from cptree.trees.forest import Indices

_MOST_PADDED = 2.5  # times a group's words. Less would cost more in calls than it saves.


class Words:
    """`vectors` has a row for each of the given words. Equal words share their dropout mask."""

    def __init__(
        self, network: Network, kernels: Kernels, words: Indices, draw: Draw | None
    ) -> None:
        self.k, self.device = kernels, network.vectors.device
        rows, occurrences = np.unique(words, return_inverse=True)
        self._rows = self.indices(rows)
        self._distinct = network.vectors.index_select(0, self._rows).requires_grad_(network.tuned)
        masked = self._distinct
        if draw:
            mask = torch.empty_like(masked)
            draw(kernels.array(mask))
            masked = masked * mask
        self.vectors = masked.index_select(0, self.indices(occurrences))

    def indices(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(self.k.upload(values.astype(np.int64), self.device))

    def gradient(self) -> WordGradient | None:
        """After a backward pass through `vectors`."""
        if self._distinct.grad is None:
            return None
        return WordGradient(self.k.array(self._rows[:, None]), self.k.array(self._distinct.grad))

    def read(
        self, encode: Callable[[Tensor, Tensor], Tensor], starts: Indices, lengths: Indices
    ) -> Iterator[tuple[Tensor, np.ndarray, np.ndarray]]:
        """Run `encode(x, mask)` over these runs of the words, in groups of like length.

        Yields each group's result, its runs, and the word at each place of x, or -1.
        """
        table = torch.nn.functional.pad(self.vectors, (0, 0, 1, 0))
        rest = np.argsort(-lengths, kind="stable")
        while len(rest):
            longest = lengths[rest[0]]
            padded = longest * np.arange(1, 1 + len(rest))
            runs, rest = np.split(rest, [np.sum(padded <= _MOST_PADDED * lengths[rest].cumsum())])
            steps = np.arange(longest)
            places = np.where(steps < lengths[runs, None], starts[runs, None] + steps, -1)
            rows = self.indices(places + 1)
            x = table.index_select(0, rows.flatten()).unflatten(0, rows.shape)
            yield encode(x, rows > 0), runs, places


class AutogradEngine:
    """Its `forward` keeps the batch's `words`, and the `states` that were made of them."""

    words: Words
    states: Tensor

    def __init__(self, network: Network, kernels: Kernels) -> None:
        self.network, self.k, self.device = network, kernels, network.vectors.device

    def refresh(self) -> None:
        """Autograd reads the weights where they are."""

    def backward(self, d_states: Tensor) -> WordGradient | None:
        if self.states.requires_grad:  # An encoder may have no weights, and frozen vectors.
            self.states.backward(d_states)
        return self.words.gradient()
