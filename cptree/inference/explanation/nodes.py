"""The nodes worth showing, and every model's prediction at them.

Nodes are those of the tree before it is given a model's shape, so models can stand side by side.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cptree.errors import InputError
from cptree.inference.running import Inference, Prediction
from cptree.trees.forest import Forest
from cptree.trees.tree import ABSENT, Shape, Span, Tree


@dataclass(frozen=True)
class Node:
    """A node of the first tree. Nodes are numbered from the root, parents before children."""

    parent: int | None
    depth: int
    span: Span
    other_span: Span | None  # of the node in the same place in a pair's second tree, if it differs
    phrases: tuple[str, ...]  # its words, and those of that other node


@dataclass(frozen=True)
class Explanation:
    trees: Sequence[Tree]
    nodes: Sequence[Node]
    shown: Sequence[int]  # every node of a sentence; the nodes at which a pair differs
    predictions: dict[str, dict[int, Prediction]]  # by model and node
    score_range: tuple[float, float] | None

    @property
    def pair(self) -> bool:
        return len(self.trees) == 2

    @property
    def differences(self) -> list[int]:
        """The lowest nodes at which a pair differs."""
        above = {self.nodes[k].parent for k in self.shown}
        return [k for k in self.shown if k not in above] if self.pair else []


def explain(models: Sequence[Inference], texts: Sequence[str]) -> Explanation:
    """For a pair, the head is given the two states of each node whose subtrees differ."""
    # An encoder reads each phrase by itself, so it fits beside any trees.
    readers = [model for model in models if not model.saved.model.is_encoder] or models
    if len({model.saved.settings.trees for model in readers}) > 1:
        kinds = ", ".join(f"{x.name!r} reads {x.saved.settings.trees} ones" for x in readers)
        raise InputError(f"models on different trees must be explained one at a time: {kinds}")
    trees = readers[0].parse(texts)
    nodes = _nodes(trees)
    shown = [k for k, node in enumerate(nodes) if len(node.phrases) == len(trees)]
    predictions = {}
    for model in models:
        places = _places(trees, model.saved.model.shape)
        positions = [
            place[span]
            for k in shown
            for place, span in zip(places, (nodes[k].span, nodes[k].other_span), strict=False)
            if span
        ]
        answers = model.nodes(trees, positions)
        predictions[model.name] = dict(zip(shown, answers, strict=True))
    return Explanation(trees, nodes, shown, predictions, models[0].saved.target.score_range)


def _nodes(trees: Sequence[Tree]) -> list[Node]:
    """Walk both trees together for as long as their nodes have as many children."""
    first, second = list(trees[0].nodes()), list(trees[-1].nodes())
    words = {word.lower() for tree in trees for word in tree.words}
    # In a forest, equal subtrees have one number.
    forest = Forest.build(trees, {word: k for k, word in enumerate(words)})
    ours, theirs = forest.subtrees(0), forest.subtrees(len(trees) - 1)
    nodes: list[Node] = []
    pending: list[tuple[int, int | None, int | None]] = [
        (len(first) - 1, len(second) - 1 if len(trees) == 2 else None, None)
    ]
    while pending:
        own, other, parent = pending.pop()
        children, span = first[own]
        phrases, other_span = [_phrase(trees[0], span)], None
        partners: Sequence[int | None] = [None] * len(children)
        if other is not None and (parent is None or ours[own] != theirs[other]):
            other_children, other_span = second[other]
            phrases.append(_phrase(trees[1], other_span))
            partners = other_children if len(other_children) == len(children) else partners
        depth = 0 if parent is None else nodes[parent].depth + 1
        pending += reversed([(a, b, len(nodes)) for a, b in zip(children, partners, strict=True)])
        nodes.append(Node(parent, depth, span, other_span, tuple(phrases)))
    return nodes


def _phrase(tree: Tree, span: Span) -> str:
    return " ".join(tree.words[slice(*span)])


def _places(trees: Sequence[Tree], shape: Shape) -> list[dict[Span, int]]:
    """For each tree, which node stands for each span, counting through all the shaped trees.

    A TreeNet chain has several nodes for some spans. The lowest is the phrase itself, but the
    sentence is the root, whose state the head was trained on.
    """
    places, position = [], 0
    for tree in (tree.shaped(shape) for tree in trees):
        place: dict[Span, int] = {}
        for arity, (_, span) in zip(tree.arity, tree.nodes(), strict=True):
            if arity != ABSENT:
                place.setdefault(span, position)
                position += 1
        places.append(place | {(0, len(tree.words)): position - 1})
    return places
