"""The driver: gives each free worker its next job, and decides what each report means.

A back end calls it: Ray Tune for a launch, and a simulated one for tests and replays.
"""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cptree.devices import BUSY
from cptree.errors import InputError
from search.errors import DataWanted, SearchError
from search.models.job import Job
from search.models.messages import Report, Request
from search.scheduling.consistency import Consistency
from search.scheduling.ledger import Ledger, record_of
from search.scheduling.progress import Display, Running
from search.scheduling.row_search import RowSearch, Work
from search.scheduling.schedule import OVERRUN, Schedule
from search.spec.space import Config
from tracking import wording
from tracking.study.records import TrialRecord

MOST_LOSSES = 5  # of a worker on one trial, with no checkpoint in between
_HOPELESS_CONFIGS = 4  # that raise in a row of the table, before any trial of it has worked
_STARTING_SECONDS = 20.0  # past a budget's end, for a worker that has yet to call its function
NO_MEMORY = "OutOfMemory"  # in the cause, when Ray ends a worker to save its node
_CROWDED = 0.25  # of a GPU's memory; idle workers and a desktop hold less

Share = Callable[[Any], Callable[[], Any]]
"""Stores a large value once, and returns a small function that fetches it on any worker."""


@dataclass(eq=False)
class Assignment:
    """A job's trials, for as long as they run. It is over when none is left."""

    device: str
    trials: dict[str, Running] = field(default_factory=dict)
    order: Literal["", "pause", "kill"] = ""  # for the back end to pass on
    paused_at: float = math.inf
    crowd: int = 1  # the most jobs that ran at once during this one, itself included
    members: int = 1  # the trials with which it began
    sharers: int = 1  # the most jobs on its GPU, itself included


class Driver:
    def __init__(self, schedule: Schedule, ledger: Ledger, display: Display) -> None:
        self.schedule, self.display, self._ledger = schedule, display, ledger
        self._busy: list[Assignment] = []
        self._shared: dict[object, Callable[[], Any]] = {}
        self._warned = {""}
        self._losses: Counter[str] = Counter()
        self._room = math.inf  # for jobs at once: halved when memory runs out, then regained
        self._crashed_configs: dict[RowSearch, set[Config]] = {}
        self._consistency = Consistency()
        for search in schedule.searches:
            for record in search.recorded.current:
                trace, project = schedule.reuse.traces.get(record.trace), search.row.model.project
                if trace and project and record.id not in schedule.reuse.accepted:
                    self._consistency.add(project, record, trace)

    def set_workers(self, count: int, words: str) -> None:
        """At the start, and whenever a node joins or leaves."""
        self.schedule.workers = max(count, 1)
        self.display.say(f"Workers: {words}.")
        if count:
            self._ledger.about["hardware"] = words

    def assign(self, device: str, share: Share, sharers: int = 1) -> tuple[Assignment, Job] | None:
        """For a free worker. One with a GPU may be told to use its core."""
        work = self.schedule.take(device) if len(self._busy) < self._room else None
        works, device = self.schedule.fill(work, device) if work else ([], device)
        self.save_plans()  # With the strategy's decision, before it has any effect.
        if not work:
            return None
        trials = {member.id: Running(member, heard_at=self.schedule.clock()) for member in works}
        assignment = Assignment(device, trials, members=len(works), sharers=sharers)
        self._busy.append(assignment)
        for other in self._busy:
            other.crowd = max(other.crowd, len(self._busy))
        row = work.search.row
        if (part := (row.dataset, work.fold, work.final)) not in self._shared:
            self._shared[part] = share(row.dataset.part(work.fold, row.folds, work.final))
        if row.model not in self._shared:
            self._shared[row.model] = share(row.model)
        requests = tuple(map(self._request, works))
        return assignment, Job(self._shared[row.model], self._shared[part], requests, sharers)

    def hear(self, assignment: Assignment, reports: Sequence[Report], printed: bytes = b"") -> None:
        if printed and assignment.trials:
            self._ledger.study.append_log(next(iter(assignment.trials)), printed)
        fatal = ""
        for report in reports:
            if report.warning not in self._warned:
                self._warned.add(report.warning)
                self.display.say(report.warning)
            if trial := assignment.trials.get(report.id):
                self._ledger.save_checkpoint(trial.work, report)
                if report.checkpoint:
                    self._losses.pop(report.id, None)
                if report.parts:
                    self._ledger.study.save_parts(report.id, report.parts)
                    trial.heard_at = self.schedule.clock()
                if report.status == "wants_data":
                    raise DataWanted
                if report.status == "lost":
                    self._lose_process(assignment, trial.work, report)
                elif report.status == "device_failed":
                    self._log_traceback(trial.work, report)
                    assignment.order, fatal = "kill", report.error
                elif report.status == "out_of_memory":
                    self._end(assignment, trial.work, self._blame(assignment, trial.work, report))
                elif report.status != "running":
                    self._room += 1
                    self._end(assignment, trial.work, report)
                elif not trial.report or len(report.entries) > len(trial.report.entries):
                    trial.report, trial.heard_at = report, self.schedule.clock()
                    self._ledger.mirror.add_running(record := _record(trial.work, report))
                    trial.work.search.costs.add_record(trial.work.suggestion.config, record)
        if BUSY in fatal and assignment.sharers > 1:
            if self.schedule.packing.per_gpu != 1:
                self.display.say("A GPU is in exclusive mode, so each gets one worker from now on.")
            self.schedule.packing.per_gpu = 1
            self.withdraw(assignment)
        elif fatal:
            self.lost(assignment, fatal)

    def lost(self, assignment: Assignment, cause: str) -> None:
        """The worker died, or its node left. Its trials go back in line."""
        works = [trial.work for trial in assignment.trials.values()]
        if works and assignment.members > 1:
            pack = f"a pack of {works[0].search.row}"
            self.display.say(f"Lost the worker of {pack} ({cause}); it will go on in smaller ones.")
        for work in reversed(works):
            if assignment.members > 1:
                self.schedule.packing.halve(work, assignment.members)
                self._end(assignment, work, None)
                continue
            report = None
            if NO_MEMORY in cause and assignment.crowd > 1:
                # All trials are lost with the one that Ray ends, so only one alone is to blame.
                self._room = min(self._room, assignment.crowd // 2)
            else:
                self._losses[work.id] += 1
            if self._losses[work.id] < MOST_LOSSES:
                why = f" ({cause})" if assignment.order == "kill" else ""
                self.display.say(f"Lost the worker of {work}{why}; it will go on elsewhere.")
            elif assignment.order == "kill":
                report = Report(work.id, "crashed", error=f"{cause}, on {MOST_LOSSES} workers")
            elif NO_MEMORY in cause:
                report = Report(work.id, "out_of_memory", device=assignment.device, error=cause)
            else:
                died = (
                    f"its process died {MOST_LOSSES} times, as by abort() or a segmentation fault"
                )
                report = Report(work.id, "crashed", error=f"{died} ({cause})")
            self._end(assignment, work, report)

    def withdraw(self, assignment: Assignment) -> None:
        """It never reached a worker, or its card. Its trials go back in line."""
        for trial in reversed(list(assignment.trials.values())):
            self._end(assignment, trial.work, None)

    def tick(self) -> None:
        """A few times a second. It may change an assignment's `order`."""
        now, budget = self.schedule.clock(), self.schedule.budget
        spare = self.schedule.to_pause() if budget else []
        for assignment in list(self._busy) if budget else ():
            trials = list(assignment.trials.values())
            # A pack pauses as a whole, and a member that the table needs then goes on alone.
            if not assignment.order and any(trial.work in spare for trial in trials):
                assignment.order, assignment.paused_at = "pause", now
            work = max((trial.work for trial in trials), key=lambda work: work.epoch_seconds)
            usual, silent = work.epoch_seconds, min(trial.silence(now) for trial in trials)
            if not any(trial.report for trial in trials):  # Its file may hang on being imported.
                late = self.schedule.elapsed() - (budget or 0)
                silent = min(now - trials[0].heard_at, late) - _STARTING_SECONDS
            deaf = now - assignment.paused_at > 2 + min(2 * usual, OVERRUN * (budget or 0))
            if deaf or silent > self.schedule.longest_silence(work):
                assignment.order = "kill"
                hung = silent > max(work.long_silence, 5)
                for trial in trials:
                    self._cut_off(assignment, trial, silent if hung else 0)
        self.display.refresh(self.schedule, [t for a in self._busy for t in a.trials.values()])

    def save_plans(self) -> None:
        for place, search in enumerate(self.schedule.searches):
            self._ledger.save_plan(search, place, self.schedule.reuse)

    def _request(self, work: Work) -> Request:
        config, checkpoint = work.suggestion.config, self._ledger.study.checkpoint(work.id)
        dataset, keep = work.search.row.dataset, work.final or self._ledger.keeps_all
        which = dataset.name, config.settings, work.seed, work.fold, work.final
        how_far = config.profile.max_epochs, work.suggestion.epochs, checkpoint
        return Request(work.id, *which, *how_far, keep, dataset.readable)

    def _lose_process(self, assignment: Assignment, work: Work, report: Report) -> None:
        """Its worker lives on."""
        self._losses[work.id] += 1
        if self._losses[work.id] < MOST_LOSSES:
            self.display.say(f"Lost {work}, as {report.error}; it will go on.")
            return self._end(assignment, work, None)
        error = f"{report.error} {MOST_LOSSES} times, perhaps for lack of memory"
        return self._end(assignment, work, replace(report, status="crashed", error=error))

    def _blame(self, assignment: Assignment, work: Work, report: Report) -> Report | None:
        """A lack of memory counts against a config only if its trial had the memory to itself."""
        packing, on_gpu = self.schedule.packing, assignment.device == "cuda"
        if assignment.members > 1:
            packing.halve(work, assignment.members)
            return None
        if on_gpu and assignment.sharers > 1:
            packing.per_gpu = min(fewer := assignment.sharers // 2, packing.per_gpu or fewer)
            self.display.say(f"{work} ran out of GPU memory; it will go on beside fewer trials.")
            return None
        if on_gpu and report.held > _CROWDED:
            error = f"other processes hold {report.held:.0%} of its GPU's memory"
            return replace(report, status="crashed", error=error)
        if on_gpu:
            packing.per_gpu = None  # The sharing was not at fault.
        return report

    def _cut_off(self, assignment: Assignment, trial: Running, hung_for: float) -> None:
        work, search, report = trial.work, trial.work.search, None
        if hung_for:
            error = f"it was silent for {wording.duration(hung_for)}, too long for the budget"
            last = trial.report or Report(work.id, "running")
            report = replace(last, status="timed_out", error=error, seconds=hung_for)
            # Its config can no longer win, and would hang on the other seeds too.
            repeats = range(len(search.row.repeats(work.final)))
            search.abandoned |= {search.id(work.suggestion.config, k, work.final) for k in repeats}
            if self.schedule.elapsed() > (self.schedule.budget or math.inf):
                search.give_up()
        self._end(assignment, work, report)

    def _end(self, assignment: Assignment, work: Work, report: Report | None) -> None:
        """Without a report the trial is as it was."""
        del assignment.trials[work.id]
        if not assignment.trials:
            self._busy.remove(assignment)
        if report and report.status not in ("crashed", "refused"):
            self._trained(work, report)
        else:
            self._ledger.drop_running(work.id, ended=report is not None)
            if report:
                self._crashed(work, report)
        self.schedule.settle(work)

    def _trained(self, work: Work, report: Report) -> None:
        record, before = _record(work, report), self._ledger.records.get(work.id)
        project, trace = work.search.row.model.project, report.trace
        if project and trace and (conflict := self._consistency.add(project, record, trace)):
            self._ledger.withdraw(conflict.spoilt, conflict.cause)
            raise SearchError(conflict.cause)
        if self._ledger.save_record(record, report):
            for search in self.schedule.searches:  # Rows may share trials.
                search.note(record, before)
        if record.failed:
            self.display.say(f"{work} {wording.outcome(record.status)}: {record.error}.")

    def _crashed(self, work: Work, report: Report) -> None:
        """Not an outcome, so it is not recorded: the next launch tries again."""
        search, cause = work.search, report.error
        self._log_traceback(work, report)
        if report.status == "refused":
            raise InputError(cause)
        search.abandoned.add(work.id)
        if report.trace and not work.final:
            search.saw(report.keys)
        search.errors.append(f"{work} failed: {cause}")
        log = f"; see {self._ledger.study.log_path(work.id)}" if report.traceback else ""
        self.display.say(search.errors[-1] + log)
        # Some configs may just be invalid, and those fail before a valid one can end.
        (configs := self._crashed_configs.setdefault(search, set())).add(work.suggestion.config)
        hopeless = len(configs) >= max(_HOPELESS_CONFIGS, self.schedule.workers)
        if hopeless and search.phase != "done" and not search.epochs:
            self.display.say(f"The trials of {search.row} keep failing, so the rest are left out.")
            search.give_up()

    def _log_traceback(self, work: Work, report: Report) -> None:
        if report.traceback:
            self._ledger.study.append_log(work.id, report.traceback.encode(errors="replace"))
            if os.environ.get("CPTREE_TRACEBACK"):
                self.display.say(*report.traceback.splitlines())


def _record(work: Work, report: Report) -> TrialRecord:
    search, config = work.search, work.suggestion.config
    record = record_of(search.row, config, work, report)
    if not search.row.model.project:
        return record
    attempt = search.recorded.attempt(
        search.recorded.name(config, (work.seed, work.fold, work.final))
    )
    shown = search.recorded.shown(config.settings, [record]) if record.finished else config.shown
    return replace(record, attempt=attempt, config=shown)
