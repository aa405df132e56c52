"""A task as the search knows it, and as `trial.data` shows it to a training function."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cptree.data.request import DataRequest
from cptree.data.task import Split, Task
from tracking.study.records import digest


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `--dataset` names. Without a request it is a mere name, which functions interpret."""

    name: str
    request: DataRequest | None = None
    task: Task | None = None  # once prepared
    readable: bool = False  # whether a mere name looks like a path, which cptree could prepare
    stored_hash: str = ""  # under which a study already has a mere name

    @property
    def hash(self) -> str:
        return self.task.data_hash if self.task else self.stored_hash or digest([self.name, ""])

    def part(self, fold: int | None, folds: int | None, final: bool) -> Task | None:
        """What a trial may see: the test split leaves the driver for final runs alone."""
        task = self.task
        if task and folds and fold is not None:
            from cptree.data.folds import fold_of

            task = fold_of(task, fold, folds)
        return task if final or not task else task.without_test()

    def describe(self) -> dict[str, Any]:
        if not (self.task and self.request):
            return {"own": True}
        kept = {k: getattr(self.task, k) for k in ("source", "pair", "labels", "score_range")}
        sizes = {name: len(split) for name, split in self.task.splits.items()}
        return {"own": not self.request.built_in, **kept, "splits": sizes}


class Examples:
    """One split. Where the task has pairs, each of `texts`, `ids` and `trees` is a pair."""

    def __init__(self, task: Task, split: Split) -> None:
        self._task, self._split = task, split
        self.targets = split.targets.astype(np.int64 if task.labels else np.float64)
        self.lengths = split.lengths.copy()

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def ids(self) -> list[Any]:
        """Each sentence's words, as rows of `words` and `vectors`."""
        return self._by_example([ids.astype(np.int64) for ids in self._sentences()])

    @cached_property
    def texts(self) -> list[Any]:
        words = self._task.words
        return self._by_example([" ".join(words[k] for k in ids) for ids in self._sentences()])

    @cached_property
    def trees(self) -> list[Any]:
        """As nested tuples of words."""
        nested = []
        for tree in self._split.trees(self._task.words):
            nodes: list[Any] = []
            for children, (start, _) in tree.nodes():
                nodes.append(tuple(nodes[k] for k in children) or tree.words[start])
            nested.append(nodes[-1])
        return self._by_example(nested)

    @property
    def joined(self) -> list[str]:
        return ["\n".join(pair) for pair in self.texts] if self._task.pair else self.texts

    def _sentences(self) -> list[np.ndarray]:
        forest = self._split.forests["nary"]
        return [forest.words(k) for k in range(len(forest))]

    def _by_example(self, items: list[Any]) -> list[Any]:
        return list(zip(items[::2], items[1::2], strict=True)) if self._task.pair else items


class Data:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.labels, self.pair, self.words = task.labels, task.pair, task.words
        self.splits: Mapping[str, Examples] = {k: Examples(task, s) for k, s in task.splits.items()}
        self.train, self.validation = self.splits["train"], self.splits["validation"]

    @cached_property
    def vectors(self) -> np.ndarray:
        """This trial's own copy: a worker keeps the task for its next trials."""
        return self._task.vectors.copy()

    @property
    def test(self) -> Examples:
        if "test" not in self.splits:
            raise AttributeError("only a final run has the test split: ask `if trial.final`")
        return self.splits["test"]
