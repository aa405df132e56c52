"""A model's weights: word vectors, the leaf, the cell and the head."""

from __future__ import annotations

import warnings
from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from cptree.cells.base import Cell, Leaf
from cptree.heads import Head, Target
from cptree.settings import Settings


@final
class Network(nn.Module):
    """Every parameter is a view into `weights`, and its gradient a view into `gradients`.

    So clipping, the optimiser's step and a copy of the best epoch each take one operation. The
    word vectors stand apart, because a step touches only a few of them.
    """

    def __init__(
        self,
        cell: Cell,
        target: Target,
        vectors: np.ndarray,
        settings: Settings,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.d, self.tuned, self.target = settings.d, settings.tune_vectors, target
        self.cell = cell
        self.leaf = Leaf(vectors.shape[1], settings.d)
        self.head = Head(target, settings)
        self.to(device, torch.float32)
        vectors = np.ascontiguousarray(vectors, np.float32)
        with warnings.catch_warnings():  # Frozen vectors stay in the memory that trials share.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self.vectors = torch.from_numpy(vectors).to(device, copy=self.tuned)
        self.weights, self.gradients = self._flatten()

    def _flatten(self) -> tuple[Tensor, Tensor]:
        parameters = [p for p in self.parameters() if p.requires_grad]
        weights = torch.cat([p.detach().flatten() for p in parameters]).unsqueeze(0)
        gradients = torch.zeros_like(weights)
        sizes = [p.numel() for p in parameters]
        pieces = zip(parameters, weights[0].split(sizes), gradients[0].split(sizes), strict=True)
        for parameter, weight, gradient in pieces:
            parameter.data = weight.view(parameter.shape)
            parameter.grad = gradient.view(parameter.shape)
        return weights, gradients

    def parameter_counts(self) -> dict[str, int]:
        return {
            "composition": sum(p.numel() for p in self.cell.parameters()),
            "trainable": self.weights.numel() + (self.vectors.numel() if self.tuned else 0),
        }
