"""Which cell gets the next free worker, and when a budget ends the search."""

from __future__ import annotations

import heapq
import math
import time
from collections.abc import Callable, Sequence
from functools import partial

from cptree.errors import InputError
from search.cell_search import CellSearch, Work
from search.options import show_duration
from search.space import Point

CLOSING_SECONDS = 6.0
"""After the last trial: stopping Ray, the last MLflow runs and the report."""

_AMPLE_EPOCHS = 1e12
_OVERRUN = 0.03  # of a budget: rather this than a worse config in the table

Owed = tuple[list[float], list[float]]
"""The seconds of each trial that a cell's place in the table lacks: a seed group, final runs."""


class Schedule:
    def __init__(
        self,
        cells: Sequence[CellSearch],
        budget: float | None = None,
        elapsed: float = 0.0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`elapsed`: the part of the budget that has already gone."""
        _refuse_twins(cells)
        self.cells = cells
        self.budget = budget
        self.workers = 1
        self._clock = clock
        self._start = clock() - elapsed
        self._since: dict[Work, float] = {}
        self._datasets = list(dict.fromkeys(cell.design.dataset for cell in cells))
        # Until costs are measured a budget counts as ample, which shows whether any work is left.
        for cell in cells:
            cell.begin(lambda: _AMPLE_EPOCHS if budget else math.inf)

    def start(self) -> None:
        """With the costs and the workers known, refuse a budget or plan within it."""
        if self.budget is None:
            return
        if (slack := self.slack()) < 0:
            # With a margin, since the next launch will measure a little differently.
            least = math.ceil(1.2 * (self.budget - slack) / 10) * 10
            raise InputError(
                f"--budget {show_duration(self.budget)} is too small for a full table, which needs "
                f"one config of each model and its final runs: give at least {show_duration(least)}"
            )
        for cell in self.cells:
            if cell.searching:
                cell.begin(partial(self._affordable, cell))

    @property
    def done(self) -> bool:
        return all(cell.phase == "done" for cell in self.cells)

    def take(self) -> Work | None:
        """The next stretch of training, or None while every cell waits for its results."""
        while not self.done:
            waiting = [cell for cell in self.cells if cell.waiting]
            if owing := [cell for cell in waiting if not cell.searching]:
                return self._start_work(max(owing, key=self._urgency))
            if self.slack() > 0:
                return self._start_work(min(waiting, key=self._turn)) if waiting else None
            # One at a time, so that final runs that end early leave their time to the others.
            if not (searching := [cell for cell in self.cells if cell.searching]):
                break
            max(searching, key=self._urgency).close(self._in_time)
        return None

    def settle(self, work: Work) -> None:
        seconds = self._clock() - self._since.pop(work)
        work.cell.spent += seconds if work.optional else 0.0
        work.cell.settle(work)

    def must_yield(self, work: Work) -> bool:
        return work.optional and (not work.cell.searching or self.slack() <= 0)

    def slack(self) -> float:
        """The seconds for which the search can go on, and still end in time with a full table."""
        if self.budget is None:
            return math.inf
        return self.budget - self.elapsed() - self._closing_seconds()

    def elapsed(self) -> float:
        return self._clock() - self._start

    def seconds_left(self) -> float:
        search = sum(self._search_seconds(cell) for cell in self.cells)
        left = search / self.workers + self._closing_seconds()
        return left if self.budget is None else max(min(left, self.budget - self.elapsed()), 0)

    def _in_time(self) -> bool:
        return self.slack() >= -_OVERRUN * (self.budget or 0)

    def _start_work(self, cell: CellSearch) -> Work:
        work = cell.take()
        self._since[work] = self._clock()
        return work

    def _turn(self, cell: CellSearch) -> tuple[int, float]:
        """Under a budget all cells share alike. Otherwise the tasks' columns fill one by one."""
        spent = cell.spent + sum(self._running_for(work) for work in cell.running.values())
        if self.budget is None:
            return self._datasets.index(cell.design.dataset), spent
        return not cell.mid_group, spent

    def _closing_seconds(self) -> float:
        """To a full table, if every search ended now: the longest trials go first."""
        owed = [self._owed(cell) for cell in self.cells]
        trials = sorted((t for group, finals in owed for t in group + finals), reverse=True)
        ends = [0.0] * self.workers
        for seconds in trials:
            heapq.heapreplace(ends, ends[0] + seconds)
        return CLOSING_SECONDS + max(*ends, *map(_chain, owed), 0.0)

    def _owed(self, cell: CellSearch) -> Owed:
        if cell.phase == "done" or not (point := cell.favourite()):
            return [], []
        dearest = max([point, *cell.contenders()], key=cell.costs.trial_seconds)
        group = [] if cell.leader else self._trials(cell, dearest, final=False)
        return group, self._trials(cell, dearest, final=True)

    def _trials(self, cell: CellSearch, point: Point, final: bool) -> list[float]:
        seconds = []
        for need in cell.missing(point, final):
            whole = cell.costs.trial_seconds(point, len(cell.curve(point, need.seed, final).scores))
            work = cell.running.get(cell.trial_id(point, need.seed, final))
            seconds.append(max(whole - self._running_for(work), whole / 10) if work else whole)
        return seconds

    def _search_seconds(self, cell: CellSearch) -> float:
        if not cell.searching:
            return 0.0
        design, costs = cell.design, cell.costs
        total = design.strategy.full_trials(design.space, len(design.seeds))
        if self.budget:  # A race then widens, as far as the whole grid.
            total = design.configs * len(design.seeds)
        # What the first whole group still lacks is counted with the closing.
        total -= 0 if cell.leader else min(len(design.seeds), total)
        done = cell.epochs * costs.mean_epoch_seconds()
        return max(total * costs.mean_trial_seconds() - done, 0.0)

    def _affordable(self, cell: CellSearch) -> float:
        if not cell.costs.known:
            return _AMPLE_EPOCHS
        searching = [other for other in self.cells if other.searching]
        pool = self.slack() * self.workers + sum(other.spent for other in searching)
        share = pool / len(searching) - cell.spent
        if not cell.leader and (point := cell.favourite()):
            share += sum(self._trials(cell, point, final=False))  # Already set aside.
        return cell.epochs + max(share, 0) / cell.costs.mean_epoch_seconds()

    def _urgency(self, cell: CellSearch) -> float:
        return _chain(self._owed(cell))

    def _running_for(self, work: Work) -> float:
        return self._clock() - self._since[work]


def _refuse_twins(cells: Sequence[CellSearch]) -> None:
    """Trials are named by their data, so two such tasks would run each other's."""
    names: dict[str, str] = {}
    for cell in cells:
        name = cell.design.dataset
        if (first := names.setdefault(cell.task.data_hash, name)) != name:
            raise InputError(f"{first} and {name} hold the same data: give one of them")


def _chain(owed: Owed) -> float:
    """The least time for a cell on any number of workers: its final runs wait for its group."""
    return sum(max(trials, default=0.0) for trials in owed)
