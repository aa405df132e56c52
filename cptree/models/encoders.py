"""Models that read a sentence's words in a row: what they all are, and the two baselines."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import final

import torch
from torch import Tensor, nn

from cptree.cells.base import Affine


class Encoder(nn.Module, ABC):
    """A sentence encoder, written as a forward pass.

    The constructor takes `dimension`, the size of a word vector, and `d`, that of the result.
    Dropout is allowed. Otherwise a sentence's vector must depend on its own words alone, and not
    on the padding or on the other sentences.
    """

    @abstractmethod
    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """Map word vectors, [sentences, words, dimension], to [sentences, d].

        `mask` is [sentences, words] and true at words. The padding follows them, and is zero.
        """


@final
class BagOfWords(Encoder):
    """h = tanh(W mean_t x_t + b), which knows nothing of order."""

    def __init__(self, dimension: int, d: int) -> None:
        super().__init__()
        self.map = Affine(dimension, d)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.map(x.sum(dim=1) / mask.sum(dim=1, keepdim=True)).tanh()


@final
class BiLSTM(Encoder):
    """h = max_t [→h_t, ←h_t], with half of the d units in each direction."""

    def __init__(self, dimension: int, d: int) -> None:
        super().__init__()
        self.d = d
        self.rightward = nn.LSTM(dimension, (d + 1) // 2, batch_first=True)
        self.leftward = nn.LSTM(dimension, (d + 1) // 2, batch_first=True)

    def states(self, x: Tensor, mask: Tensor) -> Tensor:
        """Each word's [→h, ←h], as [sentences, words, d].

        Packed sequences would miss the CPU's fused kernel, so each sentence is mirrored in place.
        """
        words = torch.arange(x.shape[1], device=x.device)
        mirror = ((mask.sum(dim=1, keepdim=True) - 1 - words) % len(words)).unsqueeze(-1)
        left, _ = self.leftward(x.gather(1, mirror.expand_as(x)))
        right, _ = self.rightward(x)
        return torch.cat([right, left.gather(1, mirror.expand_as(left))], dim=-1)[..., : self.d]

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.states(x, mask).masked_fill(~mask.unsqueeze(-1), -torch.inf).max(dim=1).values
