"""One cell of the table, from its first trial to its winner's final runs. It touches no file."""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal

from cptree.task import Task
from search.costs import Costs
from search.design import Design
from search.space import Point
from search.strategies import Arena, Curve, Need
from tracking import selection
from tracking.records import TrialRecord, trial_id_of

Phase = Literal["search", "closing", "final", "done"]
"""Closing completes one seed group, where a budget ended the search before any was whole."""

_WITHIN_REACH = 1.0  # points behind the leader, which a config's last seeds can still make up


@dataclass(frozen=True, eq=False)
class Work:
    """A stretch of one trial, taken from its cell."""

    cell: CellSearch
    need: Need
    id: str
    final: bool
    optional: bool  # whether the table can do without it

    def __str__(self) -> str:
        return f"{self.cell.design} ({self.need.point}, seed {self.need.seed})"


class CellSearch:
    """Answers the strategy from the study's records, and hands out what they lack."""

    def __init__(self, design: Design, task: Task, records: Mapping[str, TrialRecord]) -> None:
        self.design = design
        self.task = task
        self.costs = Costs(design.space, len(task.splits["train"]))
        self.phase: Phase = "search"
        self.points: dict[Point, str] = {}  # every config in play, with its id
        self.leader: selection.Group | None = None
        self.running: dict[str, Work] = {}
        self.abandoned: set[str] = set()  # trials that this launch has given up on
        self.spent = 0.0  # workers' seconds on this launch's search
        self.epochs = 0  # that the study holds for the search
        self.finished = 0  # trials, likewise
        self.cut_short = False
        self._records = records
        self._by_id: dict[str, Point] = {}
        self._queue: deque[Need] = deque()
        self._rounds: Iterator[list[Need]] = iter(())
        self._last: Point | None = None
        self._chosen: Point | None = None  # for closing
        self._asked: dict[Point, None] = {}  # in the strategy's order
        self._begun: dict[Point, None] = {}  # those with a record
        for point in design.strategy.known_configs(design.space):
            self._admit(point)

    def begin(self, affordable: Callable[[], float] = lambda: math.inf) -> None:
        """Start the strategy, or start it afresh."""
        self._queue.clear()
        examples = len(self.task.splits["train"])
        arena = Arena(self.design.space, self.design.seeds, examples, self.curve, affordable)
        self._rounds = self.design.strategy.rounds(arena)
        self._advance()

    @property
    def waiting(self) -> bool:
        """Whether it has work for a free worker."""
        return bool(self._queue)

    @property
    def mid_group(self) -> bool:
        """Whether its next trial is another seed of the config that it last handed out."""
        return bool(self._queue) and self._queue[0].point == self._last

    @property
    def leading_point(self) -> Point | None:
        return self._by_id[self.leader.config_id] if self.leader else None

    @property
    def winner(self) -> Point | None:
        return self.leading_point if self.phase in ("final", "done") else None

    def take(self) -> Work:
        need = self._queue.popleft()
        final = self.phase == "final"
        work = Work(self, need, self.trial_id(need.point, need.seed, final), final, self.searching)
        self.running[work.id] = work
        self._last = need.point
        return work

    @property
    def searching(self) -> bool:
        return self.phase == "search"

    def settle(self, work: Work) -> None:
        """Take back work that has ended. If the records still lack it, it is first in line."""
        del self.running[work.id]
        if not self._met(work.need, work.final) and (self.searching or not work.optional):
            self._queue.appendleft(work.need)
        self._advance()

    def note(self, point: Point, record: TrialRecord, before: TrialRecord | None = None) -> None:
        """Take in a record that has just joined the study, in place of `before`."""
        self.costs.add_record(point, record)
        if not record.final:
            self.epochs += len(record.history) - (len(before.history) if before else 0)
            self.finished += record.finished
            self._rank(point)

    def close(self, in_time: Callable[[], bool]) -> None:
        """End the search. Without a leader, complete the best config that is `in_time`."""
        self.phase, self.cut_short = "closing", True
        self._queue.clear()
        if not self.leader and (candidates := self._candidates()):
            for point in [*candidates, min(candidates, key=self.costs.trial_seconds)]:
                self._chosen = point
                if in_time():
                    break
        self._advance()

    def trial_id(self, point: Point, seed: int, final: bool = False) -> str:
        return trial_id_of(self.points[point], seed, final)

    def record(self, point: Point, seed: int, final: bool = False) -> TrialRecord | None:
        return self._records.get(self.trial_id(point, seed, final))

    def curve(self, point: Point, seed: int, final: bool = False) -> Curve:
        record = self.record(point, seed, final)
        scores = record.curve if record else []
        if record and record.finished:
            return Curve(scores, "finished")
        failed = (record and record.failed) or self.trial_id(point, seed, final) in self.abandoned
        return Curve(scores, "failed" if failed else "open")

    def missing(self, point: Point, final: bool = False) -> list[Need]:
        seeds = self.design.final_seeds if final else self.design.seeds
        return [need for seed in seeds if not self._met(need := Need(point, seed), final)]

    def favourite(self) -> Point | None:
        """The leader or, while there is none, the config that is nearest to becoming it."""
        if self.leader:
            return self.leading_point
        if self._chosen and self._standing(self._chosen):
            return self._chosen
        return next(iter(self._candidates()), None)

    def contenders(self) -> list[Point]:
        """The configs in training, or next in line, that may soon become the favourite."""
        if not self.searching:
            return []
        needs = [*(work.need for work in self.running.values()), *islice(self._queue, 1)]
        points = list(dict.fromkeys(need.point for need in needs))
        if not self.leader:
            return points
        bar = self.leader.mean - _WITHIN_REACH
        return [p for p in points if (s := self._standing(p)) and s[0] and s[1] > bar]

    def _candidates(self) -> list[Point]:
        """The begun configs that can still win, best first, and the strategy's first choice."""
        viable = {point: standing for point in self._begun if (standing := self._standing(point))}
        first = (p for p in chain(self._asked, self.points) if self._standing(p))
        return [*sorted(viable, key=viable.__getitem__, reverse=True), *islice(first, 1)]

    def _standing(self, point: Point) -> tuple[int, float] | None:
        """Finished seeds and their mean, or else the best score so far. None after a failure."""
        curves = [self.curve(point, seed) for seed in self.design.seeds]
        if any(curve.state == "failed" for curve in curves):
            return None
        done = [curve.best for curve in curves if curve.state == "finished"]
        return len(done), statistics.fmean(done) if done else max(c.best for c in curves)

    def _advance(self) -> None:
        while not self._queue and not self.running and self.phase != "done":
            self._queue.extend(self._next_round())

    def _next_round(self) -> list[Need]:
        if self.searching and (needs := next(self._rounds, None)) is not None:
            for need in needs:
                self._admit(need.point)
                self._asked[need.point] = None
            return [need for need in needs if not self._met(need, final=False)]
        if self.phase == "closing" and not self.leader and (point := self.favourite()):
            return self.missing(point)
        if self.phase != "final" and (point := self.leading_point):
            self.phase = "final"
            return self.missing(point, final=True)
        self.phase = "done"
        return []

    def _met(self, need: Need, final: bool) -> bool:
        return self.curve(need.point, need.seed, final).reaches(need.epochs)

    def _admit(self, point: Point) -> None:
        if point in self.points:
            return
        self.points[point] = self.design.config_id(self.task, point)
        self._by_id[self.points[point]] = point
        for seed in self.design.seeds:
            if record := self.record(point, seed):
                self.costs.add_record(point, record, timed=False)
                self.epochs += len(record.history)
                self.finished += record.finished
        self._rank(point)

    def _rank(self, point: Point) -> None:
        found = filter(None, (self.record(point, seed) for seed in self.design.seeds))
        seeds = len(self.design.seeds)
        group = selection.Group(self.points[point], point.config, seeds, tuple(found))
        if group.records:
            self._begun[point] = None
        if group.whole:
            self.leader = selection.ranking([group, *filter(None, [self.leader])])[0]
