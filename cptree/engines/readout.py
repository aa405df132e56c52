"""A head's loss and gradients, by hand. On a few dozen rows, autograd costs more than the work."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from cptree.engines.base import Draw, Draws
from cptree.engines.workspace import Workspace
from cptree.kernels import Array, Kernels
from cptree.models.network import Network


class Readout:
    """The loss is the mean KL divergence from the truth, which for a class is the cross-entropy.

    Answer k stands for row k of `truths`. Dropout acts on the input of each layer.
    """

    def __init__(self, network: Network, truths: np.ndarray, kernels: Kernels) -> None:
        self.k, self.head, device = kernels, network.head, network.weights.device
        self.truths = kernels.array(torch.from_numpy(truths).to(network.weights))
        self.space = space = Workspace(kernels, network.d, network.vectors)
        self.output = space.product(self.head.output)
        self.hidden = None if self.head.hidden is None else space.product(self.head.hidden)
        units, outputs = self.head.output.inputs, self.head.output.outputs
        features = self.head.features
        space.declare(x=features, x_mask=features, dx=features, logits=outputs)
        if self.hidden:
            space.declare(y=units, y_mask=units, y_kept=units, dy=units)
        self.total = torch.zeros(len(network.weights), dtype=torch.float64, device=device)
        self._total = kernels.array(self.total)
        self._draws = Draws()
        self.real_units: Tensor | None = None  # In a pack, 0 at each hidden unit that is padding.

    def start_epoch(self, draws: Draws) -> None:
        self.total.zero_()
        self._draws = draws

    def __call__(self, states: Tensor, answers: Array) -> Tensor:
        """Add the loss to `total`, fill the head's gradients, and return that of the states."""
        k, w, n = self.k, self.space, len(answers)
        w.reserve(n)
        w.refresh()
        d_states = torch.empty_like(states)
        h, dh = k.array(states), k.array(d_states)
        x, dx = (w.x[:n], w.dx[:n]) if self.head.pair else (h, dh)
        if self.head.pair:
            k.compare(h, x)
        x = self._drop(self._draws.features, x, w.x_mask[:n], w.x[:n])
        (self._through_hidden if self.hidden else self._through_output)(x, answers, dx)
        self._drop_backward(self._draws.features, dx, w.x_mask[:n])
        if self.head.pair:
            k.compare_backward(h, dx, dh)
        return d_states

    def _through_hidden(self, x: Array, answers: Array, dx: Array) -> None:
        assert self.hidden
        w, n = self.space, len(x)
        y, mask, dy = w.y[:n], w.y_mask[:n], w.dy[:n]
        self.hidden.forward(x, y)
        self.k.activate(y, self.head.activation)
        self._through_output(self._drop(self._draws.hidden, y, mask, w.y_kept[:n]), answers, dy)
        self._drop_backward(self._draws.hidden, dy, mask)
        self.k.activate_backward(y, dy, self.head.activation)
        self.hidden.gradients(x, dy)
        self.hidden.backward(dy, dx, False)
        if self.real_units is not None:  # A padded sigmoid unit is 0.5, and would pass a gradient.
            self.output.d_weight.mul_(self.real_units)

    def _through_output(self, x: Array, answers: Array, dx: Array) -> None:
        logits = self.space.logits[: len(x)]
        self.output.forward(x, logits)
        self.k.divergence(logits, self.truths, answers, self._total)
        self.output.gradients(x, logits)
        self.output.backward(logits, dx, False)

    def _drop(self, draw: Draw | None, x: Array, mask: Array, out: Array) -> Array:
        if not draw:
            return x
        draw(mask)
        self.k.multiply(x, mask, out)
        return out

    def _drop_backward(self, draw: Draw | None, dx: Array, mask: Array) -> None:
        if draw:
            self.k.multiply(dx, mask, dx)
