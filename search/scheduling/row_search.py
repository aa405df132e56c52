"""One row on one task and fold, from its first trial to its final runs. It touches no file."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from typing import Any, Literal

from search.experiment.rows import Row
from search.models.messages import Report, Request
from search.scheduling.costs import Costs
from search.scheduling.recorded import Recorded
from search.spec.space import Config, Space, Values
from search.strategies import Curve, Strategy, Suggestion
from tracking.study import selection
from tracking.study.records import TrialRecord
from tracking.study.requirements import violation

Phase = Literal["searching", "closing", "final runs", "done"]
"""Closing completes one seed group, where a budget ended the search before any was whole."""

_WITHIN_REACH = 0.012  # of the leader's score: what a config's last seeds can still make up
_MOST_CLOSINGS = 8  # past a budget, where configs keep missing a requirement
_LONGEST_QUEUE = 1024  # of suggestions, in which to look for a pack's members


@dataclass(eq=False)
class Running:
    """A request that is on its way, with its latest report."""

    search: RowSearch
    suggestion: Suggestion
    request: Request
    optional: bool  # whether the table can do without it
    since: float
    members: int  # of its job
    report: Report | None = None  # once its function has been called
    _heard_at: float = 0.0

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def config(self) -> Config:
        return self.suggestion.config

    @property
    def name(self) -> str:
        fold = "" if self.request.fold is None else f", fold {self.request.fold}"
        return f"{self.config}, seed {self.request.seed}{fold}"

    @property
    def epoch_seconds(self) -> float:
        """Between two of its reports."""
        costs = self.search.costs
        return costs.epoch_seconds(self.config) * costs.slowdown(self.members)

    @property
    def long_silence(self) -> float:
        """More than its epochs, and the work before and after them, can explain."""
        return 5 * self.epoch_seconds + 2 * self.search.costs.overhead(self.config)

    def silence(self, now: float) -> float:
        return now - self._heard_at if self.report else 0.0

    def hear(self, report: Report, now: float) -> bool:
        """Whether it has come further."""
        if further := not self.report or len(report.entries) > len(self.report.entries):
            self.report = report
        if further or report.parts:
            self._heard_at = now
        return further

    def record(self, report: Report) -> TrialRecord:
        record = self.search.row.record(self.config, self.request, report)
        return self.search.recorded.labelled(self.config, record, report.sought_gpu)

    def __str__(self) -> str:
        return f"{self.search.row} ({self.name})"


class RowSearch:
    """Answers the strategy from the study's records, and hands out what they lack."""

    def __init__(
        self,
        row: Row,
        records: Mapping[str, TrialRecord],
        costs: Costs,
        recorded: Recorded,
        make: Callable[[RowSearch, Mapping[str, Any]], Strategy],
        memory: Mapping[str, Any],
        has_time: Callable[[RowSearch], bool],
    ) -> None:
        """`make` gives a strategy from the last one's memory. `has_time`: to go on after closing.

        A row's folds share `costs` and `recorded`.
        """
        self.row, self.costs, self.recorded = row, costs, recorded
        self._make, self._has_time = make, has_time
        self.unread = self.recorded.unread  # the axes that are left out of its space
        self.space: Space = row.space.without(self.unread)
        self.phase: Phase = "searching"
        self.configs: dict[Config, str] = {}  # every config in play, with its id
        self.leader: selection.Group | None = None
        self.running: dict[str, Running] = {}
        self.abandoned: set[str] = set()  # trials that this launch has given up on
        self.errors: list[str] = []  # a line for each that raised
        self.crashed: set[Config] = set()  # the configs of those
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
        self._by_id: dict[str, Config] = {}
        self._queue: list[Suggestion] = []  # asked for, and not yet handed out
        self._chosen: Config | None = None  # for closing
        self._postponed: list[Suggestion] = []  # the strategy's, while it closes
        self._begun: dict[Config, tuple[int, float] | None] = {}  # with each one's standing
        self._skipped: set[Config] = set()
        self._closings = 0  # configs that it has tried to complete
        self._taken = 0
        self._pack_key = cache(row.objective.pack_key)
        self._adopt(memory)

    def known(self) -> list[Config]:
        """The configs of this row's space that have trials in the study."""
        row, key = self.row, (self.row.model.name, self.row.dataset.hash)
        records = (r for r in self._records.values() if (r.model, r.data_hash) == key)
        found = {r.config_id: r for r in sorted(records, key=lambda r: (r.ended_at, r.id))}
        configs = ((record, self.space.nearest(record.settings)) for record in found.values())
        if row.model.project:  # Another config's trial may stand for it.
            return [p for p in dict.fromkeys(p for _, p in configs) if self.records(p)]
        return [p for r, p in configs if row.config_id(p) == r.config_id and row.space.admits(p)]

    @property
    def searching(self) -> bool:
        return self.phase == "searching"

    @property
    def mid_group(self) -> bool:
        """Whether its next trial is another seed of the config that it last handed out."""
        return self.strategy.whole_groups and self._taken > 0

    @property
    def leading_config(self) -> Config | None:
        return self._by_id[self.leader.config_id] if self.leader else None

    @property
    def winner(self) -> Config | None:
        return self.leading_config if self.phase in ("final runs", "done") else None

    def next(self, busy: Collection[str]) -> Suggestion | None:
        """`busy` holds the running trials, some of which another row may share with this one."""
        for trial in (self.running[id_] for id_ in self._orphans):
            config = self.space.nearest(trial.config.settings)
            busy = {*busy, self.id(config, trial.suggestion.repeat)}
        return self._next(busy)

    def mates(self, first: Suggestion, most: int, busy: Collection[str]) -> list[Suggestion]:
        """Those that can share a job with the first. The strategy is asked ahead for them."""
        key = self._pack_key(first.config) if most and self.searching else None
        found = {first.config: first}
        for suggestion in self._ahead() if key is not None else ():
            config, repeat, epochs = suggestion
            alike = repeat == first.repeat and self._pack_key(config) == key
            due = alike and not self.curve(config, repeat).reaches(epochs)
            if due and self.id(config, repeat) not in busy:
                found.setdefault(config, suggestion)
                if len(found) > most:
                    break
        return list(found.values())[1:]

    def hand_out(self, suggestion: Suggestion, now: float, members: int) -> Running:
        self._queue.remove(suggestion)
        (config, repeat, until), final = suggestion, self.phase == "final runs"
        id_ = self.id(config, repeat, final)
        request = replace(
            self.row.request(id_, config, *self._repeats[final][repeat], final),
            until=until,
            longest=self.costs.longest,
        )
        self.running[id_] = Running(self, suggestion, request, self.searching, now, members)
        self._taken = (repeat + 1) % len(self._repeats[0])
        return self.running[id_]

    def settle(self, trial: Running, now: float) -> None:
        """Take back one that has ended. If the records still lack it, it is first in line."""
        del self.running[trial.id]
        self.spent += (now - trial.since) / trial.members if trial.optional else 0.0
        if self.phase == "done":
            return
        line = self._postponed if trial.optional and not self.searching else self._queue
        if trial.id in self._orphans:
            self._orphans.remove(trial.id)
        else:
            line.insert(0, trial.suggestion)
        if trial.id in self.abandoned and trial.config in self.configs:
            self._rank(trial.config)
        self._drop_met()
        self.advance()

    def note(self, record: TrialRecord, before: TrialRecord | None) -> None:
        """Take in a record that has just joined the study, in place of `before`."""
        self.recorded.add(record)
        if record.fold == self.row.fold and (config := self._by_id.get(record.config_id)):
            trial = self.running.get(record.id)
            self.costs.add_record(config, record, trial.members if trial else 1)
            if not record.final:
                self._counted.add(record.id)
                self.epochs += len(record.history) - (len(before.history) if before else 0)
                self.finished += record.finished
                self._rank(config)
        self._follow_keys()

    def note_pause(self, with_checkpoint: bool) -> None:
        self.resumable = with_checkpoint

    def note_crash(self, trial: Running, report: Report) -> None:
        self.abandoned.add(trial.id)
        self.crashed.add(trial.config)
        self.errors.append(f"{trial} failed: {report.error}")
        if report.trace and not trial.request.final:  # Other values of those keys may work.
            self.recorded.saw(report.keys)
            self._follow_keys()

    def abandon_config(self, trial: Running) -> None:
        final = trial.request.final
        self.abandoned |= {
            self.id(trial.config, k, final) for k in range(len(self._repeats[final]))
        }

    def advance(self) -> None:
        """Go on to the next phase, for as long as this one has nothing to train."""
        while self.phase != "done" and not self.running and self._next(()) is None:
            self._leave_search()
            futile = self.row.requirements and self._closings >= _MOST_CLOSINGS
            hopeful = not futile or self._has_time(self)
            if (
                self.phase == "closing"
                and not self.leader
                and hopeful
                and (config := self.favourite())
            ):
                self._closings += 1
                self._admit(config)
                self._queue = self.missing(config)
            elif self.phase == "closing" and self._chosen and self.leader and self._has_time(self):
                # The first estimates are rough, and the group was quicker than they said.
                self.phase, self.cut_short, self._chosen = "searching", False, None
                self._queue, self._postponed = self._postponed, []
            elif self.phase != "final runs" and (config := self.leading_config):
                self.phase, self._queue = "final runs", self.missing(config, final=True)
            else:
                self.phase = "done"

    def close(self, in_time: Callable[[], bool]) -> None:
        """End the search. Without a leader, complete the best config that is `in_time`."""
        self._leave_search()
        self.phase, self.cut_short = "closing", True
        self._queue, self._postponed = [], self._queue
        if not self.leader and (candidates := list(self._candidates())):
            for config in [*candidates, min(candidates, key=self.costs.trial_seconds)]:
                self._chosen = config
                if in_time():
                    break
        self.advance()

    def give_up(self) -> None:
        self._leave_search()
        self.phase, self.cut_short, self._queue = "done", True, []

    def id(self, config: Config, repeat: int, final: bool = False) -> str:
        return self.recorded.id(config, (*self._repeats[final][repeat], final))

    def planned(self) -> tuple[dict[str, Values], dict[str, str]]:
        """Its distinct configs by id, and the trials whose records bear another name."""
        if not self.row.model.project:
            return {id_: config.shown for config, id_ in self.configs.items()}, {}
        distinct: dict[tuple[str, ...], Config] = {}
        for config in self.configs:
            ids = tuple(self.id(config, k) for k in range(len(self._repeats[0])))
            distinct[ids] = config if config == self.winner else distinct.get(ids, config)
        by_id, renamed = {}, dict[str, str]()
        for config in distinct.values():
            kinds = (False, True) if config == self.winner else (False,)
            repeats = [(*repeat, final) for final in kinds for repeat in self._repeats[final]]
            named = {self.recorded.name(config, r): self.recorded.id(config, r) for r in repeats}
            renamed |= {name: id_ for name, id_ in named.items() if name != id_}
            ended = [r for r in map(self._records.get, named.values()) if r and r.finished]
            shown = self.recorded.shown(config.settings, ended) if ended else config.shown
            by_id[self.configs[config]] = shown
        return by_id, renamed

    def records(self, config: Config) -> list[TrialRecord]:
        ids = (self.id(config, repeat) for repeat in range(len(self._repeats[0])))
        return [self._records[id_] for id_ in ids if id_ in self._records]

    def curve(self, config: Config, repeat: int, final: bool = False) -> Curve:
        record = self._records.get(id_ := self.id(config, repeat, final))
        scores = [-s if record.minimize else s for s in record.curve] if record else []
        if record and record.finished:
            return Curve(scores, "finished")
        if config in self._skipped:  # on one seed, and so on all
            return Curve((), "skipped")
        # One that timed out may just have been slow, so each launch gives it another chance.
        failed = id_ in self.abandoned or (
            record and record.failed and record.status != "timed_out"
        )
        return Curve(scores, "failed" if failed else "open", self.resumable)

    def violation(self, config: Config) -> float | None:
        return (
            violation(self.row.requirements, self.records(config)) if self.row.requirements else 0
        )

    def read(self, config: Config) -> set[str] | None:
        """The keys that its trials have read so far. None: all."""
        read = [self.recorded.keys(record) for record in self.records(config)]
        return None if not read or None in read else {key for keys in read for key in keys or ()}

    def missing(self, config: Config, final: bool = False) -> list[Suggestion]:
        repeats = range(len(self._repeats[final]))
        unended = (k for k in repeats if self.curve(config, k, final).state == "open")
        return [Suggestion(config, k) for k in unended]

    def favourite(self) -> Config | None:
        """The leader or, while there is none, the config that is nearest to becoming it."""
        if self.leader:
            return self.leading_config
        if self._chosen and self._standing(self._chosen):
            return self._chosen
        return next(self._candidates(), None)

    def contenders(self) -> list[Config]:
        """The configs in training, or next in line, that may soon become the favourite."""
        near = [*(trial.suggestion for trial in self.running.values()), *self._queue[:1]]
        configs = list(dict.fromkeys(config for config, *_ in near)) if self.searching else []
        if not self.leader:
            return configs
        bar = self.leader.merit - _WITHIN_REACH * abs(self.leader.merit)
        return [p for p in configs if (s := self._begun.get(p)) and s[0] and s[1] > bar]

    def is_challenger(self, config: Config) -> bool:
        """Whether it beats the leader on its finished seeds, and is training on all the others."""
        finished, mean = self._begun.get(config) or (0, 0.0)
        if not (finished and self.leader and mean > self.leader.merit):
            return False
        return {*self.missing(config)} <= {trial.suggestion for trial in self.running.values()}

    def _adopt(self, memory: Mapping[str, Any]) -> None:
        self.strategy = self._make(self, memory)
        self._first = [min(self.space.sample, key=lambda config: config.profile.weight)]
        for config in self.strategy.known_configs():
            self._admit(config)

    def _next(self, busy: Collection[str]) -> Suggestion | None:
        final = self.phase == "final runs"
        while True:
            self._drop_met()
            for suggestion in self._queue:
                if self.id(*suggestion[:2], final) not in busy:
                    return suggestion
            if not (self.searching and self._ask()):
                return None

    def _ahead(self) -> Iterator[Suggestion]:
        yield from list(self._queue)
        room = min(self.strategy.most_ahead() - len(self.running), _LONGEST_QUEUE)
        while len(self._queue) < room and (asked := self._ask()):
            yield asked

    def _ask(self) -> Suggestion | None:
        if asked := self.strategy.ask():
            self._admit(asked.config)
            self._queue.append(asked)
        return asked

    def _drop_met(self) -> None:
        final = self.phase == "final runs"
        for suggestion in [n for n in self._queue if self.curve(*n[:2], final).reaches(n.epochs)]:
            self._queue.remove(suggestion)
            if self.row.model.project and not final:  # Another config's trial may have met it.
                self._take_in(suggestion.config)
            if self.searching:
                self.strategy.tell(suggestion)

    def _follow_keys(self) -> None:
        """Search only the axes that some trial has read. The strategy goes on as after a stop."""
        if self.searching and self.recorded.unread != self.unread:
            self.unread, self._orphans = self.recorded.unread, set(self.running)
            self.space = self.row.space.without(self.unread)
            self.configs, self._by_id, self._begun, self._queue = {}, {}, {}, []
            self.leader, self._taken = None, 0
            self._adopt(self.strategy.memory)

    def _leave_search(self) -> None:
        if self.searching:
            self.findings = self.strategy.findings()

    def _candidates(self) -> Iterator[Config]:
        """The begun configs that can still win, best first, and the cheapest of the others."""
        viable = [pair for pair in self._begun.items() if pair[1]]
        yield from (config for config, _ in sorted(viable, key=itemgetter(1), reverse=True))
        rest = chain(self._first, self.configs, self.space.sample)
        yield from islice((config for config in rest if config not in self._begun), 1)

    def _standing(self, config: Config) -> tuple[int, float] | None:
        """Finished seeds and their mean, or else the best score so far. None if it cannot win."""
        curves = [self.curve(config, repeat) for repeat in range(len(self._repeats[0]))]
        if any(curve.lost for curve in curves) or (self.violation(config) or 0) > 0:
            return None
        done = [curve.best for curve in curves if curve.state == "finished"]
        best = max((curve.best for curve in curves), default=-math.inf)
        return len(done), statistics.fmean(done) if done else best

    def _admit(self, config: Config) -> None:
        if config in self.configs:
            return
        self.configs[config] = self.row.config_id(config)
        self._by_id[self.configs[config]] = config
        if self._records:
            self._take_in(config)

    def _take_in(self, config: Config) -> None:
        for record in (found := self.records(config)):
            if record.id not in self._counted:
                self._counted.add(record.id)
                self.costs.add_record(config, record, earlier=True)
                self.epochs += len(record.history)
                self.finished += record.finished
        if found:
            self._rank(config)

    def _rank(self, config: Config) -> None:
        found, planned = tuple(self.records(config)), len(self._repeats[0])
        group = selection.Group(self.configs[config], config.shown, planned, found)
        if any(record.status == "skipped" for record in found):
            self._skipped.add(config)
        self._begun[config] = self._standing(config)
        # A winner stands, though another row may still complete a config that both have.
        if group.whole and self.phase in ("searching", "closing"):
            rivals = [group, *filter(None, [self.leader])]
            self.leader = next(iter(selection.ranking(rivals, self.row.requirements)), None)
