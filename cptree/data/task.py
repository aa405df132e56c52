"""A prepared task: everything that training reads, as plain arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cptree.trees.controls import control
from cptree.trees.forest import UNLABELLED, Forest, Indices, NodeLabeller
from cptree.trees.tree import ABSENT, SHAPES, Shape, Span, Tree


@dataclass(frozen=True)
class Split:
    """Example i is sentence i or, for pairs, sentences 2i and 2i + 1."""

    forests: Mapping[Shape, Forest]
    targets: NDArray[np.float64]  # [examples] a class's index, or a score
    lengths: Indices  # [examples] words in the sentence, or in the longer of a pair

    @cached_property
    def _controls(self) -> dict[tuple[str, Shape], Split]:
        return {}

    def __len__(self) -> int:
        return len(self.targets)

    @classmethod
    def build(
        cls,
        trees: Sequence[Tree],
        targets: Sequence[float],
        vocabulary: Mapping[str, int],
        label: NodeLabeller | None = None,
    ) -> Split:
        """Index parsed trees, one or two for each target, in every shape."""
        lengths = np.array([len(tree.words) for tree in trees], np.int32)
        return cls(
            {s: Forest.build([t.shaped(s) for t in trees], vocabulary, label) for s in SHAPES},
            np.array(targets, np.float64),
            lengths.reshape(len(targets), -1).max(axis=1),
        )

    def trees(self, words: Sequence[str]) -> list[Tree]:
        """Each sentence's parsed tree, in the task's lower-cased `words`."""
        forest = self.forests["nary"]
        arity = np.diff(forest.child_offsets)
        return [
            Tree(
                tuple(words[word] for word in forest.words(k).tolist()),
                tuple(arity[forest.subtrees(k)].tolist()),
            )
            for k in range(len(forest))
        ]

    def span_labels(self, trees: Sequence[Tree]) -> list[dict[Span, int]]:
        """For each of its `trees`, the class of every span that has one in any shape."""
        found: list[dict[Span, int]] = [{} for _ in trees]
        for shape, forest in self.forests.items():
            labels = iter(forest.labels.tolist())
            for spans, tree in zip(found, trees, strict=True) if len(forest.labels) else ():
                shaped = tree.shaped(shape)
                for arity, (_, span) in zip(shaped.arity, shaped.nodes(), strict=True):
                    if arity != ABSENT and (label := next(labels)) != UNLABELLED:
                        spans[span] = label
        return found

    def on(self, kind: str, shape: Shape, words: Sequence[str]) -> Split:
        """With control trees in that shape's forest. A span that had a label keeps it.

        This takes seconds on a large task, so it is kept for the process's later trials.
        """
        if (kind, shape) not in self._controls:
            trees = self.trees(words)
            spans = self.span_labels(trees)
            forest = Forest.build(
                [control(tree.words, kind).shaped(shape) for tree in trees],
                {word: index for index, word in enumerate(words)},
                (lambda k, start, end: spans[k].get((start, end), UNLABELLED))
                if any(spans)
                else None,
            )
            self._controls[kind, shape] = replace(self, forests={**self.forests, shape: forest})
        return self._controls[kind, shape]


@dataclass(frozen=True)
class Task:
    """Splits named "train", "validation" and "test", with their vocabulary and its vectors."""

    name: str
    data_hash: str  # of the splits, labels and vectors: never of a path, a name or a date
    pair: bool
    labels: tuple[str, ...]  # empty for a scored task
    score_range: tuple[float, float] | None
    words: tuple[str, ...]  # lower-cased, over all splits
    vectors: NDArray[np.float32]  # [words, dimension]
    splits: Mapping[str, Split]
    source: Mapping[str, Any]  # JSON: how text became trees and vectors, so new text can too

    @property
    def metric(self) -> str:
        return "accuracy" if self.labels else "pearson"

    def labelled(self, name: str) -> list[int]:
        """The classes with this name. Settings are lower-cased, so case does not count."""
        return [k for k, label in enumerate(self.labels) if label.strip().lower() == name]

    def without_test(self) -> Task:
        """What a search trial gets, so that it cannot see the test set."""
        return replace(self, splits={k: v for k, v in self.splits.items() if k != "test"})
