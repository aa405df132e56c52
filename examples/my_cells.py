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
