"""Trees that ignore syntax, to learn whether the parsed ones matter (Shi et al., EMNLP 2018)."""

from __future__ import annotations

import random
from collections.abc import Callable

from cptree.trees.tree import WORD, Tree

TREES = ("parsed", "balanced", "left", "right", "flat", "random")


def control(words: tuple[str, ...], kind: str) -> Tree:
    """The tree over these words, for any of `TREES` but the first."""
    if kind == "flat":
        return Tree(words, (WORD,) * len(words) + ((len(words),) if len(words) > 1 else ()))
    # The words are the seed, so a sentence has one tree in every trial and at prediction.
    draw = random.Random(" ".join(words).lower().encode(errors="replace")).random
    cuts: dict[str, Callable[[int], int]] = {
        "balanced": lambda size: size - size // 2,
        "left": lambda size: size - 1,
        "right": lambda size: 1,
        "random": lambda size: 1 + int(draw() * (size - 1)),
    }
    return Tree(words, _split(len(words), cuts[kind]))


def _split(count: int, cut: Callable[[int], int]) -> tuple[int, ...]:
    """The arities of the binary tree in which a phrase's left child has `cut(size)` words."""
    arity, pending = [], [count]
    while pending:
        size = pending.pop()
        arity.append(2 if size > 1 else WORD)
        if size > 1:
            left = cut(size)
            pending += [left, size - left]
    return tuple(reversed(arity))  # Parents first and children from the right, backwards.
