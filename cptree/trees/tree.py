"""Constituency trees, and the three shapes in which cells read them.

A tree is flat, in post-order, so nothing that walks, hashes or stores it recurses.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal, get_args

Shape = Literal["nary", "binary", "chain"]
SHAPES: tuple[Shape, ...] = get_args(Shape)

WORD = 0
ABSENT = -1

Span = tuple[int, int]


@dataclass(frozen=True)
class Tree:
    """Words in their original case, and each node's number of children in post-order.

    An arity of `WORD` is the next word. `ABSENT` is TreeNet's missing sibling ⊥, which occurs in
    the chain shape alone. A parsed tree has no node with one child.
    """

    words: tuple[str, ...]
    arity: tuple[int, ...]

    def nodes(self) -> Iterator[tuple[list[int], Span]]:
        """Yield each node's children, by position in post-order, and the words that it covers."""
        stack: list[int] = []
        starts: list[int] = []
        end = 0
        for node, arity in enumerate(self.arity):
            children = stack[-arity:] if arity > 0 else []
            del stack[len(stack) - len(children) :]
            starts.append(starts[children[0]] if children else end)
            end += arity == WORD
            stack.append(node)
            yield children, (starts[node], end)

    def shaped(self, shape: Shape) -> Tree:
        """This parsed tree as cells of that shape read it."""
        if shape == "nary":
            return self
        return _binary(self) if shape == "binary" else _chain(self)


def _binary(tree: Tree) -> Tree:
    """The right-factored Chomsky normal form: (a b c) becomes (a (b c))."""
    factored = ((2,) * (arity - 1) if arity > 2 else (arity,) for arity in tree.arity)
    return Tree(tree.words, tuple(chain.from_iterable(factored)))


def _chain(tree: Tree) -> Tree:
    """TreeNet's sibling chain: ((a b c) d) becomes (⊥ ((⊥ (((⊥ a) b) c)) d))."""
    # Each phrase opens a chain at its first word, and so does the root's own node.
    opened = [1] + [0] * len(tree.words)
    for children, (start, _) in tree.nodes():
        opened[start] += bool(children)
    arity: list[int] = []
    for children, (start, _) in tree.nodes():
        if not children:
            arity += [ABSENT] * opened[start] + [WORD]
        arity.append(2)
    return Tree(tree.words, tuple(arity))
