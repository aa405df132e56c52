"""One row on one task, from its first trial to its winner's final runs. It touches no file."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from typing import Any, Literal

from search.scheduling.costs import Costs
from search.scheduling.rows import Row
from search.spec.space import Point
from search.strategies import Curve, Need, Strategy
from tracking import selection
from tracking.records import TrialRecord, trial_id_of

Phase = Literal["searching", "closing", "final runs", "done"]
"""Closing completes one seed group, where a budget ended the search before any was whole."""

_WITHIN_REACH = 0.012  # of the leader's score: what a config's last seeds can still make up
_LONGEST_QUEUE = 1024  # of needs, in which to look for a pack's members


@dataclass(frozen=True, eq=False)
class Work:
    """A stretch of one trial, taken from its row."""

    search: RowSearch
    need: Need
    id: str
    seed: int
    fold: int | None
    final: bool
    optional: bool  # whether the table can do without it

    @property
    def name(self) -> str:
        fold = "" if self.fold is None else f", fold {self.fold}"
        return f"{self.need.point}, seed {self.seed}{fold}"

    @property
    def epoch_seconds(self) -> float:
        """Between two of its reports."""
        costs = self.search.costs
        return costs.epoch_seconds(self.need.point) * costs.slowdown(self.id)

    @property
    def long_silence(self) -> float:
        """More than its epochs, and the work before and after them, can explain."""
        return 5 * self.epoch_seconds + 2 * self.search.costs.overhead(self.need.point)

    def __str__(self) -> str:
        return f"{self.search.row} ({self.name})"


class RowSearch:
    """Answers the strategy from the study's records, and hands out what they lack."""

    strategy: Strategy  # from `adopt` on

    def __init__(self, row: Row, records: Mapping[str, TrialRecord], costs: Costs) -> None:
        self.row, self.costs = row, costs
        self.phase: Phase = "searching"
        self.points: dict[Point, str] = {}  # every config in play, with its id
        self.leader: selection.Group | None = None
        self.running: dict[str, Work] = {}
        self.abandoned: set[str] = set()  # trials that this launch has given up on
        self.errors: list[str] = []  # a line for each that raised
        self.findings: Mapping[str, Any] = {}
        self.spent = 0.0  # workers' seconds on this launch's search
        self.epochs = 0  # that the study holds for the search
        self.finished = 0  # trials, likewise
        self.cut_short = False
        self.resumable = True  # until a trial pauses without a checkpoint
        self._records = records
        self._repeats = row.repeats(), row.repeats(final=True)
        self._ids: dict[Point, list[list[str]]] = {}  # of its search trials and its final runs
        self._by_id: dict[str, Point] = {}
        self._queue: list[Need] = []  # asked for, and not yet handed out
        self._chosen: Point | None = None  # for closing
        self._postponed: list[Need] = []  # the strategy's, while it closes
        self.has_time: Callable[[], bool] = lambda: False  # to go on after closing
        self._begun: dict[Point, tuple[int, float] | None] = {}  # with each one's standing
        self._first = [min(row.space.sample, key=lambda point: point.pace.weight)]
        self._taken = 0
        self._pack_key = cache(row.offer.pack_key)

    def known(self) -> list[Point]:
        """The configs of this row's space that have trials in the study."""
        row, key = self.row, (self.row.model.name, self.row.dataset.hash)
        records = (r for r in self._records.values() if (r.model, r.data_hash) == key)
        found = {r.config_id: r.settings for r in sorted(records, key=lambda r: (r.ended_at, r.id))}
        points = ((id_, row.space.nearest(settings)) for id_, settings in found.items())
        return [p for id_, p in points if row.config_id(p) == id_ and row.space.admits(p)]

    def adopt(self, strategy: Strategy) -> None:
        self.strategy = strategy
        for point in strategy.known_configs():
            self._admit(point)

    @property
    def searching(self) -> bool:
        return self.phase == "searching"

    @property
    def mid_group(self) -> bool:
        """Whether its next trial is another seed of the config that it last handed out."""
        return self.strategy.whole_groups and self._taken > 0

    @property
    def leading_point(self) -> Point | None:
        return self._by_id[self.leader.config_id] if self.leader else None

    @property
    def winner(self) -> Point | None:
        return self.leading_point if self.phase in ("final runs", "done") else None

    def take(self, busy: Container[str]) -> Work | None:
        """`busy` holds the running trials, some of which another row may share with this one."""
        need = self._next(busy)
        return need and self.hand_out(need)

    def mates(self, work: Work, most: int, busy: Container[str]) -> list[Need]:
        """Needs that can share a job with this work. The strategy is asked ahead for them."""
        key = self._pack_key(work.need.point) if most and work.optional else None
        found: dict[Point, Need] = {}
        for need in self._ahead() if key is not None else ():
            point, repeat, epochs = need
            alike = repeat == work.need.repeat and self._pack_key(point) == key
            due = alike and not self.curve(point, repeat).reaches(epochs)
            if due and self.id(point, repeat) not in busy:
                found.setdefault(point, need)
                if len(found) == most:
                    break
        return list(found.values())

    def hand_out(self, need: Need) -> Work:
        self._queue.remove(need)
        final = self.phase == "final runs"
        id_, (seed, fold) = self.id(*need[:2], final), self._repeats[final][need.repeat]
        self.running[id_] = Work(self, need, id_, seed, fold, final, self.searching)
        self._taken = (need.repeat + 1) % len(self._repeats[0])
        return self.running[id_]

    def settle(self, work: Work) -> None:
        """Take back work that has ended. If the records still lack it, it is first in line."""
        del self.running[work.id]
        if self.phase == "done":
            return
        line = self._postponed if work.optional and not self.searching else self._queue
        line.insert(0, work.need)
        if work.id in self.abandoned:
            self._rank(work.need.point)
        self._drop_met()
        self.advance()

    def note(self, record: TrialRecord, before: TrialRecord | None) -> None:
        """Take in a record that has just joined the study, in place of `before`."""
        if point := self._by_id.get(record.config_id):
            self.costs.add_record(point, record)
            if not record.final:
                self.epochs += len(record.history) - (len(before.history) if before else 0)
                self.finished += record.finished
                self._rank(point)

    def advance(self) -> None:
        """Go on to the next phase, for as long as this one has nothing to train."""
        while self.phase != "done" and not self.running and self._next(()) is None:
            self._leave_search()
            if self.phase == "closing" and not self.leader and (point := self.favourite()):
                self._admit(point)
                self._queue = self.missing(point)
            elif self.phase == "closing" and self._chosen and self.leader and self.has_time():
                # The first estimates are rough, and the group was quicker than they said.
                self.phase, self.cut_short, self._chosen = "searching", False, None
                self._queue, self._postponed = self._postponed, []
            elif self.phase != "final runs" and (point := self.leading_point):
                self.phase, self._queue = "final runs", self.missing(point, final=True)
            else:
                self.phase = "done"

    def close(self, in_time: Callable[[], bool]) -> None:
        """End the search. Without a leader, complete the best config that is `in_time`."""
        self._leave_search()
        self.phase, self.cut_short = "closing", True
        self._queue, self._postponed = [], self._queue
        if not self.leader and (candidates := list(self._candidates())):
            for point in [*candidates, min(candidates, key=self.costs.trial_seconds)]:
                self._chosen = point
                if in_time():
                    break
        self.advance()

    def give_up(self) -> None:
        self._leave_search()
        self.phase, self.cut_short, self._queue = "done", True, []

    def id(self, point: Point, repeat: int, final: bool = False) -> str:
        ids = self._ids.setdefault(point, [[], []])[final]
        if not ids:
            config = self.points.get(point) or self.row.config_id(point)
            ids += (trial_id_of(config, seed, final, fold) for seed, fold in self._repeats[final])
        return ids[repeat]

    def records(self, point: Point) -> list[TrialRecord]:
        ids = (self.id(point, repeat) for repeat in range(len(self._repeats[0])))
        return [self._records[id_] for id_ in ids if id_ in self._records]

    def curve(self, point: Point, repeat: int, final: bool = False) -> Curve:
        record = self._records.get(id_ := self.id(point, repeat, final))
        scores = [-s if record.minimize else s for s in record.curve] if record else []
        if record and record.finished:
            return Curve(scores, "finished")
        # One that timed out may just have been slow, so each launch gives it another chance.
        failed = id_ in self.abandoned or (
            record and record.failed and record.status != "timed_out"
        )
        return Curve(scores, "failed" if failed else "open", self.resumable)

    def missing(self, point: Point, final: bool = False) -> list[Need]:
        repeats = range(len(self._repeats[final]))
        return [Need(point, k) for k in repeats if self.curve(point, k, final).state == "open"]

    def favourite(self) -> Point | None:
        """The leader or, while there is none, the config that is nearest to becoming it."""
        if self.leader:
            return self.leading_point
        if self._chosen and self._standing(self._chosen):
            return self._chosen
        return next(self._candidates(), None)

    def contenders(self) -> list[Point]:
        """The configs in training, or next in line, that may soon become the favourite."""
        needs = [*(work.need for work in self.running.values()), *self._queue[:1]]
        points = list(dict.fromkeys(need.point for need in needs)) if self.searching else []
        if not self.leader:
            return points
        bar = self.leader.merit - _WITHIN_REACH * abs(self.leader.merit)
        return [p for p in points if (s := self._begun.get(p)) and s[0] and s[1] > bar]

    def _next(self, busy: Container[str]) -> Need | None:
        final = self.phase == "final runs"
        while True:
            self._drop_met()
            for need in self._queue:
                if self.id(*need[:2], final) not in busy:
                    return need
            if not (self.searching and self._ask()):
                return None

    def _ahead(self) -> Iterator[Need]:
        yield from list(self._queue)
        room = min(self.strategy.most_ahead() - len(self.running), _LONGEST_QUEUE)
        while len(self._queue) < room and (asked := self._ask()):
            yield asked

    def _ask(self) -> Need | None:
        if asked := self.strategy.ask():
            self._admit(asked.point)
            self._queue.append(asked)
        return asked

    def _drop_met(self) -> None:
        final = self.phase == "final runs"
        for need in [n for n in self._queue if self.curve(*n[:2], final).reaches(n.epochs)]:
            self._queue.remove(need)
            if self.searching:
                self.strategy.tell(need)

    def _leave_search(self) -> None:
        if self.searching:
            self.findings = self.strategy.findings()

    def _candidates(self) -> Iterator[Point]:
        """The begun configs that can still win, best first, and the cheapest of the others."""
        viable = [pair for pair in self._begun.items() if pair[1]]
        yield from (point for point, _ in sorted(viable, key=itemgetter(1), reverse=True))
        rest = chain(self._first, self.points, self.row.space.sample)
        yield from islice((point for point in rest if point not in self._begun), 1)

    def _standing(self, point: Point) -> tuple[int, float] | None:
        """Finished seeds and their mean, or else the best score so far. None after a failure."""
        curves = [self.curve(point, repeat) for repeat in range(len(self._repeats[0]))]
        if any(curve.state == "failed" for curve in curves):
            return None
        done = [curve.best for curve in curves if curve.state == "finished"]
        best = max((curve.best for curve in curves), default=-math.inf)
        return len(done), statistics.fmean(done) if done else best

    def _admit(self, point: Point) -> None:
        if point in self.points:
            return
        self.points[point] = self.row.config_id(point)
        self._by_id[self.points[point]] = point
        for record in (found := self.records(point) if self._records else []):
            self.costs.add_record(point, record, earlier=True)
            self.epochs += len(record.history)
            self.finished += record.finished
        if found:
            self._rank(point)

    def _rank(self, point: Point) -> None:
        found, planned = tuple(self.records(point)), len(self._repeats[0])
        group = selection.Group(self.points[point], point.config, planned, found)
        self._begun[point] = self._standing(point)
        # A winner stands, though another row may still complete a config that both have.
        if group.whole and self.phase in ("searching", "closing"):
            self.leader = selection.ranking([group, *filter(None, [self.leader])])[0]
