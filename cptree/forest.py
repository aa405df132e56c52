"""Many trees as one graph of their distinct subtrees."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray

from cptree.trees import ABSENT, WORD, Tree

Indices = NDArray[np.int32]
UNLABELLED = -1

NodeLabeller = Callable[[int, int, int], int]
"""(sentence, first word, one past the last word) -> the class of that span, or UNLABELLED."""


@dataclass(frozen=True)
class Forest:
    """Distinct subtrees, numbered by height and then by arity, and the sentences made of them.

    With this numbering, any sorted set of subtrees that includes their children is a schedule.
    """

    word: Indices  # [subtrees] a leaf's index in the vocabulary; -1 for the others
    height: Indices  # [subtrees] 0 for a leaf
    child_offsets: Indices  # [subtrees + 1] into `children`
    children: Indices  # subtrees, left to right; ABSENT for ⊥
    node_offsets: Indices  # [sentences + 1] into `nodes`
    nodes: Indices  # the subtree at each node of each sentence, in post-order, without ⊥
    labels: Indices  # beside `nodes`; empty unless the task labels its nodes

    def __len__(self) -> int:
        return len(self.node_offsets) - 1

    @property
    def roots(self) -> Indices:
        return self.nodes[self.node_offsets[1:] - 1]

    def subtrees(self, sentence: int) -> Indices:
        """In post-order."""
        return self.nodes[self.node_offsets[sentence] : self.node_offsets[sentence + 1]]

    def words(self, sentence: int) -> Indices:
        """From left to right, as indices in the vocabulary."""
        word = self.word[self.subtrees(sentence)]
        return word[word >= 0]

    @classmethod
    def build(
        cls,
        trees: Sequence[Tree],
        vocabulary: Mapping[str, int],
        label: NodeLabeller | None = None,
    ) -> Forest:
        """Merge trees that are already in their shape. `vocabulary` holds lower-cased words."""
        number: dict[tuple[int, ...], int] = {}  # (word, *children) -> subtree, as first seen
        height: list[int] = []
        nodes: list[int] = []
        labels: list[int] = []
        node_offsets = [0]
        for sentence, tree in enumerate(trees):
            subtrees: list[int] = []
            for arity, (children, (start, end)) in zip(tree.arity, tree.nodes(), strict=True):
                if arity == ABSENT:
                    subtrees.append(ABSENT)
                    continue
                below = [subtrees[k] for k in children]
                key = (vocabulary[tree.words[start].lower()] if arity == WORD else -1, *below)
                subtree = number.setdefault(key, len(number))
                if subtree == len(height):
                    height.append(max((height[k] + 1 for k in below if k != ABSENT), default=0))
                subtrees.append(subtree)
                nodes.append(subtree)
                if label:
                    labels.append(label(sentence, start, end))
            node_offsets.append(len(nodes))

        keys = list(number)
        order = np.lexsort(([len(key) for key in keys], height))
        rank = np.full(len(keys) + 1, ABSENT, np.int32)  # The spare last entry maps ⊥ to itself.
        rank[order] = np.arange(len(keys))
        keys = [keys[k] for k in order]
        return cls(
            word=_indices([key[0] for key in keys]),
            height=_indices(height)[order],
            child_offsets=_indices([0, *accumulate(len(key) - 1 for key in keys)]),
            children=rank[_indices(list(chain.from_iterable(key[1:] for key in keys)))],
            node_offsets=_indices(node_offsets),
            nodes=rank[_indices(nodes)],
            labels=_indices(labels),
        )


def _indices(values: Sequence[int]) -> Indices:
    return np.array(values, np.int32)
