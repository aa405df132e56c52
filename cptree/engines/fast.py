"""The default engine: level by level, and each distinct subtree of a batch once."""

from __future__ import annotations

from torch import Tensor

from cptree.engines.base import Batch, Draw, WordGradient
from cptree.engines.passes import HAND_WRITTEN, AutogradPass
from cptree.engines.schedule import LevelOrder, Scheduler
from cptree.engines.workspace import Workspace
from cptree.kernels import Array, Kernels
from cptree.models.network import Network


class FastEngine:
    def __init__(self, network: Network, kernels: Kernels, hand_written: bool = True) -> None:
        self.k, self.tuned = kernels, network.tuned
        self.vectors = kernels.array(network.vectors)
        d, dimension, device = network.d, network.vectors.shape[-1], network.vectors.device
        self.space = space = Workspace(kernels, d, network.vectors)
        space.declare(h=d, c=d, squashed=d, words=dimension, mask=dimension, leaf_gates=3 * d)
        space.declare_sums(dh=d, dc=d)
        self.leaf = space.product(network.leaf.gates, backward=network.tuned)
        kind = HAND_WRITTEN.get(type(network.cell), AutogradPass) if hand_written else AutogradPass
        self.cell = kind(network.cell, space)
        self.scheduler = Scheduler(kernels, device, uniform=kind is AutogradPass)
        self._schedule: LevelOrder
        self._draw: Draw | None = None
        self.refresh()

    def refresh(self) -> None:
        self.space.refresh()

    def forward(self, batch: Batch, draw: Draw | None = None) -> tuple[Tensor, Array]:
        k, w, schedule = self.k, self.space, self.scheduler(batch)
        w.reserve(schedule.inner.stop)
        self._schedule, self._draw = schedule, draw
        self._leaves(schedule)
        self.cell.offer(schedule.leaves)
        for level in schedule.levels:
            self.cell.forward(level)
            if level.rows.start < schedule.children.stop:
                self.cell.offer(level.rows)
        states = w.empty(len(batch.outputs), w.d)
        k.gather(w.h, schedule.outputs, k.array(states))
        return states, schedule.answers

    def backward(self, d_states: Tensor) -> WordGradient | None:
        k, w, schedule = self.k, self.space, self._schedule
        w.clear_sums(schedule.inner.stop)
        k.gather_backward(w.dh, schedule.outputs, k.array(d_states))
        for level in reversed(schedule.levels):
            if level.rows.start < schedule.children.stop:
                self.cell.offer_backward(level.rows)
            self.cell.backward(level)
        self.cell.offer_backward(schedule.leaves)
        self.cell.gradients(schedule)
        return self._leaves_backward(schedule)

    def _leaves(self, schedule: LevelOrder) -> None:
        k, w, rows = self.k, self.space, schedule.leaves
        k.gather(self.vectors, schedule.words, w.words[rows])
        if self._draw:
            self._draw(w.mask[rows])
            k.multiply(w.words[rows], w.mask[rows], w.words[rows])
        self.leaf.forward(w.words[rows], w.leaf_gates[rows])
        k.clear(w.c[rows])
        k.update(w.leaf_gates[rows], w.c[rows], w.squashed[rows], w.h[rows], True)

    def _leaves_backward(self, schedule: LevelOrder) -> WordGradient | None:
        w, rows = self.space, schedule.leaves
        gates, words = w.leaf_gates[rows], w.words[rows]
        self.k.update_backward(gates, w.squashed[rows], w.dh[rows], w.dc[rows], True)
        self.leaf.gradients(words, gates)
        if not self.tuned:
            return None
        self.leaf.backward(gates, words, False)
        if self._draw:
            self.k.multiply(words, w.mask[rows], words)
        return WordGradient(schedule.words, words)
