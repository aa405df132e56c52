"""The driver: gives each free worker its next job, and decides what each report means.

A back end calls it: Ray Tune for a launch, and a simulated one for tests and replays.
"""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from cptree.errors import BUSY, InputError
from search.errors import DataWanted, SearchError
from search.models.job import Job
from search.models.messages import Report
from search.scheduling.assignment import Assignment, Room
from search.scheduling.consistency import Consistency
from search.scheduling.ledger import Ledger
from search.scheduling.progress import Display
from search.scheduling.row_search import Running
from search.scheduling.schedule import OVERRUN, Fitting, Schedule
from tracking import wording
from tracking.study.records import TrialRecord
from tracking.study.requirements import Requirement

MOST_LOSSES = 5  # of a worker on one trial, with no checkpoint in between
_HOPELESS_CONFIGS = 4  # that raise in a row of the table, before any trial of it has worked
_STARTING_SECONDS = 20.0  # past a budget's end, for a worker that has yet to call its function
NO_MEMORY = "OutOfMemory"  # in the cause, when Ray ends a worker to save its node
_CROWDED = 0.25  # of a GPU's memory; idle workers and a desktop hold less

Share = Callable[[Any, bool], Callable[[], Any]]
"""Stores a large value once, and returns a small function that fetches it on any worker. The
second argument says whether a worker should keep it for good."""


class Driver:
    def __init__(self, schedule: Schedule, ledger: Ledger, display: Display) -> None:
        self.schedule, self.display, self._ledger = schedule, display, ledger
        self._busy: list[Assignment] = []
        self._shared: dict[object, Callable[[], Any]] = {}
        self._losses: Counter[str] = Counter()
        self._room = math.inf  # for jobs at once: halved when memory runs out, then regained
        self._consistency = Consistency()
        ledger.set_tasks(search.row.dataset.name for search in schedule.searches)
        for search in schedule.searches:
            for record in search.recorded.current:
                trace, project = schedule.reuse.traces.get(record.trace), search.row.model.project
                if trace and project and record.id not in schedule.reuse.accepted:
                    self._consistency.add(project, record, trace)

    def set_workers(self, count: int, words: str, fitting: Fitting | None = None) -> None:
        """At the start, and whenever a node joins or leaves."""
        self.schedule.set_workers(count, fitting)
        self.display.say(f"Workers: {words}.")
        if count:
            self._ledger.set_hardware(words)

    def assign(self, room: Room, share: Share) -> tuple[Assignment, Job] | None:
        """A worker with a GPU may be told to use its cores."""
        assignment = self.schedule.take(room) if len(self._busy) < self._room else None
        self.save_plans()  # With the strategy's decision, before it has any effect.
        if not assignment:
            return None
        self._busy.append(assignment)
        trials = list(assignment.trials.values())
        for other in self._busy:
            other.run_among(len(self._busy))
        row, first = trials[0].search.row, trials[0].request
        if (part := (row.dataset, first.fold, first.final)) not in self._shared:
            self._shared[part] = share(row.dataset.part(first.fold, row.folds, first.final), False)
        if row.model not in self._shared:
            self._shared[row.model] = share(row.model, True)
        requests = tuple(self._ledger.completed(trial.request) for trial in trials)
        model, data = self._shared[row.model], self._shared[part]
        return assignment, Job(model, data, requests, assignment.device, assignment.sharers)

    def hear(self, assignment: Assignment, reports: Sequence[Report], printed: bytes = b"") -> None:
        if printed and assignment.trials:
            self._ledger.study.append_log(next(iter(assignment.trials)), printed)
        fatal = ""
        for report in (report for report in reports if report.id in assignment.trials):
            trial = assignment.trials[report.id]
            self.display.say_once(report.warning)
            self._ledger.save_files(trial, report)
            if report.checkpoint:
                self._losses.pop(report.id, None)
            match report.status:
                case "running":
                    if trial.hear(report, self.schedule.clock()):
                        self._ledger.mirror.add_running(record := trial.record(report))
                        trial.search.costs.add_record(trial.config, record, trial.members)
                case "wants_data":
                    raise DataWanted
                case "lost":
                    error = f"{report.error} {MOST_LOSSES} times, perhaps for lack of memory"
                    last = replace(report, status="crashed", error=error)
                    self._retry(assignment, trial, f"{trial}, as {report.error}", last)
                case "device_failed":
                    self._log_traceback(report)
                    assignment.kill()
                    fatal = report.error
                case "unmatched":  # Once its pattern has worked, this config is at fault.
                    worked = trial.search.finished if report.entries else trial.search.epochs
                    self._end(
                        assignment,
                        trial,
                        replace(report, status="crashed" if worked else "refused"),
                    )
                case "out_of_memory":
                    self._log_traceback(report)
                    self._end(assignment, trial, self._blame(assignment, trial, report))
                case _ if self._missed_a_gpu(assignment, trial, report):
                    self.display.say(f"{trial} looked for a GPU, so its row gets them from now on.")
                    trial.search.recorded.needs_gpu()
                    self._ledger.study.drop_checkpoint(trial.id)
                    self._end(assignment, trial, None)
                case _:
                    self._room += 1
                    self._end(assignment, trial, report)
        if BUSY in fatal and assignment.sharers > 1:
            self.display.say_once(
                "A GPU is in exclusive mode, so each gets one worker from now on."
            )
            self.schedule.packing.share_among(1)
            self.withdraw(assignment)
        elif fatal:
            self.lost(assignment, fatal)

    def lost(self, assignment: Assignment, cause: str) -> None:
        """The worker died, or its node left. Its trials go back in line."""
        if not (trials := list(assignment.trials.values())):
            return
        trial = trials[0]
        if assignment.members > 1:
            pack = f"a pack of {trial.search.row}"
            self.display.say(f"Lost the worker of {pack} ({cause}); it will go on in smaller ones.")
            for member in trials:
                self.schedule.packing.halve(member.id, assignment.members)
            return self.withdraw(assignment)
        lost = f"the worker of {trial}"
        died = f"its process died {MOST_LOSSES} times, as by abort() or a segmentation fault"
        last = Report(trial.id, "crashed", error=f"{died} ({cause})")
        if assignment.order == "kill":
            lost += f" ({cause})"
            last = replace(last, error=f"{cause}, on {MOST_LOSSES} workers")
        elif NO_MEMORY in cause:
            last = Report(trial.id, "out_of_memory", device=assignment.device, error=cause)
        # All trials are lost with the one that Ray ends, so only one alone is to blame.
        if crowded := NO_MEMORY in cause and assignment.crowd > 1:
            self._room = min(self._room, assignment.crowd // 2)
        self._retry(assignment, trial, lost, None if crowded else last)

    def withdraw(self, assignment: Assignment) -> None:
        """Its trials go back in line, through no fault of theirs."""
        for trial in reversed(list(assignment.trials.values())):
            self._end(assignment, trial, None)

    def tick(self) -> None:
        """A few times a second. It may change an assignment's `order`."""
        if self.schedule.budget:
            spare = self.schedule.to_pause()
            for assignment in list(self._busy):
                # A pack pauses as a whole, and a member that the table needs then goes on alone.
                # A challenger would not be resumed, so its pack trains on for it.
                trials = assignment.trials.values()
                if any(t in spare for t in trials) and not any(map(self.schedule.awaits, trials)):
                    assignment.pause(self.schedule.clock())
                self._hold_to_budget(assignment, self.schedule.budget)
        self.display.refresh(self.schedule)

    def save_plans(self) -> None:
        for place, folds in enumerate(self.schedule.rows):
            self._ledger.save_plan(folds, place, self.schedule.reuse)

    def _hold_to_budget(self, assignment: Assignment, budget: float) -> None:
        now, trials = self.schedule.clock(), list(assignment.trials.values())
        slowest = max(trials, key=lambda trial: trial.epoch_seconds)
        silent = min(trial.silence(now) for trial in trials)
        if not any(trial.report for trial in trials):  # Its file may hang on being imported.
            late = self.schedule.elapsed() - budget
            silent = min(now - slowest.since, late) - _STARTING_SECONDS
        deaf = now - assignment.paused_at > 2 + min(2 * slowest.epoch_seconds, OVERRUN * budget)
        if not (deaf or silent > self.schedule.longest_silence(slowest)):
            return
        assignment.kill()
        if silent <= max(slowest.long_silence, 5):
            return self.withdraw(assignment)
        error = f"it was silent for {wording.duration(silent)}, too long for the budget"
        for trial in trials:
            trial.search.abandon_config(trial)  # It would hang on the other seeds too.
            if self.schedule.elapsed() > budget:
                trial.search.give_up()
            last = replace(trial.report or Report(trial.id, "running"), error=error, seconds=silent)
            self._end(assignment, trial, replace(last, status="timed_out"))

    def _missed_a_gpu(self, assignment: Assignment, trial: Running, report: Report) -> bool:
        """Its row was put on cores because the trials before it had no use for one."""
        recorded, spared = trial.search.recorded, self.schedule.packing.gpus
        moved = recorded.needs_no_gpu or recorded.device == "cuda"
        return moved and spared and assignment.device == "cpu" and report.sought_gpu

    def _retry(
        self, assignment: Assignment, trial: Running, lost: str, last: Report | None
    ) -> None:
        """`last` is its ending if this has happened too often. Without one, it is not to blame."""
        self._losses[trial.id] += last is not None
        if self._losses[trial.id] < MOST_LOSSES:
            self.display.say(f"Lost {lost}; it will go on.")
            last = None
        self._end(assignment, trial, last)

    def _blame(self, assignment: Assignment, trial: Running, report: Report) -> Report | None:
        """A lack of memory counts against a config only if its trial had the memory to itself."""
        packing, on_gpu = self.schedule.packing, assignment.device == "cuda"
        if assignment.members > 1:
            packing.halve(trial.id, assignment.members)
            return None
        if on_gpu and assignment.sharers > 1:
            packing.share_among(assignment.sharers // 2)
            self.display.say(f"{trial} ran out of GPU memory; it will go on beside fewer trials.")
            return None
        if on_gpu and report.held > _CROWDED:
            error = f"other processes hold {report.held:.0%} of its GPU's memory"
            return replace(report, status="crashed", error=error)
        if on_gpu:
            packing.share_among(None)  # The sharing was not at fault.
        return report

    def _end(self, assignment: Assignment, trial: Running, report: Report | None) -> None:
        """Without a report the trial is as it was."""
        assignment.remove(trial)
        if not assignment.trials:
            self._busy.remove(assignment)
        if report and report.status not in ("crashed", "refused"):
            self._trained(trial, report)
        else:
            self._ledger.drop_running(trial.id, ended=report is not None)
            if report:
                self._crashed(trial, report)
        self.schedule.settle(trial)

    def _trained(self, trial: Running, report: Report) -> None:
        record, before = trial.record(report), self._ledger.records.get(trial.id)
        project, trace = trial.search.row.model.project, report.trace
        if project and trace and (conflict := self._consistency.add(project, record, trace)):
            self._ledger.withdraw(conflict.spoilt, conflict.cause)
            raise SearchError(conflict.cause)
        if self._ledger.save_record(record, report):
            for search in self.schedule.searches:  # Rows may share trials.
                search.note(record, before)
        for name in (Requirement.of(text).name for text in trial.search.row.requirements):
            if record.finished and name not in record.values and not trial.search.leader:
                raise InputError(_unreported(trial, name, record))
        if record.failed:
            self.display.say(f"{trial} {wording.outcome(record.status)}: {record.error}.")

    def _crashed(self, trial: Running, report: Report) -> None:
        """Not an outcome, so it is not recorded: the next launch tries again."""
        self._log_traceback(report)
        if report.status == "refused":
            raise InputError(report.error)
        (search := trial.search).note_crash(trial, report)
        self._ledger.note_crash(trial, report)
        log = f"; see {self._ledger.study.log_path(trial.id)}"
        self.display.say(search.errors[-1] + log)
        # Some configs may just be invalid, and those fail before a valid one can end.
        hopeless = len(search.crashed) >= max(_HOPELESS_CONFIGS, self.schedule.workers)
        if hopeless and search.phase != "done" and not search.epochs:
            self.display.say(f"The trials of {search.row} keep failing, so the rest are left out.")
            search.give_up()

    def _log_traceback(self, report: Report) -> None:
        if report.traceback:
            self._ledger.study.append_log(report.id, report.traceback.encode(errors="replace"))
            if os.environ.get("CPTREE_TRACEBACK"):
                self.display.say(*report.traceback.splitlines())


def _unreported(trial: Running, name: str, record: TrialRecord) -> str:
    call = "report_parameters(count)" if name == "parameters" else f"report({name}=...)"
    return (
        f"{trial.search.row} must keep to a bound on {name}, but it reports only "
        f"{', '.join(['validation', *record.values])}: call trial.{call}, or print {name}=NUMBER, "
        "before --max-epochs ends it"
    )
