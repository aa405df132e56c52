"""Tiny tasks of every kind, which a model can learn in a second."""

import random

import numpy as np

from cptree.data.task import Split, Task
from cptree.testing import VOCABULARY, random_tree
from cptree.trees.forest import UNLABELLED

KINDS = ("sentence", "nodes", "pair-class", "pair-score", "sentence-score")


def has_a(words):
    return int("a" in words)


def tiny_task(kind="sentence", examples=60, trees=None, unused_words=0):
    """The answer says whether "a" occurs, or how far a pair's sentences agree on that."""
    generator, pair = random.Random(0), kind.startswith("pair")

    def split(size):
        own = trees or [
            random_tree(generator, generator.randint(1, 7)) for _ in range(size * (1 + pair))
        ]
        targets = [has_a(tree.words) for tree in own]
        if pair:
            targets = [int(a == b) for a, b in zip(targets[::2], targets[1::2], strict=True)]
        if kind.endswith("score"):
            targets = [1.3 + 3.2 * target for target in targets]

        def label(sentence, start, end):
            words = own[sentence].words[start:end]
            return UNLABELLED if words == ("b",) and len(own[sentence].words) > 1 else has_a(words)

        return Split.build(own, targets, VOCABULARY, label if kind == "nodes" else None)

    words = (*VOCABULARY, *(f"unused{k}" for k in range(unused_words)))
    return Task(
        name="tiny",
        data_hash=kind,
        pair=pair,
        labels=() if kind.endswith("score") else ("no", "yes"),
        score_range=(1.0, 5.0) if kind.endswith("score") else None,
        words=words,
        vectors=np.random.default_rng(0).normal(size=(len(words), 9)).astype(np.float32),
        splits={"train": split(examples), "validation": split(30), "test": split(30)},
        source={
            "parser": "balanced",
            "tokenized": False,
            "vectors": {"kind": "learned", "name": "learned"},
        },
    )
