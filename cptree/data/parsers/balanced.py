"""Trees that ignore syntax: a baseline, and a way to work without a parser."""

from __future__ import annotations

from collections.abc import Sequence

from cptree.data.tokens import words_of
from cptree.trees.controls import control
from cptree.trees.tree import Tree


def parse(texts: Sequence[str], tokenized: bool) -> list[Tree | None]:
    return [balanced(words_of(text, tokenized)) for text in texts]


def balanced(words: Sequence[str]) -> Tree:
    """Halve the words, and the halves in turn. An odd word goes to the left."""
    return control(tuple(words), "balanced")
