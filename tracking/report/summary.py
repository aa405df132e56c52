"""The rows over all tasks: their mean ranks and wins, and whether those differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracking.report.column import Column
from tracking.statistics import ranks
from tracking.statistics.metrics import Array
from tracking.statistics.ranks import RankTest
from tracking.statistics.significance import constant


@dataclass(frozen=True)
class Summary:
    rows: list[str]
    tasks: list[str]
    merits: Array  # [tasks, rows]: mean scores, such that higher is better

    @classmethod
    def of(cls, columns: Sequence[Column], rows: Sequence[str]) -> Summary | None:
        """Ranks need every row on every task, and leaving out a task may flatter a row that
        failed there. So such rows are left out, and tasks only if fewer than two rows would remain.
        """
        tasks: dict[str, Column] = {}  # A task that several columns measure counts once.
        for column in columns:
            if len(column.merits) > 1:
                tasks.setdefault(column.dataset, column)
        kept = list(tasks.values())
        ranked = [row for row in rows if all(row in column.merits for column in kept)]
        if len(ranked) < 2:
            ranked = [row for row in rows if any(row in column.merits for column in kept)]
            kept = [column for column in kept if len(column.merits) == len(ranked)]
        if len(kept) < 2:
            return None
        merits = np.array([[column.merits[row] for row in ranked] for column in kept])
        return cls(ranked, [column.name for column in kept], merits)

    @cached_property
    def ranks(self) -> Array:
        return ranks.ranks(self.merits)

    @cached_property
    def mean_ranks(self) -> dict[str, float]:
        return dict(zip(self.rows, self.ranks.mean(axis=0).tolist(), strict=True))

    @property
    def wins(self) -> dict[str, int]:
        """A tie for the first place is a win for each."""
        first = self.ranks == self.ranks.min(axis=1, keepdims=True)
        return dict(zip(self.rows, first.sum(axis=0).tolist(), strict=True))

    @property
    def untested(self) -> str:
        """Why there is no test. Code that ignores its task would give one result many times."""
        if len(self.tasks) < (fewest := ranks.fewest_tasks(len(self.rows))):
            return f"it needs {fewest} tasks or more"
        fixed = {abs(own[0]) for own in self.merits.T if constant(abs(own))}
        if len(fixed) > 1 or len(np.unique(self.merits, axis=0)) < fewest:
            return "the same scores recur from task to task"
        return ""

    @cached_property
    def test(self) -> RankTest | None:
        return None if self.untested else ranks.rank_test(self.ranks)

    def better_than(self, row: str) -> list[str]:
        """The rows whose ranks are significantly worse."""
        own, test = self.mean_ranks[row], self.test
        behind = {other: rank for other, rank in self.mean_ranks.items() if rank > own}
        return [other for other, rank in behind.items() if test and test.separates(own, rank)]
