"""A made-up task with SICK's sizes, for checks and benchmarks that must download nothing."""

from __future__ import annotations

import random

import numpy as np

from cptree.data.task import Split, Task
from cptree.trees.tree import WORD, Tree

_WORDS, _DIMENSION = 2400, 300


def sample_task(pairs: int = 4500) -> Task:
    """Its labels are random, so it says how fast a model trains and not how well."""
    generator = random.Random(0)
    words = tuple(map(str, range(_WORDS)))
    zipf = np.cumsum(np.arange(1, _WORDS + 1) ** -1.25).tolist()

    def tree() -> Tree:
        size = 4 + round(generator.gammavariate(2.5, 2.2))
        own = generator.choices(words, cum_weights=zipf, k=size)
        return Tree(tuple(own), tuple(_arities(generator, size)))

    def split(size: int) -> Split:
        trees, labels = [tree() for _ in range(2 * size)], generator.choices(range(3), k=size)
        return Split.build(trees, labels, {word: k for k, word in enumerate(words)})

    splits = {"train": split(pairs), "validation": split(pairs // 9)}
    vectors = np.random.default_rng(0).normal(0, 0.38, (_WORDS, _DIMENSION)).astype(np.float32)
    return Task("sample", "", True, ("a", "b", "c"), None, words, vectors, splits, {})


def _arities(generator: random.Random, size: int) -> list[int]:
    """As in English, a phrase's last part is usually its longest."""
    if size == 1:
        return [WORD]
    parts: list[int] = []
    while (left := size - sum(parts)) > 1 and (not parts or generator.random() < 0.2):
        parts.append(min(1 + int(generator.expovariate(0.7)), left - 1))
    parts.append(size - sum(parts))
    return [arity for part in parts for arity in _arities(generator, part)] + [len(parts)]
