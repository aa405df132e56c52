"""One row on one task and fold, from its first trial to its final runs. It touches no file."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from typing import Any, Literal

from search.scheduling.costs import Costs
from search.scheduling.recorded import Recorded
from search.scheduling.rows import Row
from search.spec.space import Config, Point, Space
from search.strategies import Curve, Need, Strategy
from tracking import selection
from tracking.records import TrialRecord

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

    def __init__(
        self, row: Row, records: Mapping[str, TrialRecord], costs: Costs, recorded: Recorded
    ) -> None:
        self.row, self.costs, self.recorded = row, costs, recorded
        self.folds = [self]  # the searches of its row, which share `costs` and `recorded`
        self.device = self.recorded.device  # A function's trials all run on one kind.
        self.unread = self.recorded.unread  # the axes that are left out of its space
        self.space: Space = row.space.without(self.unread)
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
        self._counted: set[str] = set()  # records, in `epochs` and `finished`
        self._orphans: set[str] = set()  # running trials that an earlier strategy asked for
        self._by_id: dict[str, Point] = {}
        self._queue: list[Need] = []  # asked for, and not yet handed out
        self._chosen: Point | None = None  # for closing
        self._postponed: list[Need] = []  # the strategy's, while it closes
        self.has_time: Callable[[], bool] = lambda: False  # to go on after closing
        self._begun: dict[Point, tuple[int, float] | None] = {}  # with each one's standing
        self._taken = 0
        self._pack_key = cache(row.offer.pack_key)

    def known(self) -> list[Point]:
        """The configs of this row's space that have trials in the study."""
        row, key = self.row, (self.row.model.name, self.row.dataset.hash)
        records = (r for r in self._records.values() if (r.model, r.data_hash) == key)
        found = {r.config_id: r for r in sorted(records, key=lambda r: (r.ended_at, r.id))}
        points = ((record, self.space.nearest(record.settings)) for record in found.values())
        if row.model.project:  # Another config's trial may stand for it.
            return [p for p in dict.fromkeys(p for _, p in points) if self.records(p)]
        return [p for r, p in points if row.config_id(p) == r.config_id and row.space.admits(p)]

    def adopt(
        self, make: Callable[[Mapping[str, Any]], Strategy], memory: Mapping[str, Any]
    ) -> None:
        """`make` gives a strategy for the present `space`, from the last one's memory."""
        self._make, self.strategy = make, make(memory)
        self._first = [min(self.space.sample, key=lambda point: point.pace.weight)]
        for point in self.strategy.known_configs():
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

    def take(self, busy: Collection[str]) -> Work | None:
        """`busy` holds the running trials, some of which another row may share with this one."""
        for work in (self.running[id_] for id_ in self._orphans):
            busy = {*busy, self.id(self.space.nearest(work.need.point.settings), work.need.repeat)}
        need = self._next(busy)
        return need and self.hand_out(need)

    def mates(self, work: Work, most: int, busy: Collection[str]) -> list[Need]:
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
        if work.id in self._orphans:
            self._orphans.remove(work.id)
        else:
            line.insert(0, work.need)
        if work.id in self.abandoned and work.need.point in self.points:
            self._rank(work.need.point)
        self._drop_met()
        self.advance()

    def note(self, record: TrialRecord, before: TrialRecord | None) -> None:
        """Take in a record that has just joined the study, in place of `before`."""
        self.recorded.add(record)
        if record.fold == self.row.fold and (point := self._by_id.get(record.config_id)):
            self.costs.add_record(point, record)
            if not record.final:
                self._counted.add(record.id)
                self.epochs += len(record.history) - (len(before.history) if before else 0)
                self.finished += record.finished
                self._rank(point)
        self._follow_keys()

    def saw(self, keys: Collection[str] | None) -> None:
        """A trial that raised had read these, and other values of them may work."""
        self.recorded.saw(keys)
        self._follow_keys()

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
        return self.recorded.id(point, (*self._repeats[final][repeat], final))

    def planned(self) -> tuple[dict[str, Config], dict[str, str]]:
        """Its distinct configs by id, and the trials whose records bear another name."""
        if not self.row.model.project:
            return {id_: point.config for point, id_ in self.points.items()}, {}
        distinct: dict[tuple[str, ...], Point] = {}
        for point in self.points:
            ids = tuple(self.id(point, k) for k in range(len(self._repeats[0])))
            distinct[ids] = point if point == self.winner else distinct.get(ids, point)
        configs, renamed = {}, dict[str, str]()
        for point in distinct.values():
            kinds = (False, True) if point == self.winner else (False,)
            repeats = [(*repeat, final) for final in kinds for repeat in self._repeats[final]]
            named = {self.recorded.name(point, r): self.recorded.id(point, r) for r in repeats}
            renamed |= {name: id_ for name, id_ in named.items() if name != id_}
            ended = [r for r in map(self._records.get, named.values()) if r and r.finished]
            config = self.recorded.shown(point.settings, ended) if ended else point.config
            configs[self.points[point]] = config
        return configs, renamed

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

    def _next(self, busy: Collection[str]) -> Need | None:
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
            if self.row.model.project and not final:  # Another config's trial may have met it.
                self._take_in(need.point)
            if self.searching:
                self.strategy.tell(need)

    def _follow_keys(self) -> None:
        """Search only the axes that some trial has read. The strategy goes on as after a stop."""
        if self.searching and self.recorded.unread != self.unread:
            self.unread, self._orphans = self.recorded.unread, set(self.running)
            self.space = self.row.space.without(self.unread)
            self.points, self._by_id, self._begun, self._queue = {}, {}, {}, []
            self.leader, self._taken = None, 0
            self.adopt(self._make, self.strategy.memory)

    def _leave_search(self) -> None:
        if self.searching:
            self.findings = self.strategy.findings()

    def _candidates(self) -> Iterator[Point]:
        """The begun configs that can still win, best first, and the cheapest of the others."""
        viable = [pair for pair in self._begun.items() if pair[1]]
        yield from (point for point, _ in sorted(viable, key=itemgetter(1), reverse=True))
        rest = chain(self._first, self.points, self.space.sample)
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
        if self._records:
            self._take_in(point)

    def _take_in(self, point: Point) -> None:
        for record in (found := self.records(point)):
            if record.id not in self._counted:
                self._counted.add(record.id)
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
