"""Many trees as one graph of their distinct subtrees."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise

import numpy as np
from numpy.typing import NDArray

from cptree.trees.tree import ABSENT, WORD, Tree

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

    def positions(self, sentences: Indices) -> Indices:
        """Of all these sentences' nodes, in `nodes`."""
        return _ranges(self.node_offsets[sentences], self.node_offsets[sentences + 1])

    @cached_property
    def widths(self) -> Indices:
        """The number of words in each subtree."""
        widths = np.append(self.word >= 0, False).astype(np.int32)  # ⊥ is -1: the spare entry.
        bounds = self.height.searchsorted(np.arange(1, self.height[-1] + 2))
        for start, stop in pairwise(bounds):
            offsets = self.child_offsets[start : stop + 1]
            below = widths[self.children[offsets[0] : offsets[-1]]]
            widths[start:stop] = np.add.reduceat(below, offsets[:-1] - offsets[0])
        return widths[:-1]

    def links(self, subtrees: Indices) -> tuple[Indices, Indices]:
        """For whole trees in post-order: each node's arity, and all their children's places."""
        starts, stops = self.child_offsets[subtrees], self.child_offsets[subtrees + 1]
        links, arity = self.children[_ranges(starts, stops)].tolist(), stops - starts
        stack: list[int] = []
        for node, (first, end) in enumerate(pairwise([0, *arity.cumsum().tolist()])):
            for k in reversed(range(first, end)):
                links[k] = ABSENT if links[k] == ABSENT else stack.pop()
            stack.append(node)
        return arity, _indices(links)

    def unshared(self, sentences: Indices) -> tuple[Forest, Indices]:
        """These sentences with their leaves numbered as words 0, 1, …, and the words they were."""
        subtrees = self.nodes[self.positions(sentences)]
        arity, links = self.links(subtrees)
        ends = arity.cumsum()
        sizes = self.node_offsets[sentences + 1] - self.node_offsets[sentences]
        order = np.lexsort((arity, self.height[subtrees]))
        rank = _indices(np.append(order.argsort(), ABSENT))
        word = self.word[subtrees]
        forest = Forest(
            word=_indices(np.where(word >= 0, rank[:-1], -1)[order]),  # Leaves come first.
            height=self.height[subtrees[order]],
            child_offsets=_indices(np.append(0, arity[order].cumsum())),
            children=rank[links[_ranges((ends - arity)[order], ends[order])]],
            node_offsets=_indices([0, *sizes.cumsum()]),
            nodes=rank[:-1],
            labels=_indices([]),
        )
        return forest, word[word >= 0]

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


def _ranges(starts: np.ndarray, stops: np.ndarray) -> Indices:
    """Each range's numbers, one range after another."""
    sizes = stops - starts
    return _indices(np.repeat(stops - sizes.cumsum(), sizes) + np.arange(sizes.sum()))


def _indices(values: Sequence[int] | np.ndarray) -> Indices:
    return np.array(values, np.int32)
