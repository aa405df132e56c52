"""Gradient clipping, AdaDelta and Adam on a network's flat weights, equal to torch's own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cptree.engines.base import WordGradient
from cptree.kernels import Kernels
from cptree.models.network import Network
from cptree.models.settings import Settings

CLIP = 10.0
RHO, ADADELTA_EPS = 0.9, 1e-6
BETA1, BETA2, ADAM_EPS = 0.9, 0.999, 1e-8

Rates = tuple[float | Tensor, ...]


class Optimiser:
    """Weight decay is an L2 term in the gradient. It and averaging leave the word vectors out.

    `members` has the settings for each row of the weights, which may differ in their rates.
    """

    def __init__(self, network: Network, members: Sequence[Settings], kernels: Kernels) -> None:
        settings = members[0]
        self.network, self.settings, self.k = network, settings, kernels
        self.steps = 0
        self._lr = self._each([x.lr if x.optimizer == "adam" else x.adadelta_lr for x in members])
        self._decay = self._each([x.weight_decay for x in members])
        weights, vectors = network.weights, network.vectors
        self.state: dict[str, Tensor] = {"moments": weights.new_zeros(2, *weights.shape)}
        if settings.averaging:
            self.state["average"] = weights.clone()
        if network.tuned:
            self.state["word_moments"] = vectors.new_zeros(2, *vectors.shape)
            if settings.optimizer == "adam":
                self._word_gradients = kernels.array(torch.zeros_like(vectors))
            else:
                self.state["word_seen"] = vectors.new_zeros(vectors.shape[:-1], dtype=torch.int64)
        self.learned = {"weights": weights} | ({"vectors": vectors} if network.tuned else {})
        self.moving = self.learned | self.state  # All that a step changes.
        tensors = {"weights": weights, "gradients": network.gradients, "vectors": vectors}
        self._arrays = {name: kernels.array(x) for name, x in (tensors | self.state).items()}

    def step(self, words: WordGradient | None) -> None:
        """Update the weights, and zero their gradients."""
        k, a, settings = self.k, self._arrays, self.settings
        self.steps += 1
        scale = k.clip_scale([a["gradients"], *([words.values] if words else [])], CLIP)
        rule, rates = getattr(k, settings.optimizer), self._rates()
        rule(a["weights"], a["gradients"], a["moments"], scale, self._decay, rates)
        if words:
            self._step_words(words, scale, rates)
        if settings.averaging:
            # An exponential average with Adam's correction, so the initial weights have no share.
            share = (1 - settings.averaging) / (1 - settings.averaging**self.steps)
            self.state["average"].lerp_(self.network.weights, share)

    def _each(self, rates: list[float]) -> float | Tensor:
        if len(set(rates)) == 1:
            return rates[0]
        return self.network.weights.new_tensor(rates).unsqueeze(1)

    def _rates(self) -> Rates:
        if self.settings.optimizer == "adadelta":
            return self._lr, RHO, ADADELTA_EPS
        first, second = 1 - BETA1**self.steps, math.sqrt(1 - BETA2**self.steps)
        return self._lr * second / first, BETA1, BETA2, ADAM_EPS * second

    def _step_words(self, words: WordGradient, scale: Any, rates: Rates) -> None:
        k, table, moments = self.k, self._arrays["vectors"], self._arrays["word_moments"]
        if self.settings.optimizer == "adadelta":
            # AdaDelta leaves a row without a gradient where it is, so skipping it is exact.
            seen = self._arrays["word_seen"]
            k.adadelta_rows(
                table, words.rows, words.values, moments, seen, self.steps, scale, rates
            )
            return
        # Adam's momentum moves every row at every step.
        k.gather_backward(self._word_gradients, words.rows, words.values)
        k.adam(table, self._word_gradients, moments, scale, 0.0, rates)
