"""A model's weights: word vectors, a leaf and a cell or else an encoder, and the head."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import numpy as np
import torch
from torch import nn

from cptree.cells.base import Cell, Leaf
from cptree.models.encoders import BiLSTM, Encoder
from cptree.models.heads import Head, TaskTarget
from cptree.models.settings import Settings


class Network(nn.Module):
    """Every parameter is a view into `weights`, and its gradient a view into `gradients`.

    So clipping, the optimiser's step and a copy of the best epoch each take one operation. The
    word vectors stand apart, because a step touches only a few of them.
    """

    def __init__(
        self,
        body: Cell | Encoder,
        target: TaskTarget,
        vectors: np.ndarray,
        settings: Settings,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.d, self.tuned, self.target = settings.d, settings.tune_vectors, target
        self.encoder = body if isinstance(body, Encoder) else None
        self.context = None
        if isinstance(body, Cell):
            dimension, lstm = vectors.shape[1], settings.leaf == "lstm"
            self.cell = body
            self.leaf = Leaf(dimension + settings.d if lstm else dimension, settings.d)
            self.context = BiLSTM(dimension, settings.d) if lstm else None
        self.head = Head(target, settings)
        self.to(device, torch.float32)
        vectors = np.ascontiguousarray(vectors, np.float32)
        with warnings.catch_warnings():  # Frozen vectors stay in the memory that trials share.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self.vectors = torch.from_numpy(vectors).to(device, copy=self.tuned)
        self.flatten()

    def flatten(self, *members: int) -> None:
        """With a number of `members`, every parameter gets that axis first, and is all zeros."""
        parameters = [p for p in self.parameters() if p.requires_grad]
        row = torch.cat([p.detach().flatten() for p in parameters])
        self.weights = row.new_zeros(*members, len(row)) if members else row.unsqueeze(0)
        self.gradients = torch.zeros_like(self.weights)
        sizes = [p.numel() for p in parameters]
        pieces = self.weights.split(sizes, dim=1), self.gradients.split(sizes, dim=1)
        for parameter, weight, gradient in zip(parameters, *pieces, strict=True):
            shape, parameter.grad = (*members, *parameter.shape), None
            parameter.data = weight.view(shape)
            parameter.grad = gradient.view(shape)
        for module in self.modules():
            if isinstance(module, nn.RNNBase):  # On a GPU it would move its weights out of ours.
                vars(module)["flatten_parameters"] = _stay
                warnings.filterwarnings("ignore", "RNN module weights are not part of single")

    def parameter_counts(self) -> dict[str, int]:
        """Composition is all that combines words: the cell, the leaves' BiLSTM, or the encoder."""
        parts = [self.cell, self.context] if self.encoder is None else [self.encoder]
        return {
            "composition": count_parameters(parts),
            "trainable": self.weights.numel() + (self.vectors.numel() if self.tuned else 0),
        }


def count_parameters(parts: Iterable[nn.Module | None]) -> int:
    return sum(p.numel() for part in parts if part is not None for p in part.parameters())


def _stay() -> None:
    """Leave the weights where they are."""
