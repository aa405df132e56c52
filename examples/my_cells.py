import torch
from torch import Tensor, nn

import cptree


class ChildMax(cptree.Cell):
    """Child-sum, with the children pooled by their elementwise maximum."""

    shape = "nary"

    def __init__(self, d: int) -> None:
        super().__init__()
        self.gates = nn.Linear(d, 3 * d)
        self.forget = nn.Linear(d, d)

    def forward(self, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        # h and c are [nodes, children, d].
        i, o, u = self.gates(h.amax(dim=1)).chunk(3, dim=-1)
        kept = (torch.sigmoid(self.forget(h)) * c).sum(dim=1)
        memory = torch.sigmoid(i) * torch.tanh(u) + kept
        return torch.sigmoid(o) * torch.tanh(memory), memory


class AttentiveSum(cptree.Cell):
    """Child-sum, in which attention weighs the children. Each argument is an axis."""

    def __init__(self, d: int, attention: bool = True, forget: bool = True) -> None:
        super().__init__()
        self.gates = nn.Linear(d, 3 * d)
        self.attention = nn.Linear(d, d) if attention else None
        self.forget = nn.Linear(d, d) if forget else None

    def forward(self, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        # Each unit has its own weights over the children. Without attention they are equal.
        pooled = (self.attention(h).softmax(dim=1) * h).sum(dim=1) if self.attention else h.mean(1)
        kept = torch.sigmoid(self.forget(h)) * c if self.forget else c
        i, o, u = self.gates(pooled).chunk(3, dim=-1)
        memory = torch.sigmoid(i) * torch.tanh(u) + kept.sum(dim=1)
        return torch.sigmoid(o) * torch.tanh(memory), memory


class Convolution(cptree.Encoder):
    """Filters over windows of `width` words, each pooled by its maximum over the sentence."""

    def __init__(self, dimension: int, d: int, width: int = 3) -> None:
        super().__init__()
        self.filters = nn.Conv1d(dimension, d, width, padding="same")

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # x is [sentences, words, dimension], and mask is true at the words.
        windows = self.filters(x.transpose(1, 2)).relu()
        return (windows * mask.unsqueeze(1)).amax(dim=2)
