"""The reference engine: batched DGL graphs, with messages passed from the leaves to the roots."""

from __future__ import annotations

import os
import sys
import weakref
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cptree.engines.base import Batch, Draw
from cptree.engines.words import AutogradEngine, Words
from cptree.kernels import Array, Kernels
from cptree.models.network import Network
from cptree.trees.forest import Forest, Indices
from cptree.trees.tree import ABSENT

os.environ["DGLBACKEND"] = "pytorch"
with redirect_stdout(sys.stderr):
    import dgl

_ABSENT_WORD = -2


@cache
def usable_device(wanted: torch.device) -> torch.device:
    """PyPI's builds of DGL cannot hold a graph on a GPU."""
    if wanted.type == "cuda":
        try:
            dgl.graph(([0], [1])).to(wanted)
        except dgl.DGLError:
            print("This DGL was built without CUDA, so it runs on the CPU.", file=sys.stderr)
            return torch.device("cpu")
    return wanted


@dataclass(frozen=True)
class _Sentence:
    graph: Any
    words: Indices  # for each node of the graph; -1 for a phrase


def _sentence(forest: Forest, index: int) -> _Sentence:
    """Nodes in the forest's order, and then the ⊥s. Edges run to parents, from left to right."""
    subtrees = forest.subtrees(index)
    arity, sources = forest.links(subtrees)
    absent = np.flatnonzero(sources == ABSENT)
    sources[absent] = len(subtrees) + np.arange(len(absent))
    targets = np.arange(len(subtrees)).repeat(arity)
    words = np.pad(forest.word[subtrees], (0, len(absent)), constant_values=_ABSENT_WORD)
    edges = sources.tolist(), targets.tolist()
    return _Sentence(dgl.graph(edges, num_nodes=len(words), idtype=torch.int64), words)


class DGLEngine(AutogradEngine):
    def __init__(self, network: Network, kernels: Kernels) -> None:
        super().__init__(network, kernels)
        self._graphs: dict[int, dict[int, _Sentence]] = {}  # By the `id` of a living forest.

    def forward(self, batch: Batch, draw: Draw | None = None) -> tuple[Tensor, Array]:
        sentences = self._sentences(batch)
        graph = dgl.batch([sentence.graph for sentence in sentences])
        _, *levels = dgl.topological_nodes_generator(graph)  # The first has no edges to pull.
        graph = graph.to(self.device)
        words = np.concatenate([sentence.words for sentence in sentences])
        graph.ndata["h"], graph.ndata["c"] = self._leaves(words, draw)
        graph.prop_nodes([self._tensor(level) for level in levels], _send, self._compose)
        outputs = self._tensor(np.flatnonzero(words != _ABSENT_WORD)[batch.own_outputs()])
        self.states = graph.ndata["h"].index_select(0, outputs)
        return self.states.detach(), self.k.upload(batch.answers, self.device)

    def _sentences(self, batch: Batch) -> list[_Sentence]:
        if id(batch.forest) not in self._graphs:
            weakref.finalize(batch.forest, self._graphs.pop, id(batch.forest))
        built = self._graphs.setdefault(id(batch.forest), {})
        for index in set(batch.sentences.tolist()).difference(built):
            built[index] = _sentence(batch.forest, index)
        return [built[index] for index in batch.sentences.tolist()]

    def _leaves(self, words: Indices, draw: Draw | None) -> list[Tensor]:
        leaves = np.flatnonzero(words >= 0)
        self.words = Words(self.network, self.k, words[leaves], draw)
        blank = self.network.vectors.new_zeros(len(words), self.network.d)
        states = self.network.leaf(self.words.vectors)
        return [blank.index_copy(0, self._tensor(leaves), values) for values in states]

    def _compose(self, nodes: Any) -> dict[str, Tensor]:
        """DGL groups the nodes by their number of children, and orders a mailbox by edge."""
        h, c = self.network.cell(nodes.mailbox["h"], nodes.mailbox["c"])
        return {"h": h, "c": c}

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)


def _send(edges: Any) -> dict[str, Tensor]:
    return {"h": edges.src["h"], "c": edges.src["c"]}
