"""From states to answers: the three heads and their scores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from cptree.cells.base import Affine
from cptree.models.settings import Settings

BINS = 5
"""A score is the mean of a distribution over this many evenly spaced values (Eq. 12)."""


@dataclass(frozen=True)
class TaskTarget:
    """What a task asks for: one of its labels, or a score in its range."""

    pair: bool
    labels: tuple[str, ...]
    score_range: tuple[float, float] | None

    @property
    def outputs(self) -> int:
        return len(self.labels) or BINS

    @property
    def bins(self) -> np.ndarray:
        assert self.score_range is not None
        return np.linspace(*self.score_range, BINS)

    def truths(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distributions to learn, and which of them each example has.

        A score is split between its two nearest bins, so that the mean is the score.
        """
        if self.labels:
            return np.eye(self.outputs, dtype=np.float32), targets.astype(np.int32)
        scores, answers = np.unique(targets, return_inverse=True)
        distances = np.abs(scores[:, None] - self.bins) / (self.bins[1] - self.bins[0])
        return np.maximum(1 - distances, 0).astype(np.float32), answers.astype(np.int32)

    def predictions(self, probabilities: np.ndarray) -> np.ndarray:
        """Each example's class index or score."""
        if self.labels:
            return probabilities.argmax(axis=1).astype(np.float64)
        return (probabilities * self.bins).sum(axis=1)

    def score(self, predictions: np.ndarray, truth: np.ndarray) -> float:
        """Accuracy or Pearson's r, in percent. A constant has no correlation, and scores 0."""
        if self.labels:
            return 100 * int(np.sum(predictions == truth)) / len(truth)
        if np.ptp(predictions) == 0 or np.ptp(truth) == 0:
            return 0.0
        return 100 * float(np.corrcoef(predictions, truth)[0, 1])


class Head(nn.Module):
    """Logits through one hidden layer of `s` units, or through none.

    - A sentence or a phrase (Eq. 11): ReLU(W h + b).
    - A pair's class: tanh(W [|h_a − h_b|, h_a ⊙ h_b] + b).
    - A pair's score (Eq. 12): the same, with a sigmoid.

    An `ordered` head also reads h_a − h_b, since entailment has a direction.
    `head_activation=relu` gives the pair heads a ReLU too.

    Training goes through `Readout`, which adds the dropout and the loss.
    """

    def __init__(self, target: TaskTarget, settings: Settings) -> None:
        super().__init__()
        d, s, ordered = settings.d, settings.s, settings.pairs == "ordered"
        self.pair = target.pair
        self.features = d * (2 + ordered) if target.pair else d
        self.hidden = Affine(self.features, s) if s else None
        self.output = Affine(s or self.features, target.outputs)
        for_pairs = "tanh" if target.labels else "sigmoid"
        self.activation = (
            for_pairs if target.pair and settings.head_activation == "paper" else "relu"
        )

    def forward(self, h: Tensor) -> Tensor:
        """For pairs, rows 2i and 2i + 1 of `h` make example i."""
        if self.pair:
            a, b = h.unflatten(0, (-1, 2)).unbind(1)
            h = torch.cat([(a - b).abs(), a * b, a - b], dim=1)[:, : self.features]
        if self.hidden is not None:
            h = getattr(torch, self.activation)(self.hidden(h))
        return self.output(h)
