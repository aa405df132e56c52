"""A prepared task: as the search knows it, and as `trial.data` shows it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cptree.data.request import DataRequest
from cptree.data.task import Split, Task
from cptree.devices import keeping_off_gpus
from search.models.dataset import Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeTask(Dataset):
    request: DataRequest
    on_cpu: bool = False  # whether its parser keeps off the GPUs
    task: Task | None = None  # once prepared

    @property
    def has_data(self) -> bool:
        return True

    @property
    def ready(self) -> bool:
        return self.task is not None

    @property
    def hash(self) -> str:
        return self.task.data_hash if self.task else super().hash

    @property
    def metric(self) -> str:
        return self.task.metric if self.task else super().metric

    @property
    def bytes(self) -> int:
        return self.task.vectors.nbytes if self.task else 0

    @property
    def guess(self) -> str:
        if self.task or self.request.built_in:
            return ""
        return "Until your data is prepared, this plan takes it for single sentences."

    def prepared(self, only_cached: bool = False) -> TreeTask:
        from cptree.data.prepare import prepare, prepared

        with keeping_off_gpus(self.on_cpu):
            task = self.task or (prepared if only_cached else prepare)(self.request)
        return replace(self, task=task)

    def part(self, fold: int | None, folds: int | None, final: bool) -> TaskData:
        from cptree.data.folds import fold_of

        assert self.task
        task = fold_of(self.task, fold, folds) if folds and fold is not None else self.task
        return TaskData(task if final else task.without_test())

    def describe(self) -> dict[str, Any]:
        assert self.task
        kept = {k: getattr(self.task, k) for k in ("source", "pair", "labels", "score_range")}
        sizes = {name: len(split) for name, split in self.task.splits.items()}
        return {"own": not self.request.built_in, **kept, "splits": sizes}


class Examples:
    """One split. Where the task has pairs, each of `texts`, `ids` and `trees` is a pair."""

    def __init__(self, task: Task, split: Split) -> None:
        self._task, self._split = task, split
        self.targets = split.targets.astype(np.int64 if task.labels else np.float64)
        self.lengths = split.lengths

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

    def _sentences(self) -> list[np.ndarray]:
        forest = self._split.forests["nary"]
        return [forest.words(k) for k in range(len(forest))]

    def _by_example(self, items: list[Any]) -> list[Any]:
        return list(zip(items[::2], items[1::2], strict=True)) if self._task.pair else items


class TaskData:
    def __init__(self, task: Task) -> None:
        self.task, self.vectors = task, task.vectors
        self.labels, self.pair, self.words = task.labels, task.pair, task.words
        self.splits: Mapping[str, Examples] = {k: Examples(task, s) for k, s in task.splits.items()}
        self.train, self.validation = self.splits["train"], self.splits["validation"]

    @property
    def test(self) -> Examples:
        if "test" not in self.splits:
            raise AttributeError("only a final run has the test split: ask `if trial.final`")
        return self.splits["test"]

    def about_test(self) -> dict[str, Any]:
        texts = ["\n".join(pair) for pair in self.test.texts] if self.pair else self.test.texts
        return {"targets": self.test.targets, "lengths": self.test.lengths, "texts": texts}
