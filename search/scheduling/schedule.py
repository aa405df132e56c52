"""Which row gets the next free worker, and when a budget ends the search."""

from __future__ import annotations

import heapq
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from cptree.errors import InputError
from search.experiment.rows import Row
from search.scheduling.assignment import Assignment, Room, Slot
from search.scheduling.costs import Costs
from search.scheduling.packing import Packing
from search.scheduling.recorded import Recorded
from search.scheduling.reuse import Reuse
from search.scheduling.row_search import RowSearch, Running
from search.spec.options import Spec, show_duration
from search.spec.space import Config
from search.strategies import STRATEGIES, Problem, Strategy, Suggestion
from tracking.study import selection
from tracking.study.records import Plan, TrialRecord

CLOSING_SECONDS = 10.0
"""After the last trial: stopping Ray, the last MLflow runs and the report."""

OVERRUN = 0.03  # of a budget: rather this than a worse config in the table
_AMPLE_EPOCHS = 1e12

Fitting = Callable[[Row, str], int]
"""How many of a row's trials the cluster holds at once on this device."""

Owed = tuple[list[float], list[float]]
"""The seconds of each trial that a row's place in the table lacks: a seed group, final runs."""


class Schedule:
    def __init__(
        self,
        spec: Spec,
        rows: Sequence[Row],
        records: Mapping[str, TrialRecord],
        plans: Sequence[Plan] = (),
        elapsed: float = 0.0,
        clock: Callable[[], float] = time.monotonic,
        reuse: Reuse | None = None,
    ) -> None:
        """`plans` are the last launch's. `elapsed` is the part of the budget that has gone."""
        self.budget, self.workers, self.clock = spec.budget, 1, clock
        self.packing, self.reuse = Packing(spec.pack), reuse or Reuse(spec)
        self._fitting: Fitting = self._by_cores
        self._start = clock() - elapsed
        self.running: dict[str, Running] = {}
        self._datasets = list(dict.fromkeys(row.dataset for row in rows))
        self.searches: list[RowSearch] = []
        self.rows: list[list[RowSearch]] = []  # the same by row: one search, or one for each fold
        memories = {
            (plan.key, plan.folds, part.fold): part.memory
            for plan in plans
            if plan.strategy == spec.search and not self._is_outdated(plan)
            for part in plan.parts
        }
        for row in rows:
            _require_trials(spec, row)
            costs = Costs(row.space, partial(self._peers, row))
            recorded = Recorded(row, records, self.reuse)
            make, folds = partial(self._strategy, spec), []
            for part in row.parts():
                memory = memories.get((row.key, row.folds, part.fold), {})
                folds.append(
                    RowSearch(part, records, costs, recorded, make, memory, self._has_time)
                )
            self.searches += folds
            self.rows.append(folds)

    def set_workers(self, count: int, fitting: Fitting | None = None) -> None:
        self.workers, self._fitting = max(count, 1), fitting or self._by_cores

    def devices(self, search: RowSearch) -> tuple[str, ...]:
        """Those that its trials may take. A watched row keeps to one kind."""
        row, recorded = search.row, search.recorded
        if row.device != "auto" or not row.model.project:
            return ("cuda", "cpu") if row.device == "auto" else (row.device,)
        on_gpu = self.packing.gpus and not recorded.needs_no_gpu
        return (recorded.device or ("cuda" if on_gpu else "cpu"),)

    def at_once(self, search: RowSearch) -> int:
        """How many of its trials could run together, if the others waited."""
        return max(1, *(self._fitting(search.row, device) for device in self.devices(search)))

    def start(self) -> None:
        """Let the strategies take up what the study holds, which may leave nothing to train."""
        for search in self.searches:
            search.advance()

    def require_time(self) -> None:
        """Refuse a budget that cannot pay for a table, as far as the costs are known."""
        if self.budget and not self.done and (slack := self.slack(least=True)) < 0:
            # With a margin, since the next launch will measure a little differently.
            least = math.ceil(1.2 * (self.budget - slack) / 10) * 10
            raise InputError(
                f"--budget {show_duration(self.budget)} is too small for a full table, which needs "
                f"one config of each model and its final runs: give at least {show_duration(least)}"
            )

    @property
    def done(self) -> bool:
        return all(search.phase == "done" for search in self.searches)

    @property
    def stranded(self) -> list[Row]:
        """The rows that have begun on a GPU, while no worker has one."""
        waiting = (s for s in self.searches if s.recorded.device == "cuda" and s.phase != "done")
        return [] if self.packing.gpus else [search.row for search in waiting]

    def take(self, room: Room) -> Assignment | None:
        """The next job, or None while every row waits."""
        while not self.done:
            self.start()
            searching = [search for search in self.searches if search.searching]
            line = [s for s in self.searches if s.phase in ("closing", "final runs")]
            line.sort(key=self._urgency, reverse=True)
            spare = self.slack() > 0
            line += sorted(searching, key=self._turn) if spare else []
            for device in ("cuda", "cpu"):
                if assignment := self._first_fit(line, room, device):
                    return assignment
            if spare or not searching:
                break
            # One at a time, so that final runs that end early leave their time to the others.
            max(searching, key=self._urgency).close(self._in_time)
        return None

    def settle(self, trial: Running) -> None:
        trial.search.settle(self.running.pop(trial.id), self.clock())

    def to_pause(self) -> list[Running]:
        """The running trials for which there is no more time, and which the table can spare."""
        late, found = self.slack() <= 0, list[Running]()
        for search in self.searches:
            if search.running and (late or not search.searching):
                needed = None if search.leader else search.favourite()
                found += (t for t in search.running.values() if t.optional and t.config != needed)
        return found

    def awaits(self, trial: Running) -> bool:
        """Whether it is a challenger's, with time for its last seeds and then its final runs."""
        search, config = trial.search, trial.config
        if not search.is_challenger(config):
            return False
        delay = self._beyond_owed(search, config, partial(self._span, search))
        return self._in_time(delay + trial.epoch_seconds)  # A pause waits for the epoch's end.

    def longest_silence(self, trial: Running) -> float:
        """After which a trial counts as hung. Without a budget none does."""
        if self.budget is None:
            return math.inf
        trials = sum(len(s.row.repeats()) + len(s.row.repeats(final=True)) for s in self.searches)
        fair = self.budget * min(
            self.at_once(trial.search) / trials, 0.5
        )  # Longer ones leave no full table.
        allowed = 0.0 if self.elapsed() > self.budget else fair / 2 if trial.epoch_seconds else fair
        return max(trial.long_silence, allowed, 10.0)

    def slack(self, least: bool = False) -> float:
        """The seconds for which the search can go on, and still end in time with a full table.

        For the `least` table, each row's favourite wins, and no dearer config overtakes it.
        """
        if self.budget is None:
            return math.inf
        return self.budget - self.elapsed() - self._closing_seconds(least)

    def elapsed(self) -> float:
        return self.clock() - self._start

    def seconds_left(self) -> float | None:
        most = None if self.budget is None else max(self.budget - self.elapsed(), 0)
        unfinished = [search for search in self.searches if search.phase != "done"]
        if not all(s.costs.epoch_seconds(s.row.space.sample[0]) for s in unfinished):
            return most
        left = sum(self._search_seconds(s) / self.at_once(s) for s in unfinished)
        left += self._closing_seconds()
        return left if most is None else min(left, most)

    def row_seconds(self, search: RowSearch) -> float:
        """This row's part of the time left, without a budget."""
        seconds = self._search_seconds(search) + sum(map(sum, self._owed(search)))
        return seconds / self.at_once(search)

    def useful_workers(self) -> int:
        """How many trials could run at once from now on, at most."""
        return sum(
            max(math.ceil(self._trainings(s)) - s.finished if s.searching else 0, len(s.running))
            or len(s.row.repeats(final=True)) + 1
            for s in self.searches
            if s.phase != "done"
        )

    def _by_cores(self, row: Row, device: str) -> int:
        return self.workers // row.cpus

    def _first_fit(self, line: list[RowSearch], room: Room, device: str) -> Assignment | None:
        for search in (search for search in line if device in self.devices(search)):
            row, slot = search.row, room(search.row, device)
            if slot and (first := search.next(self.running)):
                search.recorded.keep_to(device)
                return self._fill(search, first, device, slot)
            # Smaller trials would take each core or GPU as it comes free.
            wide = not row.model.small and (device == "cuda" or row.cpus > 1)
            pressed = self.budget is not None or not search.searching
            waits = not slot and wide and pressed and self._fitting(row, device) > 0
            if waits and search.next(self.running):
                break
        return None

    def _fill(self, search: RowSearch, first: Suggestion, device: str, slot: Slot) -> Assignment:
        trial = search.id(first.config, first.repeat, final=search.phase == "final runs")
        least, most = self.packing.sizes(search.row, trial, device)
        members = [first, *(search.mates(first, most - 1, self.running) if least <= most else ())]
        if len(members) < least:
            members, device = [first], "cpu"
        trials = [search.hand_out(member, self.clock(), len(members)) for member in members]
        self.running |= {trial.id: trial for trial in trials}
        return Assignment(trials, device, slot)

    def _strategy(self, spec: Spec, search: RowSearch, memory: Mapping[str, Any]) -> Strategy:
        row = search.row
        problem = Problem(
            search.space,
            len(row.repeats()),
            search.curve,
            known=search.known(),
            memory=memory,
            samples=spec.samples,
            trials=spec.trials and spec.trials // (row.folds or 1),
            percentages=row.objective.percentages,
            seconds_left=partial(self._share, search),
            seconds_to_win=partial(self._seconds_to_win, search),
            affordable=partial(self._affordable, search),
            epoch_seconds=search.costs.gross_epoch_seconds,
            workers=partial(self.at_once, search),
            starts=[search.space.start(values) for values in row.starts],
            read=search.read,
            violation=search.violation,
        )
        return STRATEGIES[spec.search](problem)

    def _is_outdated(self, plan: Plan) -> bool:
        """Then its strategy's decisions rest on scores that no longer count."""
        outdated = self.reuse.outdated
        return bool(outdated) and not outdated.isdisjoint(selection.trials(plan))

    def _peers(self, row: Row) -> list[Costs]:
        family = row.model.family
        alike = (s for s in self.searches if family and s.row.model.family == family)
        return [s.costs for s in sorted(alike, key=lambda s: s.row.dataset is not row.dataset)]

    def _has_time(self, search: RowSearch) -> bool:
        return self.slack() > search.costs.mean_trial_seconds() / 2

    def _in_time(self, delay: float = 0.0) -> bool:
        return self.slack() - delay >= -OVERRUN * (self.budget or 0)

    def _seconds_to_win(self, search: RowSearch, config: Config) -> float:
        return self._beyond_owed(search, config, partial(self._held, search)) * search.costs.gain

    def _beyond_owed(
        self, search: RowSearch, config: Config, measure: Callable[[list[float]], float]
    ) -> float:
        """Its missing seeds, and what its final runs take beyond those that time is kept for."""
        group, finals = (measure(self._trials(search, config, final)) for final in (False, True))
        return group + max(finals - measure(self._owed(search)[1]), 0.0)

    def _span(self, search: RowSearch, trials: list[float]) -> float:
        """By the clock, if the other rows waited."""
        return _makespan(trials, self.at_once(search))

    def _held(self, search: RowSearch, trials: list[float]) -> float:
        """Of the row's share, which runs down for idle workers too."""
        workers = self.at_once(search) / max(sum(s.searching for s in self.searches), 1)
        return max(sum(trials), self._span(search, trials) * workers)

    def _turn(self, search: RowSearch) -> tuple[int, float]:
        """Under a budget all rows share alike. Otherwise the tasks' columns fill one by one."""
        now = self.clock()
        spent = search.spent + sum((now - t.since) / t.members for t in search.running.values())
        spent /= self.at_once(search)
        if self.budget is None:
            return self._datasets.index(search.row.dataset), spent
        return not search.mid_group, spent

    def _closing_seconds(self, least: bool = False) -> float:
        """To a full table, if every search ended now."""
        owed = [self._owed(search, least) for search in self.searches]
        alike = defaultdict[int, list[float]](list)  # by how many of them run at once
        for search, (group, finals) in zip(self.searches, owed, strict=True):
            alike[self.at_once(search)] += group + finals
        together = sum(_makespan(trials, workers) for workers, trials in alike.items())
        return CLOSING_SECONDS + max(together, *map(self._chain, self.searches, owed), 0.0)

    def _chain(self, search: RowSearch, owed: Owed) -> float:
        """The least time for one row: its final runs wait for its group."""
        return sum(self._span(search, trials) for trials in owed)

    def _owed(self, search: RowSearch, least: bool = False) -> Owed:
        if search.phase == "done" or not (config := search.favourite()):
            return [], []
        dearest = max(
            [config, *([] if least else search.contenders())], key=search.costs.trial_seconds
        )
        group = [] if search.leader else self._trials(search, dearest, final=False)
        return group, self._trials(search, dearest, final=True)

    def _trials(self, search: RowSearch, config: Config, final: bool) -> list[float]:
        seconds = []
        for _, repeat, _ in search.missing(config, final):
            done = len(search.curve(config, repeat, final).scores) if search.resumable else 0
            whole = search.costs.trial_seconds(config, done)
            trial = self.running.get(search.id(config, repeat, final))
            made = (
                (self.clock() - trial.since) / search.costs.slowdown(trial.members) if trial else 0
            )
            seconds.append(max(whole - made, whole / 10))
        return seconds

    def _trainings(self, search: RowSearch) -> float:
        strategy = search.strategy
        if self.budget is None:
            return strategy.trainings()
        # A race then widens, as far as the whole grid.
        return max((strategy.configs() or 0) * len(search.row.repeats()), strategy.trainings())

    def _search_seconds(self, search: RowSearch) -> float:
        if not search.searching:
            return 0.0
        # What the first whole group still lacks is counted with the closing.
        total = self._trainings(search) - (0 if search.leader else len(search.row.repeats()))
        done = search.epochs * search.costs.mean_epoch_seconds()
        return max(total * search.costs.mean_trial_seconds() - done, 0.0) / search.costs.gain

    def _share(self, search: RowSearch) -> float:
        if self.budget is None:
            return math.inf
        searching = [other for other in self.searches if other.searching] or [search]
        pool = self.slack() + sum(other.spent / self.at_once(other) for other in searching)
        share = pool / len(searching) * self.at_once(search) - search.spent
        if not search.leader and (config := search.favourite()):
            group = self._trials(search, config, final=False)
            share += self._held(search, group)  # Already set aside.
        return max(share, 0.0) * search.costs.gain

    def _affordable(self, search: RowSearch) -> float:
        if self.budget and not search.costs.known:
            return _AMPLE_EPOCHS
        return search.epochs + self._share(search) / search.costs.mean_epoch_seconds()

    def _urgency(self, search: RowSearch) -> float:
        return self._chain(search, self._owed(search))


def _require_trials(spec: Spec, row: Row) -> None:
    """The folds share a row's cap."""
    if row.folds and spec.trials and spec.trials < (least := len(row.repeats())):
        raise InputError(
            f"--trials {spec.trials} is too few: the winners alone take {least} trainings, "
            "one for each seed and fold"
        )


def _makespan(trials: list[float], workers: int) -> float:
    """The longest go first."""
    ends = [0.0] * workers
    for seconds in sorted(trials, reverse=True):
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)
